#include "image/writer.h"

#include "common/base/fs.h"
#include "common/base/interrupt.h"
#include "common/base/kernel.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/remark.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/utsname.h>

#define LOCKS "locks"
#define SCRATCH "pulling"

enum { LOCK_POLL_MS = 50, REMARK_AFTER_POLLS = 20 };

/* A file system without locks costs only some work that is done twice. */
static int take_lock(const char *path, int kind, struct error *err)
{
    AUTO_FD fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(err, "cannot lock %s", path);
    for (int polls = 0; flock(fd, kind | LOCK_NB) < 0 && errno == EWOULDBLOCK; polls++) {
        if (polls == REMARK_AFTER_POLLS)
            remark("waiting for another cordon that is at work on the images");
        if (poll(&(struct pollfd){interrupt_fd(), POLLIN}, 1, LOCK_POLL_MS) != 0)
            return error_code(err, EINTR, "interrupted");
    }
    return fd_take(&fd);
}

/* Each folder has a lock beside it, which is taken before the folder is made. On some network file
 * systems a lock holds on one machine only, so each sweeps only the folders with its own name. */
static void sweep_scratch(const char *parent, const char *machine)
{
    AUTO_STRV names = {0};
    fs_list(AT_FDCWD, parent, &names, NULL);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *folder = path_join(parent, names.items[i]);
        AUTO_FREE char *lock = xasprintf("%s.lock", folder);
        AUTO_FD fd = text_after(names.items[i], machine) ? open(lock, O_RDWR | O_CLOEXEC) : -1;
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 &&
            fs_remove_tree(AT_FDCWD, folder, NULL) == 0)
            unlink(lock);
    }
}

static int make_scratch(const char *base, char **folder, struct error *err)
{
    AUTO_FREE char *parent = path_join(base, SCRATCH);
    AUTO_FREE char *name = fs_random_name(12);
    if (fs_make_folders(AT_FDCWD, parent, 0700, err) < 0)
        return -1;
    struct utsname host = {0};
    uname(&host);
    AUTO_FREE char *machine =
        xasprintf("%016" PRIx64, hash_bytes(host.nodename, strlen(host.nodename)));
    sweep_scratch(parent, machine);
    *folder = xasprintf("%s/%s-%s", parent, machine, name);
    AUTO_FREE char *path = xasprintf("%s.lock", *folder);
    AUTO_FD lock = take_lock(path, LOCK_EX, err);
    return lock < 0 || fs_make_folders(AT_FDCWD, *folder, 0700, err) < 0 ? -1 : fd_take(&lock);
}

static void remove_scratch(char **folder, int *lock)
{
    AUTO_FREE char *path = *folder ? xasprintf("%s.lock", *folder) : NULL;
    if (path && fs_remove_tree(AT_FDCWD, *folder, NULL) == 0)
        unlink(path);
    free(TAKE(*folder));
    fd_close(lock);
}

static int remove_layer(const struct writer *writer, const char *chain, struct error *err)
{
    AUTO_FREE char *layer = xasprintf("%s/" IMAGE_LAYERS "/%s", writer->store, chain);
    AUTO_FREE char *aside = path_join(writer->near, chain);
    if (rename(layer, aside) < 0 && errno != ENOENT)
        return error_sys(err, "cannot remove %s", layer);
    return fs_remove_tree(AT_FDCWD, aside, err);
}

/* Adds the layers of every image. An image that has the `lost` one, if that is set, is removed. */
static int visit_records(const struct writer *writer, const char *lost, struct table *used,
                         struct error *err)
{
    AUTO_FREE char *folder = path_join(writer->store, IMAGE_RECORDS);
    AUTO_STRV ids = {0};
    if (fs_list(AT_FDCWD, folder, &ids, err) < 0)
        return -1;
    for (size_t i = 0; i < ids.len; i++) {
        AUTO_FREE char *path = path_join(folder, ids.items[i]);
        AUTO_JSON *record = NULL;
        if (strlen(ids.items[i]) != IMAGE_ID_DIGITS)
            continue;
        if (json_read_file(AT_FDCWD, path, IMAGE_RECORD_MAX, &record, err) < 0)
            return -1;
        if (lost && json_lists(record, "layers", lost) && fs_remove_tree(AT_FDCWD, path, err) < 0)
            return -1;
        for (const cJSON *layer = json_first(record, "layers"); layer; layer = layer->next)
            table_put(used, cJSON_GetStringValue(layer) ?: "", NULL);
    }
    return 0;
}

/* A mark is BOOT.CHAIN. */
static int drop_torn(const struct writer *writer, struct error *err)
{
    AUTO_STRV marks = {0};
    image_list_torn(writer->store, &marks);
    for (size_t i = 0; i < marks.len; i++) {
        AUTO_TABLE unused = {0};
        AUTO_FREE char *mark =
            xasprintf("%s/" IMAGE_UNFLUSHED "/%s", writer->store, marks.items[i]);
        const char *dot = strrchr(marks.items[i], '.');
        if (dot && dot[1] &&
            (visit_records(writer, dot + 1, &unused, err) < 0 ||
             remove_layer(writer, dot + 1, err) < 0))
            return -1;
        if (fs_remove_tree(AT_FDCWD, mark, err) < 0)
            return -1;
    }
    return 0;
}

int writer_open(bool alone, struct writer *out, struct error *err)
{
    static const char *const folders[] = {IMAGE_RECORDS, IMAGE_NAMES, IMAGE_LAYERS, IMAGE_UNFLUSHED,
                                          LOCKS};
    AUTO_FREE char *state = NULL;
    if (box_state_folder(true, &state, err) < 0 || image_store_folder(&out->store, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        AUTO_FREE char *folder = path_join(out->store, folders[i]);
        if (fs_make_folders(AT_FDCWD, folder, 0700, err) < 0)
            return -1;
    }
    AUTO_FREE char *path = path_join(out->store, "lock");
    if ((out->lock = take_lock(path, alone ? LOCK_EX : LOCK_SH, err)) < 0 ||
        (out->local_lock = make_scratch(state, &out->local, err)) < 0 ||
        (out->near_lock = make_scratch(out->store, &out->near, err)) < 0)
        return -1;
    AUTO_FD turn = writer_lock_layer(out, IMAGE_UNFLUSHED, err);
    return turn < 0 ? -1 : drop_torn(out, err);
}

/* Waiting for the disk takes longer than unpacking, and only a power cut makes it matter. */
static void flush_in_background(const struct writer *writer)
{
    pid_t child = fork();
    if (child != 0 || fork() != 0) {
        if (child == 0)
            _exit(EXIT_SUCCESS);
        if (child > 0)
            process_wait(child);
        return;
    }
    setsid();
    fd_close_from(0, NULL, 0);
    bool is_flushed = syncfs(open(writer->store, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) == 0;
    for (size_t i = 0; is_flushed && i < writer->marks.len; i++)
        unlink(writer->marks.items[i]);
    _exit(EXIT_SUCCESS);
}

void writer_close(struct writer *writer)
{
    remove_scratch(&writer->local, &writer->local_lock);
    remove_scratch(&writer->near, &writer->near_lock);
    if (writer->marks.len)
        flush_in_background(writer);
    fd_close(&writer->lock);
    strv_free(&writer->marks);
    free(TAKE(writer->store));
}

int writer_lock_layer(const struct writer *writer, const char *chain, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" LOCKS "/%s", writer->store, chain);
    return take_lock(path, LOCK_EX, err);
}

int64_t writer_layer_size(const char *store, const char *chain)
{
    AUTO_FREE char *path = xasprintf("%s/" IMAGE_LAYERS "/%s/size", store, chain);
    return kernel_read_number(AT_FDCWD, path);
}

static bool is_shared(const struct writer *writer)
{
    /* Within one mount, the kernel gets as far as refusing the names. */
    AUTO_FREE char *from = xasprintf("%s/.", writer->local);
    AUTO_FREE char *to = xasprintf("%s/.", writer->near);
    return rename(from, to) < 0 && errno == EXDEV;
}

int writer_begin_layer(struct writer *writer, const char *chain, struct error *err)
{
    if (is_shared(writer))
        return 0;
    AUTO_FREE char *boot = image_boot_id();
    strv_printf(&writer->marks, "%s/" IMAGE_UNFLUSHED "/%s.%s", writer->store, boot, chain);
    const char *mark = writer->marks.items[writer->marks.len - 1];
    AUTO_FD fd = open(mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 || fsync(fd) < 0 ? error_sys(err, "cannot write %s", mark) : 0;
}

/* OverlayFS marks a folder that hides the one beneath it with an extended attribute. Other machines
 * cannot tell this one's boots apart, so the copy is flushed at once. */
static int copy_layer(const struct writer *writer, const char *from, const char *to,
                      struct error *err)
{
    AUTO_BUF said = {0};
    const struct process_call call = {
        .argv =
            (const char *[]){"cp", "-RP", "--preserve=mode,timestamps,links,xattr", from, to, NULL},
        .errors = &said};
    int status = process_run(&call, err);
    if (status > 0) {
        error_set(err, "%.*s", (int)strcspn(buf_str(&said), "\n"), buf_str(&said));
        error_hint(err, "CORDON_IMAGE_DIR needs room, and a file system with extended attributes");
    }
    if (status != 0)
        return -1;
    return syncfs(writer->near_lock) < 0 ? error_sys(err, "cannot flush %s", to) : 0;
}

int writer_add_layer(struct writer *writer, const char *chain, const char *folder, uint64_t bytes,
                     struct error *err)
{
    AUTO_FREE char *size = xasprintf("%" PRIu64 "\n", bytes);
    AUTO_FREE char *file = path_join(folder, "size");
    AUTO_FREE char *copy = is_shared(writer) ? path_join(writer->near, chain) : NULL;
    AUTO_FREE char *layer = xasprintf("%s/" IMAGE_LAYERS "/%s", writer->store, chain);
    if (fs_replace_file(AT_FDCWD, file, size, strlen(size), 0600, false, err) < 0 ||
        (copy && copy_layer(writer, folder, copy, err) < 0))
        return -1;
    if (rename(copy ?: folder, layer) < 0 && writer_layer_size(writer->store, chain) < 0)
        return error_sys(err, "cannot make %s", layer);
    return fs_remove_tree(AT_FDCWD, folder, err);
}

int writer_put_json(const char *path, const cJSON *item, struct error *err)
{
    AUTO_BUF text = {0};
    json_print(&text, item);
    buf_add_char(&text, '\n');
    return fs_replace_file(AT_FDCWD, path, text.data, text.len, 0600, true, err);
}

int writer_sweep(const struct writer *writer, struct error *err)
{
    AUTO_TABLE used = {0};
    AUTO_STRV chains = {0};
    AUTO_FREE char *layers = path_join(writer->store, IMAGE_LAYERS);
    AUTO_FREE char *locks = path_join(writer->store, LOCKS);
    if (visit_records(writer, NULL, &used, err) < 0 || fs_list(AT_FDCWD, layers, &chains, err) < 0)
        return -1;
    for (size_t i = 0; i < chains.len; i++)
        if (!table_has(&used, chains.items[i]) && remove_layer(writer, chains.items[i], err) < 0)
            return -1;
    return fs_remove_tree(AT_FDCWD, locks, err) ?: fs_make_folders(AT_FDCWD, locks, 0700, err);
}
