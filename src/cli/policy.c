#include "cli/policy_report.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/jail/seccomp/filter.h"
#include "host/options/jail_options.h"
#include "host/options/open_box.h"
#include "host/options/print.h"
#include "host/policy/config.h"
#include "host/sandbox/sandbox.h"

#include <stdio.h>

static const char FALLBACK[] = "default";

static int check_profile(const char *file, struct error *err)
{
    AUTO_FILTER filter = {0};
    return filter_load(file, NULL, &filter, err);
}

static int load_effective(const struct cli_args *args, struct policy *policy,
                          struct jail_plan *plan, struct error *err)
{
    AUTO_WORKSPACE workspace = {0};
    if (cli_find_workspace(args, &workspace, err) < 0 ||
        cli_load_policy(args, &workspace, FALLBACK, policy, err) < 0)
        return -1;
    return sandbox_make_plan(&workspace, NULL, policy, plan, err);
}

static int show(const struct cli_args *args, const struct strv *operands, struct error *err)
{
    if (operands->len) {
        error_usage(err, "unexpected argument '%s'", operands->items[0]);
        return error_hint(err, "to show another policy, name it with --policy");
    }
    AUTO_POLICY policy = {0};
    AUTO_JAIL_PLAN plan = {0};
    if (load_effective(args, &policy, &plan, err) < 0 || check_profile(policy.seccomp, err) < 0)
        return -1;
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cli_policy_json(&policy, &plan);
        cli_print_json(report);
        return 0;
    }
    AUTO_BUF text = {0};
    cli_policy_text(&policy, &plan, &text);
    fputs(buf_str(&text), stdout);
    AUTO_FREE char *owners = jail_plan_explain_owners(&plan, true);
    if (owners)
        remark("%s", owners);
    return 0;
}

static int check_policy(const char *name, const char *folder, struct error *err)
{
    AUTO_POLICY policy = {0};
    if (policy_load_alone(name, FALLBACK, folder, &policy, err) < 0)
        return -1;
    return check_profile(policy.seccomp, err);
}

static int check_config(const char *file, struct error *err)
{
    AUTO_STRV policies = {0};
    AUTO_FREE char *folder = path_parent(file);
    if (policy_config_check(file, &policies, err) < 0)
        return -1;
    for (size_t i = 0; i < policies.len; i++)
        if (check_policy(policies.items[i], folder, err) < 0)
            return error_wrap(err, "%s: policy", file);
    return 0;
}

/* Tells the three kinds of file apart by what only one of them holds. */
static int check_file(const char *name, const char *cwd, struct error *err)
{
    AUTO_FREE char *file = path_absolute(cwd, name);
    struct stat st;
    if (!strchr(name, '/') && (stat(file, &st) < 0 || S_ISDIR(st.st_mode)))
        return check_policy(name, cwd, err);
    if (streq(path_name(file), "config.json"))
        return check_config(file, err);
    AUTO_POLICY_SOURCE source = {0};
    if (policy_source_read(file, POLICY_FROM_FILE, &source, err) < 0)
        return -1;
    if (json_get(source.root, "defaultAction") || json_get(source.root, "syscalls"))
        return check_profile(file, err);
    if (json_get(source.root, "workspaces") || json_get(source.root, "policy"))
        return check_config(file, err);
    return check_policy(file, cwd, err);
}

static int check_effective(const struct cli_args *args, struct strv *checked, struct error *err)
{
    AUTO_POLICY policy = {0};
    AUTO_JAIL_PLAN plan = {0};
    if (load_effective(args, &policy, &plan, err) < 0 || check_profile(policy.seccomp, err) < 0)
        return -1;
    AUTO_FREE char *config = policy_config_path(POLICY_CONFIG_NAME);
    if (config && strv_contains(&policy.files, config) && check_config(config, err) < 0)
        return -1;
    strv_extend(checked, &policy.files);
    strv_add(checked, policy.seccomp);
    return 0;
}

static int check_named(const struct cli_args *args, const struct strv *names, struct strv *checked,
                       struct error *err)
{
    const char *folder = cli_value(args, "directory");
    AUTO_FREE char *cwd = realpath(folder ? folder : ".", NULL);
    if (!cwd)
        return error_sys(err, "cannot work in %s", folder ? folder : "the current folder");
    for (size_t i = 0; i < names->len; i++)
        if (check_file(names->items[i], cwd, err) < 0)
            return -1;
    strv_extend(checked, names);
    return 0;
}

static int check(const struct cli_args *args, const struct strv *operands, struct error *err)
{
    AUTO_STRV checked = {0};
    int result = operands->len ? check_named(args, operands, &checked, err)
                               : check_effective(args, &checked, err);
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cJSON_CreateObject();
        json_add_bool(report, "valid", result == 0);
        cJSON *files = json_add(report, "files", cJSON_CreateArray());
        for (size_t i = 0; i < checked.len; i++)
            json_add_path(files, NULL, checked.items[i]);
        json_add_string(report, "error", result == 0 ? NULL : err->message);
        json_add_string(report, "hint", result == 0 ? NULL : err->hint);
        cli_print_json(report);
    } else {
        for (size_t i = 0; i < checked.len; i++) {
            AUTO_FREE char *name = text_printable_name(checked.items[i]);
            printf("%s: valid\n", name);
        }
    }
    return result;
}

static int allow(const struct cli_args *args, const struct strv *hosts, struct error *err)
{
    if (!hosts->len)
        return error_usage(err, "policy allow needs HOST[:PORT]");
    AUTO_WORKSPACE workspace = {0};
    if (cli_find_workspace(args, &workspace, err) < 0)
        return -1;
    int added = policy_config_allow(workspace.root, hosts, err);
    if (added < 0)
        return -1;
    AUTO_FREE char *file = policy_config_path(POLICY_CONFIG_NAME);
    if (cli_flag(args, "json")) {
        AUTO_JSON *report = cJSON_CreateObject();
        json_add_path(report, "workspace", workspace.root);
        json_add_path(report, "file", file);
        json_add_int(report, "added", added);
        cli_print_json(report);
        return 0;
    }
    AUTO_FREE char *names = strv_join(hosts, ", ");
    remark("%s %s %s for %s", file, added ? "now allows" : "already allows", names, workspace.root);
    return 0;
}

static const struct action {
    const char *name;
    int (*run)(const struct cli_args *args, const struct strv *operands, struct error *err);
} actions[] = {{"show", show}, {"check", check}, {"allow", allow}};

static int run(const struct cli_args *args, struct error *err)
{
    const char *word = args->operands.items[0];
    const struct strv rest = {args->operands.items + 1, args->operands.len - 1};
    const char *names[ARRAY_LEN(actions) + 1] = {0};
    for (size_t i = 0; i < ARRAY_LEN(actions); i++) {
        names[i] = actions[i].name;
        if (!streq(word, names[i]))
            continue;
        /* Hosts and files are taken as they are, so a jail option would be dropped unseen. */
        const struct cli_option *stray = cli_first_jail_option(args);
        if (stray && rest.len && actions[i].run != show)
            return error_usage(err, "--%s has no meaning for 'policy %s %s'", stray->name, word,
                               rest.items[0]);
        return actions[i].run(args, &rest, err);
    }
    const char *nearest = text_nearest(word, names);
    error_usage(err, "unknown action '%s'", word);
    return nearest ? error_hint(err, "did you mean 'cordon policy %s'?", nearest)
                   : error_hint(err, "the actions are allow, check and show");
}

const struct cli_command cli_policy = {
    .name = "policy",
    .operands = "show | check [FILE...] | allow HOST[:PORT]...",
    .summary = "Show what a jail will get, validate files, or remember a host for this workspace.",
    .jail_options = cli_jail_options,
    .min_operands = 1,
    .max_operands = CLI_ANY_NUMBER,
    .json = true,
    .run = run,
};
