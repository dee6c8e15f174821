#include "review/version.h"

#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "box/access.h"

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
    if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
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

int review_version_stream(const struct review_version *version,
                          void (*take)(void *context, const char *bytes, size_t len), void *context,
                          struct error *err)
{
    AUTO_BUF piece = {0};
    if (!can_open(version)) {
        if (review_version_read(version, &piece, err) < 0)
            return -1;
        take(context, buf_str(&piece), piece.len);
        return 0;
    }
    AUTO_FD fd = open_file(version, err);
    if (fd < 0)
        return -1;
    for (uint64_t left = version->node.size; left; left -= piece.len) {
        buf_truncate(&piece, 0);
        ssize_t got = fd_read_some(fd, &piece, left < PIECE ? left : PIECE);
        if (got < 0)
            return error_sys(err, "cannot read %s", path_of(version));
        if (!got)
            return error_set(err, "%s changed while it was being read", path_of(version));
        take(context, piece.data, piece.len);
    }
    return 0;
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

struct comparison {
    struct buf content;
    size_t at;
    bool differs;
};

static void compare_piece(void *context, const char *bytes, size_t len)
{
    struct comparison *with = context;
    with->differs = with->differs || len > with->content.len - with->at ||
                    memcmp(buf_str(&with->content) + with->at, bytes, len) != 0;
    with->at += len;
}

static int equal_by_stream(const struct review_version *loaded,
                           const struct review_version *streamed, struct error *err)
{
    struct comparison with = {0};
    int result = review_version_read(loaded, &with.content, err) < 0 ||
                         review_version_stream(streamed, compare_piece, &with, err) < 0
                     ? -1
                     : !with.differs && with.at == with.content.len;
    buf_free(&with.content);
    return result;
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
    if (a->origin == REVIEW_IN_BOX && b->origin == REVIEW_IN_BASE && a->entry == b->entry)
        return box_view_same_as_base(a->view, a->entry, err);
    if (!can_open(a) || !can_open(b))
        return can_open(a) ? equal_by_stream(b, a, err) : equal_by_stream(a, b, err);

    AUTO_FD first = open_file(a, err);
    AUTO_FD second = first < 0 ? -1 : open_file(b, err);
    struct stat one, two;
    if (second < 0)
        return -1;
    /* Two snapshots share most of their layers. */
    if (fstat(first, &one) == 0 && fstat(second, &two) == 0 && one.st_dev == two.st_dev &&
        one.st_ino == two.st_ino)
        return 1;
    int same = fd_same_content(first, second);
    return same < 0 ? error_sys(err, "cannot read %s", path_of(a)) : same;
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
