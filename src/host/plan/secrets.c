/* Finding what is to be hidden: what the policy lists, and what a scan turns up. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/secrets/scan.h"
#include "host/secrets/tracked.h"

#include <fcntl.h>
#include <unistd.h>

enum { DEPTH_MAX = 64 };

static const char LISTED[] = "the policy lists it as a credential";

struct plan_secret *plan_add_secret(struct plan_builder *builder, const char *path,
                                    enum plan_secrecy secrecy, const char *why)
{
    struct plan_secret *secret = PUSH(builder->secrets, builder->secret_count);
    *secret = (struct plan_secret){xstrdup(path), secrecy, xstrdup(why)};
    return secret;
}

void plan_forget_secrets(struct plan_builder *builder)
{
    for (size_t i = 0; i < builder->secret_count; i++) {
        free(builder->secrets[i].path);
        free(builder->secrets[i].why);
    }
    free(TAKE(builder->secrets));
    builder->secret_count = 0;
    strv_free(&builder->shown);
    strv_free(&builder->repositories);
    strv_free(&builder->scrubbed);
    strv_free(&builder->projects);
    for (size_t i = 0; i < builder->indexes.cap; i++)
        if (builder->indexes.slots[i].key) {
            tracked_free(builder->indexes.slots[i].value);
            free(builder->indexes.slots[i].value);
        }
    table_free(&builder->indexes);
    builder->indexes = (struct table){0};
}

/* A project's link reaches only a file of the project. */
static void add_target(struct plan_builder *builder, const char *entry, enum plan_secrecy secrecy,
                       const char *why)
{
    struct stat st;
    if (lstat(entry, &st) < 0 || !S_ISLNK(st.st_mode))
        return;
    AUTO_FREE char *target = realpath(entry, NULL);
    if (!target || stat(target, &st) < 0 || S_ISCHR(st.st_mode))
        return;
    if (!plan_in_project(builder, entry) ||
        (plan_in_project(builder, target) && S_ISREG(st.st_mode)))
        plan_add_secret(builder, target, secrecy, why);
}

/* Hides a name, and what it leads to. */
static void add_with_target(struct plan_builder *builder, const char *path,
                            enum plan_secrecy secrecy, const char *why)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *real_parent = plan_resolve(builder, parent, NULL);
    if (!real_parent && !(real_parent = realpath(parent, NULL)))
        return;
    AUTO_FREE char *entry = path_join(real_parent, path_name(path));
    plan_add_secret(builder, entry, secrecy, why);
    add_target(builder, entry, secrecy, why);
}

/* The globs of three keys share one walk of the workspace; these are where each key's end. */
struct search {
    struct plan_builder *builder;
    struct strv globs;
    size_t untracked_end;
    size_t hide_end;
};

bool plan_is_excepted(const struct plan_builder *builder, const char *path, size_t first)
{
    const struct strv *rules = &builder->policy->hide_untracked;
    const char *rest = path_below(path, builder->site->workspace);
    for (size_t i = first; rest && i < rules->len; i++)
        if (*rules->items[i] == '!' && path_matches(rules->items[i] + 1, rest, false))
            return true;
    return false;
}

static bool is_pruned(void *context, const char *path)
{
    const struct search *search = context;
    const struct strv *rules = &search->builder->policy->hide_untracked;
    const char *rest = path_below(path, search->builder->site->workspace);
    for (size_t i = 0; rest && i < rules->len; i++)
        if (*rules->items[i] == '!' && text_ends_with(rules->items[i], "/**") &&
            path_matches(rules->items[i] + 1, rest, false))
            return true;
    return false;
}

static void found(void *context, const char *path, size_t index, bool folder)
{
    struct search *search = context;
    const char *glob = search->globs.items[index];
    if (index >= search->hide_end) {
        strv_add(&search->builder->repositories, path);
    } else if (index >= search->untracked_end) {
        add_with_target(search->builder, path, PLAN_HIDE, "it matches \"hide\"");
    } else {
        /* ".env" is a common name for a Python environment, too. */
        struct stat st;
        folder = folder || (stat(path, &st) == 0 && S_ISDIR(st.st_mode));
        if ((!folder || text_ends_with(glob, "/") || text_ends_with(glob, "/**")) &&
            !plan_is_excepted(search->builder, path, index))
            add_with_target(search->builder, path, PLAN_CREDENTIAL, LISTED);
    }
}

static void search_workspace(struct plan_builder *builder)
{
    const struct policy *policy = builder->policy;
    struct search search = {builder};
    strv_extend(&search.globs, &policy->hide_untracked);
    search.untracked_end = search.globs.len;
    strv_extend(&search.globs, &policy->hide);
    search.hide_end = search.globs.len;
    strv_extend(&search.globs, &policy->git.repositories);
    /* What `hide` asks for has no exceptions. */
    bool whole_tree = false;
    for (size_t i = 0; i < policy->hide.len; i++)
        whole_tree = whole_tree || strstr(policy->hide.items[i], "**/");
    plan_glob(builder, &(struct plan_glob_walk){&search.globs, found, whole_tree ? NULL : is_pruned,
                                                &search});
    strv_free(&search.globs);
}

/* Root owns the system's secrets, and needs no capability to read its own files. */
static void find_private(struct plan_builder *builder, const char *folder, int depth)
{
    AUTO_STRV names = {0};
    fs_list(AT_FDCWD, folder, &names, NULL);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        struct stat st;
        if (lstat(path, &st) < 0 || plan_in_project(builder, path))
            continue;
        if (!(st.st_mode & S_IROTH) || depth == DEPTH_MAX)
            plan_add_secret(builder, path, PLAN_CREDENTIAL, "only root may read it");
        else if (S_ISDIR(st.st_mode))
            find_private(builder, path, depth + 1);
    }
}

static void find_shown(struct plan_builder *builder)
{
    AUTO_STRV paths = {0};
    /* To miss one of these would be to hide it. */
    bool skips_workspace = builder->skips_workspace;
    builder->skips_workspace = false;
    plan_glob_paths(builder, &builder->policy->show, &paths);
    builder->skips_workspace = skips_workspace;
    for (size_t i = 0; i < paths.len; i++) {
        AUTO_FREE char *entry = plan_resolve_parent(builder, paths.items[i], NULL);
        AUTO_FREE char *target = entry ? realpath(entry, NULL) : NULL;
        if (entry)
            strv_add(&builder->shown, entry);
        if (target && (!plan_in_project(builder, entry) || plan_in_project(builder, target)))
            strv_add(&builder->shown, target);
    }
}

void plan_find_listed_secrets(struct plan_builder *builder)
{
    const struct policy_host *host = &builder->policy->host;
    plan_add_secret(builder, builder->site->state_dir, PLAN_STATE, "it is cordon's own state");
    search_workspace(builder);
    AUTO_STRV paths = {0};
    plan_glob_paths(builder, &host->credentials, &paths);
    for (size_t i = 0; i < paths.len; i++)
        add_with_target(builder, paths.items[i], PLAN_CREDENTIAL, LISTED);
    for (size_t i = 0; geteuid() == 0 && i < host->public_only.len; i++) {
        AUTO_FREE char *path = plan_expand(builder, host->public_only.items[i]);
        AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
        if (real)
            find_private(builder, real, 0);
    }
    find_shown(builder);
}

static void take_finding(void *context, enum scan_finding finding, const char *path,
                         const char *why)
{
    struct plan_builder *builder = context;
    if (finding == SCAN_REPOSITORY) {
        strv_add(&builder->repositories, path);
    } else if (finding == SCAN_PROJECT) {
        strv_add(&builder->projects, path);
    } else if (finding == SCAN_SCRUB) {
        strv_add(&builder->scrubbed, path);
    } else if (!plan_is_excepted(builder, path, 0)) {
        plan_add_secret(builder, path, PLAN_CREDENTIAL, why)->untracked = true;
        add_target(builder, path, PLAN_CREDENTIAL, why);
    }
}

static void scan(struct plan_builder *builder, const char *root, enum scan_area area)
{
    const struct jail_site *site = builder->site;
    if (plan_host_mount(builder, root) && !plan_is_shown(builder, root))
        scan_tree(&(struct scan_request){
            &builder->rules, site->state_dir, root, area, site->git_dir,
            area == SCAN_SOURCE ? NULL : site->workspace, take_finding, builder});
}

/* Whether a part that programs need lies further down. */
static bool leads_to_part(const struct plan_builder *builder, const char *rest)
{
    const cJSON *part = NULL;
    cJSON_ArrayForEach(part, json_get(builder->rules.folders, "programs"))
        if (path_below(part->valuestring, rest))
            return true;
    return false;
}

static void trim_installation(struct plan_builder *builder, const char *top, const char *folder)
{
    AUTO_STRV names = {0};
    fs_list(AT_FDCWD, folder, &names, NULL);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        const char *rest = path_below(path, top);
        bool needed = secret_is_listed(builder->rules.folders, "programs", rest);
        for (size_t j = 0; !needed && j < builder->grant_count; j++)
            needed = path_below(builder->grants[j].path, path) != NULL;
        struct stat st;
        if (!needed && leads_to_part(builder, rest) && lstat(path, &st) == 0 && S_ISDIR(st.st_mode))
            trim_installation(builder, top, path);
        else if (!needed)
            plan_add_secret(builder, path, PLAN_CREDENTIAL,
                            "the programs beside it do not need it");
    }
}

static void scan_project(struct plan_builder *builder)
{
    const struct jail_site *site = builder->site;
    scan(builder, site->workspace, SCAN_SOURCE);
    if (site->common_dir && !strv_contains(&builder->repositories, site->common_dir))
        scan(builder, site->common_dir, SCAN_GIT);
    if (site->git_dir && !strv_contains(&builder->repositories, site->git_dir))
        scan(builder, site->git_dir, SCAN_GIT);
}

void plan_scan_for_secrets(struct plan_builder *builder)
{
    if (!builder->skips_workspace)
        scan_project(builder);
    for (size_t i = 0; i < builder->toolchains.len; i++)
        scan(builder, builder->toolchains.items[i], SCAN_TOOLCHAIN);
    for (size_t i = 0; i < builder->installations.len; i++)
        trim_installation(builder, builder->installations.items[i],
                          builder->installations.items[i]);
}

bool plan_is_shown(const struct plan_builder *builder, const char *path)
{
    for (size_t i = 0; i < builder->shown.len; i++)
        if (path_below(path, builder->shown.items[i]))
            return true;
    return false;
}

/* Whether the user named `path`, or a folder that holds it, within the hidden `secret`. */
static bool is_named_within(const struct plan_builder *builder, const char *path,
                            const char *secret)
{
    if (plan_in_project(builder, path) && path_below(builder->site->workspace, secret))
        return true;
    for (size_t i = 0; i < builder->named.len; i++)
        if (path_below(builder->named.items[i], secret) &&
            path_below(path, builder->named.items[i]))
            return true;
    return false;
}

bool plan_covers(const struct plan_builder *builder, const struct plan_secret *secret,
                 const char *path)
{
    if (!path_below(path, secret->path))
        return false;
    if (secret->secrecy == PLAN_STATE)
        return true;
    return !plan_is_shown(builder, path) &&
           (secret->secrecy == PLAN_HIDE || !is_named_within(builder, path, secret->path));
}

bool plan_is_secret(const struct plan_builder *builder, const char *path, enum plan_secrecy weakest)
{
    for (size_t i = 0; i < builder->secret_count; i++)
        if (builder->secrets[i].secrecy <= weakest &&
            plan_covers(builder, &builder->secrets[i], path))
            return true;
    return false;
}
