/* One request to an MCP server in the jail. The server outlives the request: its standard input and
 * output are FIFOs, which the next request opens again. */
#pragma once

#include "tool/files/tool.h"

/* The input has "name", "server" (as in the configuration), "method" and "params". The output has
 * "result", or "error" as a string. A server that is not running is started first, and one that
 * breaks the protocol is ended. */
int mcp_request(const struct files_context *context, const struct buf *input, struct buf *out,
                struct error *err);
