#include "host/saves/edit.h"

#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MERGE_TIMEOUT_MS = 10000, NO_REPLACE = 1 };

static uint64_t mount_of(int fd)
{
    struct stat st;
    return fstat(fd, &st) == 0 ? st.st_dev : 0;
}

/* Only a folder's device is sure to be that of its overlay. */
static int open_parent(int top, const char *path)
{
    AUTO_FD parent = fs_open_parent(top, path);
    if (parent >= 0 && mount_of(parent) != mount_of(top)) {
        errno = EXDEV;
        return -1;
    }
    return fd_take(&parent);
}

static void read_content(int parent, const char *name, struct edit_version *out)
{
    if (out->node.type == BOX_LINK) {
        AUTO_FREE char *target = fs_read_link(parent, name);
        buf_add_str(&out->content, target ? target : "");
        out->is_unread = !target;
        return;
    }
    AUTO_FD fd = out->node.size > EDIT_MAX ? -1 : fs_open_beneath(parent, name, O_RDONLY, 0);
    out->is_unread = fd < 0 || fstat(fd, &out->st) < 0 || !S_ISREG(out->st.st_mode) ||
                     fd_read_all(fd, &out->content, EDIT_MAX) < 0 || fstat(fd, &out->st) < 0;
    if (!out->is_unread)
        out->node.size = out->content.len;
}

void edit_read(int top, const char *path, struct edit_version *out)
{
    edit_version_free(out);
    AUTO_FD parent = open_parent(top, path);
    if (parent < 0 || fstatat(parent, path_name(path), &out->st, AT_SYMLINK_NOFOLLOW) < 0) {
        out->is_unread = errno != ENOENT && errno != ENOTDIR && errno != ELOOP;
        out->node.type = out->is_unread ? BOX_SPECIAL : BOX_ABSENT;
        return;
    }
    out->node = box_node_of(&out->st);
    out->is_unread = out->node.type == BOX_SPECIAL;
    if (out->node.type == BOX_FILE || out->node.type == BOX_LINK)
        read_content(parent, path_name(path), out);
}

void edit_version_free(struct edit_version *version)
{
    buf_free(&version->content);
    *version = (struct edit_version){0};
}

bool edit_is_same(const struct edit_version *a, const struct edit_version *b)
{
    return a->node.type == b->node.type && !a->is_unread && !b->is_unread &&
           buf_equal(&a->content, &b->content);
}

static int try_later(void)
{
    errno = EAGAIN;
    return -1;
}

static bool is_in_place(int parent, const char *name, int fd)
{
    struct stat named, opened;
    return fstatat(parent, name, &named, AT_SYMLINK_NOFOLLOW) == 0 && fstat(fd, &opened) == 0 &&
           named.st_ino == opened.st_ino;
}

/* Opens a file that must still be `old`, under a lease: until it is closed, whoever opens it for
 * writing waits, and with O_RDWR so do readers. A file system may have no leases. */
static int open_leased(int parent, const char *name, int flags, const struct edit_version *old)
{
    AUTO_FD fd = fs_open_beneath(parent, name, flags, 0);
    AUTO_BUF content = {0};
    struct stat st;
    if (fd < 0)
        return errno == ENOENT || errno == ELOOP || errno == EISDIR ? try_later() : -1;
    if (fcntl(fd, F_SETLEASE, flags == O_RDWR ? F_WRLCK : F_RDLCK) < 0 && errno == EAGAIN)
        return -1;
    if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || (st.st_mode & 07777) != old->node.mode ||
        fd_read_all(fd, &content, old->content.len) < 0 || !buf_equal(&content, &old->content) ||
        !is_in_place(parent, name, fd))
        return try_later();
    return fd_take(&fd);
}

static int fill(int fd, const struct edit_version *new)
{
    return lseek(fd, 0, SEEK_SET) < 0 ||
                   fd_write_all(fd, buf_str(&new->content), new->content.len) < 0 ||
                   ftruncate(fd, (off_t) new->content.len) < 0
               ? -1
               : fchmod(fd, new->node.mode & 0777);
}

/* In place, a watch on the file itself lives on. */
static int rewrite(int parent, const char *name, const struct edit_version *old,
                   const struct edit_version *new)
{
    AUTO_FD fd = old->st.st_nlink > 1 ? -1 : open_leased(parent, name, O_RDWR, old);
    /* A full disk must not leave half of each version. */
    if (fd < 0 || (new->content.len > old->content.len &&fallocate(fd, FALLOC_FL_KEEP_SIZE, 0,
                                                                   (off_t) new->content.len) < 0 &&
                   errno != EOPNOTSUPP))
        return -1;
    return fill(fd, new) < 0 ? -1 : is_in_place(parent, name, fd) ? 0 : try_later();
}

/* Returns the name of a new file or link, or NULL. */
static char *make_draft(int parent, const struct edit_version *new)
{
    AUTO_FREE char *unique = fs_random_name(8);
    AUTO_FREE char *draft = xasprintf(".cordon-%s~", unique);
    if (new->node.type == BOX_LINK)
        return symlinkat(buf_str(&new->content), parent, draft) == 0 ? TAKE(draft) : NULL;
    AUTO_FD fd = fs_open_beneath(parent, draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd >= 0 && fill(fd, new) == 0)
        return TAKE(draft);
    int code = errno;
    unlinkat(parent, draft, 0);
    errno = code;
    return NULL;
}

/* With a NULL draft, it only removes `old`. */
static int swap_in(int parent, const char *name, const struct edit_version *old, const char *draft)
{
    bool is_file = old->node.type == BOX_FILE;
    /* Once it is in the upper layer, OverlayFS leaves a whiteout only if the host has the name. */
    if (!draft)
        utimensat(parent, name, NULL, AT_SYMLINK_NOFOLLOW);
    AUTO_FD lease = is_file ? open_leased(parent, name, O_RDONLY, old) : -1;
    if (is_file && lease < 0)
        return -1;
    AUTO_EDIT_VERSION now = {0};
    if (!is_file)
        edit_read(parent, name, &now);
    if (!is_file && !edit_is_same(&now, old))
        return try_later();
    if (old->node.type == BOX_FOLDER && unlinkat(parent, name, AT_REMOVEDIR) < 0)
        return -1;
    bool is_free = old->node.type == BOX_ABSENT || old->node.type == BOX_FOLDER;
    if (!draft)
        return is_free ? 0 : unlinkat(parent, name, 0);
    if (syscall(SYS_renameat2, parent, draft, parent, name, is_free ? NO_REPLACE : 0) == 0)
        return 0;
    return errno == EEXIST ? try_later() : -1;
}

static int make_folder(int parent, const char *name, mode_t mode)
{
    if (mkdirat(parent, name, S_IRWXU) < 0)
        return errno == EEXIST ? try_later() : -1;
    AUTO_FD folder = fs_open_beneath(parent, name, O_RDONLY | O_DIRECTORY, 0);
    return folder < 0 ? -1 : fchmod(folder, mode);
}

int edit_swap(int top, const char *path, const struct edit_version *old,
              const struct edit_version *new)
{
    AUTO_FD parent = open_parent(top, path);
    const char *name = path_name(path);
    enum box_type type = new->node.type;
    if (parent < 0)
        return -1;
    if (old->is_unread || new->is_unread) {
        errno = EFBIG;
        return -1;
    }
    if (type == BOX_ABSENT || type == BOX_FOLDER) {
        if (old->node.type != BOX_ABSENT && swap_in(parent, name, old, NULL) < 0)
            return -1;
        return type == BOX_FOLDER ? make_folder(parent, name, new->node.mode) : 0;
    }
    AUTO_FREE char *draft = make_draft(parent, new);
    if (draft && swap_in(parent, name, old, draft) == 0)
        return 0;
    int code = errno;
    if (draft)
        unlinkat(parent, draft, 0);
    errno = code;
    return -1;
}

int edit_replace(int top, const char *path, const struct edit_version *old,
                 const struct edit_version *new)
{
    bool are_files = old->node.type == BOX_FILE && new->node.type == BOX_FILE;
    AUTO_FD parent = are_files && !old->is_unread && !new->is_unread ? open_parent(top, path) : -1;
    return parent >= 0 && rewrite(parent, path_name(path), old, new) == 0
               ? 0
               : edit_swap(top, path, old, new);
}

void edit_announce_deletion(int top, const char *path)
{
    AUTO_FD parent = open_parent(top, path);
    if (parent >= 0 && mknodat(parent, path_name(path), S_IFREG | 0600, 0) == 0)
        swap_in(parent, path_name(path), &(struct edit_version){{BOX_FILE, 0600}}, NULL);
}

/* libgit2 takes too long to load for the small `cordon`. */
static bool merge_text(const struct edit_version *const versions[3], struct buf *out)
{
    AUTO_BUF input = {0};
    for (size_t i = 0; i < 3; i++) {
        const struct buf *text = &versions[i]->content;
        if (versions[i]->node.type != BOX_FILE || versions[i]->is_unread ||
            strlen(buf_str(text)) != text->len)
            return false;
        buf_add(&input, buf_str(text), text->len + 1);
    }
    AUTO_FREE char *program = install_program("cordon-review");
    const struct process_call call = {.argv = (const char *[]){program, "merge-text", NULL},
                                      .input = &input,
                                      .output = out,
                                      .timeout_ms = MERGE_TIMEOUT_MS};
    return process_run(&call, NULL) == 0;
}

bool edit_merge(const struct edit_version *base, const struct edit_version *ours,
                const struct edit_version *theirs, struct edit_version *out)
{
    bool takes_theirs = edit_is_same(ours, base) || edit_is_same(ours, theirs);
    bool is_one_sided = takes_theirs || edit_is_same(theirs, base);
    const struct edit_version *taken = takes_theirs ? theirs : ours;
    if (is_one_sided && taken->is_unread)
        return false;
    if (is_one_sided)
        buf_add(&out->content, buf_str(&taken->content), taken->content.len);
    else if (!merge_text((const struct edit_version *[]){base, ours, theirs}, &out->content))
        return false;
    out->node = is_one_sided ? taken->node : (struct box_node){BOX_FILE, 0, out->content.len};
    if (base->node.type == ours->node.type && ours->node.type == theirs->node.type) {
        mode_t changed = base->node.mode ^ ours->node.mode;
        out->node.mode = (theirs->node.mode & ~changed) | (ours->node.mode & changed);
    }
    return true;
}
