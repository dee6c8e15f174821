/* The messages of an MCP client. A child process reads ahead, so that a cancellation takes effect
 * while a tool is running; a thread would keep this process from entering a user namespace. */
#pragma once

#include "common/base/json.h"

enum { MCP_MAX_MESSAGE = 16 << 20 };

struct mcp_inbox;

#define AUTO_MCP_INBOX CLEANUP(mcp_inbox_close) struct mcp_inbox

/* Call it before opening anything that the child should not hold. */
int mcp_inbox_open(int input, struct mcp_inbox **out, struct error *err);
void mcp_inbox_close(struct mcp_inbox **inbox);

enum mcp_arrival { MCP_MESSAGE, MCP_TOO_LONG, MCP_NOTHING_YET, MCP_END };

/* Replaces `line` with the next message. */
enum mcp_arrival mcp_inbox_next(struct mcp_inbox *inbox, int timeout_ms, struct buf *line);

/* Readable once the request that was begun has been cancelled. */
int mcp_inbox_cancel_fd(const struct mcp_inbox *inbox);
void mcp_inbox_begin(struct mcp_inbox *inbox, const cJSON *id);
bool mcp_inbox_is_cancelled(const struct mcp_inbox *inbox, const cJSON *id);
/* When the notification itself comes up, its request is over and the id may be used again. */
void mcp_inbox_forget(struct mcp_inbox *inbox, const cJSON *id);
