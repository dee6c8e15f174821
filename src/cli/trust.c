#include "host/options/trust.h"

#include "common/base/data.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/options/open_box.h"
#include "host/options/print.h"
#include "host/policy/project.h"

#include <stdio.h>
#include <unistd.h>

static const struct cli_option options[] = {
    {"revoke", 0, NULL, "stop trusting every version of the file"},
    {0},
};

static void print_value(const cJSON *value)
{
    AUTO_BUF json = {0};
    json_print(&json, value);
    AUTO_FREE char *text = text_printable_name(cJSON_GetStringValue(value) ?: json.data);
    printf("    %s\n", text);
}

/* Each setting, in the words that editors show for it. */
static void print_settings(const cJSON *settings, const cJSON *schema)
{
    for (const cJSON *member = settings->child; member; member = member->next) {
        const cJSON *key = json_get(json_get(schema, "properties"), member->string);
        if (json_get(key, "properties")) {
            print_settings(member, key);
            continue;
        }
        printf("  %s: %s\n", member->string, json_get_string(key, "description") ?: "");
        bool list = cJSON_IsArray(member);
        for (const cJSON *item = list ? member->child : member; item;
             item = list ? item->next : NULL)
            print_value(item);
    }
}

static int show(const struct cli_args *args, const struct policy_source *project, struct error *err)
{
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cJSON_CreateObject();
        json_add_path(report, "file", project->file);
        json_add(report, "settings", cJSON_Duplicate(project->root, true));
        cli_print_json(report);
        return 0;
    }
    AUTO_JSON *schema = NULL;
    if (data_load("data/cordon.schema.json", &schema, err) < 0)
        return -1;
    AUTO_FREE char *file = text_printable_name(project->file);
    printf("%s sets%s\n", file, project->root->child ? ":" : " nothing.");
    print_settings(project->root, schema);
    return 0;
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_WORKSPACE workspace = {0};
    if (cli_find_workspace(args, &workspace, err) < 0)
        return -1;
    if (cli_flag(args, "revoke"))
        return trust_revoke(&workspace, err);
    AUTO_FREE char *file = path_join(workspace.root, POLICY_PROJECT_NAME);
    AUTO_POLICY_SOURCE project = {0};
    AUTO_POLICY policy = {0};
    const struct policy_request request = {.fallback = "default",
                                           .workspace = workspace.root,
                                           .cwd = workspace.cwd,
                                           .project = &project};
    if (policy_project_read(file, &project, err) < 0 || policy_load(&request, &policy, err) < 0 ||
        show(args, &project, err) < 0)
        return -1;
    if (isatty(STDIN_FILENO) && !cli_confirm("Trust it?"))
        return error_set(err, "%s is not trusted", file);
    if (trust_record(&workspace, &project, err) < 0)
        return -1;
    remark("trusted %s until it changes", file);
    return 0;
}

const struct cli_command cli_trust = {
    .name = "trust",
    .summary = "Shows what the project's .cordon.json grants, and lets it count from now on.",
    .options = options,
    .json = true,
    .run = run,
};
