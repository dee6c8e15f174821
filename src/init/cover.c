#include "init/cover.h"

#include "common/base/fs.h"
#include "common/base/mounts.h"
#include "init/build.h"
#include "init/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

#define STAGED BUILD_STAGE "/cover"

/* Commands can change the tree, so no link is followed. */
static int open_in_tree(const char *path, int flags)
{
    AUTO_FD top = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fs_open_beneath(top, path + 1, flags, 0);
}

static int bind_staged(const struct jail_cover *cover, int point, bool folder)
{
    int made = folder ? mkdir(STAGED, 0755)
                      : layer_write_file(AT_FDCWD, STAGED, &cover->content,
                                         cover->mode ? cover->mode : 0644);
    AUTO_FD staged = made < 0 ? -1 : open_in_tree(STAGED, O_PATH);
    AUTO_FREE char *from = xasprintf("/proc/self/fd/%d", staged);
    AUTO_FREE char *to = xasprintf("/proc/self/fd/%d", point);
    /* The bind inherits the flag. */
    if (staged < 0 || mounts_restrict(BUILD_STAGE, MS_RDONLY) < 0)
        return -1;
    return mount(from, to, NULL, MS_BIND, NULL);
}

static int bind_cover(const struct jail_cover *cover, struct error *err)
{
    AUTO_FD point = open_in_tree(cover->path, O_PATH);
    struct stat st;
    if (point < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
        return 0;
    /* The kernel binds only from a mount that is in the tree, so the stage comes back for that. */
    if (point < 0 || fstat(point, &st) < 0 ||
        mount("tmpfs", BUILD_STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
        return error_sys(err, "cannot hide %s", cover->path);
    int result = bind_staged(cover, point, S_ISDIR(st.st_mode)) < 0
                     ? error_sys(err, "cannot hide %s", cover->path)
                     : 0;
    umount2(BUILD_STAGE, MNT_DETACH);
    return result;
}

static bool shows_content(const struct jail_cover *cover)
{
    AUTO_FD file = cover->mode ? open_in_tree(cover->path, O_RDONLY) : -1;
    AUTO_BUF shown = {0};
    return file >= 0 && fd_read_all(file, &shown, cover->content.len) == 0 &&
           buf_equal(&shown, &cover->content);
}

/* An overlay sees a change to a lower layer only where it has cached nothing. A remount drops the
 * names that are not in use, and a bind covers what still shows after that. */
static int cover_in_volume(const struct root *root, const struct jail_mount *volume,
                           const struct jail_generated *generated, const struct jail_cover *cover,
                           struct error *err)
{
    AUTO_LAYER layer = {.root = fcntl(root->generated[volume->volume], F_DUPFD_CLOEXEC, 0),
                        .host = -1};
    if (layer.root >= 0 && layer_add(&layer, generated, NULL) == 0)
        root_drop_cached_names(volume);
    return cover->in_box || shows_content(cover) ? 0 : bind_cover(cover, err);
}

int covers_add(struct covers *covers, struct jail_plan *plan, const struct root *root,
               struct jail_cover *cover, struct error *err)
{
    const struct jail_mount *holder = jail_plan_mount_at(plan, cover->path);
    if (holder && holder->kind == JAIL_MOUNT_VOLUME) {
        struct jail_generated *generated = plan_add_generated(plan, holder, cover->path);
        generated->kind = cover->mode ? JAIL_GENERATED_FILE : JAIL_GENERATED_HIDE;
        generated->mode = cover->mode;
        buf_add(&generated->content, buf_str(&cover->content), cover->content.len);
        return root->entered ? cover_in_volume(root, holder, generated, cover, err) : 0;
    }
    struct jail_cover *kept = PUSH(covers->items, covers->count);
    *kept = *cover;
    *cover = (struct jail_cover){0};
    return root->entered ? bind_cover(kept, err) : 0;
}

int covers_restore(const struct covers *covers, struct error *err)
{
    for (size_t i = 0; i < covers->count; i++)
        if (bind_cover(&covers->items[i], err) < 0)
            return -1;
    return 0;
}
