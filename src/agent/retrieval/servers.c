#include "agent/retrieval/servers.h"

#include "common/base/text.h"
#include "host/box/view.h"

#include <errno.h>

enum { ANSWER_MS = 60 * 1000, IDLE_MS = 5 * 60 * 1000, ORIGINAL_MAX = 1 << 20 };

void retrieval_servers_stop(struct retrieval_servers *servers)
{
    retrieval_jail_close(&servers->jail);
    json_free(&servers->stamps);
}

static void add_changed(const struct box_view *view, cJSON *paths)
{
    FOR_EACH(at, view->entries, view->count)
        if ((at->now.type == BOX_FILE || at->base.node.type == BOX_FILE) &&
            !text_after(at->path, ".git/") && box_view_same_as_base(view, at, NULL) != 1)
            json_add_path(paths, NULL, at->path);
}

/* A path that has no text here counts as new, so that all of its errors do. The jail names the
 * paths, and gets no version that was hidden from it. */
static void add_originals(const struct box_view *view, const cJSON *paths, cJSON *files)
{
    size_t bytes = 0;
    const cJSON *item;
    cJSON_ArrayForEach(item, paths) {
        AUTO_FREE char *path = text_unescape_path(cJSON_GetStringValue(item) ?: "");
        const struct box_entry *entry = box_view_find(view, path);
        if (!entry)
            continue;
        AUTO_BUF text = {0};
        cJSON *file = json_add(files, NULL, cJSON_CreateObject());
        json_add_path(file, "path", path);
        if (entry->base.state == BOX_BASE_KNOWN && entry->base.node.type == BOX_FILE &&
            entry->base.kept && bytes < RETRIEVAL_MESSAGE_MAX / 4 &&
            entry->base.node.size <= ORIGINAL_MAX &&
            box_view_read_base(view, entry, &text, NULL) == 0)
            json_add_path(file, "text", buf_str(&text));
        bytes += text.len;
    }
}

static struct retrieval_call with_input(const struct retrieval_call *call, const char *action,
                                        const cJSON *message, struct buf *input)
{
    struct retrieval_call changed = *call;
    json_print(input, message);
    changed.name = action;
    changed.arguments = NULL;
    changed.input = input;
    return changed;
}

/* Leaves `*request` NULL if the tool gave none. */
static int make_request(const struct retrieval_servers *servers, const struct retrieval_call *call,
                        retrieval_runner *run, void *context, cJSON **request, struct error *err)
{
    AUTO_VIEW view = {0};
    AUTO_JSON *message = cJSON_CreateObject();
    json_add_string(message, "tool", call->name);
    if (call->arguments)
        json_add(message, "arguments", cJSON_Duplicate(call->arguments, true));
    if (servers->stamps)
        cJSON_AddItemReferenceToObject(message, "stamps", servers->stamps);
    if (box_view_open(servers->box, box_head(servers->box), BOX_WORKSPACE, &view, err) < 0)
        return -1;
    add_changed(&view, json_add(message, "changed", cJSON_CreateArray()));

    AUTO_BUF input = {0};
    AUTO_BUF output = {0};
    struct retrieval_call asking = with_input(call, "lsp-question", message, &input);
    int status = run(context, &asking, &output, err);
    if (status == 0)
        json_parse(buf_str(&output), output.len, 0, request, NULL);
    if (cJSON_IsObject(*request))
        add_originals(&view, json_get(json_get(*request, "question"), "changed"),
                      json_add(*request, "originals", cJSON_CreateArray()));
    return status < 0 ? -1 : 0;
}

static int send_request(struct retrieval_servers *servers, const struct retrieval_call *call,
                        cJSON *request, cJSON **reply, struct error *err)
{
    if (json_get(request, "restart"))
        retrieval_servers_stop(servers);
    if (!servers->jail.sandbox &&
        retrieval_jail_open(NULL, servers->box, servers->policy, &servers->jail, err) < 0)
        return -1;
    json_free(&servers->stamps);
    servers->stamps = cJSON_DetachItemFromObjectCaseSensitive(request, "stamps");
    /* The servers' time must end before the command's, so that they can say what went wrong. */
    int64_t timeout_ms = call->timeout_ms / 2;
    json_add_int(request, "timeout_ms",
                 timeout_ms && timeout_ms < ANSWER_MS ? timeout_ms : ANSWER_MS);
    json_add_int(request, "idle_ms", IDLE_MS);
    json_add_int(request, "max_bytes", (int64_t)call->max_bytes);

    AUTO_BUF input = {0};
    AUTO_BUF output = {0};
    struct retrieval_call asking = with_input(call, "lsp-answer", request, &input);
    asking.sandbox = servers->jail.sandbox;
    int status = retrieval_run(&asking, NULL, &output, err);
    if (status < 0)
        return -1;
    if (status > 0 || json_parse(buf_str(&output), output.len, 0, reply, NULL) < 0)
        return error_set(err, "%s", status == 2 ? output.data : "they gave no answer");
    return 0;
}

int retrieval_servers_ask(struct retrieval_servers *servers, const struct retrieval_call *call,
                          retrieval_runner *run, void *context, struct buf *out, struct error *err)
{
    AUTO_JSON *request = NULL;
    AUTO_JSON *reply = NULL;
    AUTO_ERROR why = {0};
    if (make_request(servers, call, run, context, &request, err) < 0)
        return -1;
    if (!json_get(request, "question")) {
        buf_add_str(out, json_get_string(request, "note") ?: "the files could not be read");
        return 1;
    }
    if (send_request(servers, call, request, &reply, &why) < 0) {
        /* The fork may lack some of the changes. */
        retrieval_servers_stop(servers);
        if (why.code == ECANCELED)
            return error_move(err, &why);
        buf_printf(out, "the language servers failed: %s", why.message);
        return 1;
    }
    const char *text = json_get_string(reply, "text") ?: "";
    text_add_printable(out, text, strlen(text));
    return !json_get_bool(reply, "answered", false);
}
