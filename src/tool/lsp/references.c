/* find_symbol's answer from a server: the definition, the type and the uses of one name. */
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/wire/tool.h"
#include "tool/files/document.h"
#include "tool/files/lines.h"
#include "tool/files/walk.h"
#include "tool/index/place.h"
#include "tool/lsp/documents.h"
#include "tool/lsp/servers.h"
#include "tool/lsp/session.h"

enum {
    OPEN_MAX = 30,
    DEFINITIONS_MAX = 10,
    TYPE_BYTES = 300,
    LINE_BYTES = 200,
    PROJECT_FILE_MAX = 64 << 20
};

struct location {
    char *path;
    size_t line;
    int64_t column;
};

struct locations {
    struct location *items;
    size_t count;
};

struct search {
    struct lsp_session *session;
    struct lsp_client *client;
    const cJSON *question;
    char *path;
    struct table holders; /* the project's files in which the name stands */
    struct locations definitions, uses;
    cJSON *hover;
    const char *doubt; /* why uses may be missing */
};

static void locations_free(struct locations *locations)
{
    for (size_t i = 0; i < locations->count; i++)
        free(locations->items[i].path);
    free(locations->items);
}

static void search_free(struct search *search)
{
    if (search->client)
        lsp_close_all(search->client);
    free(search->path);
    table_free(&search->holders);
    locations_free(&search->definitions);
    locations_free(&search->uses);
    json_free(&search->hover);
}

static void read_project_files(const struct search *search, struct buf *text)
{
    const cJSON *name;
    cJSON_ArrayForEach(name, json_get(search->client->server, "project_files")) {
        AUTO_FREE char *path = path_join(search->session->context.root, name->valuestring);
        AUTO_BUF one = {0};
        if (files_read_regular(path, PROJECT_FILE_MAX, &one) == 0)
            buf_add_str(text, buf_str(&one));
    }
}

/* A server with "project_files" is sure to know only the files that those name. It learns of any
 * other, and of a change, by having it opened. */
static void choose_files(struct search *search, struct strv *to_open)
{
    const cJSON *server = search->client->server;
    const char *root = search->session->context.root;
    AUTO_BUF project = {0};
    AUTO_WALK walk = {0};
    read_project_files(search, &project);
    files_walk(root, root, &walk);
    strv_add(to_open, search->path);
    table_put(&search->holders, search->path, NULL);
    FOR_EACH(at, walk.entries, walk.count) {
        AUTO_BUF text = {0};
        if (!lsp_language(server, at->path) || !lsp_read(at->path, &text) ||
            !index_find_name(buf_str(&text), buf_str(&text),
                             json_get_string(search->question, "name")))
            continue;
        table_put(&search->holders, at->path, NULL);
        AUTO_FREE char *named = xasprintf("/%s\"", path_below(at->path, root));
        if (!json_get(server, "project_files") ||
            (strstr(buf_str(&project), named) && !table_has(&search->session->written, at->path)))
            continue;
        if ((int64_t)to_open->len < json_get_int(server, "max_open", OPEN_MAX))
            strv_add_unique(to_open, at->path);
        else
            search->doubt = "has not read every file that holds the name";
    }
    if ((int64_t)search->holders.len > json_get_int(server, "max_files", INT64_MAX))
        search->doubt = "does not search so many files";
}

static int ask(struct search *search, const char *method, cJSON **result, struct error *err)
{
    cJSON *params =
        lsp_about_place(search->client, search->path, json_get_int(search->question, "line", 1),
                        json_get_string(search->question, "before") ?: "");
    /* Asked to leave the declaration out, pyright leaves out the place of the question. */
    if (streq(method, "textDocument/references"))
        json_add_bool(json_add(params, "context", cJSON_CreateObject()), "includeDeclaration",
                      true);
    return lsp_request(search->client, method, params, result, err);
}

static int compare_locations(const void *left, const void *right)
{
    const struct location *a = left, *b = right;
    return path_compare(a->path, b->path) ?: (a->line > b->line) - (a->line < b->line);
}

static void add_location(const cJSON *item, const struct table *within, struct locations *out)
{
    AUTO_FREE char *path = lsp_path_of(json_get_string(item, "uri"));
    if (path && (!within || table_has(within, path)))
        *PUSH(out->items, out->count) = (struct location){
            TAKE(path), lsp_line_of(json_get(item, "range")),
            json_get_int(json_get(json_get(item, "range"), "start"), "character", 0)};
}

static int ask_locations(struct search *search, const char *method, const struct table *within,
                         struct locations *out, struct error *err)
{
    AUTO_JSON *result = NULL;
    if (ask(search, method, &result, err) < 0)
        return -1;
    if (!result)
        return error_set(err, "%s answered with an error", search->client->name);
    add_location(result, within, out);
    for (const cJSON *item = cJSON_IsArray(result) ? result->child : NULL; item; item = item->next)
        add_location(item, within, out);
    if (out->count)
        qsort(out->items, out->count, sizeof(*out->items), compare_locations);
    return 0;
}

static int run_search(struct search *search, struct error *err)
{
    AUTO_STRV to_open = {0};
    choose_files(search, &to_open);
    if (lsp_open(search->client, &to_open, err) < 0)
        return -1;
    int64_t until = search->session->index_deadline;
    int settled = json_get_bool(search->client->server, "ready_on_report", false)
                      ? lsp_await_reports(search->client, until, err)
                      : 1;
    if (settled > 0)
        settled = lsp_settle(search->client, until, err);
    if (settled < 0)
        return -1;
    if (!settled)
        search->doubt = "is still indexing";
    /* Asked at a definition, clangd answers with the declaration alone. */
    if (json_get_bool(search->question, "defines", false))
        *PUSH(search->definitions.items, search->definitions.count) = (struct location){
            xstrdup(search->path), (size_t)json_get_int(search->question, "line", 1)};
    size_t known = search->definitions.count;
    if (ask_locations(search, "textDocument/definition", NULL, &search->definitions, err) < 0 ||
        ask_locations(search, "textDocument/references", &search->holders, &search->uses, err) <
            0 ||
        ask(search, "textDocument/hover", &search->hover, err) < 0)
        return -1;
    if (search->definitions.count == known && !search->uses.count &&
        !json_get(search->hover, "contents"))
        return error_set(err, "%s %s", search->client->name,
                         settled ? "cannot resolve the name there" : search->doubt);
    return 0;
}

/* A hover is a string, an object with a value, or a list of those; it may hold Markdown's fences.
 */
static void add_type(const cJSON *hover, struct buf *answer)
{
    const cJSON *contents = json_get(hover, "contents");
    contents = cJSON_IsArray(contents) ? contents->child : contents;
    const char *text = cJSON_GetStringValue(contents) ?: json_get_string(contents, "value") ?: "";
    AUTO_LINES lines = {0};
    AUTO_BUF flat = {0};
    files_lines_split(text, strlen(text), &lines);
    for (size_t i = 0; i < lines.count && flat.len <= TYPE_BYTES; i++) {
        struct files_line line = files_line_trim(lines.items[i]);
        if (line.len && !text_after(line.text, "```"))
            buf_printf(&flat, " %.*s", (int)line.len, line.text);
    }
    size_t len = text_utf8_cut(buf_str(&flat), flat.len, TYPE_BYTES);
    if (len)
        buf_printf(answer, "Type:%.*s%s\n", (int)len, flat.data, len < flat.len ? "..." : "");
}

static bool is_among(const struct location *location, const struct locations *list)
{
    return list->count &&
           bsearch(location, list->items, list->count, sizeof(*location), compare_locations);
}

/* Adds each line once, below the name of its file. */
static void add_lines(const struct files_context *context, const struct locations *list,
                      const struct locations *except, size_t max, struct buf *answer)
{
    AUTO_BUF text = {0};
    AUTO_LINES lines = {0};
    const struct location *last = NULL;
    size_t shown = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct location *at = &list->items[i];
        bool is_second = i && !compare_locations(at - 1, at) && at[-1].column != at->column;
        if ((last && !compare_locations(last, at)) || (is_among(at, except) && !is_second))
            continue;
        size_t mark = answer->len;
        if (!last || !streq(last->path, at->path)) {
            AUTO_FREE char *name = files_shown_path(context, at->path);
            buf_printf(answer, "%s\n", name);
            buf_truncate(&text, 0);
            files_lines_free(&lines);
            lsp_read(at->path, &text);
            files_lines_split(buf_str(&text), text.len, &lines);
        }
        struct files_line line =
            at->line <= lines.count ? lines.items[at->line - 1] : (struct files_line){""};
        buf_printf(answer, "%zu:", at->line);
        files_add_clipped(answer, line.text, line.len, LINE_BYTES);
        buf_add_char(answer, '\n');
        last = at;
        if (!files_keep_if_fits(context, answer, mark) || (++shown == max && i + 1 < list->count)) {
            buf_printf(answer, "[%zu places in all]\n", list->count);
            return;
        }
    }
    if (!last)
        buf_add_str(answer, "none\n");
}

int lsp_references(struct lsp_session *session, const cJSON *question, struct buf *answer,
                   struct error *err)
{
    CLEANUP(search_free) struct search search = {session, .question = question};
    AUTO_FREE char *path = text_unescape_path(json_get_string(question, "path") ?: "");
    search.path = tool_workspace_path(session->context.root, path);
    search.client = lsp_session_client(session, search.path);
    if (!search.client || !json_get_string(question, "name"))
        return error_set(err, "no language server was found");
    if (run_search(&search, err) < 0)
        return -1;
    if (search.doubt)
        buf_printf(answer, "[uses may be missing: %s %s]\n", search.client->name, search.doubt);
    buf_printf(answer, "Definitions, by %s:\n", search.client->name);
    add_lines(&session->context, &search.definitions, &(struct locations){0}, DEFINITIONS_MAX,
              answer);
    add_type(search.hover, answer);
    buf_add_str(answer, "Uses:\n");
    add_lines(&session->context, &search.uses, &search.definitions, SIZE_MAX, answer);
    return 0;
}
