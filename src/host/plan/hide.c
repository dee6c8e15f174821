/* Covering what is secret, in whichever mount would show it. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/folder.h"
#include "host/secrets/tracked.h"

#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>

/* Each costs about a tenth of a millisecond at every start. */
enum { PROJECTS_MAX = 24 };

static const char IN_ADVANCE[] = "the host may save a credential under this name";

bool jail_plan_is_in_advance(const struct jail_generated *generated)
{
    return generated->reason && streq(generated->reason, IN_ADVANCE);
}

struct jail_generated *plan_generated_at(const struct plan_builder *builder, const char *path)
{
    const struct jail_mount *mount = jail_plan_mount_at(builder->plan, path);
    if (!mount || mount->kind != JAIL_MOUNT_VOLUME)
        return NULL;
    const struct jail_volume *volume = &builder->plan->volumes[mount->volume];
    const char *rest = path_below(path, mount->target);
    for (size_t low = 0, high = volume->generated_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = path_compare(volume->generated[middle].path, rest);
        if (!order)
            return &volume->generated[middle];
        low = order < 0 ? middle + 1 : low;
        high = order < 0 ? high : middle;
    }
    return NULL;
}

static bool is_covered(const struct plan_builder *builder, const char *path)
{
    const struct jail_generated *generated = plan_generated_at(builder, path);
    return generated && generated->kind != JAIL_GENERATED_OWN &&
           !jail_plan_is_in_advance(generated);
}

/* A cover matches one spelling, and some file systems, such as WSL's /mnt/c, take any. */
static int check_spelling(const struct jail_mount *mount, const char *path, struct error *err)
{
    struct stat st, other_st;
    for (const char *name = path + strlen(mount->target); *name && lstat(path, &st) == 0;) {
        AUTO_FREE char *other = xstrdup(path);
        for (name++; *name && *name != '/'; name++)
            other[name - path] = isalpha((unsigned char)*name) ? (char)(*name ^ 0x20) : *name;
        if (streq(other, path) || lstat(other, &other_st) < 0 || other_st.st_ino != st.st_ino ||
            other_st.st_dev != st.st_dev)
            continue;
        error_set(err, "cannot hide %s: %s is the same file, as letter case is ignored there", path,
                  other);
        return error_hint(err,
                          "keep the project on a file system that tells case apart, or let the "
                          "jail see the file with --show");
    }
    return 0;
}

/* `content` is NULL to hide the path. A bind has no layers, so there a stand-in covers it. */
static int cover(struct plan_builder *builder, const char *path, const struct buf *content,
                 mode_t mode, const char *why, struct error *err)
{
    const struct jail_mount *mount = plan_host_mount(builder, path);
    if (!mount || is_covered(builder, path))
        return 0;
    if (check_spelling(mount, path, err) < 0)
        return -1;
    if (mount->kind == JAIL_MOUNT_VOLUME && !content)
        plan_add_generated(builder->plan, mount, path)->kind = JAIL_GENERATED_HIDE;
    else if (S_ISDIR(mode))
        jail_plan_add(builder->plan, JAIL_MOUNT_MASK, path, NULL);
    else
        jail_plan_put_file(builder->plan, path, content ? content : &(struct buf){0},
                           content ? (mode & 0777) | S_IRUSR : 0444);
    struct jail_generated *generated = plan_generated_at(builder, path);
    size_t at = (size_t)(jail_plan_mount_at(builder->plan, path) - builder->plan->mounts);
    char **reason = generated ? &generated->reason : &builder->plan->mounts[at].reason;
    free(*reason);
    *reason = xstrdup(why);
    if (builder->listener)
        builder->listener->cover(builder->listener->context, path, content, mode & 0777);
    return 0;
}

int plan_put_scrubbed(struct plan_builder *builder, const char *path, const struct buf *content,
                      mode_t mode, struct error *err)
{
    /* An edit of the copy, once applied, would cost the user their credentials. */
    const char *common = builder->site->common_dir;
    if (!plan_in_project(builder, path) || strstr(path, "/.git/") ||
        (common && path_below(path, common)))
        return cover(builder, path, content, mode, "it is shown without credentials", err);
    plan_add_secret(builder, path, PLAN_CREDENTIAL, "it holds a credential");
    return 0;
}

static struct tracked *index_of(struct plan_builder *builder, const char *tree, const char *dot_git)
{
    struct tracked *tracked = table_get(&builder->indexes, tree);
    if (tracked)
        return tracked;
    table_put(&builder->indexes, tree, tracked = xcalloc(1, sizeof(*tracked)));
    /* Without its folder, git inside sees nothing to miss. */
    if (!plan_is_secret(builder, dot_git, PLAN_HIDE))
        tracked->git_dir = streq(tree, builder->site->workspace)
                               ? xstrdup_or_null(builder->site->git_dir)
                               : git_folder_of(tree);
    return tracked;
}

bool jail_plan_is_tracked(void *context, const char *path)
{
    struct plan_builder *builder = context;
    const char *workspace = builder->site->workspace;
    AUTO_FREE char *tree = xstrdup(path);
    while (path_below(tree, workspace) && !streq(tree, workspace)) {
        *strrchr(tree, '/') = '\0';
        AUTO_FREE char *dot_git = path_join(tree, ".git");
        struct stat st;
        if (!path_below(path, dot_git) && lstat(dot_git, &st) == 0 &&
            tracked_has(index_of(builder, tree, dot_git), path_below(path, tree)))
            return true;
    }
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
    for (size_t i = 0; i < builder->named.len; i++)
        if (path_below(builder->named.items[i], folder))
            return true;
    const char *fixed[] = {builder->site->workspace, builder->site->common_dir};
    for (size_t i = 0; i < ARRAY_LEN(fixed); i++) {
        const char *rest = fixed[i] ? path_below(fixed[i], folder) : NULL;
        if (rest && !path_below(folder, builder->site->workspace))
            return true;
    }
    return false;
}

/* A stand-in costs a mount, which is saved where the jail could learn nothing. */
static bool needs_stand_in(const char *path, const struct stat *st)
{
    bool folder = S_ISDIR(st->st_mode), own = st->st_uid == geteuid();
    if (S_ISLNK(st->st_mode) ||
        (!own && access(path, R_OK) < 0 && access(path, folder ? X_OK : W_OK) < 0))
        return false;
    AUTO_STRV names = {0};
    return !folder || own || !(st->st_mode & S_IROTH) ||
           fs_list(AT_FDCWD, path, &names, NULL) < 0 || names.len;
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
    if (!mount || !plan_covers(builder, secret, path) || lstat(path, &st) < 0)
        return 0;
    if (is_covered(builder, path))
        return 1;
    bool tracked = secret->secrecy != PLAN_STATE && (!secret->untracked || S_ISDIR(st.st_mode)) &&
                   jail_plan_is_tracked(builder, path);
    if (tracked && secret->secrecy == PLAN_HIDE && !S_ISDIR(st.st_mode))
        return builder->listener ? 0 : refuse_tracked(builder, path, err);
    if (tracked || (S_ISDIR(st.st_mode) && streq(mount->target, path)) ||
        holds_what_stays(builder, secret, path)) {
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
    if (mount->kind != JAIL_MOUNT_VOLUME && !needs_stand_in(path, &st))
        return 1;
    return cover(builder, path, NULL, st.st_mode, secret->why, err) < 0 ? -1 : 1;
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

/* The policy's `show` has only been matched against what exists. */
static bool would_be_shown(const struct plan_builder *builder, const char *path)
{
    const struct strv *globs = &builder->policy->show;
    for (size_t i = 0; i < globs->len; i++) {
        AUTO_FREE char *whole =
            strchr("/~$", *globs->items[i]) ? plan_expand(builder, globs->items[i]) : NULL;
        if (whole
                ? path_matches(whole, path, false)
                : path_matches(globs->items[i], path_below(path, builder->site->workspace), false))
            return true;
    }
    return plan_is_shown(builder, path) || plan_is_excepted(builder, path, 0);
}

static void hide_in_advance(struct plan_builder *builder, const char *folder, const char *list)
{
    const struct jail_mount *mount = plan_host_mount(builder, folder);
    if (!mount || mount->kind != JAIL_MOUNT_VOLUME ||
        !path_below(folder, builder->site->workspace) ||
        plan_is_secret(builder, folder, PLAN_CREDENTIAL))
        return;
    const cJSON *name = NULL;
    cJSON_ArrayForEach(name, json_get(builder->rules.files, list)) {
        AUTO_FREE char *path = path_join(folder, name->valuestring);
        struct stat st;
        if (lstat(path, &st) == 0 || plan_generated_at(builder, path) ||
            would_be_shown(builder, path))
            continue;
        struct jail_generated *generated = plan_add_generated(builder->plan, mount, path);
        generated->kind = JAIL_GENERATED_HIDE;
        generated->reason = xstrdup(IN_ADVANCE);
    }
}

void plan_hide_expected(struct plan_builder *builder)
{
    hide_in_advance(builder, builder->site->workspace, "expected_at_top");
    hide_in_advance(builder, builder->site->workspace, "expected");
    hide_in_advance(builder, builder->site->cwd, "expected");
    for (size_t i = 0; i < builder->projects.len && i < PROJECTS_MAX; i++)
        hide_in_advance(builder, builder->projects.items[i], "expected");
}
