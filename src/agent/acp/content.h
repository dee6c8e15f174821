/* The protocol's content, in both directions. */
#pragma once

#include "common/base/json.h"

/* From a prompt's blocks to a request for the engine, which the caller frees. */
int content_read_prompt(const cJSON *blocks, cJSON **request, struct error *err);
/* From a session's list of MCP servers to an object like the setting "mcp_servers". */
int content_read_servers(const cJSON *list, cJSON **servers, struct error *err);

cJSON *content_new_text(const char *text);
/* Puts a stranger's text in a Markdown fence that it cannot close. The caller frees it. */
char *content_fence(const char *text);

/* These add to the content of a tool call. */
void content_add_text(cJSON *content, const char *text);
/* Each hunk of a git patch becomes a diff, and whatever else the patch says becomes text. Its paths
 * are below `root`. */
void content_add_patch(cJSON *content, const char *patch, const char *root);
