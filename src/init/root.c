#include "init/root.h"

#include "common/base/fs.h"
#include "common/base/mounts.h"
#include "common/base/path.h"
#include "init/build.h"
#include "init/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From <linux/mount.h>, which clashes with some C libraries' headers. */
enum { TREE_CLONE = 1, MOVE_FROM_FD = 4, MOVE_TO_FD = 0x40 };

/* An empty file takes no space, but about this much of the kernel's memory. */
enum { BYTES_PER_INODE = 1024, FEWEST_INODES = 1024 };

#define HARMLESS (MS_NOSUID | MS_NODEV)
#define OWN_MOUNTS "/proc/self/ns/mnt"

const struct jail_mount *build_holder(const struct jail_plan *plan, size_t index)
{
    for (size_t i = index; i-- > 0;)
        if (path_below(plan->mounts[index].target, plan->mounts[i].target))
            return &plan->mounts[i];
    return NULL;
}

int build_needs_folder(const struct jail_mount *mount)
{
    if (mount->kind != JAIL_MOUNT_READ_ONLY && mount->kind != JAIL_MOUNT_WRITABLE)
        return mount->kind != JAIL_MOUNT_FILE && mount->kind != JAIL_MOUNT_DEVICE;
    struct stat st;
    if (stat(mount->source, &st) == 0)
        return S_ISDIR(st.st_mode);
    return errno == ENOENT && mount->kind == JAIL_MOUNT_READ_ONLY ? -1 : 1;
}

static int build_bind(struct build *build, const struct jail_mount *bind, const char *path,
                      struct error *err)
{
    (void)build;
    /* The kernel takes no folder with a mount in it as a layer, nor one on some file systems. */
    if (bind->no_sockets && build_read_only_overlay(bind->source, path) == 0)
        return 0;
    unsigned long flags = HARMLESS | (bind->kind == JAIL_MOUNT_READ_ONLY ? MS_RDONLY : 0);
    if (mount(bind->source, path, NULL, MS_BIND | MS_REC, NULL) < 0 ||
        mounts_restrict_tree(path, flags) < 0)
        return error_sys(err, "cannot show %s in the jail", bind->source);
    return 0;
}

static int detach_copy(int dir, const char *path)
{
    return (int)syscall(SYS_open_tree, dir, path, TREE_CLONE | AT_EMPTY_PATH | O_CLOEXEC);
}

static int build_tmpfs(struct build *build, const struct jail_mount *tmpfs, const char *path,
                       struct error *err)
{
    int *kept = &build->kept[tmpfs - build->plan->mounts];
    if (*kept >= 0) {
        /* A detached mount can be attached only once, so another is made for the next tree. */
        AUTO_FD used = fd_take(kept);
        if (syscall(SYS_move_mount, used, "", AT_FDCWD, path, MOVE_FROM_FD) < 0 ||
            (*kept = detach_copy(AT_FDCWD, path)) < 0)
            return error_sys(err, "cannot put %s back", tmpfs->target);
        return 0;
    }
    AUTO_BUF options = {0};
    buf_printf(&options, "mode=%o", tmpfs->mode ? tmpfs->mode : 0755);
    if (tmpfs->size)
        buf_printf(&options, ",size=%" PRIu64 ",nr_inodes=%" PRIu64, tmpfs->size,
                   tmpfs->size / BYTES_PER_INODE + FEWEST_INODES);
    if (mount("tmpfs", path, "tmpfs", HARMLESS, buf_str(&options)) < 0)
        return error_sys(err, "cannot mount %s", tmpfs->target);
    return 0;
}

/* A mask or a generated file: made on the stage, and bound over what it covers. */
static int build_cover(struct build *build, const struct jail_mount *cover, const char *path,
                       struct error *err)
{
    AUTO_FREE char *staged = xasprintf(BUILD_STAGE "/cover%td", cover - build->plan->mounts);
    int made = cover->kind == JAIL_MOUNT_MASK ? mkdir(staged, 0755)
                                              : layer_write_file(AT_FDCWD, staged, &cover->content,
                                                                 cover->mode ? cover->mode : 0644);
    /* Through a descriptor, so that a link is covered and not followed. */
    AUTO_FD point = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", point);
    if (made < 0 || point < 0 || mount(staged, link, NULL, MS_BIND, NULL) < 0)
        return error_sys(err, "cannot cover %s", cover->target);
    strv_add(&build->to_seal, path);
    return 0;
}

static int (*const builders[])(struct build *, const struct jail_mount *, const char *,
                               struct error *) = {
    [JAIL_MOUNT_READ_ONLY] = build_bind, [JAIL_MOUNT_WRITABLE] = build_bind,
    [JAIL_MOUNT_VOLUME] = build_volume,  [JAIL_MOUNT_TMPFS] = build_tmpfs,
    [JAIL_MOUNT_MASK] = build_cover,     [JAIL_MOUNT_FILE] = build_cover,
    [JAIL_MOUNT_DEVICE] = build_device,
};

/* Opens a folder, making it and its parents. In a tmpfs that was kept, a command may have left a
 * link or a file in the way; that goes. */
static int make_folder(int root, const char *path)
{
    int fd = fs_open_beneath(root, path, O_PATH | O_DIRECTORY, 0);
    if (fd >= 0 || !*path)
        return fd;
    AUTO_FREE char *above = path_parent(path);
    const char *name = path_name(path);
    AUTO_FD parent = make_folder(root, above);
    if (parent < 0)
        return -1;
    if (mkdirat(parent, name, 0755) < 0 &&
        (errno != EEXIST || unlinkat(parent, name, 0) < 0 || mkdirat(parent, name, 0755) < 0))
        return -1;
    return fs_open_beneath(parent, name, O_PATH | O_DIRECTORY, 0);
}

/* Returns 1 if that was all there was to do for this mount, and 0 if it is now to be mounted. */
static int make_point(const struct build *build, const struct jail_mount *mount, bool sealed,
                      bool folder)
{
    const char *path = mount->target + 1;
    if (folder && mount->kind != JAIL_MOUNT_LINK) {
        AUTO_FD made = make_folder(build->root, path);
        return made < 0 ? -1 : sealed && mount->kind == JAIL_MOUNT_MASK;
    }
    AUTO_FREE char *above = path_parent(path);
    const char *name = path_name(path);
    AUTO_FD parent = make_folder(build->root, above);
    if (parent < 0 || fs_remove_tree(parent, name, NULL) < 0)
        return errno == EBUSY && mount->kind != JAIL_MOUNT_LINK ? 0 : -1;
    if (mount->kind == JAIL_MOUNT_LINK)
        return symlinkat(mount->source, parent, name) < 0 ? -1 : 1;
    if (sealed && mount->kind == JAIL_MOUNT_FILE)
        return layer_write_file(parent, name, &mount->content, mount->mode ? mount->mode : 0644) < 0
                   ? -1
                   : 1;
    return mknodat(parent, name, S_IFREG | 0644, 0);
}

/* The same where nothing may be made: in a volume or a read-only bind. */
static int find_point(struct build *build, const struct jail_mount *mount, bool in_volume,
                      bool folder)
{
    if (mount->kind == JAIL_MOUNT_LINK)
        return 1;
    struct stat st;
    if (fs_stat_beneath(build->root, mount->target + 1, &st) == 0) {
        bool fits =
            S_ISLNK(st.st_mode) ? mount->kind == JAIL_MOUNT_FILE : S_ISDIR(st.st_mode) == folder;
        if (fits)
            return 0;
        errno = S_ISLNK(st.st_mode) ? ELOOP : folder ? ENOTDIR : EISDIR;
    }
    bool covers = mount->kind == JAIL_MOUNT_MASK || mount->kind == JAIL_MOUNT_FILE;
    if (!in_volume && covers && (errno == ENOENT || errno == EACCES))
        return 1;
    build->obstructed = in_volume;
    return -1;
}

static int build_mount(struct build *build, size_t index, struct error *err)
{
    const struct jail_mount *mount = &build->plan->mounts[index];
    const struct jail_mount *holder = build_holder(build->plan, index);
    enum jail_mount_kind in = holder ? holder->kind : JAIL_MOUNT_MASK;
    int folder = build_needs_folder(mount);
    if (folder < 0 || mount->kind == JAIL_MOUNT_PROC || mount->kind == JAIL_MOUNT_DEV ||
        !mount->target[1])
        return 0;
    build->step = DIAGNOSE_OTHER;
    int done = in == JAIL_MOUNT_VOLUME || in == JAIL_MOUNT_READ_ONLY || in == JAIL_MOUNT_PROC
                   ? find_point(build, mount, in == JAIL_MOUNT_VOLUME, folder)
                   : make_point(build, mount, !holder, folder);
    if (done < 0)
        return error_sys(err, "cannot make a place for %s in the jail", mount->target);
    if (done)
        return 0;
    build->step = DIAGNOSE_MOUNT;
    AUTO_FREE char *path = xasprintf(BUILD_ROOT "%s", mount->target);
    return builders[mount->kind](build, mount, path, err);
}

/* Returns the root of a tree that is empty, or is an image. */
static int begin_tree(struct build *build, const char *store, struct error *err)
{
    build->step = DIAGNOSE_MOUNT;
    if (unshare(CLONE_NEWNS) < 0)
        return error_sys(err, "cannot make the jail's mount namespace");
    /* Or a mount that the host makes later would turn up writable in a read-only bind. */
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_sys(err, "cannot make the jail's mounts private");
    bool is_image = jail_plan_image(build->plan);
    if (mount("tmpfs", BUILD_STAGE, "tmpfs", HARMLESS, "mode=755") < 0 ||
        mkdir(BUILD_ROOT, 0755) < 0 ||
        (!is_image && (mount(BUILD_ROOT, BUILD_ROOT, NULL, MS_BIND, NULL) < 0 ||
                       mkdir(BUILD_ROOT "/dev", 0755) < 0 || mkdir(BUILD_ROOT "/proc", 0755) < 0)))
        return error_sys(err, "cannot mount the jail's root");
    build->step = DIAGNOSE_OTHER;
    if (store && chdir(store) < 0)
        return error_sys(err, "cannot enter %s", store);
    if (is_image && build_volume(build, build->plan->mounts, BUILD_ROOT, err) < 0)
        return -1;
    int top = open(BUILD_ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return top < 0 ? error_sys(err, "cannot enter the jail's root") : top;
}

/* Every jail has these. In an image, /dev must not lie in the box. */
static int build_dev_and_proc(struct build *build, struct error *err)
{
    bool is_image = jail_plan_image(build->plan);
    build->step = DIAGNOSE_MOUNT;
    FOR_EACH(point, build->plan->mounts, is_image ? build->plan->mount_count : 0)
        if ((point->kind == JAIL_MOUNT_DEV || point->kind == JAIL_MOUNT_PROC) &&
            find_point(build, point, true, true) < 0)
            return error_sys(err, "cannot make a place for %s in the jail", point->target);
    if (is_image && mount("tmpfs", BUILD_ROOT "/dev", "tmpfs", HARMLESS, "mode=755") < 0)
        return error_sys(err, "cannot mount /dev");
    return build_dev(err) < 0 ? -1 : build_proc(&build->step, err);
}

static int build_tree(struct build *build, const char *store, struct error *err)
{
    AUTO_FD root = build->root = begin_tree(build, store, err);
    if (root < 0 || build_dev_and_proc(build, err) < 0)
        return -1;
    for (size_t i = 0; i < build->plan->mount_count; i++)
        if (build_mount(build, i, err) < 0)
            return -1;

    build->step = DIAGNOSE_MOUNT;
    strv_add(&build->to_seal, jail_plan_image(build->plan) ? BUILD_ROOT "/dev" : BUILD_ROOT);
    for (size_t i = 0; i < build->to_seal.len; i++)
        if (mounts_restrict(build->to_seal.items[i], MS_RDONLY) < 0)
            return error_sys(err, "cannot make the jail's root read-only");
    /* With "." for both, the old root ends up on top of the new one, from where it can be taken. */
    build->step = DIAGNOSE_PIVOT;
    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return error_sys(err, "cannot move into the jail's root");
    return 0;
}

int root_open(struct root *root, const struct jail_plan *plan, const char *store, struct error *err)
{
    root->plan = plan;
    root->store = store;
    root->kept = xcalloc(plan->mount_count, sizeof(*root->kept));
    for (size_t i = 0; i < plan->mount_count; i++)
        root->kept[i] = -1;
    root->generated = xcalloc(plan->volume_count, sizeof(*root->generated));
    for (size_t i = 0; i < plan->volume_count; i++)
        root->generated[i] = -1;
    if ((root->outside = open(OWN_MOUNTS, O_RDONLY | O_CLOEXEC)) < 0)
        return error_sys(err, "cannot open the jail's mount namespace");
    return 0;
}

static int return_outside(struct root *root, struct error *err)
{
    root->entered = false;
    /* setns() refuses while another thread shares this one's root and current folder, and a thread
     * still does for a moment after it has been joined. */
    if (unshare(CLONE_FS) < 0 || setns(root->outside, CLONE_NEWNS) < 0)
        return error_sys(err, "cannot unmount the jail's volumes");
    return 0;
}

int root_enter(struct root *root, const struct jail_stack *stacks, enum diagnose_step *step,
               struct error *err)
{
    if (root_leave(root, err) < 0)
        return -1;
    for (bool on_top = false;; on_top = true) {
        struct build build = {
            .plan = root->plan,
            .stacks = stacks,
            .kept = root->kept,
            .generated = root->generated,
            .points_on_top = on_top,
        };
        root->entered = build_tree(&build, root->store, err) == 0;
        strv_free(&build.to_seal);
        *step = build.step;
        if (root->entered)
            return 0;
        if (on_top || !build.obstructed) {
            return_outside(root, NULL);
            return -1;
        }
        error_clear(err);
        if (return_outside(root, err) < 0)
            return -1;
    }
}

int root_open_volume(const struct jail_mount *volume)
{
    AUTO_FD top = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD point = fs_open_beneath(top, volume->target + 1, O_PATH | O_DIRECTORY, 0);
    struct statfs fs;
    if (point < 0 || fstatfs(point, &fs) < 0)
        return -1;
    /* Commands can move mounts about, and another one must not be written to or made writable. */
    errno = EXDEV;
    return fs.f_type == OVERLAYFS_SUPER_MAGIC && !(fs.f_flags & ST_RDONLY) ? fd_take(&point) : -1;
}

void root_drop_cached_names(const struct jail_mount *volume)
{
    AUTO_FD point = root_open_volume(volume);
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", point);
    if (point >= 0)
        (void)!mount(NULL, link, NULL, MS_REMOUNT | HARMLESS, NULL);
}

/* The mount is read-only before it is in the tree, so that no command can open a file for writing
 * in between. Only an attached one can be made so on every kernel. */
static int copy_from_host(const struct root *root, const char *source, struct stat *st)
{
    if (unshare(CLONE_FS) < 0 || setns(root->outside, CLONE_NEWNS) < 0 ||
        unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount(source, source, NULL, MS_BIND, NULL) < 0 ||
        mounts_restrict(source, HARMLESS | MS_RDONLY) < 0 || stat(source, st) < 0)
        return -1;
    return detach_copy(AT_FDCWD, source);
}

static int show(const struct root *root, const char *target, const char *source)
{
    AUTO_FD inside = open(OWN_MOUNTS, O_RDONLY | O_CLOEXEC);
    struct stat wanted, shown;
    AUTO_FD copy = inside < 0 ? -1 : copy_from_host(root, source, &wanted);
    if (copy < 0 || setns(inside, CLONE_NEWNS) < 0)
        return -1;
    AUTO_FD top = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *above = path_parent(target + 1);
    AUTO_FD parent = make_folder(top, S_ISDIR(wanted.st_mode) ? target + 1 : above);
    if (!S_ISDIR(wanted.st_mode))
        mknodat(parent, path_name(target), S_IFREG | 0644, 0);
    AUTO_FD point = fs_open_beneath(top, target + 1, O_PATH, 0);
    if (point < 0 || fstat(point, &shown) < 0)
        return -1;
    if (shown.st_dev == wanted.st_dev && shown.st_ino == wanted.st_ino)
        return 0;
    /* Nothing can be mounted on a folder that the host has removed. */
    if (!shown.st_nlink) {
        fd_close(&point);
        umount2(target, MNT_DETACH | UMOUNT_NOFOLLOW);
        point = fs_open_beneath(top, target + 1, O_PATH, 0);
    }
    return (int)syscall(SYS_move_mount, copy, "", point, "", MOVE_FROM_FD | MOVE_TO_FD);
}

/* In a thread, which alone leaves the tree for a moment and is in no command's reach. */
struct showing {
    const struct root *root;
    const char *target, *source;
    int code;
};

static void *show_in_thread(void *context)
{
    struct showing *job = context;
    job->code = show(job->root, job->target, job->source) < 0 ? errno : 0;
    return NULL;
}

int root_show(const struct root *root, const char *target, const char *source)
{
    struct showing job = {root, target, source};
    pthread_t thread;
    errno = pthread_create(&thread, NULL, show_in_thread, &job);
    if (errno)
        return -1;
    pthread_join(thread, NULL);
    errno = job.code;
    return job.code ? -1 : 0;
}

int root_leave(struct root *root, struct error *err)
{
    if (!root->entered)
        return 0;
    AUTO_FD top = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < root->plan->mount_count; i++) {
        const struct jail_mount *mount = &root->plan->mounts[i];
        if (mount->kind != JAIL_MOUNT_TMPFS || root->kept[i] >= 0)
            continue;
        /* One that a command has moved away starts empty again. */
        AUTO_FD tmpfs = fs_open_beneath(top, mount->target + 1, O_PATH | O_DIRECTORY, 0);
        struct statfs fs;
        if (tmpfs < 0 || fstatfs(tmpfs, &fs) < 0 || fs.f_type != TMPFS_MAGIC)
            continue;
        root->kept[i] = detach_copy(tmpfs, "");
        if (root->kept[i] < 0)
            return error_sys(err, "cannot keep %s", mount->target);
    }
    return return_outside(root, err);
}
