/* The Model Context Protocol, with and without the handshake: from one message to its answer. */
#pragma once

#include "agent/serve/rpc.h"

struct mcp_call {
    const cJSON *id;
    const cJSON *progress_token; /* or NULL */
    const char *name;            /* of a listed tool */
    const cJSON *arguments;      /* or NULL */
};

struct mcp_server {
    const cJSON *tools; /* as tools/list gives them */
    const char *instructions;
    /* Adds the parts of the answer to the array `content`. Returns 0, 1 if the tool failed, or -1
     * if the client cancelled it. */
    int (*call)(void *context, const struct mcp_call *call, cJSON *content);
    void (*cancelled)(void *context, const cJSON *id);
    void *context;
};

/* The reply, which the caller frees; or NULL if there is to be none. */
cJSON *mcp_answer(const struct mcp_server *server, const char *text, size_t len);
/* The reply to what could not be read as a message at all. */
cJSON *mcp_refusal(const char *why);
