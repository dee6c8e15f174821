#include "host/box/store.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/box.h"
#include "host/box/layers/layer.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define STATE_HINT "set CORDON_STATE_DIR to a folder of your own on a local disk"

/* Only a refusal counts. After any other error the boxes may well be there. */
static bool is_out_of_reach(const char *path, int mode)
{
    if (access(path, mode) == 0)
        return false;
    if (errno != ENOENT)
        return errno == EACCES || errno == EPERM || errno == EROFS || errno == ENOTDIR;
    AUTO_FREE char *parent = path_parent(path);
    return is_out_of_reach(parent, W_OK);
}

static char *choose_state_folder(void)
{
    const char *named = text_env("CORDON_STATE_DIR");
    if (named) {
        AUTO_FREE char *cwd = *named == '/' ? NULL : getcwd(NULL, 0);
        return path_absolute(cwd ? cwd : "/", named);
    }
    AUTO_FREE char *usual = path_xdg("XDG_STATE_HOME", ".local/state");
    if (usual && !is_out_of_reach(usual, F_OK))
        return TAKE(usual);
    const char *temporary = text_env("TMPDIR");
    return xasprintf("%s/cordon-%u", temporary && *temporary == '/' ? temporary : "/var/tmp",
                     (unsigned)geteuid());
}

static int start_state_folder(int fd, struct error *err)
{
    AUTO_STRV names = {0};
    if (fs_list(fd, "", &names, err) < 0)
        return -1;
    /* A folder that holds anything else is not cordon's to lock down. */
    if (!names.len && fchmod(fd, 0700) < 0)
        return error_sys(err, "cannot make it private");
    AUTO_FREE char *text = xasprintf("%d\n", BOX_FORMAT);
    return fs_replace_file(fd, "format", text, strlen(text), 0600, true, err);
}

static int check_format(int fd, const char *path, bool create, struct error *err)
{
    AUTO_BUF text = {0};
    AUTO_ERROR cause = {0};
    if (fs_read_file(fd, "format", 64, &text, &cause) < 0) {
        if (cause.code == ENOENT && (!create || start_state_folder(fd, &cause) == 0))
            return 0;
        error_set(err, "cannot keep boxes in %s: %s", path, cause.message);
        return error_hint(err, STATE_HINT);
    }
    AUTO_FREE char *expected = xasprintf("%d\n", BOX_FORMAT);
    if (streq(buf_str(&text), expected))
        return 0;
    error_set(err, "the boxes in %s have format '%.*s', and this cordon knows only format %d", path,
              (int)strcspn(buf_str(&text), "\n"), buf_str(&text), BOX_FORMAT);
    return error_hint(err,
                      "use the cordon that made them, or set CORDON_STATE_DIR to another folder");
}

int box_state_folder(bool create, char **out, struct error *err)
{
    AUTO_FREE char *chosen = choose_state_folder();
    AUTO_FREE char *path = realpath(chosen, NULL);
    if (!path && errno == ENOENT) {
        if (!create) {
            *out = TAKE(chosen);
            return 0;
        }
        if (fs_make_folders(AT_FDCWD, chosen, 0700, err) < 0)
            return error_hint(err, STATE_HINT);
        path = realpath(chosen, NULL);
    }
    AUTO_FD fd = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0) {
        error_sys(err, "cannot keep boxes in %s", chosen);
        return error_hint(err, STATE_HINT);
    }
    if (st.st_uid != geteuid()) {
        error_set(err, "cannot keep boxes in %s: it belongs to another user", chosen);
        return error_hint(err, STATE_HINT);
    }
    if (check_format(fd, path, create, err) < 0)
        return -1;
    *out = TAKE(path);
    return 0;
}

char *box_store_folder(const char *state, const char *root)
{
    AUTO_FREE char *name = xstrndup(path_name(root), 24);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at))
            *at = '_';
    return xasprintf("%s/workspaces/%s-%016" PRIx64, state, name, hash_bytes(root, strlen(root)));
}

bool box_store_has(const char *workspace_root, const char *name)
{
    AUTO_FREE char *state = choose_state_folder();
    AUTO_FREE char *folder = box_store_folder(state, workspace_root);
    AUTO_FREE char *path = path_join(folder, name);
    return access(path, F_OK) == 0 || errno != ENOENT;
}

/* The layers come last, because their folder says that the store is whole. */
static int make_store(const struct box_store *store, const char *root, struct error *err)
{
    AUTO_FREE char *boxes = path_join(store->folder, "boxes");
    AUTO_FREE char *record = path_join(store->folder, "path");
    if (fs_make_folders(AT_FDCWD, boxes, 0700, err) < 0 ||
        fs_replace_file(AT_FDCWD, record, root, strlen(root), 0600, false, err) < 0)
        return -1;
    return fs_make_folders(AT_FDCWD, store->layers, 0700, err);
}

static int check_apart(const char *state, const char *root, struct error *err)
{
    if (!path_below(state, root) && !path_below(root, state))
        return 0;
    error_set(err, "cannot keep boxes in %s: it overlaps the workspace %s", state, root);
    return error_hint(err, "set CORDON_STATE_DIR to a folder outside the workspace");
}

int box_store_open(const char *workspace_root, bool create, struct box_store *out,
                   struct error *err)
{
    AUTO_BOX_STORE store = BOX_STORE_CLOSED;
    if (box_state_folder(false, &store.state, err) < 0 ||
        check_apart(store.state, workspace_root, err) < 0)
        return -1;
    store.folder = box_store_folder(store.state, workspace_root);
    store.layers = path_join(store.folder, "layers");
    store.layers_fd = open(store.layers, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store.layers_fd < 0 && errno == ENOENT && create) {
        AUTO_FREE char *state = NULL;
        if (box_state_folder(true, &state, err) < 0 || make_store(&store, workspace_root, err) < 0)
            return -1;
        return box_store_open(workspace_root, false, out, err);
    }
    if (store.layers_fd >= 0)
        store.fd = openat(store.layers_fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store.fd < 0)
        return error_sys(err, "cannot open %s", store.layers);
    *out = store;
    store = BOX_STORE_CLOSED;
    return 0;
}

void box_store_close(struct box_store *store)
{
    free(store->state);
    free(store->folder);
    free(store->layers);
    fd_close(&store->fd);
    fd_close(&store->layers_fd);
    *store = BOX_STORE_CLOSED;
}

int box_store_move(const struct box_store *store, const char *workspace_root, struct error *err)
{
    AUTO_FREE char *folder = box_store_folder(store->state, workspace_root);
    if (rename(store->folder, folder) < 0)
        return error_sys(err, "cannot move %s to %s", store->folder, folder);
    return fs_replace_file(store->fd, "path", workspace_root, strlen(workspace_root), 0600, true,
                           err);
}

int box_store_list(struct strv *roots, struct error *err)
{
    AUTO_FREE char *state = NULL;
    if (box_state_folder(false, &state, err) < 0)
        return -1;
    AUTO_FREE char *folder = path_join(state, "workspaces");
    AUTO_STRV names = {0};
    AUTO_ERROR cause = {0};
    if (fs_list(AT_FDCWD, folder, &names, &cause) < 0 && cause.code != ENOENT)
        return error_move(err, &cause);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *record = xasprintf("%s/%s/path", folder, names.items[i]);
        AUTO_BUF root = {0};
        if (fs_read_file(AT_FDCWD, record, 1 << 16, &root, &cause) < 0 && cause.code != ENOENT &&
            cause.code != ENOTDIR)
            return error_move(err, &cause);
        if (root.len)
            strv_add(roots, root.data);
    }
    strv_sort(roots);
    return 0;
}

int box_store_hold(const struct box_store *store, bool alone, struct error *err)
{
    AUTO_FD fd = openat(store->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, alone ? LOCK_EX : LOCK_SH)) < 0)
        return error_sys(err, "cannot lock %s", store->folder);
    return fd_take(&fd);
}

char *box_volume_key(const char *volume)
{
    if (streq(volume, BOX_WORKSPACE))
        return xstrdup(BOX_WORKSPACE_KEY);
    if (streq(volume, BOX_HOME))
        return xstrdup("h");
    return xasprintf("v%016" PRIx64, hash_bytes(volume, strlen(volume)));
}
