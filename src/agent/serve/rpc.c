#include "agent/serve/rpc.h"

#include "common/base/text.h"

/* The next number at or after `at` in valid JSON. */
static const char *next_number(const char *at, const char *end)
{
    for (bool quoted = false; at < end && (quoted || !strchr("-0123456789", *at)); at++) {
        quoted ^= *at == '"';
        at += *at == '\\';
    }
    return at < end ? at : end;
}

/* The numbers of the tree come in the order of the text's. */
static void keep_digits(cJSON *item, const char **at, const char *end)
{
    static const char *const keys[] = {"id", "requestId", "progressToken", NULL};
    if (cJSON_IsNumber(item)) {
        const char *start = next_number(*at, end);
        for (*at = start; *at < end && **at && strchr("+-.0123456789eE", **at);)
            ++*at;
        if (item->string && text_is_among(item->string, keys))
            item->valuestring = xstrndup(start, (size_t)(*at - start));
    }
    for (cJSON *child = item->child; child; child = child->next)
        keep_digits(child, at, end);
}

int rpc_parse(const char *text, size_t len, int flags, cJSON **out, struct error *err)
{
    if (json_parse(text, len, flags, out, err) < 0)
        return -1;
    keep_digits(*out, &text, text + len);
    return 0;
}

void rpc_print_id(struct buf *out, const cJSON *id)
{
    if (id && cJSON_IsNumber(id) && id->valuestring)
        buf_add_str(out, id->valuestring);
    else if (id)
        json_print(out, id);
}

cJSON *rpc_new_reply(const cJSON *id)
{
    cJSON *reply = cJSON_CreateObject();
    json_add_string(reply, "jsonrpc", "2.0");
    AUTO_BUF text = {0};
    rpc_print_id(&text, id);
    json_add(reply, "id", cJSON_CreateRaw(id ? text.data : "null"));
    return reply;
}

cJSON *rpc_new_error(const cJSON *id, int code, const char *message, cJSON *data)
{
    cJSON *reply = rpc_new_reply(id);
    cJSON *error = json_add_object(reply, "error");
    json_add_int(error, "code", code);
    json_add_string(error, "message", message);
    if (data)
        json_add(error, "data", data);
    return reply;
}
