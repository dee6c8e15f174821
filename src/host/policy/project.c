#include "host/policy/project.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "host/policy/keys.h"

#include <fnmatch.h>

const cJSON *policy_project_choice(const struct policy_source *project)
{
    return json_get(project->root, "policy") ?: json_get(project->root, "extends");
}

int policy_project_read(const char *file, struct policy_source *out, struct error *err)
{
    /* A stranger's clone may hold a link to a pipe or a device. */
    struct stat st;
    if (stat(file, &st) == 0 && !S_ISREG(st.st_mode))
        return error_usage(err, "%s is not a regular file", file);
    if (policy_source_read(file, POLICY_FROM_PROJECT, out, err) < 0)
        return -1;
    const cJSON *choice = policy_project_choice(out);
    const char *name = cJSON_GetStringValue(choice);
    if (!choice || (name && *name && !strchr(name, '/') && !text_ends_with(name, ".json")))
        return 0;
    error_usage(err, "%s: expected the name of a policy, not of a file", choice->string);
    policy_source_blame(out, choice, err);
    return -1;
}

static int check_entry(const struct policy *policy, const char *key, const char *entry,
                       struct error *err)
{
    if (*entry == '!')
        return error_usage(err, "%s: a project can only add to a list, not take '%s' out", key,
                           entry + 1);
    if (streq(key, "show") && (strchr("/~$", *entry) || strstr(entry, "..")))
        return error_usage(err, "show: '%s' is outside the project", entry);
    if (!streq(key, "env") || strchr(entry, '='))
        return 0;
    if (strpbrk(entry, "*?[\\") ||
        policy_list_matches(&policy->host.secret_names, entry, FNM_CASEFOLD)) {
        error_usage(err, "env: '%s' could give your keys away, so this file cannot pass it", entry);
        return error_hint(err, "pass it yourself with --env, or in config.json");
    }
    return 0;
}

static int check_entries(const struct policy *policy, const cJSON *member, struct error *err)
{
    bool list = cJSON_IsArray(member);
    for (const cJSON *item = list ? member->child : member; item; item = list ? item->next : NULL)
        if (cJSON_IsString(item) && check_entry(policy, member->string, item->valuestring, err) < 0)
            return -1;
    return 0;
}

static void add_new(struct strv *to, const struct strv *list, size_t old_len)
{
    for (size_t i = old_len; i < list->len; i++)
        strv_add(to, list->items[i]);
}

int policy_project_merge(const struct policy_source *project, struct policy *policy,
                         struct error *err)
{
    for (const cJSON *member = project->root->child; member; member = member->next) {
        if (!streq(member->string, "description") && check_entries(policy, member, err) < 0) {
            policy_source_blame(project, member, err);
            return -1;
        }
    }
    size_t ro = policy->ro.len, cow = policy->cow.len;
    strv_add(&policy->files, project->file);
    const char *foreign[] = {"$schema", "policy", "extends", NULL};
    if (policy_merge(policy, project, project->root, foreign, err) < 0)
        return -1;
    add_new(&policy->project_paths, &policy->ro, ro);
    add_new(&policy->project_paths, &policy->cow, cow);
    return 0;
}
