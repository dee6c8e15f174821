/* The Model Context Protocol, with and without the handshake: from one message to its answer. */
#pragma once

#include "common/base/json.h"

struct mcp_server {
    const cJSON *tools; /* as tools/list gives them */
    const char *instructions;
    /* Adds the answer of a listed tool. Returns 0, 1 if it failed, or -1 if the client cancelled
     * it. */
    int (*call)(void *context, const cJSON *id, const char *name, const cJSON *arguments,
                struct buf *answer);
    void (*cancelled)(void *context, const cJSON *id);
    void *context;
};

/* The reply, which the caller frees; or NULL if there is to be none. */
cJSON *mcp_answer(const struct mcp_server *server, const char *text, size_t len);
/* The reply to what could not be read as a message at all. */
cJSON *mcp_refusal(const char *why);
