/* Tools described in the system prompt, for a model whose server cannot pass them. */
#pragma once

#include "common/base/json.h"

/* Adds data/printed-calls.txt with a line for each tool. `tools` is as for llm_tool_find(). */
int llm_describe_tools(struct buf *system, const cJSON *tools, struct error *err);
