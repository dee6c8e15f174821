/* MCP clients start a server with few variables besides HOME and PATH. Without the others, cordon
 * would read another configuration, hide less, and keep its boxes elsewhere. */
#pragma once

#include "common/base/json.h"

/* `wanted` is an array of globs over the names of variables. */

/* Sets those that are unset here and that the client was started with. */
void mcp_inherit_environment(const cJSON *wanted);
/* Adds those that are set to an object. */
void mcp_add_environment(const cJSON *wanted, cJSON *object);
