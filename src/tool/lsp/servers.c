#include "tool/lsp/servers.h"

#include "common/base/path.h"
#include "common/base/strv.h"
#include "common/base/text.h"
#include "tool/index/index.h"
#include "tool/lsp/lsp.h"

#include <unistd.h>

static void use_folder(const char *root, const char *name)
{
    AUTO_FREE char *folder = path_join(root, name);
    if (access(folder, X_OK) < 0)
        return;
    AUTO_FREE char *path = xasprintf("%s:%s", folder, text_env("PATH") ?: "/usr/bin:/bin");
    AUTO_FREE char *parent = path_parent(folder);
    AUTO_FREE char *mark = path_join(parent, "pyvenv.cfg");
    setenv("PATH", path, 1);
    if (access(mark, F_OK) == 0)
        setenv("VIRTUAL_ENV", parent, 1);
}

int lsp_servers_load(const struct files_context *context, cJSON **out, struct error *err)
{
    const struct index_settings *settings = context->data;
    AUTO_BUF text = {0};
    if (index_read_query_file(settings->parsers, "language-servers.json", &text, err) < 0)
        return -1;
    if (json_parse(buf_str(&text), text.len, 0, out, err) < 0)
        return error_wrap(err, "language-servers.json");
    const cJSON *folder;
    cJSON_ArrayForEach(folder, json_get(*out, "folders"))
        use_folder(context->root, cJSON_GetStringValue(folder) ?: "");
    return 0;
}

const char *lsp_language(const cJSON *server, const char *path)
{
    return json_get_string(json_get(server, "languages"), index_extension(path));
}

static char *find_program(const cJSON *server)
{
    const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(json_get(server, "command"), 0));
    return name ? index_find_program(name) : NULL;
}

const cJSON *lsp_server_for(const cJSON *table, const char *path)
{
    const cJSON *server;
    cJSON_ArrayForEach(server, json_get(table, "servers")) {
        AUTO_FREE char *program = lsp_language(server, path) ? find_program(server) : NULL;
        if (program)
            return server;
    }
    return NULL;
}

char *lsp_server_names(const cJSON *table, const char *path)
{
    AUTO_STRV names = {0};
    const cJSON *server;
    cJSON_ArrayForEach(server, json_get(table, "servers"))
        if (lsp_language(server, path))
            strv_add(&names, json_get_string(server, "name"));
    return strv_join(&names, " or ");
}

int lsp_report_servers(const struct files_context *context, const struct buf *input,
                       struct buf *out, struct error *err)
{
    (void)input;
    AUTO_JSON *table = NULL;
    if (lsp_servers_load(context, &table, err) < 0)
        return -1;
    AUTO_JSON *report = cJSON_CreateArray();
    const cJSON *server;
    cJSON_ArrayForEach(server, json_get(table, "servers")) {
        AUTO_FREE char *program = find_program(server);
        cJSON *item = json_add(report, NULL, cJSON_CreateObject());
        json_add_string(item, "name", json_get_string(server, "name"));
        json_add_string(item, "for", json_get_string(server, "for"));
        json_add_string(item, "program", program);
    }
    json_print(out, report);
    return 0;
}
