#include "review/transfer/archive.h"

#include "common/base/fd.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <time.h>
#include <zlib.h>

enum { BLOCK = 64 << 10, MAX_PADDING = 1 << 20 };

void transfer_archive_free(struct transfer_archive *archive)
{
    if (archive->entry)
        archive_entry_free(archive->entry);
    if (archive->tar)
        archive_free(archive->tar);
    if (archive->gzip)
        gzclose(archive->gzip);
    buf_free(&archive->block);
    free(archive->name);
    *archive = (struct transfer_archive){0};
}

static int count_member(struct transfer_archive *archive, const char *name, uint64_t size,
                        struct error *err)
{
    const uint64_t most = (uint64_t)TRANSFER_MAX_GIB << 30;
    if (size > most || (archive->bytes += size) > most)
        return error_set(err, "it is too large: with %.200s it would hold over %d GiB", name,
                         TRANSFER_MAX_GIB);
    if (++archive->members > TRANSFER_MAX_MEMBERS)
        return error_set(err, "it is too large: it would hold over %d files", TRANSFER_MAX_MEMBERS);
    if (strlen(name) > TRANSFER_MAX_PATH)
        return error_set(err, "the name %.200s... is too long", name);
    return 0;
}

static const char *describe(const struct transfer_archive *archive)
{
    return archive->write_failure ? strerror(archive->write_failure)
                                  : archive_error_string(archive->tar) ?: "it is cut short";
}

/* The filter would report every failure as EIO. */
static la_ssize_t write_block(struct archive *tar, void *context, const void *bytes, size_t len)
{
    struct transfer_archive *archive = context;
    if (fd_write_all(archive->fd, bytes, len) == 0)
        return (la_ssize_t)len;
    archive_set_error(tar, archive->write_failure = errno, "cannot write");
    return -1;
}

int transfer_write_open(int fd, struct transfer_archive *out, struct error *err)
{
    *out = (struct transfer_archive){archive_write_new(), archive_entry_new(), fd};
    /* GNU's format takes a name as bytes, where pax would want it in some encoding. As with
     * tar -z, a process of its own compresses while the next files are read. */
    if (archive_write_set_format_gnutar(out->tar) ||
        archive_write_add_filter_program(out->tar, "gzip") ||
        archive_write_set_bytes_in_last_block(out->tar, 1) ||
        archive_write_open(out->tar, out, NULL, write_block, NULL))
        return error_set(err, "%s", describe(out));
    /* Or a full disk would end this process by way of gzip's pipe, with nothing said. */
    signal(SIGPIPE, SIG_IGN);
    archive_entry_set_mtime(out->entry, time(NULL), 0);
    return 0;
}

static void write_piece(void *context, const char *bytes, size_t len)
{
    archive_write_data(context, bytes, len);
}

int transfer_write_version(struct transfer_archive *archive, const char *folder, const char *path,
                           const struct review_version *version, struct error *err)
{
    static const unsigned types[] = {
        [BOX_FILE] = AE_IFREG, [BOX_FOLDER] = AE_IFDIR, [BOX_LINK] = AE_IFLNK};
    const struct box_node *node = &version->node;
    uint64_t size = node->type == BOX_FILE ? node->size : 0;
    AUTO_FREE char *name = path_join(folder, path);
    AUTO_BUF target = {0};
    if (count_member(archive, name, size, err) < 0 ||
        (node->type == BOX_LINK && review_version_read(version, &target, err) < 0))
        return -1;
    bool is_plain = node->type == BOX_FILE && !(node->mode & S_IXUSR);
    archive_entry_copy_pathname(archive->entry, name);
    archive_entry_copy_symlink(archive->entry, target.data);
    archive_entry_set_mode(archive->entry, types[node->type] | (is_plain ? 0644 : 0755));
    archive_entry_set_size(archive->entry, (la_int64_t)size);
    if (archive_write_header(archive->tar, archive->entry) == ARCHIVE_OK && size &&
        review_version_stream(version, write_piece, archive->tar, err) < 0)
        return -1;
    return archive_errno(archive->tar) ? error_set(err, "%s", describe(archive)) : 0;
}

int transfer_write_bytes(struct transfer_archive *archive, const char *name,
                         const struct buf *bytes, struct error *err)
{
    struct review_version version = {
        {BOX_FILE, 0644, bytes->len}, REVIEW_IN_MEMORY, .text = buf_str(bytes)};
    return transfer_write_version(archive, "", name, &version, err);
}

int transfer_write_finish(struct transfer_archive *archive, struct error *err)
{
    return archive_write_close(archive->tar) ? error_set(err, "%s", describe(archive)) : 0;
}

/* libarchive's own filter does not check gzip's checksum. */
static la_ssize_t inflate_block(struct archive *tar, void *context, const void **out)
{
    static char block[BLOCK];
    int got = gzread(context, block, sizeof(block)), code;
    const char *message = gzerror(context, &code);
    *out = block;
    if (code == Z_OK)
        return got;
    archive_set_error(tar, EIO, "%s", strrchr(message, ':') ? strrchr(message, ':') + 2 : message);
    return -1;
}

static int damaged(const struct transfer_archive *archive, struct error *err)
{
    return error_set(err, "it is damaged, or no box's archive (%s)", describe(archive));
}

int transfer_read_open(int fd, struct transfer_archive *out, struct error *err)
{
    *out = (struct transfer_archive){archive_read_new(),
                                     .gzip = gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "rb")};
    if (!out->gzip)
        return error_sys(err, "cannot read it");
    gzbuffer(out->gzip, BLOCK);
    if (archive_read_support_format_tar(out->tar) ||
        archive_read_open(out->tar, out->gzip, NULL, inflate_block, NULL))
        return damaged(out, err);
    return transfer_read_next(out, err);
}

static int read_to_end(struct transfer_archive *archive, struct error *err)
{
    const void *block;
    la_ssize_t got;
    for (size_t total = 0; (got = inflate_block(archive->tar, archive->gzip, &block)) > 0;)
        if ((total += (size_t)got) > MAX_PADDING)
            return error_set(err, "it is damaged: something follows the end of the archive");
    return got < 0 ? damaged(archive, err) : 0;
}

int transfer_read_next(struct transfer_archive *archive, struct error *err)
{
    struct archive_entry *entry;
    free(TAKE(archive->name));
    int status = archive_read_next_header(archive->tar, &entry);
    if (status == ARCHIVE_EOF)
        return read_to_end(archive, err);
    if (status != ARCHIVE_OK || !archive_entry_pathname(entry))
        return damaged(archive, err);
    char *name = archive->name = xstrdup(archive_entry_pathname(entry));
    unsigned type = archive_entry_hardlink(entry) ? 0 : archive_entry_filetype(entry);
    if (type == AE_IFDIR && text_ends_with(name, "/"))
        name[strlen(name) - 1] = '\0';
    archive->target = type == AE_IFLNK ? archive_entry_symlink(entry) : NULL;
    archive->node =
        (struct box_node){type == AE_IFREG   ? BOX_FILE
                          : type == AE_IFDIR ? BOX_FOLDER
                                             : BOX_LINK,
                          archive_entry_perm(entry), (uint64_t)archive_entry_size(entry)};
    if (!*name || !path_is_plain(name))
        return error_set(err, "the name %.200s leads outside", name);
    if (archive->node.type == BOX_LINK && !(archive->target && *archive->target))
        return error_set(err, "%.200s is not a file, a folder or a symbolic link", name);
    return count_member(archive, name, archive->node.size, err);
}

int transfer_read_block(struct transfer_archive *archive, struct error *err)
{
    buf_truncate(&archive->block, 0);
    la_ssize_t got = archive_read_data(archive->tar, buf_reserve(&archive->block, BLOCK), BLOCK);
    if (got < 0)
        return damaged(archive, err);
    buf_advance(&archive->block, (size_t)got);
    return got > 0;
}

int transfer_read_whole(struct transfer_archive *archive, size_t max, struct buf *out,
                        struct error *err)
{
    if (archive->node.size > max)
        return error_set(err, "it is too large: %s has over %zu MiB", archive->name, max >> 20);
    int more;
    while ((more = transfer_read_block(archive, err)) > 0)
        buf_add(out, archive->block.data, archive->block.len);
    return more < 0 ? -1 : transfer_read_next(archive, err);
}

int transfer_read_to(struct transfer_archive *archive, int fd, struct error *err)
{
    int more;
    while ((more = transfer_read_block(archive, err)) > 0)
        if (fd_write_all(fd, archive->block.data, archive->block.len) < 0)
            return error_sys(err, "cannot store %s", archive->name);
    return more < 0 ? -1 : transfer_read_next(archive, err);
}
