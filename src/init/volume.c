/* Mounting a volume: an overlay of the box's layers, a generated layer and the host's folder. */
#include "common/base/fs.h"
#include "common/base/mounts.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "init/btrfs.h"
#include "init/build.h"
#include "init/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* `volatile` keeps an unmount from syncing the user's whole disk. With `xino` all files share one
 * st_dev although the layers do not, so that `du -x` and its like see them. What makes it unsafe
 * over a changing folder, file handles, the kernel does not use in a user namespace. */
#define OVERLAY_OPTIONS "userxattr,volatile,index=off,xino=on"

static bool host_has(int host, const char *path, bool folder)
{
    struct stat st;
    return host >= 0 && fs_stat_beneath(host, path, &st) == 0 &&
           (folder ? S_ISDIR(st.st_mode) : S_ISREG(st.st_mode));
}

static int add_points(const struct build *build, const struct jail_mount *holder,
                      struct layer *layer, struct error *err)
{
    for (size_t i = 0; i < build->plan->mount_count; i++) {
        const struct jail_mount *mount = &build->plan->mounts[i];
        const char *path = path_below(mount->target, holder->target);
        if (!path || !*path || build_holder(build->plan, i) != holder)
            continue;
        if (mount->kind == JAIL_MOUNT_LINK) {
            AUTO_FREE char *copy = xstrdup(path);
            struct buf target = {.data = mount->source, .len = strlen(mount->source)};
            if (layer_add(layer, &(struct jail_generated){JAIL_GENERATED_LINK, copy, 0, target},
                          err) < 0)
                return -1;
            continue;
        }
        int folder = build_needs_folder(mount);
        if (folder < 0 || (!build->points_on_top && host_has(layer->host, path, folder)))
            continue;
        if (layer_add_point(layer, path, folder, err) < 0)
            return -1;
    }
    return 0;
}

static void add_lower(struct buf *options, const char *path)
{
    buf_printf(options, "%s%s", text_ends_with(buf_str(options), "=") ? "" : ":", path);
}

/* The kernel will not take a folder as a layer if that would uncover what a mount in it hides. */
static int explain_failure(struct build *build, const struct jail_mount *mount, const char *path,
                           struct error *err)
{
    const char *source = build->plan->volumes[mount->volume].source;
    int code = errno;
    AUTO_STRV points = {0};
    if (code == EINVAL && source && mounts_below(source, &points) == 0) {
        for (size_t i = 0; i < points.len; i++) {
            /* That one is init's own doing, and no obstacle. */
            if (streq(path_name(points.items[i]), program_invocation_short_name))
                continue;
            build->step = DIAGNOSE_OTHER;
            error_code(err, code,
                       "cannot put a box over %s: a file system is mounted inside, on %s", source,
                       points.items[i]);
            return error_hint(err, "unmount it, or mount it outside that folder, link to it, and "
                                   "show it to the jail with --ro or --cow");
        }
    }
    struct statfs fs;
    if (code == EINVAL && source && statfs(source, &fs) == 0 &&
        (fs.f_type == EXT4_SUPER_MAGIC || fs.f_type == F2FS_SUPER_MAGIC) &&
        build_read_only_overlay(source, path) < 0 && errno == EINVAL) {
        error_code(err, code,
                   "cannot put a box over %s: it is on a file system made with "
                   "casefold, which this kernel's overlays refuse",
                   source);
        return error_hint(err, "move it to a file system without casefold");
    }
    errno = code;
    return error_sys(err, "cannot mount an overlay on %s", mount->target);
}

static int mount_overlay(struct build *build, const struct jail_mount *volume, const char *path,
                         const struct buf *options, struct error *err)
{
    /* The kernel would cut them off without a word. */
    if (options->len >= (size_t)sysconf(_SC_PAGESIZE))
        return error_code(err, E2BIG, "cannot mount an overlay on %s: it has too many layers",
                          volume->target);
    build->step = DIAGNOSE_OVERLAY;
    if (mount("overlay", path, "overlay", MS_NOSUID | MS_NODEV, buf_str(options)) < 0)
        return explain_failure(build, volume, path, err);
    struct statfs fs;
    if (statfs(path, &fs) == 0 && fs.f_flags & ST_RDONLY) {
        error_code(err, EROFS, "the overlay on %s came up read-only", volume->target);
        return error_hint(err, "see whether the disk that holds cordon's state folder is full");
    }
    return 0;
}

/* The kernel makes these with mode 000, which would stop `rm -rf` and `du` in the state folder. */
static void open_work_folders(const char *work)
{
    static const char *const folders[] = {"work", "work/incompat", "work/incompat/volatile",
                                          "work/incompat/volatile/dirty"};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        AUTO_FREE char *path = path_join(work, folders[i]);
        (void)!chmod(path, S_IRWXU);
    }
}

/* By descriptor too, or a hundred of them would not fit in the options. */
static int mount_over_base(struct build *build, const struct jail_mount *mount, const char *path,
                           struct buf *options, size_t index, struct error *err)
{
    const struct strv *base = &build->plan->volumes[mount->volume].base;
    if (index == base->len)
        return mount_overlay(build, mount, path, options, err);
    AUTO_FD layer = open(base->items[index], O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (layer < 0)
        return error_sys(err, "cannot open the image's layer %s", base->items[index]);
    buf_printf(options, ":/proc/self/fd/%d", layer);
    return mount_over_base(build, mount, path, options, index + 1, err);
}

int build_volume(struct build *build, const struct jail_mount *mount, const char *path,
                 struct error *err)
{
    const struct jail_volume *volume = &build->plan->volumes[mount->volume];
    const struct jail_stack *stack = &build->stacks[mount->volume];
    build->step = DIAGNOSE_OTHER;
    AUTO_FD host = volume->source ? open(volume->source, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (volume->source && host < 0)
        return error_sys(err, "cannot open %s", volume->source);

    if (host >= 0 && mount->volume == 0 && btrfs_refuse_subvolumes(host, volume->source, err) < 0)
        return -1;
    if (host >= 0 && btrfs_set_apart(&host, stack->work, err) < 0)
        return error_wrap(err, "%s", volume->source);

    AUTO_LAYER under = {xasprintf(BUILD_STAGE "/under%zu", mount->volume), -1, host};
    AUTO_LAYER over = {xasprintf(BUILD_STAGE "/over%zu", mount->volume), -1, host};
    if (layer_make(&under, err) < 0)
        return -1;
    for (size_t i = 0; i < volume->generated_count; i++)
        if (layer_add(&under, &volume->generated[i], err) < 0)
            return error_wrap(err, "in %s", mount->target);
    if (add_points(build, mount, build->points_on_top ? &over : &under, err) < 0)
        return error_wrap(err, "in %s", mount->target);
    layer_finish(&under);
    layer_finish(&over);

    /* The host has cleared the work folder, but a first try has used it since. */
    AUTO_FREE char *leftovers = path_join(stack->work, "work");
    if (build->points_on_top && fs_remove_tree(AT_FDCWD, leftovers, err) < 0)
        return -1;

    AUTO_BUF options = {0};
    buf_printf(&options, OVERLAY_OPTIONS ",upperdir=%s,workdir=%s,lowerdir=", stack->upper,
               stack->work);
    if (over.root >= 0)
        add_lower(&options, over.path);
    for (size_t i = 0; i < stack->lowers.len; i++)
        add_lower(&options, stack->lowers.items[i]);
    add_lower(&options, under.path);
    if (host >= 0) {
        /* By descriptor, since its path may hold any byte and be of any length. */
        AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", host);
        add_lower(&options, link);
    }
    fd_close(&build->generated[mount->volume]);
    build->generated[mount->volume] = fd_take(&under.root);
    int result = mount_over_base(build, mount, path, &options, 0, err);
    open_work_folders(stack->work);
    return result;
}

int build_read_only_overlay(const char *source, const char *path)
{
    /* Without an upper layer, the kernel wants two lower ones. */
    AUTO_FD host = open(source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (host < 0 || (mkdir(BUILD_STAGE "/empty", 0755) < 0 && errno != EEXIST))
        return -1;
    AUTO_FREE char *options =
        xasprintf("userxattr,lowerdir=/proc/self/fd/%d:" BUILD_STAGE "/empty", host);
    return mount("overlay", path, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, options);
}
