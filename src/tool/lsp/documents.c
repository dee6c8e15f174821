#include "tool/lsp/documents.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "tool/files/document.h"
#include "tool/index/tree.h"
#include "tool/lsp/servers.h"

enum { QUIET_MS = 150 };

bool lsp_read(const char *path, struct buf *text)
{
    AUTO_BUF bytes = {0};
    if (files_read_regular(path, INDEX_SOURCE_MAX, &bytes) < 0)
        return false;
    files_decode(&bytes);
    text_add_utf8(text, buf_str(&bytes), bytes.len);
    return true;
}

cJSON *lsp_about(const char *path)
{
    cJSON *params = cJSON_CreateObject();
    lsp_add_uri(json_add(params, "textDocument", cJSON_CreateObject()), "uri", path);
    return params;
}

cJSON *lsp_about_place(const struct lsp_client *client, const char *path, int64_t line,
                       const char *before)
{
    const char *encoding = json_get_string(client->capabilities, "positionEncoding")
                               ?: json_get_string(client->server, "encoding")
                                  ?: "utf-16";
    int64_t column = 0;
    for (const unsigned char *at = (const unsigned char *)before; *at; at++) {
        bool starts_character = (*at & 0xc0) != 0x80, needs_pair = *at >= 0xf0;
        column += streq(encoding, "utf-8") || starts_character;
        column += streq(encoding, "utf-16") && needs_pair;
    }
    cJSON *params = lsp_about(path);
    cJSON *position = json_add(params, "position", cJSON_CreateObject());
    json_add_int(position, "line", line - 1);
    json_add_int(position, "character", column);
    return params;
}

size_t lsp_line_of(const cJSON *range)
{
    int64_t line = json_get_int(json_get(range, "start"), "line", 0);
    return line < 0 ? 1 : (size_t)line + 1;
}

/* No server can list a file's symbols before it has parsed it. */
static int await_parse(struct lsp_client *client, const char *path, struct error *err)
{
    return lsp_request(client, "textDocument/documentSymbol", lsp_about(path), NULL, err);
}

int lsp_open(struct lsp_client *client, const struct strv *paths, struct error *err)
{
    /* Closing a file makes a server publish an empty report, which must not pass for a new one. It
     * comes before the error with which an unknown "$/" request has to be answered. */
    if (lsp_request(client, "$/cordon/flush", cJSON_CreateObject(), NULL, err) < 0)
        return -1;
    for (size_t i = 0; i < paths->len; i++) {
        const char *path = paths->items[i];
        AUTO_BUF text = {0};
        if (!lsp_read(path, &text))
            return error_set(err, "%s cannot be read, or is larger than 1 MiB", path);
        struct lsp_report *report = lsp_report_of(client, path);
        report->is_current = false;
        cJSON *params = lsp_about(path);
        json_add_string(params->child, "languageId", lsp_language(client->server, path));
        json_add_int(params->child, "version", ++report->version);
        json_add_string(params->child, "text", buf_str(&text));
        lsp_notify(client, "textDocument/didOpen", params);
        strv_add(&client->open, path);
    }
    for (size_t i = 0; i < paths->len; i++)
        if (await_parse(client, paths->items[i], err) < 0)
            return -1;
    return 0;
}

void lsp_close_all(struct lsp_client *client)
{
    for (size_t i = 0; i < client->open.len; i++)
        lsp_notify(client, "textDocument/didClose", lsp_about(client->open.items[i]));
    strv_free(&client->open);
}

int lsp_await_reports(struct lsp_client *client, int64_t until, struct error *err)
{
    for (size_t i = 0; i < client->open.len; i++) {
        while (!lsp_report_of(client, client->open.items[i])->is_current) {
            if (clock_left(until) == 0)
                return 0;
            if (lsp_exchange(client, until ?: client->deadline, err) < 0)
                return -1;
        }
    }
    return 1;
}

int lsp_settle(struct lsp_client *client, int64_t until, struct error *err)
{
    int64_t quiet_ms = json_get_int(client->server, "quiet_ms", QUIET_MS);
    for (;;) {
        /* Silence counts only from an answer on, since a server that is computing is silent too. */
        if (!lsp_is_busy(client) && await_parse(client, client->open.items[0], err) < 0)
            return -1;
        int64_t began = clock_ms(), end = began + quiet_ms;
        while (clock_left(end) > 0)
            if (lsp_exchange(client, end, err) < 0)
                return -1;
        if (!lsp_is_busy(client) && client->active_at <= began)
            return 1;
        if (clock_left(until) == 0)
            return 0;
    }
}
