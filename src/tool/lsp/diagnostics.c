/* The errors that the box's changes have brought. The files are checked as they are; if there are
 * errors, the originals are put back for a second check, and what it finds too is left out. */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/wire/tool.h"
#include "tool/files/lines.h"
#include "tool/lsp/documents.h"
#include "tool/lsp/servers.h"
#include "tool/lsp/session.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    TARGETS_MAX = 20,
    SHOWN_MAX = 20,
    ERRORS_MAX = 2000,
    MESSAGE_BYTES = 300,
    SEVERITY_ERROR = 1
};

struct finding {
    char *message;
    char *source; /* the text of its line */
    size_t line;
    bool is_old;
};

struct findings {
    struct finding *items;
    size_t count;
    char *gap; /* the server's words, if it has not checked all of the file */
};

struct target {
    char *path;
    char *old_path; /* of the deleted file that it seems to have been, or NULL */
    struct lsp_client *client;
    struct findings now, before;
    char *unknown; /* why there is no result, or NULL */
};

struct targets {
    struct target items[TARGETS_MAX];
    size_t count;
};

static void findings_free(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        free(findings->items[i].message);
        free(findings->items[i].source);
    }
    free(findings->items);
    free(findings->gap);
}

static void targets_free(struct targets *targets)
{
    FOR_EACH(at, targets->items, targets->count) {
        free(at->path);
        free(at->old_path);
        free(at->unknown);
        findings_free(&at->now);
        findings_free(&at->before);
    }
}

static void add_findings(const cJSON *server, const char *path, const cJSON *diagnostics,
                         struct findings *out)
{
    AUTO_BUF text = {0};
    AUTO_LINES lines = {0};
    lsp_read(path, &text);
    files_lines_split(buf_str(&text), text.len, &lines);
    const cJSON *item;
    cJSON_ArrayForEach(item, diagnostics) {
        const char *message = json_get_string(item, "message") ?: "";
        const cJSON *words = json_first(server, "unchecked");
        while (words && !strstr(message, words->valuestring))
            words = words->next;
        if (words && !out->gap)
            out->gap = xstrdup(words->valuestring);
        if (words || json_get_int(item, "severity", SEVERITY_ERROR) != SEVERITY_ERROR ||
            out->count == ERRORS_MAX)
            continue;
        size_t number = lsp_line_of(json_get(item, "range"));
        struct files_line line = number <= lines.count ? files_line_trim(lines.items[number - 1])
                                                       : (struct files_line){""};
        *PUSH(out->items, out->count) = (struct finding){
            xstrndup(message, text_utf8_cut(message, strcspn(message, "\n"), MESSAGE_BYTES)),
            xstrndup(line.text, text_utf8_cut(line.text, line.len, MESSAGE_BYTES)), number};
    }
}

static bool is_pulled(const struct lsp_client *client)
{
    return cJSON_IsObject(json_get(client->capabilities, "diagnosticProvider"));
}

static int await_check(struct lsp_client *client, const struct strv *paths, struct error *err)
{
    if (lsp_open(client, paths, err) < 0)
        return -1;
    /* rust-analyzer runs the compiler only when a file is saved. */
    for (size_t i = 0; i < paths->len; i++)
        lsp_notify(client, "textDocument/didSave", lsp_about(paths->items[i]));
    if (!is_pulled(client) && lsp_await_reports(client, 0, err) < 0)
        return -1;
    return lsp_settle(client, 0, err) < 0 ? -1 : 0;
}

static int collect(struct lsp_client *client, const char *path, struct findings *out,
                   struct error *err)
{
    AUTO_JSON *pulled = NULL;
    if (is_pulled(client) &&
        lsp_request(client, "textDocument/diagnostic", lsp_about(path), &pulled, err) < 0)
        return -1;
    const struct lsp_report *report = lsp_report_of(client, path);
    if (!report->is_current && !cJSON_IsArray(json_get(pulled, "items")))
        return error_set(err, "%s gave no report", client->name);
    add_findings(client->server, path, json_get(pulled, "items"), out);
    add_findings(client->server, path, report->diagnostics, out);
    return 0;
}

/* A server whose checker is a plug-in finds nothing without it. */
static int probe_checker(struct lsp_client *client, const char *root, struct error *err)
{
    const cJSON *checker = json_get(client->server, "checker");
    if (!checker || client->has_checker)
        return 0;
    AUTO_FREE char *path = path_join(root, json_get_string(checker, "file"));
    const char *text = json_get_string(checker, "text");
    CLEANUP(findings_free) struct findings found = {0};
    int result = fs_replace_file(AT_FDCWD, path, text, strlen(text), 0644, false, err)
                     ?: await_check(client, &(struct strv){&path, 1}, err)
                        ?: collect(client, path, &found, err);
    lsp_close_all(client);
    unlink(path);
    client->has_checker = found.count;
    return result < 0 || found.count ? result
                                     : error_set(err, "%s finds no errors without %s", client->name,
                                                 json_get_string(checker, "name"));
}

/* The file to check for it, or NULL. */
static const char *path_to_check(const struct target *target, bool original)
{
    const char *path = original && target->old_path ? target->old_path : target->path;
    return !target->unknown && (!original || (target->now.count && !access(path, F_OK))) ? path
                                                                                         : NULL;
}

static void check_with(struct lsp_client *client, const char *root, struct targets *targets,
                       bool original)
{
    AUTO_STRV paths = {0};
    AUTO_ERROR why = {0};
    FOR_EACH(at, targets->items, targets->count)
        if (at->client && at->client == client && path_to_check(at, original))
            strv_add_unique(&paths, path_to_check(at, original));
    if (!paths.len)
        return;
    bool reported =
        probe_checker(client, root, &why) == 0 && await_check(client, &paths, &why) == 0;
    FOR_EACH(at, targets->items, targets->count) {
        const char *path = at->client == client ? path_to_check(at, original) : NULL;
        if (path &&
            (!reported || collect(client, path, original ? &at->before : &at->now, &why) < 0))
            at->unknown = xstrdup(why.message);
    }
    lsp_close_all(client);
}

/* Among the deleted files, which are back now, the one with the most of the lines that have errors.
 */
static void find_old_path(const char *root, const cJSON *deleted, struct target *target)
{
    size_t most = 0;
    for (const cJSON *item = deleted; item; item = item->next) {
        AUTO_FREE char *name = text_unescape_path(cJSON_GetStringValue(item) ?: "");
        AUTO_FREE char *path = path_join(root, name);
        AUTO_BUF text = {0};
        size_t count = 0;
        if (lsp_language(target->client->server, path) && lsp_read(path, &text))
            FOR_EACH(at, target->now.items, target->now.count)
                count += *at->source && strstr(buf_str(&text), at->source);
        if (count > most) {
            most = count;
            free(target->old_path);
            target->old_path = TAKE(path);
        }
    }
}

/* Each old error accounts for one present error with its message, wherever that has moved. One on
 * a line with the same text goes first, and in another file only such a one counts. */
static void mark_old(struct findings *now, struct findings *before, bool is_another_file)
{
    for (int same_source = 1; same_source >= is_another_file; same_source--)
        FOR_EACH(old, before->items, before->count)
            FOR_EACH(at, now->items, now->count)
                if (!old->is_old && !at->is_old && streq(at->message, old->message) &&
                    (!same_source || streq(at->source, old->source)))
                    at->is_old = old->is_old = true;
}

static void add_target(const struct files_context *context, struct target *target,
                       struct buf *answer)
{
    AUTO_FREE char *name = files_shown_path(context, target->path);
    if (!target->unknown && target->now.count == ERRORS_MAX)
        target->unknown = xasprintf("it has %d errors or more", ERRORS_MAX);
    if (target->unknown || !target->client) {
        buf_printf(answer, "%s: unknown, since %s\n", name,
                   target->unknown ?: "it has no language server");
        return;
    }
    mark_old(&target->now, &target->before, target->old_path);
    size_t count = 0;
    FOR_EACH(at, target->now.items, target->now.count)
        if (!at->is_old && count++ < SHOWN_MAX)
            buf_printf(answer, "%s:%zu: error: %s\n", name, at->line, at->message);
    if (count > SHOWN_MAX)
        buf_printf(answer, "[%zu more in %s]\n", count - SHOWN_MAX, name);
    if (target->now.gap)
        buf_printf(answer, "%s: %s, since %s says \"%s\"\n", name,
                   count ? "there may be more" : "unknown", target->client->name, target->now.gap);
    else if (!count)
        buf_printf(answer, "%s: %s finds no new error\n", name, target->client->name);
}

static int check_originals(struct lsp_session *session, const cJSON *originals,
                           const cJSON *deleted, struct targets *targets, struct error *err)
{
    AUTO_JSON *undo = cJSON_CreateArray();
    int result = lsp_session_write(session, originals, undo, err);
    FOR_EACH(at, targets->items, targets->count)
        if (at->now.count && access(at->path, F_OK) < 0)
            find_old_path(session->context.root, deleted, at);
    for (size_t i = 0; result == 0 && i < session->client_count; i++)
        check_with(session->clients[i], session->context.root, targets, true);
    return lsp_session_write(session, undo, NULL, err) < 0 ? -1 : result;
}

int lsp_diagnostics(struct lsp_session *session, const cJSON *question, const cJSON *originals,
                    struct buf *answer, struct error *err)
{
    CLEANUP(targets_free) struct targets targets = {0};
    const cJSON *paths = json_get(question, "targets"), *item;
    cJSON_ArrayForEach(item, paths) {
        if (targets.count == TARGETS_MAX)
            break;
        struct target *target = &targets.items[targets.count++];
        AUTO_FREE char *path = text_unescape_path(cJSON_GetStringValue(item) ?: "");
        target->path = tool_workspace_path(session->context.root, path);
        target->client = lsp_session_client(session, target->path);
    }
    for (size_t i = 0; i < session->client_count; i++)
        check_with(session->clients[i], session->context.root, &targets, false);
    bool has_errors = false;
    for (size_t i = 0; i < targets.count; i++)
        has_errors |= path_to_check(&targets.items[i], true) != NULL;
    if (has_errors &&
        check_originals(session, originals, json_first(question, "deleted"), &targets, err) < 0)
        return -1;
    if (cJSON_GetArraySize(paths) > TARGETS_MAX)
        buf_printf(answer,
                   "[only %d of the %d changed files were checked; give a path for others]\n",
                   TARGETS_MAX, cJSON_GetArraySize(paths));
    for (size_t i = 0; i < targets.count; i++)
        add_target(&session->context, &targets.items[i], answer);
    if (json_get_string(question, "caveat"))
        buf_printf(answer, "[%s]\n", json_get_string(question, "caveat"));
    return 0;
}
