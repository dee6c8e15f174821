/* Turns a tool call into a question for a server, so that no jail is started where none can help.
 */
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/wire/tool.h"
#include "tool/files/walk.h"
#include "tool/index/language.h"
#include "tool/index/place.h"
#include "tool/lsp/changes.h"
#include "tool/lsp/lsp.h"
#include "tool/lsp/servers.h"

#include <sys/stat.h>
#include <unistd.h>

static int require_server(const cJSON *table, const char *path, struct error *err)
{
    if (lsp_server_for(table, path))
        return 0;
    AUTO_FREE char *names = lsp_server_names(table, path);
    if (*names)
        return error_set(err, "%s is not installed", names);
    return error_set(err, "cordon knows no language server for %s", path_name(path));
}

static int ask_for_references(const struct files_context *context, const cJSON *table,
                              const cJSON *arguments, cJSON *question, struct error *err)
{
    AUTO_PLACE place = {0};
    if (index_find_place(context, arguments, &place, err) < 0)
        return -1;
    if (!place.path)
        return error_set(err, "%s", "");
    json_add_string(question, "name", place.name);
    json_add_path(question, "path", tool_plain_path(place.path));
    json_add_int(question, "line", (int64_t)place.line);
    json_add_string(question, "before", place.before);
    json_add_bool(question, "defines", place.defines);
    return require_server(table, place.path, err);
}

static int ask_for_diagnostics(const struct files_context *context, const cJSON *table,
                               const cJSON *call, cJSON *question, struct error *err)
{
    const char *given = json_get_string(json_get(call, "arguments"), "path");
    AUTO_FREE char *scope = path_absolute(context->cwd, given && *given ? given : context->root);
    cJSON *changed = json_add(question, "changed", cJSON_CreateArray());
    cJSON *targets = json_add(question, "targets", cJSON_CreateArray());
    cJSON *deleted = json_add(question, "deleted", cJSON_CreateArray());
    AUTO_WALK walk = {0};
    AUTO_TABLE listed = {0};
    files_walk(context->root, context->root, &walk);
    for (size_t i = 0; i < walk.count; i++)
        table_put(&listed, walk.entries[i].path, NULL);
    struct stat st;
    if (stat(scope, &st) < 0)
        return files_fail_on_path(context, given, err);
    if (!S_ISDIR(st.st_mode) && !table_has(&listed, scope))
        return error_set(err, "%s is ignored by git, or is no part of the project", given);
    if (!S_ISDIR(st.st_mode))
        json_add_path(targets, NULL, tool_plain_path(scope));

    bool askable = !S_ISDIR(st.st_mode) && require_server(table, scope, err) == 0;
    const cJSON *item;
    cJSON_ArrayForEach(item, json_get(call, "changed")) {
        AUTO_FREE char *name = text_unescape_path(cJSON_GetStringValue(item) ?: "");
        AUTO_FREE char *path = path_join(context->root, name);
        bool exists = table_has(&listed, path);
        if (!index_is_code(name) || index_role_of(name) == INDEX_DATA ||
            (!exists && access(path, F_OK) == 0))
            continue;
        json_add_path(changed, NULL, name);
        if (!exists)
            json_add_path(deleted, NULL, name);
        if (!exists || !S_ISDIR(st.st_mode) || !path_below(path, scope))
            continue;
        json_add_path(targets, NULL, tool_plain_path(path));
        askable = askable || require_server(table, path, err) == 0;
    }
    AUTO_FREE char *caveat =
        deleted->child && S_ISDIR(st.st_mode)
            ? xasprintf("%s%s gone, and unchanged files were not checked; give the path of one "
                        "that used it",
                        deleted->child->valuestring, deleted->child->next ? " and more are" : " is")
            : NULL;
    json_add_string(question, "caveat", caveat);
    if (!targets->child)
        return error_set(err, "%s", caveat ?: "");
    return askable ? 0 : -1;
}

int lsp_question(const struct files_context *context, const struct buf *input, struct buf *out,
                 struct error *err)
{
    AUTO_JSON *call = NULL;
    AUTO_JSON *table = NULL;
    if (json_parse(buf_str(input), input->len, 0, &call, err) < 0 ||
        lsp_servers_load(context, &table, err) < 0)
        return -1;
    AUTO_JSON *reply = cJSON_CreateObject();
    AUTO_JSON *question = cJSON_CreateObject();
    AUTO_ERROR why = {0};
    if ((streq(json_get_string(call, "tool") ?: "", "diagnostics")
             ? ask_for_diagnostics(context, table, call, question, &why)
             : ask_for_references(context, table, json_get(call, "arguments"), question, &why)) <
        0) {
        json_add_string(reply, "note", why.message);
    } else {
        json_add(reply, "question", TAKE(question));
        lsp_find_changes(context->root, table, call, reply);
    }
    json_print(out, reply);
    return 0;
}
