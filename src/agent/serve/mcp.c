#include "agent/serve/mcp.h"

#include "common/base/text.h"

#define META "io.modelcontextprotocol/"

enum {
    UNSUPPORTED_VERSION = -32022,
    LIST_TTL_MS = 3600 * 1000,
    MAX_BATCH = 1000,
};

/* Newest first. */
static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                 "2024-11-05", NULL};
static const char *const stateless_versions[] = {"2026-07-28", NULL};

struct request {
    const struct mcp_server *server;
    const cJSON *id;
    const cJSON *params;
    bool is_stateless;
};

static void add_identity(cJSON *parent, const char *key)
{
    cJSON *identity = json_add_object(parent, key);
    json_add_string(identity, "name", "cordon");
    json_add_string(identity, "version", PACKAGE_VERSION);
}

static cJSON *succeed(const struct request *request, cJSON *result)
{
    if (request->is_stateless) {
        json_add_string(result, "resultType", "complete");
        add_identity(json_add_object(result, "_meta"), META "serverInfo");
    }
    cJSON *reply = rpc_new_reply(request->id);
    json_add(reply, "result", result);
    return reply;
}

static cJSON *introduction(const struct request *request)
{
    cJSON *result = cJSON_CreateObject();
    json_add(json_add_object(result, "capabilities"), "tools", cJSON_CreateObject());
    json_add_string(result, "instructions", request->server->instructions);
    return result;
}

static void add_caching(cJSON *result)
{
    json_add_int(result, "ttlMs", LIST_TTL_MS);
    json_add_string(result, "cacheScope", "private");
}

static cJSON *list_stateless_versions(void)
{
    return cJSON_CreateStringArray(stateless_versions, ARRAY_LEN(stateless_versions) - 1);
}

static cJSON *initialize(const struct request *request)
{
    const char *asked = json_get_string(request->params, "protocolVersion");
    bool is_known = asked && text_is_among(asked, handshake_versions);
    cJSON *result = introduction(request);
    json_add_string(result, "protocolVersion", is_known ? asked : handshake_versions[0]);
    add_identity(result, "serverInfo");
    return succeed(request, result);
}

static cJSON *discover(const struct request *request)
{
    cJSON *result = introduction(request);
    json_add(result, "supportedVersions", list_stateless_versions());
    add_caching(result);
    return succeed(request, result);
}

static cJSON *ping(const struct request *request)
{
    return succeed(request, cJSON_CreateObject());
}

static cJSON *list_tools(const struct request *request)
{
    cJSON *result = cJSON_CreateObject();
    json_add(result, "tools", cJSON_Duplicate(request->server->tools, true));
    if (request->is_stateless)
        add_caching(result);
    return succeed(request, result);
}

static bool is_listed(const struct mcp_server *server, const char *name)
{
    const cJSON *tool = NULL;
    cJSON_ArrayForEach(tool, server->tools)
        if (streq(json_get_string(tool, "name"), name))
            return true;
    return false;
}

static cJSON *call_tool(const struct request *request)
{
    const struct mcp_server *server = request->server;
    const char *name = json_get_string(request->params, "name");
    const cJSON *arguments = json_get(request->params, "arguments");
    if (cJSON_IsNull(arguments))
        arguments = NULL;
    if (!name || (arguments && !cJSON_IsObject(arguments)))
        return rpc_new_error(request->id, RPC_INVALID_PARAMS,
                             "tools/call takes a name and an object of arguments", NULL);
    if (!is_listed(server, name)) {
        AUTO_FREE char *message = xasprintf("there is no tool '%.100s'", name);
        return rpc_new_error(request->id, RPC_INVALID_PARAMS, message, NULL);
    }
    const struct mcp_call call = {request->id,
                                  json_get(json_get(request->params, "_meta"), "progressToken"),
                                  name, arguments};
    AUTO_JSON *result = cJSON_CreateObject();
    int failed = server->call(server->context, &call, json_add_array(result, "content"));
    if (failed < 0)
        return NULL;
    json_add_bool(result, "isError", failed);
    return succeed(request, TAKE(result));
}

static const struct method {
    const char *name;
    cJSON *(*answer)(const struct request *request);
    enum { HANDSHAKE, STATELESS, EITHER } era;
} methods[] = {
    {"initialize", initialize, HANDSHAKE},    {"ping", ping, HANDSHAKE},
    {"server/discover", discover, STATELESS}, {"tools/list", list_tools, EITHER},
    {"tools/call", call_tool, EITHER},
};

/* A request without the handshake says for itself what it speaks. Returns the refusal, or NULL. */
static cJSON *check_envelope(const struct request *request, const cJSON *meta)
{
    const char *version = json_get_string(meta, META "protocolVersion");
    if (!version || !cJSON_IsObject(json_get(meta, META "clientCapabilities")))
        return rpc_new_error(
            request->id, RPC_INVALID_PARAMS,
            "params._meta needs " META "protocolVersion and " META "clientCapabilities", NULL);
    if (text_is_among(version, stateless_versions))
        return NULL;
    cJSON *data = cJSON_CreateObject();
    json_add(data, "supported", list_stateless_versions());
    json_add_string(data, "requested", version);
    return rpc_new_error(request->id, UNSUPPORTED_VERSION, "this protocol version is not supported",
                         data);
}

static cJSON *dispatch(struct request *request, const char *name)
{
    const cJSON *meta = json_get(request->params, "_meta");
    bool names_version = json_get(meta, META "protocolVersion");
    for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
        const struct method *method = &methods[i];
        if (!streq(method->name, name))
            continue;
        request->is_stateless =
            method->era == STATELESS || (method->era == EITHER && names_version);
        cJSON *refusal = request->is_stateless ? check_envelope(request, meta) : NULL;
        return refusal ? refusal : method->answer(request);
    }
    AUTO_FREE char *message = xasprintf("there is no method '%.100s'", name);
    return rpc_new_error(request->id, RPC_METHOD_NOT_FOUND, message, NULL);
}

static cJSON *answer_one(const struct mcp_server *server, const cJSON *message)
{
    struct request request = {server, json_get(message, "id"), json_get(message, "params")};
    const char *method = json_get_string(message, "method");
    const char *version = json_get_string(message, "jsonrpc");
    bool has_id = cJSON_IsString(request.id) || cJSON_IsNumber(request.id);
    if (!method && (json_get(message, "result") || json_get(message, "error")))
        return NULL;
    if (!method || !version || !streq(version, "2.0") || (request.id && !has_id))
        return rpc_new_error(has_id ? request.id : NULL, RPC_INVALID_REQUEST,
                             "this is no JSON-RPC 2.0 request", NULL);
    if (has_id)
        return dispatch(&request, method);
    if (streq(method, "notifications/cancelled"))
        server->cancelled(server->context, json_get(request.params, "requestId"));
    return NULL;
}

cJSON *mcp_refusal(const char *why)
{
    return rpc_new_error(NULL, RPC_PARSE_ERROR, why, NULL);
}

/* Strict parsing refuses \u0000 and half a surrogate pair, which a client may well send. It still
 * deserves to learn which request that was. */
static cJSON *refuse_unreadable(const char *text, size_t len, const char *why)
{
    AUTO_JSON *message = NULL;
    rpc_parse(text, len, JSON_LOSSY, &message, NULL);
    const cJSON *id = json_get(message, "id");
    return cJSON_IsString(id) || cJSON_IsNumber(id)
               ? rpc_new_error(id, RPC_INVALID_PARAMS, why, NULL)
               : mcp_refusal(why);
}

cJSON *mcp_answer(const struct mcp_server *server, const char *text, size_t len)
{
    AUTO_JSON *message = NULL;
    AUTO_ERROR why = {0};
    if (rpc_parse(text, len, 0, &message, &why) < 0)
        return refuse_unreadable(text, len, why.message);
    if (!cJSON_IsArray(message) || !message->child)
        return answer_one(server, message);
    if (cJSON_GetArraySize(message) > MAX_BATCH) {
        AUTO_FREE char *limit = xasprintf("a batch may hold up to %d messages", MAX_BATCH);
        return rpc_new_error(NULL, RPC_INVALID_REQUEST, limit, NULL);
    }
    AUTO_JSON *replies = cJSON_CreateArray();
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, message) {
        cJSON *reply = answer_one(server, item);
        if (reply)
            json_add(replies, NULL, reply);
    }
    return replies->child ? TAKE(replies) : NULL;
}
