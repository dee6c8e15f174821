/* The messages of an MCP client. A child process reads ahead, so that while a tool is running a
 * cancellation takes effect, other requests are answered and progress is reported. A thread would
 * keep this process from entering a user namespace. */
#pragma once

#include "agent/serve/mcp.h"

enum { MCP_MAX_MESSAGE = 16 << 20 };

struct mcp_inbox;

#define AUTO_MCP_INBOX CLEANUP(mcp_inbox_close) struct mcp_inbox

int mcp_inbox_open(struct mcp_inbox **out, struct error *err);
/* Starts reading standard input. The child never calls the server's functions. */
int mcp_inbox_start(struct mcp_inbox *inbox, const struct mcp_server *server, int64_t progress_ms,
                    struct error *err);
void mcp_inbox_close(struct mcp_inbox **inbox);

enum mcp_arrival { MCP_MESSAGE, MCP_TOO_LONG, MCP_NOTHING_YET, MCP_END };

/* Replaces `line` with the next message that the child has not answered. */
enum mcp_arrival mcp_inbox_next(struct mcp_inbox *inbox, int timeout_ms, struct buf *line);
/* Writes a line to standard output. Returns -1 and sets errno. */
int mcp_inbox_send(const struct mcp_inbox *inbox, const cJSON *message);

/* Readable once the call that was begun has been cancelled. */
int mcp_inbox_cancel_fd(const struct mcp_inbox *inbox);
void mcp_inbox_begin(struct mcp_inbox *inbox, const struct mcp_call *call);
void mcp_inbox_end(struct mcp_inbox *inbox);
bool mcp_inbox_is_cancelled(const struct mcp_inbox *inbox, const cJSON *id);
/* When the notification itself comes up, its request is over and the id may be used again. */
void mcp_inbox_forget(struct mcp_inbox *inbox, const cJSON *id);
