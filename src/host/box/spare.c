#include "common/base/fs.h"
#include "common/base/text.h"
#include "host/box/internal.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#define SPARE "spare-work"
/* Among the work folders, whose names are volumes' keys. */
#define SPARE_TOP "work/top"

enum { SMALL_FOLDER = 4096, ATTRIBUTE_NAMES_MAX = 256 };

void box_spare_take(const struct box *box)
{
    if (renameat(box->store.fd, SPARE, box->fd, "work") == 0)
        renameat(box->fd, SPARE_TOP, box->store.layers_fd, box->state.top);
}

/* OverlayFS marks the root of an upper layer, and a security module may label it. */
static bool has_attributes_of_commands(int tree)
{
    AUTO_FREE char *names = xmalloc(ATTRIBUTE_NAMES_MAX);
    ssize_t len = flistxattr(tree, names, ATTRIBUTE_NAMES_MAX);
    for (ssize_t at = 0; at < len; at += (ssize_t)strlen(names + at) + 1) {
        const char *own = text_after(names + at, "user.overlay.");
        if (own ? strchr(own, '.') != NULL : !text_after(names + at, "security."))
            return true;
    }
    return len < 0;
}

/* Those of chattr(1), which a new folder takes from its parent. */
static long inode_flags(int fd)
{
    long flags = 0;
    return ioctl(fd, FS_IOC_GETFLAGS, &flags) < 0 ? 0 : flags;
}

/* Nothing that a command did may show in the next throwaway. Its mode is set anew anyway. */
static bool make_like_new(int top, const char *key)
{
    AUTO_FD tree = fs_open_beneath(top, key, O_RDONLY | O_DIRECTORY, 0);
    AUTO_STRV names = {0};
    struct stat st;
    return tree >= 0 && fstat(tree, &st) == 0 && st.st_size <= SMALL_FOLDER &&
           fs_list(tree, "", &names, NULL) == 0 && !names.len &&
           !has_attributes_of_commands(tree) && inode_flags(tree) == inode_flags(top) &&
           futimens(tree, NULL) == 0;
}

void box_spare_leave(const struct box *box)
{
    AUTO_FD top = fs_open_beneath(box->store.layers_fd, box->state.top, O_RDONLY | O_DIRECTORY, 0);
    AUTO_STRV keys = {0};
    bool is_like_new = top >= 0 && fs_list(top, "", &keys, NULL) == 0;
    for (size_t i = 0; is_like_new && i < keys.len; i++)
        is_like_new = make_like_new(top, keys.items[i]);
    if (is_like_new)
        renameat(box->store.layers_fd, box->state.top, box->fd, SPARE_TOP);
    /* This fails if there is a spare already. */
    renameat(box->fd, "work", box->store.fd, SPARE);
}

/* Only moved to where a sweep finds them, so that no throwaway takes them half removed. */
void box_spare_abandon(const struct box_store *store)
{
    AUTO_FREE char *unique = fs_random_name(BOX_ID_DIGITS);
    AUTO_FREE char *gone = xasprintf("boxes/" BOX_THROWAWAY_PREFIX "%s", unique);
    renameat(store->fd, SPARE, store->fd, gone);
}
