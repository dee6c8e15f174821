/* The order in which a plan is made, and the parts that every jail has. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/plan/devices.h"

#include <fcntl.h>
#include <unistd.h>

static const char SPARE_HOME[] = "/home/cordon";
static const char *const TEMPORARY[] = {"/tmp", "/var/tmp", "/dev/shm"};

/* The builder, with what it points to. */
struct kept {
    struct plan_builder builder;
    struct jail_site site;
    struct table not_links;
};

void plan_builder_free(struct plan_builder **pointer)
{
    AUTO_FREE struct plan_builder *builder = TAKE(*pointer);
    if (!builder)
        return;
    secret_rules_free(&builder->rules);
    free(builder->host_home);
    free(builder->home);
    table_free(&builder->home_names);
    for (size_t i = 0; i < builder->grant_count; i++)
        free(builder->grants[i].path);
    free(builder->grants);
    strv_free(&builder->named);
    strv_free(&builder->toolchains);
    strv_free(&builder->installations);
    strv_free(&builder->links);
    table_free(builder->not_links);
    git_settings_free(&builder->git);
    plan_forget_secrets(builder);
}

/* Service accounts and containers have homes such as "/", "/tmp", "/usr/sbin" and "/dev/null". */
static bool can_be_home(const struct plan_builder *builder, const char *real)
{
    if (streq(real, "/") || streq(real, builder->site->workspace) || path_below(real, "/proc") ||
        path_below(real, "/dev") || path_below(real, "/sys"))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(TEMPORARY); i++)
        if (path_below(TEMPORARY[i], real))
            return false;
    struct stat st;
    bool exists = stat(real, &st) == 0;
    if (exists && !S_ISDIR(st.st_mode))
        return false;
    const struct strv *system = &builder->policy->host.system;
    for (size_t i = 0; i < system->len; i++) {
        const char *rest = path_below(real, system->items[i]);
        if (rest && (!*rest || !exists || st.st_uid != geteuid()))
            return false;
    }
    return true;
}

static void add_home(struct plan_builder *builder)
{
    builder->host_home = path_home();
    plan_list_home(builder);
    AUTO_FREE char *real =
        builder->host_home ? plan_resolve(builder, builder->host_home, &builder->links) : NULL;
    builder->same_home = real && can_be_home(builder, real);
    if (!builder->same_home) {
        strv_free(&builder->links);
        free(real);
        real = plan_resolve(builder, SPARE_HOME, &builder->links);
        if (!real || streq(real, builder->site->workspace)) {
            free(real);
            real = xstrdup("/run/cordon-home");
        }
    }
    if (plan_has_root_home(builder)) {
        builder->plan->home = xstrdup(PLAN_ROOT_HOME);
        builder->home = xstrdup(PLAN_ROOT_HOME);
        return;
    }
    builder->plan->home = xstrdup(builder->same_home ? builder->host_home : real);
    plan_add_volume(builder->plan, "home", real, NULL);
    builder->home = TAKE(real);
}

/* The git folders of a linked worktree or a submodule lie outside it. */
static void add_git_folders(struct plan_builder *builder)
{
    AUTO_FREE char *pointer = path_join(builder->site->workspace, ".git");
    if (plan_is_secret(builder, pointer, PLAN_HIDE))
        return;
    const char *folders[] = {builder->site->common_dir, builder->site->git_dir};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        if (folders[i] && !plan_host_mount(builder, folders[i]))
            plan_add_volume(builder->plan, folders[i], folders[i], folders[i]);
}

static void add_tmpfs(struct plan_builder *builder, const char *path, mode_t mode)
{
    const struct policy_limit *limit = &builder->policy->limits.tmp;
    struct jail_mount *mount = jail_plan_add(builder->plan, JAIL_MOUNT_TMPFS, path, NULL);
    mount->mode = mode;
    mount->size = limit->value;
    if (limit->percent)
        mount->size = (uint64_t)sysconf(_SC_PHYS_PAGES) * limit->percent / 100 *
                      (uint64_t)sysconf(_SC_PAGESIZE);
}

static void add_fresh_folders(struct plan_builder *builder)
{
    jail_plan_add(builder->plan, JAIL_MOUNT_PROC, "/proc", NULL);
    jail_plan_add(builder->plan, JAIL_MOUNT_DEV, "/dev", NULL);
    for (size_t i = 0; i < ARRAY_LEN(TEMPORARY); i++) {
        AUTO_FREE char *real = path_below(TEMPORARY[i], "/dev")
                                   ? xstrdup(TEMPORARY[i])
                                   : plan_resolve(builder, TEMPORARY[i], &builder->links);
        const struct jail_mount *around = real ? jail_plan_mount_at(builder->plan, real) : NULL;
        if (real && (!around || !streq(around->target, real)))
            add_tmpfs(builder, real, 01777);
    }
}

/* A variable may point a tool's cache at a place that the jail would not have at all, and a server
 * expects its folder in /run to be there. */
static void add_scratch(struct plan_builder *builder)
{
    const struct strv *scratch = &builder->policy->host.scratch;
    for (size_t i = 0; i < scratch->len; i++) {
        AUTO_FREE char *path = plan_expand(builder, scratch->items[i]);
        AUTO_FREE char *real = path ? plan_resolve(builder, path, &builder->links) : NULL;
        const struct jail_mount *around = real ? jail_plan_mount_at(builder->plan, real) : NULL;
        bool is_in_run = around && around->kind == JAIL_MOUNT_TMPFS &&
                         streq(around->target, "/run") && !streq(real, "/run");
        bool is_images_run = around && streq(around->target, "/") && streq(real, "/run");
        if (real && !streq(real, "/") && (!around || is_in_run || is_images_run))
            add_tmpfs(builder, real, 0700);
    }
}

static void copy_variables(struct jail_plan *plan, const struct strv *rules)
{
    for (char **entry = environ; entry && *entry; entry++) {
        size_t len = strcspn(*entry, "=");
        AUTO_FREE char *name = xstrndup(*entry, len);
        if (len && (*entry)[len] && policy_list_matches(rules, name, 0))
            jail_plan_set_env(plan, name, *entry + len + 1);
    }
}

uint64_t jail_plan_hash_variables(const struct policy *policy)
{
    AUTO_JAIL_PLAN plan = {0};
    copy_variables(&plan, &policy->env);
    static const char *const own[] = {"PWD", "TERM", "COLORTERM"};
    FOR_EACH(name, own, ARRAY_LEN(own))
        jail_plan_set_env(&plan, *name, NULL);
    uint64_t sum = 0;
    FOR_EACH(entry, plan.env.items, plan.env.len)
        sum += hash_bytes(*entry, strlen(*entry));
    return sum;
}

/* The last rule for a name decides. */
static void add_environment(struct jail_plan *plan, const struct strv *rules)
{
    copy_variables(plan, rules);
    jail_plan_set_env(plan, "HOME", plan->home);
    jail_plan_set_env(plan, "PWD", plan->cwd);
    jail_plan_set_env(plan, "CORDON_JAIL", "1");
    for (size_t i = 0; i < rules->len; i++) {
        const char *value = strchr(rules->items[i], '=');
        if (!value || *rules->items[i] == '!')
            continue;
        AUTO_FREE char *name = xstrndup(rules->items[i], (size_t)(value - rules->items[i]));
        struct strv later = {rules->items + i + 1, rules->len - i - 1};
        AUTO_STRV probe = {0};
        strv_add(&probe, name);
        strv_extend(&probe, &later);
        bool passed_later = policy_list_matches(&later, name, 0) && getenv(name);
        if (policy_list_matches(&probe, name, 0) && !passed_later)
            jail_plan_set_env(plan, name, value + 1);
    }
    if (!jail_plan_get_env(plan, "PATH"))
        jail_plan_set_env(plan, "PATH", "/usr/local/bin:/usr/bin:/bin");
}

/* Scripts and build folders may know the workspace by the links that the user went through. */
static void keep_spelling_of_cwd(struct plan_builder *builder)
{
    const char *spelled = text_env("PWD");
    if (!spelled || *spelled != '/' || streq(spelled, builder->site->cwd))
        return;
    AUTO_FREE char *real = plan_resolve(builder, spelled, NULL);
    if (real && streq(real, builder->site->cwd))
        free(plan_resolve(builder, spelled, &builder->links));
}

static int conceal(struct plan_builder *builder, struct error *err)
{
    plan_scan_for_secrets(builder);
    if (plan_scrub_repositories(builder, err) < 0 || plan_scrub_files(builder, err) < 0)
        return -1;
    return plan_hide_secrets(builder, err);
}

int jail_plan_build(const struct policy *policy, const struct jail_site *site,
                    struct jail_plan *out, struct plan_builder **kept, struct error *err)
{
    AUTO_JAIL_PLAN plan = {.cwd = xstrdup(site->cwd)};
    struct kept *whole = xmalloc(sizeof(*whole));
    *whole = (struct kept){{policy, &whole->site, &plan, .not_links = &whole->not_links}, *site};
    CLEANUP(plan_builder_free) struct plan_builder *builder = &whole->builder;
    if (secret_rules_load(policy, &builder->rules, err) < 0)
        return -1;
    plan_add_volume(&plan, "workspace", site->workspace, site->workspace);
    plan_add_image(builder);
    add_home(builder);
    add_environment(&plan, site->image.volume ? &policy->image_env : &policy->env);
    plan_find_listed_secrets(builder);
    add_git_folders(builder);
    add_fresh_folders(builder);

    if (plan_grant_named(builder, err) < 0 || plan_grant_devices(builder, err) < 0)
        return -1;
    plan_read_git_settings(builder);
    plan_grant_implied(builder);
    if (plan_mount_grants(builder, err) < 0)
        return -1;
    add_scratch(builder);

    plan_copy_dotfiles(builder);
    plan_add_git_settings(builder);
    plan_add_identity(builder);
    if (conceal(builder, err) < 0)
        return -1;
    plan_hide_expected(builder);
    keep_spelling_of_cwd(builder);
    plan_place_links(builder);
    if (plan_add_second_path(builder, err) < 0)
        return -1;
    plan_own_project(builder);

    *out = plan;
    plan = (struct jail_plan){0};
    builder->plan = out;
    if (kept)
        *kept = TAKE(builder);
    return 0;
}

int jail_plan_make(const struct policy *policy, const struct jail_site *site, struct jail_plan *out,
                   struct error *err)
{
    return jail_plan_build(policy, site, out, NULL, err);
}

int jail_plan_update(struct plan_builder *builder, const struct plan_listener *listener,
                     bool in_workspace, struct error *err)
{
    builder->listener = listener;
    builder->skips_workspace = !in_workspace;
    table_free(&builder->home_names);
    builder->home_names = (struct table){0};
    plan_list_home(builder);
    plan_forget_secrets(builder);
    plan_find_listed_secrets(builder);
    return conceal(builder, err);
}
