#include "init/layer.h"

#include "common/base/fs.h"
#include "common/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int layer_write_file(int dir, const char *name, const struct buf *content, mode_t mode)
{
    AUTO_FD fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return fd < 0 ? -1 : fd_write_all(fd, content->data, content->len);
}

int layer_make(struct layer *layer, struct error *err)
{
    if (layer->root < 0 && mkdir(layer->path, 0755) == 0)
        layer->root = open(layer->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return layer->root < 0 ? error_sys(err, "cannot generate a layer") : 0;
}

static bool stat_host(const struct layer *layer, const char *path, struct stat *st)
{
    return layer->host >= 0 && fs_stat_beneath(layer->host, path, st) == 0;
}

/* A folder of this layer lends its mode and times to the view, so it takes those of the host's. */
static int open_folder(struct layer *layer, const char *path)
{
    int fd = fs_open_beneath(layer->root, path, O_PATH | O_DIRECTORY, 0);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    AUTO_FREE char *above = path_parent(path);
    AUTO_FD parent = open_folder(layer, above);
    struct stat st;
    bool known = stat_host(layer, path, &st) && S_ISDIR(st.st_mode);
    if (parent < 0 || mkdirat(parent, path_name(path), known ? st.st_mode & 07777 : 0755) < 0)
        return -1;
    /* mkdir takes the set-group-ID bit from the parent, not from the mode. */
    if (known) {
        (void)!fchmodat(parent, path_name(path), st.st_mode & 07777, 0);
        strv_add(&layer->parents, path);
    }
    return fs_open_beneath(parent, path_name(path), O_PATH | O_DIRECTORY, 0);
}

static int make_entry(int parent, const char *name, const struct jail_generated *generated)
{
    switch (generated->kind) {
    case JAIL_GENERATED_HIDE:
        return mknodat(parent, name, S_IFCHR, 0);
    case JAIL_GENERATED_FILE:
        return layer_write_file(parent, name, &generated->content, generated->mode);
    case JAIL_GENERATED_FOLDER:
        return mkdirat(parent, name, generated->mode);
    case JAIL_GENERATED_LINK:
        return symlinkat(buf_str(&generated->content), parent, name);
    case JAIL_GENERATED_OWN:
        break;
    }
    return -1;
}

static int replace_entry(int parent, const char *name, const struct jail_generated *generated)
{
    struct stat st;
    if (generated->kind == JAIL_GENERATED_FOLDER && fs_stat_beneath(parent, name, &st) == 0 &&
        S_ISDIR(st.st_mode))
        return fchmodat(parent, name, generated->mode, 0);
    return fs_remove_tree(parent, name, NULL) < 0 ? -1 : make_entry(parent, name, generated);
}

static int copy_file(const struct layer *layer, const char *path, int parent, const struct stat *st)
{
    AUTO_FD from = fs_open_beneath(layer->host, path, O_RDONLY, 0);
    if (from < 0)
        return 0;
    AUTO_FD to = openat(parent, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        st->st_mode & 0777);
    return to < 0 ? -1 : fd_copy(from, to);
}

/* What has gone or cannot be read stays as the host has it. */
static int copy_from_host(struct layer *layer, const char *path)
{
    struct stat st;
    if (!stat_host(layer, path, &st))
        return 0;
    AUTO_FREE char *above = path_parent(path);
    AUTO_FD folder = open_folder(layer, S_ISDIR(st.st_mode) ? path : above);
    if (folder < 0 || (S_ISREG(st.st_mode) && copy_file(layer, path, folder, &st) < 0))
        return -1;
    AUTO_FD link = S_ISLNK(st.st_mode) ? fs_open_beneath(layer->host, path, O_PATH, 0) : -1;
    AUTO_FREE char *target = link < 0 ? NULL : fs_read_link(link, "");
    if (target && symlinkat(target, folder, path_name(path)) < 0)
        return -1;
    if (!S_ISDIR(st.st_mode))
        utimensat(folder, path_name(path), (struct timespec[]){st.st_atim, st.st_mtim},
                  AT_SYMLINK_NOFOLLOW);
    return 0;
}

int layer_add(struct layer *layer, const struct jail_generated *generated, struct error *err)
{
    if (layer_make(layer, err) < 0)
        return -1;
    if (generated->kind == JAIL_GENERATED_OWN)
        return copy_from_host(layer, generated->path) < 0
                   ? error_sys(err, "cannot copy %s", generated->path)
                   : 0;
    AUTO_FREE char *above = path_parent(generated->path);
    const char *name = path_name(generated->path);
    struct stat st;
    /* Or a folder that the host has since removed would come back, empty. */
    if (generated->kind == JAIL_GENERATED_HIDE && layer->host >= 0 &&
        !stat_host(layer, above, &st) && errno == ENOENT)
        return 0;
    AUTO_FD parent = open_folder(layer, above);
    /* What lies in a hidden folder is hidden already. */
    if (parent < 0 && errno == ENOTDIR && generated->kind == JAIL_GENERATED_HIDE)
        return 0;
    if (parent < 0 || (make_entry(parent, name, generated) < 0 &&
                       (errno != EEXIST || replace_entry(parent, name, generated) < 0)))
        return error_sys(err, "cannot generate %s", generated->path);
    if (generated->kind == JAIL_GENERATED_FILE && stat_host(layer, generated->path, &st))
        utimensat(parent, name, (struct timespec[]){st.st_atim, st.st_mtim}, AT_SYMLINK_NOFOLLOW);
    return 0;
}

int layer_add_point(struct layer *layer, const char *path, bool folder, struct error *err)
{
    if (layer_make(layer, err) < 0)
        return -1;
    struct stat st;
    if (fs_stat_beneath(layer->root, path, &st) == 0 &&
        (folder ? S_ISDIR(st.st_mode) : S_ISREG(st.st_mode)))
        return 0;
    AUTO_FREE char *copy = xstrdup(path);
    struct jail_generated point = {
        .kind = folder ? JAIL_GENERATED_FOLDER : JAIL_GENERATED_FILE,
        .path = copy,
        .mode = folder ? 0755 : 0644,
    };
    return layer_add(layer, &point, err);
}

void layer_finish(struct layer *layer)
{
    for (size_t i = 0; i < layer->parents.len; i++) {
        const char *path = layer->parents.items[i];
        struct stat st;
        if (stat_host(layer, path, &st))
            utimensat(layer->root, path, (struct timespec[]){st.st_atim, st.st_mtim},
                      AT_SYMLINK_NOFOLLOW);
    }
}

void layer_free(struct layer *layer)
{
    free(layer->path);
    fd_close(&layer->root);
    strv_free(&layer->parents);
}
