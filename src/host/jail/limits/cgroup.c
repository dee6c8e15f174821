#include "host/jail/limits/cgroup.h"

#include "common/base/fs.h"
#include "common/base/kernel.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* cordon's own processes stay out of the commands' leaf, so that no limit there touches them. */
#define HOST_LEAF "cordon-host"
#define JAIL_LEAF "cordon-jail-"

static const char *const wanted_controllers[] = {"cpu", "memory", "pids"};

static bool is_cgroup2(const char *path)
{
    struct statfs fs;
    return statfs(path, &fs) == 0 && fs.f_type == CGROUP2_SUPER_MAGIC;
}

static bool cgroup_is_mounted(void)
{
    return is_cgroup2(CGROUP_ROOT);
}

static void read_words(int dir, const char *name, char separator, struct strv *out)
{
    AUTO_FREE char *text = kernel_read(dir, name);
    if (text)
        strv_split(out, text, strlen(text), separator);
}

/* NULL if it lies outside the mounted tree. */
static char *own_cgroup(void)
{
    AUTO_STRV lines = {0};
    read_words(AT_FDCWD, "/proc/self/cgroup", '\n', &lines);
    for (size_t i = 0; i < lines.len; i++) {
        const char *path = text_after(lines.items[i], "0::/");
        if (path && (!*path || path_is_plain(path)))
            return path_join(CGROUP_ROOT, path);
    }
    return NULL;
}

/* The same, as it was before this or a parent cordon moved to its leaf. */
static char *home_cgroup(void)
{
    AUTO_FREE char *own = own_cgroup();
    return own && streq(path_name(own), HOST_LEAF) ? path_parent(own) : TAKE(own);
}

uint64_t cgroup_memory_ceiling(void)
{
    uint64_t ceiling = UINT64_MAX;
    AUTO_FREE char *path = cgroup_is_mounted() ? own_cgroup() : NULL;
    while (path && path_below(path, CGROUP_ROOT)) {
        AUTO_FREE char *folder = path;
        AUTO_FREE char *file = path_join(folder, "memory.max");
        int64_t most = kernel_read_number(AT_FDCWD, file);
        if (most > 0 && (uint64_t)most < ceiling)
            ceiling = most;
        path = path_parent(folder);
    }
    return ceiling;
}

/* Being writable is not enough: the user owns every cgroup of their own systemd, and root owns all,
 * but systemd undoes changes to those that it has not handed over. */
static bool is_delegated(const char *path)
{
    if (access(path, W_OK) < 0)
        return false;
    if (getxattr(path, "user.delegate", NULL, 0) > 0 ||
        getxattr(path, "trusted.delegate", NULL, 0) > 0 || access("/run/systemd/system", F_OK) < 0)
        return true;
    AUTO_FREE char *parent = path_parent(path);
    struct stat here, above;
    return stat(path, &here) == 0 && stat(parent, &above) == 0 && here.st_uid != above.st_uid;
}

/* Except at the machine's root, a cgroup that passes controllers on can hold no process. */
static int vacate(int parent, const char *path, struct error *err)
{
    if (faccessat(parent, "cgroup.type", F_OK, 0) < 0)
        return 0;
    AUTO_STRV members = {0};
    AUTO_FREE char *self = xasprintf("%d", getpid());
    read_words(parent, "cgroup.procs", '\n', &members);
    if (members.len == 0)
        return 0;
    if (members.len > 1 || !streq(members.items[0], self)) {
        error_set(err, "the cgroup %s holds other processes", path);
        return error_hint(err, "move them to a cgroup below it, then pass --cgroup %s", path);
    }
    if ((mkdirat(parent, HOST_LEAF, 0755) < 0 && errno != EEXIST) ||
        kernel_write(parent, HOST_LEAF "/cgroup.procs", "0") < 0)
        return error_sys(err, "cannot move to %s/" HOST_LEAF, path);
    return 0;
}

static int enable_controllers(int parent, const char *path, struct error *err)
{
    AUTO_STRV offered = {0};
    AUTO_STRV enabled = {0};
    AUTO_STRV missing = {0};
    read_words(parent, "cgroup.controllers", ' ', &offered);
    read_words(parent, "cgroup.subtree_control", ' ', &enabled);
    for (size_t i = 0; i < ARRAY_LEN(wanted_controllers); i++) {
        const char *name = wanted_controllers[i];
        if (strv_contains(&offered, name) && !strv_contains(&enabled, name))
            strv_add(&missing, name);
    }
    if (missing.len && vacate(parent, path, err) < 0)
        return -1;
    /* One at a time, so that a refusal costs only that one. The leaf tells which took effect. */
    for (size_t i = 0; i < missing.len; i++)
        kernel_write(parent, "cgroup.subtree_control", "+%s", missing.items[i]);
    return 0;
}

static int open_locked(int parent, const char *name)
{
    AUTO_FD leaf = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return leaf < 0 || flock(leaf, LOCK_EX | LOCK_NB) < 0 ? -1 : fd_take(&leaf);
}

/* Removes the leaves of cordons that were killed. */
static void sweep(int parent)
{
    AUTO_STRV names = {0};
    fs_list(parent, ".", &names, NULL);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FD leaf =
            text_after(names.items[i], JAIL_LEAF) ? open_locked(parent, names.items[i]) : -1;
        if (leaf >= 0)
            unlinkat(parent, names.items[i], AT_REMOVEDIR);
    }
}

static int make_leaf(int parent, const char *path, struct cgroup *out, struct error *err)
{
    /* Another cordon's sweep can take a leaf before it is locked. */
    for (int tries = 0; tries < 16; tries++) {
        AUTO_FREE char *random = fs_random_name(12);
        AUTO_FREE char *name = xasprintf(JAIL_LEAF "%s", random);
        if (mkdirat(parent, name, 0755) < 0)
            break;
        AUTO_FD leaf = open_locked(parent, name);
        if (leaf < 0 || faccessat(leaf, "cgroup.procs", F_OK, 0) < 0)
            continue;
        read_words(leaf, "cgroup.controllers", ' ', &out->controllers);
        out->path = path_join(path, name);
        out->fd = fd_take(&leaf);
        return 0;
    }
    return error_sys(err, "cannot make a cgroup in %s", path);
}

static int create_below(const char *path, const char *origin, struct cgroup *out, struct error *err)
{
    AUTO_FD parent = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return error_sys(err, "cannot open the cgroup %s", path);
    sweep(parent);
    if (enable_controllers(parent, path, err) < 0 || make_leaf(parent, path, out, err) < 0)
        return -1;
    out->origin = origin;
    return 0;
}

/* Moving a process takes the right to write cgroup.procs where its old and new paths meet. */
static int check_reachable(const char *path, struct error *err)
{
    AUTO_FREE char *meeting = own_cgroup();
    if (!meeting || !path_below(path, CGROUP_ROOT))
        return 0;
    while (!path_below(path, meeting)) {
        AUTO_FREE char *below = meeting;
        meeting = path_parent(below);
    }
    AUTO_FREE char *members = path_join(meeting, "cgroup.procs");
    if (access(members, W_OK) == 0)
        return 0;
    error_set(err, "cannot move commands to the cgroup %s: cordon runs outside the delegated tree",
              path);
    return error_hint(err, "start cordon from inside that tree, or leave out --cgroup");
}

static int create_named(const char *named, struct cgroup *out, struct error *err)
{
    /* As /proc/self/cgroup shows it, or as a folder. */
    AUTO_FREE char *in_tree = xasprintf(CGROUP_ROOT "/%s", named);
    AUTO_FREE char *path =
        streq(named, "self") ? home_cgroup() : realpath(is_cgroup2(named) ? named : in_tree, NULL);
    if (!path || !is_cgroup2(path)) {
        error_set(err, "%s is not a cgroup v2 folder", named);
        return error_hint(err, "name a folder below " CGROUP_ROOT " that is delegated to you");
    }
    if (access(path, W_OK) < 0) {
        error_sys(err, "the cgroup %s is not delegated to you", path);
        return error_hint(err, "as root: chown %u %s %s/cgroup.procs %s/cgroup.subtree_control",
                          getuid(), path, path, path);
    }
    if (check_reachable(path, err) < 0)
        return -1;
    return create_below(path, "the named cgroup", out, err);
}

static int no_cgroup2(struct error *err)
{
    if (access(CGROUP_ROOT "/memory", F_OK) == 0) {
        error_set(err, "this machine keeps its controllers in cgroup v1");
        return error_hint(err, "boot with systemd.unified_cgroup_hierarchy=1 to get cgroup v2");
    }
    error_set(err, "no cgroup v2 is mounted on " CGROUP_ROOT);
    return error_hint(err, "mount it there, or name a delegated cgroup with --cgroup");
}

int cgroup_create(const char *named, struct cgroup *out, struct error *err)
{
    if (named)
        return create_named(named, out, err);
    if (!cgroup_is_mounted())
        return no_cgroup2(err);

    AUTO_FREE char *own = own_cgroup();
    AUTO_FREE char *home = home_cgroup();
    AUTO_ERROR in_place = {0};
    if (own && home && !streq(own, home))
        return create_below(home, "the cgroup that cordon already has", out, err);
    if (own && is_delegated(own) &&
        create_below(own, "the delegated cgroup that cordon runs in", out, &in_place) == 0)
        return 0;

    if (cgroup_enter_scope(err) < 0) {
        if (!in_place.message)
            return -1;
        error_clear(err);
        return error_move(err, &in_place);
    }
    AUTO_FREE char *scope = own_cgroup();
    if (!scope || !text_ends_with(scope, ".scope"))
        return error_set(err,
                         "the scope from the user's systemd is not visible below " CGROUP_ROOT);
    return create_below(scope, "a scope from the user's systemd", out, err);
}

void cgroup_close(struct cgroup *cgroup)
{
    if (!cgroup->path)
        return;
    close(cgroup->fd);
    free(cgroup->path);
    strv_free(&cgroup->controllers);
    *cgroup = (struct cgroup){0};
}

void cgroup_remove(struct cgroup *cgroup)
{
    if (cgroup->path)
        rmdir(cgroup->path);
    cgroup_close(cgroup);
}
