#include "host/box/layers/stamps.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/parallel.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"
#include "host/box/layers/layer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <unistd.h>

enum { BATCH = 256 };

struct walk {
    int layer;
    struct box_stamps *earlier;
    struct box_stamp *last_found; /* among those */
    struct box_stamps *out;
    struct buf path;
};

struct box_stamp *box_stamps_next(const struct box_stamps *stamps, const struct box_stamp *stamp)
{
    size_t at = stamp ? (size_t)((const char *)stamp - stamps->records.data) + stamp->length : 0;
    return at < stamps->records.len ? (void *)(stamps->records.data + at) : NULL;
}

struct box_stamp *box_stamps_find(struct box_stamps *stamps, const char *path)
{
    if (!stamps->paths.len)
        FOR_EACH_STAMP(stamp, stamps)
            table_put(&stamps->paths, stamp->path, stamp);
    return table_get(&stamps->paths, path);
}

/* Folders list their entries in the same order as before, so there is seldom a need to search. */
static struct box_stamp *find_earlier(struct walk *walk)
{
    struct box_stamp *found = box_stamps_next(walk->earlier, walk->last_found);
    if (!found || !streq(found->path, walk->path.data))
        found = box_stamps_find(walk->earlier, walk->path.data);
    if (found)
        walk->last_found = found;
    return found;
}

static bool is_same(const struct box_stamp *stamp, const struct stat *st)
{
    return stamp->inode == st->st_ino && stamp->size == (uint64_t)st->st_size &&
           stamp->ctime_ns == clock_ns_of(st->st_ctim) && stamp->mode == st->st_mode;
}

struct check {
    const struct walk *walk;
    struct box_stamp **firsts; /* of each batch */
    size_t count;
};

static void check_batch(void *data, size_t batch, size_t worker)
{
    const struct check *check = data;
    struct box_stamp *stamp = check->firsts[batch];
    AUTO_FREE char *opened = NULL;
    AUTO_FD folder = -1;
    (void)worker;
    for (int i = 0; i < BATCH && stamp; i++, stamp = box_stamps_next(check->walk->earlier, stamp)) {
        const char *name = path_name(stamp->path);
        if (!opened || path_below(stamp->path, opened) != name) {
            free(opened);
            fd_close(&folder);
            opened = path_parent(stamp->path);
            folder = fs_open_beneath(check->walk->layer, opened, O_PATH | O_DIRECTORY, 0);
        }
        struct stat st;
        stamp->differs = true;
        stamp->is_current =
            fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && is_same(stamp, &st);
    }
}

/* Most files are as they were, and every core helps to find that out. */
static void check_earlier(const struct walk *walk)
{
    struct check check = {walk};
    size_t seen = 0;
    FOR_EACH_STAMP(stamp, walk->earlier)
        if (seen++ % BATCH == 0)
            *PUSH(check.firsts, check.count) = stamp;
    parallel_for_each(check.count, check_batch, &check);
    free(check.firsts);
}

/* All that a folder holds is new once the folder has become opaque. */
static int add_stamp(struct walk *walk, int dir, const char *name, bool is_in_new_cover)
{
    struct box_stamp *old = find_earlier(walk);
    struct stat st = {0};
    bool is_current = old && old->is_current;
    if (!is_current && box_access_stat(dir, name, &st) < 0)
        return errno == ENOENT ? 0 : -1;
    struct box_stamp stamp = {st.st_ino, (uint64_t)st.st_size, clock_ns_of(st.st_ctim), st.st_mode};
    if (is_current)
        stamp = *old;
    stamp.differs = is_in_new_cover || !(is_current || (old && is_same(old, &st)));
    if (old)
        old->differs = false;
    int is_opaque = !stamp.differs        ? old->is_opaque
                    : S_ISDIR(stamp.mode) ? box_layer_is_opaque(dir, name)
                                          : 0;
    if (is_opaque < 0)
        return -1;
    stamp.is_opaque = is_opaque;
    stamp.covered_before = !is_in_new_cover && S_ISDIR(stamp.mode) &&
                           (old ? S_ISDIR(old->mode) && old->is_opaque >= is_opaque : !is_opaque);
    size_t length = sizeof(stamp) + walk->path.len + 1;
    stamp.length = (uint32_t)(length + -length % alignof(struct box_stamp));
    char *record = memset(buf_reserve(&walk->out->records, stamp.length), 0, stamp.length);
    memcpy(record, &stamp, offsetof(struct box_stamp, path));
    memcpy(record + offsetof(struct box_stamp, path), walk->path.data, walk->path.len);
    buf_advance(&walk->out->records, stamp.length);
    walk->out->differing += stamp.differs;
    if (stamp.differs && stamp.ctime_ns > walk->out->newest_ns)
        walk->out->newest_ns = stamp.ctime_ns;
    return 0;
}

static bool is_in(const struct box_stamp *stamp, const char *folder)
{
    return stamp && path_below(stamp->path, folder) == path_name(stamp->path);
}

/* A folder that is as it was has the entries that it had, and the earlier list has those together.
 * Returns false unless they come next there, and are all current. */
static bool add_unchanged(struct walk *walk, const char *folder)
{
    const struct box_stamp *first = box_stamps_next(walk->earlier, walk->last_found), *end = first;
    while (is_in(end, folder) && end->is_current)
        end = box_stamps_next(walk->earlier, end);
    if (end == first || is_in(end, folder) || is_in(walk->last_found, folder))
        return false;
    for (; first != end; first = box_stamps_next(walk->earlier, first)) {
        buf_truncate(&walk->path, 0);
        buf_add_str(&walk->path, first->path);
        add_stamp(walk, -1, "", false);
    }
    return true;
}

static int add_folder(struct walk *walk, const struct box_stamp *folder)
{
    bool is_new_cover = !folder->covered_before;
    if (!folder->differs && !is_new_cover && add_unchanged(walk, folder->path))
        return 0;
    buf_truncate(&walk->path, 0);
    /* Through ".", so that a folder which can be read but not searched fails here. */
    buf_printf(&walk->path, "%s/.", folder->path);
    size_t start = walk->path.len - 1;
    AUTO_FD fd = box_access_open(walk->layer, walk->path.data, O_RDONLY | O_DIRECTORY);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return box_access_found_nothing() ? 0 : -1;
    fd_take(&fd);
    int result = 0;
    for (const struct dirent *entry; result == 0 && (entry = readdir(stream));) {
        if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
            continue;
        buf_truncate(&walk->path, start);
        buf_add_str(&walk->path, entry->d_name);
        result = add_stamp(walk, dirfd(stream), entry->d_name, is_new_cover);
    }
    closedir(stream);
    return result;
}

/* An entry can go after its folder has been looked at. */
static void count_vanished(const struct box_stamps *earlier, struct box_stamps *now)
{
    FOR_EACH_STAMP(gone, earlier) {
        AUTO_FREE char *above = gone->differs ? path_parent(gone->path) : NULL;
        struct box_stamp *folder = above ? box_stamps_find(now, above) : NULL;
        if (folder)
            folder->differs = true;
        now->differing += gone->differs;
    }
}

int box_stamps_take(int layers_fd, const char *id, const struct strv *keys,
                    struct box_stamps *earlier, struct box_stamps *out, struct error *err)
{
    AUTO_FD layer = fs_open_beneath(layers_fd, id, O_PATH | O_DIRECTORY, 0);
    struct walk walk = {layer, earlier, .out = out};
    check_earlier(&walk);
    buf_reserve(&out->records, earlier->records.len);
    int result = layer < 0 ? -1 : 0;
    for (size_t i = 0; result == 0 && i < keys->len; i++) {
        buf_truncate(&walk.path, 0);
        buf_add_str(&walk.path, keys->items[i]);
        result = add_stamp(&walk, layer, keys->items[i], false);
    }
    /* The list grows, and moves, as it is walked. */
    for (size_t at = 0; result == 0 && at < out->records.len;) {
        const struct box_stamp *stamp = (void *)(out->records.data + at);
        at += stamp->length;
        if (S_ISDIR(stamp->mode) && stamp->length < BOX_LONGEST_PATH + sizeof(*stamp))
            result = add_folder(&walk, stamp);
    }
    if (result < 0)
        error_sys(err, "cannot read '%s' in the upper layer", buf_str(&walk.path));
    buf_free(&walk.path);
    count_vanished(earlier, out);
    return result;
}

bool box_stamps_hold(int layers_fd, const char *id, const struct box_stamps *stamps)
{
    AUTO_FD layer = fs_open_beneath(layers_fd, id, O_PATH | O_DIRECTORY, 0);
    FOR_EACH_STAMP(stamp, stamps) {
        struct stat st;
        if (stamp->differs &&
            (fs_stat_beneath(layer, stamp->path, &st) < 0 || st.st_ino != stamp->inode ||
             clock_ns_of(st.st_ctim) != stamp->ctime_ns))
            return false;
    }
    return true;
}

void box_stamps_free(struct box_stamps *stamps)
{
    buf_free(&stamps->records);
    table_free(&stamps->paths);
    *stamps = (struct box_stamps){0};
}

struct header {
    uint64_t label;
    uint64_t len;
};

/* In place, since ext4 flushes a file that is truncated or that replaces another. */
bool box_stamps_save(const struct box_stamps *stamps, int dir, const char *name, const char *label)
{
    const struct header header = {hash_bytes(label, strlen(label)), stamps->records.len};
    AUTO_FD fd = openat(dir, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 && fd_write_all(fd, &(struct header){0}, sizeof(header)) == 0 &&
           fd_write_all(fd, stamps->records.data, stamps->records.len) == 0 &&
           pwrite(fd, &header, sizeof(header), 0) == sizeof(header);
}

bool box_stamps_load(int dir, const char *name, const char *label, struct box_stamps *out)
{
    struct header header;
    AUTO_FD fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, &header, sizeof(header)) != sizeof(header) ||
        header.label != hash_bytes(label, strlen(label)) || header.len > INT32_MAX)
        return false;
    if (fd_read_some(fd, &out->records, header.len) == (ssize_t)header.len)
        return true;
    box_stamps_free(out);
    return false;
}
