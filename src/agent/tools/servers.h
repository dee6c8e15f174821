/* The tools of the MCP servers that the user names. The servers run in the model's jail, where
 * cordon-tool speaks the protocol. What they say is as untrusted as any command's output. */
#pragma once

#include "agent/tools/picture.h"

/* Adds each of the server's tools to `definitions`, in the form of data/prompts/tools.json and
 * under the name SERVER__TOOL. `server` is a member of the setting "mcp_servers". What keeps a tool
 * from being added goes to `problems`, for the user. */
int servers_list(const struct runner *runner, const cJSON *server, cJSON *definitions,
                 struct strv *problems, struct error *err);

/* Calls a tool that was added so. Returns 0, 1 if the answer is a failure, or -1. A server's own
 * failure also goes to `problems`. `picture` is NULL if none is wanted. */
int servers_call(const struct runner *runner, const cJSON *servers, const cJSON *definition,
                 const cJSON *arguments, struct buf *answer, struct picture *picture,
                 struct strv *problems, struct error *err);
