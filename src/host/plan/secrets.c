/* What is hidden: finding it on the host, and covering it in whichever mount would show it. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <unistd.h>

enum { DEPTH_MAX = 64 };

void plan_add_secret(struct plan_builder *builder, const char *path, enum plan_secrecy secrecy)
{
    *PUSH(builder->secrets, builder->secret_count) = (struct plan_secret){xstrdup(path), secrecy};
}

/* Hides a name, and what it leads to. A project's link reaches only a file of the project. */
static void add_with_target(struct plan_builder *builder, const char *path,
                            enum plan_secrecy secrecy)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *real_parent = plan_resolve(builder, parent, NULL);
    if (!real_parent && !(real_parent = realpath(parent, NULL)))
        return;
    AUTO_FREE char *entry = path_join(real_parent, path_name(path));
    plan_add_secret(builder, entry, secrecy);
    struct stat st;
    if (lstat(entry, &st) < 0 || !S_ISLNK(st.st_mode))
        return;
    AUTO_FREE char *target = realpath(entry, NULL);
    if (!target || stat(target, &st) < 0 || S_ISCHR(st.st_mode))
        return;
    if (!plan_in_project(builder, entry) ||
        (plan_in_project(builder, target) && S_ISREG(st.st_mode)))
        plan_add_secret(builder, target, secrecy);
}

/* The globs of three keys share one walk of the workspace; these are where each key's end. */
struct search {
    struct plan_builder *builder;
    struct strv globs;
    size_t untracked_end;
    size_t hide_end;
};

/* Whether an exception after the rule at `index` matches. */
static bool is_excepted(const struct search *search, const char *path, size_t index, bool for_all)
{
    const struct strv *rules = &search->builder->policy->hide_untracked;
    const char *rest = path_below(path, search->builder->site->workspace);
    for (size_t i = index; rest && i < rules->len; i++) {
        const char *rule = rules->items[i];
        if (*rule == '!' && (!for_all || text_ends_with(rule, "/**")) &&
            path_matches(rule + 1, rest, false))
            return true;
    }
    return false;
}

static bool is_pruned(void *context, const char *path)
{
    return is_excepted(context, path, 0, true);
}

static void found(void *context, const char *path, size_t index, bool folder)
{
    struct search *search = context;
    const char *glob = search->globs.items[index];
    if (index >= search->hide_end) {
        strv_add(&search->builder->repositories, path);
    } else if (index >= search->untracked_end) {
        add_with_target(search->builder, path, PLAN_HIDE);
    } else {
        /* ".env" is a common name for a Python environment, too. */
        struct stat st;
        folder = folder || (stat(path, &st) == 0 && S_ISDIR(st.st_mode));
        if ((!folder || text_ends_with(glob, "/") || text_ends_with(glob, "/**")) &&
            !is_excepted(search, path, index, false))
            add_with_target(search->builder, path, PLAN_CREDENTIAL);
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
            plan_add_secret(builder, path, PLAN_CREDENTIAL);
        else if (S_ISDIR(st.st_mode))
            find_private(builder, path, depth + 1);
    }
}

static void find_shown(struct plan_builder *builder)
{
    AUTO_STRV paths = {0};
    plan_glob_paths(builder, &builder->policy->show, &paths);
    for (size_t i = 0; i < paths.len; i++) {
        AUTO_FREE char *entry = plan_resolve_parent(builder, paths.items[i], NULL);
        AUTO_FREE char *target = entry ? realpath(entry, NULL) : NULL;
        if (entry)
            strv_add(&builder->shown, entry);
        if (target && (!plan_in_project(builder, entry) || plan_in_project(builder, target)))
            strv_add(&builder->shown, target);
    }
}

void plan_find_secrets(struct plan_builder *builder)
{
    const struct policy_host *host = &builder->policy->host;
    plan_add_secret(builder, builder->site->state_dir, PLAN_STATE);
    search_workspace(builder);
    AUTO_STRV paths = {0};
    plan_glob_paths(builder, &host->credentials, &paths);
    for (size_t i = 0; i < paths.len; i++)
        add_with_target(builder, paths.items[i], PLAN_CREDENTIAL);
    for (size_t i = 0; geteuid() == 0 && i < host->public_only.len; i++) {
        AUTO_FREE char *path = plan_expand(builder, host->public_only.items[i]);
        AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
        if (real)
            find_private(builder, real, 0);
    }
    find_shown(builder);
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
    for (size_t i = 0; i < builder->grant_count; i++) {
        const struct plan_grant *grant = &builder->grants[i];
        if (grant->rank == PLAN_NAMED && path_below(grant->path, secret) &&
            path_below(path, grant->path))
            return true;
    }
    return false;
}

static bool covers(const struct plan_builder *builder, const struct plan_secret *secret,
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
        if (builder->secrets[i].secrecy <= weakest && covers(builder, &builder->secrets[i], path))
            return true;
    return false;
}

/* Whether something below the folder stays, so that its entries must be hidden one by one. */
static bool holds_what_stays(const struct plan_builder *builder, const struct plan_secret *secret,
                             const char *folder)
{
    if (secret->secrecy == PLAN_STATE)
        return false;
    for (size_t i = 0; i < builder->shown.len; i++)
        if (path_below(builder->shown.items[i], folder))
            return true;
    for (size_t i = 0; i < builder->grant_count; i++)
        if (builder->grants[i].rank == PLAN_NAMED && path_below(builder->grants[i].path, folder))
            return true;
    const char *fixed[] = {builder->site->workspace, builder->site->common_dir};
    for (size_t i = 0; i < ARRAY_LEN(fixed); i++) {
        const char *rest = fixed[i] ? path_below(fixed[i], folder) : NULL;
        if (rest && !path_below(folder, builder->site->workspace))
            return true;
    }
    return false;
}

/* A bind has no layers, so a stand-in covers the path. That costs a mount, which is saved where the
 * jail could learn nothing. */
static void cover_in_bind(struct jail_plan *plan, const char *path, const struct stat *st)
{
    bool folder = S_ISDIR(st->st_mode), own = st->st_uid == geteuid();
    if (S_ISLNK(st->st_mode) ||
        (!own && access(path, R_OK) < 0 && access(path, folder ? X_OK : W_OK) < 0))
        return;
    AUTO_STRV names = {0};
    bool harmless = folder && !own && (st->st_mode & S_IROTH) &&
                    fs_list(AT_FDCWD, path, &names, NULL) == 0 && !names.len;
    if (!folder)
        jail_plan_put_file(plan, path, &(struct buf){0}, 0444);
    else if (!harmless)
        jail_plan_add(plan, JAIL_MOUNT_MASK, path, NULL);
}

static int refuse_tracked(const struct plan_builder *builder, const char *path, struct error *err)
{
    const char *rest = path_below(path, builder->site->workspace);
    error_usage(err, "cannot hide %s: git tracks it, so the repository would still show it", rest);
    return error_hint(err, "hide .git as well, untrack it with 'git rm --cached', or leave it "
                           "visible with --show");
}

/* Returns 1 if the path is now hidden whole. */
static int hide(struct plan_builder *builder, const struct plan_secret *secret, const char *path,
                struct error *err)
{
    const struct jail_mount *mount = plan_host_mount(builder, path);
    struct stat st;
    if (!mount || !covers(builder, secret, path) || lstat(path, &st) < 0)
        return 0;
    bool tracked = secret->secrecy != PLAN_STATE && plan_is_tracked(builder, path);
    if (tracked && secret->secrecy == PLAN_HIDE && !S_ISDIR(st.st_mode))
        return refuse_tracked(builder, path, err);
    if (tracked || streq(mount->target, path) || holds_what_stays(builder, secret, path)) {
        AUTO_STRV names = {0};
        if (S_ISDIR(st.st_mode) && fs_list(AT_FDCWD, path, &names, err) < 0)
            return -1;
        for (size_t i = 0; i < names.len; i++) {
            AUTO_FREE char *child = path_join(path, names.items[i]);
            if (hide(builder, secret, child, err) < 0)
                return -1;
        }
        return 0;
    }
    if (mount->kind == JAIL_MOUNT_VOLUME)
        plan_add_generated(builder->plan, mount, path)->kind = JAIL_GENERATED_HIDE;
    else
        cover_in_bind(builder->plan, path, &st);
    return 1;
}

static int compare_secrets(const void *a, const void *b)
{
    const struct plan_secret *left = a, *right = b;
    int order = path_compare(left->path, right->path);
    return order ? order : (int)left->secrecy - (int)right->secrecy;
}

int plan_hide_secrets(struct plan_builder *builder, struct error *err)
{
    qsort(builder->secrets, builder->secret_count, sizeof(*builder->secrets), compare_secrets);
    const char *gone = NULL;
    for (size_t i = 0; i < builder->secret_count; i++) {
        const struct plan_secret *secret = &builder->secrets[i];
        if (gone && path_below(secret->path, gone))
            continue;
        int whole = hide(builder, secret, secret->path, err);
        if (whole < 0)
            return -1;
        gone = whole ? secret->path : gone;
    }
    return 0;
}
