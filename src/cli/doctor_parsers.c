/* What helps to find code: parsers, language servers and embeddings. Only cordon-tool can load the
 * grammars. */
#include "cli/doctor.h"

#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <errno.h>
#include <unistd.h>

enum { TIMEOUT_MS = 60000, MAX_OUTPUT = 1 << 20 };

static int ask_tool(const char *action, cJSON **answer, struct error *err)
{
    AUTO_FREE char *tool = install_program("cordon-tool");
    AUTO_BUF output = {0};
    AUTO_BUF errors = {0};
    int status =
        process_run(&(struct process_call){.argv = (const char *const[]){tool, action, NULL},
                                           .cwd = "/",
                                           .output = &output,
                                           .errors = &errors,
                                           .max_output = MAX_OUTPUT,
                                           .timeout_ms = TIMEOUT_MS},
                    err);
    if (status > 0)
        return error_set(err, "%s ended with status %d: %s", tool, status, buf_str(&errors));
    return status < 0 ? -1 : json_parse(buf_str(&output), output.len, 0, answer, err);
}

static char *join_names(const cJSON *list)
{
    AUTO_STRV names = {0};
    const cJSON *item;
    cJSON_ArrayForEach(item, list)
        if (cJSON_IsString(item))
            strv_add(&names, item->valuestring);
    return strv_join(&names, ", ");
}

static bool needs_root(const char *folder)
{
    if (access(folder, W_OK) == 0)
        return false;
    if (errno != ENOENT)
        return true;
    AUTO_FREE char *parent = path_parent(folder);
    return needs_root(parent);
}

static void add_grammars_fix(struct buf *fix)
{
    AUTO_FREE char *script = install_data("build-aux/build-grammars");
    AUTO_FREE char *folder = install_grammars();
    buf_printf(fix, "install npm and a C compiler, then download and build them with:\n%s",
               needs_root(folder) ? "sudo " : "");
    text_add_shell_word(fix, script);
    buf_add_char(fix, ' ');
    text_add_shell_word(fix, folder);
}

static void check_parsers(struct doctor *doctor)
{
    AUTO_ERROR problem = {0};
    AUTO_JSON *answer = NULL;
    if (ask_tool("parsers", &answer, &problem) < 0) {
        doctor_note(doctor, "parsers", DOCTOR_WARNING,
                    "the agent's tools need this program; install cordon again", "%s",
                    problem.message);
        return;
    }
    AUTO_FREE char *present = join_names(json_get(answer, "grammars"));
    AUTO_FREE char *missing = join_names(json_get(answer, "missing"));
    const char *ctags = json_get_string(answer, "ctags");
    AUTO_BUF detail = {0};
    bool has_library = json_get_bool(answer, "tree_sitter", false);
    if (!has_library)
        buf_add_str(&detail, "built without Tree-sitter");
    else if (!*present)
        buf_add_str(&detail, "no Tree-sitter grammars");
    else
        buf_printf(&detail, "Tree-sitter for %s%s%s", present, *missing ? "; none for " : "",
                   missing);
    buf_printf(&detail, "; %s%s", ctags ? "other languages by " : "no ctags for other languages",
               ctags ? ctags : "");
    bool complete = *present && !*missing;
    AUTO_BUF fix = {0};
    if (!has_library)
        buf_add_str(&fix, "install libtree-sitter-dev, and build cordon again");
    else if (!complete)
        add_grammars_fix(&fix);
    cJSON *finding = doctor_note(doctor, "parsers", complete ? DOCTOR_OK : DOCTOR_WARNING, fix.data,
                                 "%s", detail.data);
    const char *passed_on[] = {"grammars", "missing", "ctags"};
    for (size_t i = 0; finding && i < ARRAY_LEN(passed_on); i++) {
        cJSON *item = cJSON_DetachItemFromObjectCaseSensitive(answer, passed_on[i]);
        json_add(finding, passed_on[i], item ? item : cJSON_CreateNull());
    }
}

static bool has_server_for(const cJSON *servers, const char *language)
{
    const cJSON *server;
    cJSON_ArrayForEach(server, servers)
        if (json_get_string(server, "program") &&
            streq(json_get_string(server, "for") ?: "", language))
            return true;
    return false;
}

static void check_language_servers(struct doctor *doctor)
{
    AUTO_JSON *servers = NULL;
    if (ask_tool("lsp-servers", &servers, NULL) < 0)
        return;
    AUTO_STRV present = {0};
    AUTO_STRV wanted = {0};
    const cJSON *server;
    cJSON_ArrayForEach(server, servers) {
        const char *name = json_get_string(server, "name") ?: "";
        const char *language = json_get_string(server, "for") ?: "";
        if (json_get_string(server, "program"))
            strv_add(&present, name);
        else if (!has_server_for(servers, language))
            strv_printf(&wanted, "%s (%s)", name, language);
    }
    AUTO_FREE char *found = strv_join(&present, ", ");
    AUTO_FREE char *list = strv_join(&wanted, ", ");
    cJSON *finding =
        doctor_note(doctor, "lsp", present.len ? DOCTOR_OK : DOCTOR_SKIPPED, NULL, "%s%s%s",
                    present.len ? found : "no language server",
                    wanted.len ? "; find_symbol and diagnostics would also use " : "", list);
    if (finding)
        json_add(finding, "servers", TAKE(servers));
}

void doctor_check_retrieval(struct doctor *doctor, const struct policy *policy)
{
    check_parsers(doctor);
    check_language_servers(doctor);
    bool is_set = *(json_get_string(policy->agent, "embed_url") ?: "");
    doctor_note(doctor, "embeddings", is_set ? DOCTOR_OK : DOCTOR_SKIPPED, NULL, "%s",
                is_set ? "the settings name a server, which is asked only when a map is made"
                       : "off; with --embed-url the map also ranks by meaning (see cordon-map(1))");
}
