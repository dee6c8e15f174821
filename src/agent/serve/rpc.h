/* JSON-RPC 2.0, which MCP and ACP share. The caller frees the messages. */
#pragma once

#include "common/base/json.h"

enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
};

/* As json_parse(), but an id or token keeps its digits, which a double may not hold. */
int rpc_parse(const char *text, size_t len, int flags, cJSON **out, struct error *err);
/* Adds an id or token of such a message, as the client wrote it. */
void rpc_print_id(struct buf *out, const cJSON *id);

/* `id` is NULL if it could not be read. An error takes `data` over, which may be NULL. */
cJSON *rpc_new_reply(const cJSON *id);
cJSON *rpc_new_error(const cJSON *id, int code, const char *message, cJSON *data);
