#include "init/btrfs.h"

#include "common/base/fd.h"
#include "common/base/path.h"
#include "init/build.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>

/* For ioctls, which an O_PATH descriptor does not take. -1 unless it is on Btrfs. */
static int open_on_btrfs(int dir, const char *path)
{
    AUTO_FD fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs fs;
    return fd >= 0 && fstatfs(fd, &fs) == 0 && (unsigned)fs.f_type == BTRFS_SUPER_MAGIC
               ? fd_take(&fd)
               : -1;
}

int btrfs_refuse_subvolumes(int folder, const char *path, struct error *err)
{
    AUTO_FD fd = open_on_btrfs(folder, ".");
    struct btrfs_ioctl_get_subvol_rootref_args children = {0};
    for (bool more = fd >= 0; more;) {
        children.num_items = 0;
        more = ioctl(fd, BTRFS_IOC_GET_SUBVOL_ROOTREF, &children) < 0 && errno == EOVERFLOW;
        for (size_t i = 0; i < children.num_items; i++) {
            /* This fails for those that do not lie below the folder. */
            struct btrfs_ioctl_ino_lookup_user_args child = {.dirid = children.rootref[i].dirid,
                                                             .treeid = children.rootref[i].treeid};
            if (ioctl(fd, BTRFS_IOC_INO_LOOKUP_USER, &child) < 0)
                continue;
            error_code(err, EXDEV,
                       "cannot put a box over %s: %s%s is a Btrfs subvolume, whose files "
                       "an overlay would confuse with others",
                       path, child.path, child.name);
            return error_hint(err,
                              "copy it to a plain folder; or move it out, link to it, and show "
                              "it to the jail with --ro or --cow");
        }
    }
    return 0;
}

static bool are_sibling_subvolumes(int a, int b)
{
    struct stat first, second;
    struct btrfs_ioctl_fs_info_args one = {0}, other = {0};
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev != second.st_dev &&
           ioctl(a, BTRFS_IOC_FS_INFO, &one) == 0 && ioctl(b, BTRFS_IOC_FS_INFO, &other) == 0 &&
           memcmp(one.fsid, other.fsid, sizeof(one.fsid)) == 0;
}

int btrfs_set_apart(int *folder, const char *work, struct error *err)
{
    AUTO_FD source = open_on_btrfs(*folder, ".");
    AUTO_FD store = source < 0 ? -1 : open_on_btrfs(AT_FDCWD, work);
    if (store < 0 || !are_sibling_subvolumes(source, store))
        return 0;
    /* An overlay needs a second layer. With both on one file system, it keeps the inode numbers. */
    AUTO_FREE char *options =
        xasprintf("userxattr,lowerdir=/proc/self/fd/%d:%s/empty", source, work);
    char view[] = BUILD_STAGE "/viewXXXXXX";
    int apart = -1;
    if ((mkdirat(store, "empty", 0700) < 0 && errno != EEXIST) || !mkdtemp(view) ||
        mount("overlay", view, "overlay", MS_RDONLY, options) < 0 ||
        (apart = open(view, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_sys(err, "cannot mount an overlay of the subvolume");
    fd_close(folder);
    *folder = apart;
    return 0;
}
