#include "review/changes/version.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

enum { PIECE = 64 * 1024 };

static struct box_node without_privilege(struct box_node node)
{
    node.mode &= node.type == BOX_FOLDER ? 01777 : 0777;
    return node;
}

struct review_version review_version_in_box(const struct box_view *view,
                                            const struct box_entry *entry)
{
    return (struct review_version){without_privilege(entry->now), REVIEW_IN_BOX, .view = view,
                                   .entry = entry};
}

struct review_version review_version_in_base(const struct box_view *view,
                                             const struct box_entry *entry)
{
    return (struct review_version){without_privilege(entry->base.node),
                                   entry->base.kept ? REVIEW_IN_BASE : REVIEW_LOST, .view = view,
                                   .entry = entry};
}

int review_version_on_disk(int dir, const char *path, struct review_version *out, struct stat *st,
                           struct error *err)
{
    *out = (struct review_version){.origin = REVIEW_ON_DISK, .dir = dir, .text = path};
    if (fs_stat_beneath(dir, path, st) == 0 ||
        (box_access_gained() && fs_stat_beneath(dir, path, st) == 0)) {
        out->node = box_node_of(st);
        return 0;
    }
    *st = (struct stat){0};
    if (box_access_found_nothing())
        return 0;
    return error_sys(err, "cannot look at %s", path);
}

bool review_version_is_blob(const struct review_version *version)
{
    return version->node.type == BOX_FILE || version->node.type == BOX_LINK;
}

bool review_version_fits(const struct review_version *version)
{
    return version->node.type == BOX_FILE && version->origin >= REVIEW_IN_MEMORY &&
           version->node.size <= REVIEW_TEXT_LIMIT;
}

static bool can_open(const struct review_version *version)
{
    return version->node.type == BOX_FILE &&
           (version->origin == REVIEW_ON_DISK || version->origin == REVIEW_IN_BOX);
}

static const char *path_of(const struct review_version *version)
{
    return version->entry ? version->entry->path : version->text;
}

static int open_file(const struct review_version *version, struct error *err)
{
    if (version->origin == REVIEW_IN_BOX)
        return box_view_open_file(version->view, version->entry, err);
    AUTO_FD fd = box_access_open(version->dir, version->text, O_RDONLY);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_sys(err, "cannot read %s", version->text);
    if (!S_ISREG(st.st_mode))
        return error_set(err, "%s changed while it was being read", version->text);
    return fd_take(&fd);
}

static int read_from_disk(const struct review_version *version, struct buf *out, struct error *err)
{
    if (version->node.type == BOX_FILE) {
        AUTO_FD fd = open_file(version, err);
        if (fd < 0)
            return -1;
        if (fd_read_all(fd, out, SIZE_MAX) < 0)
            return error_sys(err, "cannot read %s", version->text);
        return 0;
    }
    AUTO_FD parent = fs_open_parent(version->dir, version->text);
    AUTO_FREE char *target = parent < 0 ? NULL : fs_read_link(parent, path_name(version->text));
    if (!target)
        return error_sys(err, "cannot read the link %s", version->text);
    buf_add_str(out, target);
    return 0;
}

int review_version_read(const struct review_version *version, struct buf *out, struct error *err)
{
    if (!review_version_is_blob(version))
        return 0;
    switch (version->origin) {
    case REVIEW_IN_MEMORY:
        buf_add(out, version->text, version->node.size);
        return 0;
    case REVIEW_ON_DISK:
        return read_from_disk(version, out, err);
    case REVIEW_IN_BOX:
        return box_view_read(version->view, version->entry, out, err);
    case REVIEW_IN_BASE:
        return box_view_read_base(version->view, version->entry, out, err);
    default:
        return error_set(err, "the earlier content of a file was not kept");
    }
}

/* Content, a piece at a time. */
struct reader {
    const struct review_version *version;
    int fd;
    uint64_t at;
    struct buf piece;
};

#define AUTO_READER CLEANUP(close_reader) struct reader

static void close_reader(struct reader *reader)
{
    fd_close(&reader->fd);
    buf_free(&reader->piece);
}

static int open_reader(struct reader *reader, struct error *err)
{
    return can_open(reader->version) ? (reader->fd = open_file(reader->version, err)) : 0;
}

/* Returns 1 with the next piece, or 0 at the end. Files of one size fall into the same pieces. */
static int read_piece(struct reader *reader, struct error *err)
{
    const struct review_version *version = reader->version;
    uint64_t at = reader->at, size = review_version_is_blob(version) ? version->node.size : 0;
    size_t len = size - at < PIECE ? (size_t)(size - at) : PIECE;
    buf_truncate(&reader->piece, 0);
    reader->at += len;
    if (!len)
        return 0;
    if (version->origin == REVIEW_IN_MEMORY) {
        buf_add(&reader->piece, version->text + at, len);
    } else if (version->origin == REVIEW_IN_BASE) {
        if (box_view_read_base_part(version->view, version->entry, at, len, &reader->piece, err) <
            0)
            return -1;
    } else if (reader->fd < 0 && review_version_read(version, &reader->piece, err) < 0) {
        return -1;
    }
    for (ssize_t got = 1; reader->fd >= 0 && got && reader->piece.len < len;)
        if ((got = fd_read_some(reader->fd, &reader->piece, len - reader->piece.len)) < 0)
            return error_sys(err, "cannot read %s", path_of(version));
    if (reader->piece.len != len)
        return error_code(err, EAGAIN, "%s changed while it was being read", path_of(version));
    return 1;
}

int review_version_stream(const struct review_version *version,
                          void (*take)(void *context, const char *bytes, size_t len), void *context,
                          struct error *err)
{
    AUTO_READER reader = {version, -1};
    int more = open_reader(&reader, err);
    while (more >= 0 && (more = read_piece(&reader, err)) > 0)
        take(context, reader.piece.data, reader.piece.len);
    return more;
}

int review_version_copy(const struct review_version *version, int to, struct error *err)
{
    AUTO_BUF content = {0};
    AUTO_FD from = -1;
    if (can_open(version) ? (from = open_file(version, err)) < 0
                          : review_version_read(version, &content, err) < 0)
        return -1;
    if ((from >= 0 ? fd_copy(from, to) : fd_write_all(to, content.data, content.len)) < 0)
        return error_code(err, errno, "%s", strerror(errno));
    return 0;
}

static int equal_by_name(const struct review_version *digested, const struct review_version *other,
                         struct error *err)
{
    AUTO_FREE char *name = review_version_name(other, REVIEW_SHA1, err);
    return name ? streq(name, digested->text) : -1;
}

static int equal_by_pieces(const struct review_version *a, const struct review_version *b,
                           struct error *err)
{
    AUTO_READER first = {a, -1};
    AUTO_READER second = {b, -1};
    if (open_reader(&first, err) < 0 || open_reader(&second, err) < 0)
        return -1;
    /* Two snapshots share most of their layers. */
    struct stat one, two;
    if (first.fd >= 0 && second.fd >= 0 && fstat(first.fd, &one) == 0 &&
        fstat(second.fd, &two) == 0 && one.st_dev == two.st_dev && one.st_ino == two.st_ino)
        return 1;
    for (;;) {
        int more = read_piece(&first, err);
        if (more < 0 || read_piece(&second, err) < 0)
            return -1;
        if (!more || !buf_equal(&first.piece, &second.piece))
            return !more;
    }
}

int review_version_equal(const struct review_version *a, const struct review_version *b,
                         struct error *err)
{
    if (a->node.type != b->node.type || !review_version_is_blob(a))
        return a->node.type == b->node.type;
    if (a->origin > b->origin)
        return review_version_equal(b, a, err);
    if (a->node.size != b->node.size || !a->node.size)
        return a->node.size == b->node.size;
    if (a->origin == REVIEW_LOST)
        return 0;
    if (a->origin == REVIEW_DIGESTED)
        return equal_by_name(a, b, err);
    /* A running command may be writing to a busy box's file. */
    AUTO_ERROR failure = {0};
    int same = equal_by_pieces(a, b, &failure);
    return same >= 0 ? same : failure.code == EAGAIN ? 0 : error_move(err, &failure);
}

static void digest_piece(void *context, const char *bytes, size_t len)
{
    review_digest_add(context, bytes, len);
}

char *review_version_name(const struct review_version *version, enum review_hash hash,
                          struct error *err)
{
    if (!review_version_is_blob(version))
        return xasprintf("%0*d", hash == REVIEW_SHA1 ? 40 : 64, 0);
    AUTO_FREE char *header = xasprintf("blob %" PRIu64, version->node.size);
    struct review_digest digest;
    review_digest_start(&digest, hash);
    review_digest_add(&digest, header, strlen(header) + 1);
    if (review_version_stream(version, digest_piece, &digest, err) < 0)
        return NULL;
    return review_digest_finish(&digest);
}
