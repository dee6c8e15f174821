#include "host/box/layers/layer.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { INDEX_MAX = INT32_MAX, ENTRY_WEIGHT = 32 * 1024, BLOCK = 64 * 1024 };

/* An index is "COUNT WEIGHT\0", then for each entry these numbers in hex, its path and a NUL. */
enum field {
    FLAGS,
    NOW_TYPE,
    NOW_MODE,
    NOW_SIZE,
    BASE_STATE,
    BASE_TYPE,
    BASE_MODE,
    BASE_SIZE,
    BASE_INODE,
    BASE_MTIME,
    BASE_CTIME,
    BASE_OFFSET,
    FIELD_COUNT,
};

/* The flags also hold the state of the content, and its checksum. */
enum { IN_TREE = 1, COVERS = 2, KEPT = 4, HAS_CHECKSUM = 8, STATE_SHIFT = 4, CHECKSUM_SHIFT = 32 };

static const char DIGITS[] = "0123456789abcdef";

char *box_layer_file(const char *id, const char *key, const char *suffix)
{
    return xasprintf("%s/%s%s", id, key, suffix);
}

static void add_number(struct buf *out, uint64_t value)
{
    int shift = 60;
    while (shift && !(value >> shift))
        shift -= 4;
    for (; shift >= 0; shift -= 4)
        buf_add_char(out, DIGITS[value >> shift & 15]);
    buf_add_char(out, ' ');
}

/* The text has a NUL before its end. Returns what follows the numbers, or NULL. */
static const char *read_numbers(const char *text, uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++, text++) {
        const char *start = text;
        for (values[i] = 0; (*text >= '0' && *text <= '9') || (*text >= 'a' && *text <= 'f');
             text++)
            values[i] = values[i] << 4 | (uint64_t)(*text <= '9' ? *text - '0' : *text - 'a' + 10);
        if (text == start || text - start > 16 || *text != ' ')
            return NULL;
    }
    return text;
}

void box_index_print_entry(struct buf *out, const struct box_entry *entry)
{
    const struct box_base *base = &entry->base;
    const uint64_t fields[FIELD_COUNT] = {
        [FLAGS] = (entry->layer != BOX_NO_LAYER ? IN_TREE : 0U) | (entry->covers ? COVERS : 0U) |
                  (base->kept ? KEPT : 0U) | (entry->content.has_checksum ? HAS_CHECKSUM : 0U) |
                  (uint64_t)entry->content.state << STATE_SHIFT |
                  (uint64_t)entry->content.checksum << CHECKSUM_SHIFT,
        [NOW_TYPE] = entry->now.type,
        [NOW_MODE] = entry->now.mode,
        [NOW_SIZE] = entry->now.size,
        [BASE_STATE] = base->state,
        [BASE_TYPE] = base->node.type,
        [BASE_MODE] = base->node.mode,
        [BASE_SIZE] = base->node.size,
        [BASE_INODE] = base->inode,
        [BASE_MTIME] = (uint64_t)base->mtime_ns,
        [BASE_CTIME] = (uint64_t)base->ctime_ns,
        [BASE_OFFSET] = base->offset,
    };
    for (size_t i = 0; i < FIELD_COUNT; i++)
        add_number(out, fields[i]);
    buf_add(out, entry->path, strlen(entry->path) + 1);
}

bool box_index_parse_entry(const char *text, int position, struct box_index *index)
{
    uint64_t fields[FIELD_COUNT];
    const char *path = read_numbers(text, fields, FIELD_COUNT);
    if (!path || !path_is_plain(path) || fields[NOW_TYPE] > BOX_SPECIAL ||
        fields[BASE_TYPE] > BOX_SPECIAL || fields[BASE_STATE] > BOX_BASE_HIDDEN ||
        (fields[NOW_SIZE] | fields[BASE_SIZE] | fields[BASE_OFFSET]) > INT64_MAX)
        return false;
    *PUSH(index->entries, index->count) = (struct box_entry){
        .path = xstrdup(path),
        .now = {(enum box_type)fields[NOW_TYPE], fields[NOW_MODE] & 07777, fields[NOW_SIZE]},
        .content = {(enum box_content_state)(fields[FLAGS] >> STATE_SHIFT & 3),
                    fields[FLAGS] & HAS_CHECKSUM, (uint32_t)(fields[FLAGS] >> CHECKSUM_SHIFT)},
        .covers = fields[FLAGS] & COVERS,
        .layer = fields[FLAGS] & IN_TREE ? position : BOX_NO_LAYER,
        .base.node = {(enum box_type)fields[BASE_TYPE], fields[BASE_MODE] & 07777,
                      fields[BASE_SIZE]},
        .base.state = (enum box_base_state)fields[BASE_STATE],
        .base.kept = fields[FLAGS] & KEPT,
        .base.inode = fields[BASE_INODE],
        .base.mtime_ns = (int64_t)fields[BASE_MTIME],
        .base.ctime_ns = (int64_t)fields[BASE_CTIME],
        .base.offset = fields[BASE_OFFSET],
        .base.layer = position,
    };
    return true;
}

int box_index_parse(const char *text, size_t len, int position, struct box_index *index,
                    struct error *err)
{
    uint64_t header[2], count = 0;
    if (!len || text[len - 1] || !read_numbers(text, header, ARRAY_LEN(header)))
        return error_set(err, "its index is cut short");
    for (size_t at = strlen(text) + 1; at < len; at += strlen(text + at) + 1, count++)
        if (!box_index_parse_entry(text + at, position, index))
            return error_set(err, "entry %" PRIu64 " of its index is damaged", count + 1);
    return count == header[0] ? 0 : error_set(err, "its index is cut short");
}

int box_index_read(int layers_fd, const char *id, const char *key, int position,
                   struct box_index *index, struct error *err)
{
    AUTO_FREE char *name = box_layer_file(id, key, ".index");
    AUTO_BUF text = {0};
    AUTO_ERROR cause = {0};
    if (fs_read_file(layers_fd, name, INDEX_MAX, &text, &cause) == 0 &&
        box_index_parse(text.data, text.len, position, index, &cause) == 0)
        return 0;
    error_code(err, cause.code, "cannot read layer %s: %s", id, cause.message);
    return error_hint(err, "'cordon log' lists the snapshots that 'cordon rollback' can return to");
}

static void print_index(const struct box_index *index, struct buf *text)
{
    uint64_t weight = 0;
    for (size_t i = 0; i < index->count; i++) {
        const struct box_entry *entry = &index->entries[i];
        weight += ENTRY_WEIGHT + entry->now.size + (entry->base.kept ? entry->base.node.size : 0);
    }
    add_number(text, index->count);
    add_number(text, weight);
    buf_add_char(text, '\0');
    for (size_t i = 0; i < index->count; i++)
        box_index_print_entry(text, &index->entries[i]);
}

/* It detects accidents, not forgery. Zeros add nothing, so holes need not be read. */
static int take_checksum(int fd, uint64_t size, uint32_t *out)
{
    const uint64_t odd = 0x9e3779b97f4a7c15U;
    AUTO_FREE uint64_t *words = xmalloc(BLOCK + sizeof(*words));
    uint64_t sum = 0;
    for (off_t at = 0; (uint64_t)at < size; at += BLOCK) {
        off_t data = at ? lseek(fd, at, SEEK_DATA) : 0;
        if (data < 0 && errno == ENXIO)
            break;
        at = data > at ? data - data % BLOCK : at;
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, words, BLOCK, at));
        if (got < 0)
            return -1;
        memset((char *)words + got, 0, sizeof(*words));
        for (size_t i = 0; i * sizeof(*words) < (size_t)got; i++) {
            uint64_t mixed = le64toh(words[i]) * ((uint64_t)at + 2 * i + 1) * odd;
            sum += (mixed ^ mixed >> 32) * odd;
        }
    }
    *out = (uint32_t)(sum >> 32);
    return 0;
}

/* Only what an apply may write needs one. A file that cannot be read goes by its size. */
static void add_checksums(int layers_fd, const char *id, const char *key, struct box_index *index)
{
    AUTO_FD tree = streq(key, BOX_WORKSPACE_KEY) ? box_layer_open_tree(layers_fd, id, key) : -1;
    for (size_t i = 0; tree >= 0 && i < index->count; i++) {
        struct box_entry *entry = &index->entries[i];
        if (entry->now.type != BOX_FILE || !entry->now.size || entry->content.has_checksum ||
            path_below(entry->path, ".git"))
            continue;
        AUTO_FD fd = fs_open_beneath(tree, entry->path, O_RDONLY | O_NOATIME, 0);
        entry->content.has_checksum =
            fd >= 0 && take_checksum(fd, entry->now.size, &entry->content.checksum) == 0;
    }
}

int box_layer_holds(int tree, const struct box_entry *entry, bool reads_content)
{
    reads_content = reads_content && entry->content.has_checksum;
    AUTO_FD fd = box_access_open(tree, entry->path, reads_content ? O_RDONLY : O_PATH);
    struct stat st;
    uint32_t checksum = 0;
    if (fd < 0 || fstat(fd, &st) < 0 ||
        (reads_content && take_checksum(fd, entry->now.size, &checksum) < 0))
        return -1;
    return box_node_of(&st).size == entry->now.size &&
           (!reads_content || checksum == entry->content.checksum);
}

int box_index_write(int layers_fd, const char *id, const char *key, struct box_index *index,
                    struct error *err)
{
    AUTO_BUF text = {0};
    add_checksums(layers_fd, id, key, index);
    print_index(index, &text);
    /* No snapshot names the layer yet, so nobody can see this file half-written. */
    AUTO_FREE char *name = box_layer_file(id, key, ".index");
    AUTO_FD fd = openat(layers_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || fd_write_all(fd, text.data, text.len) < 0)
        return error_sys(err, "cannot write the index of layer %s", id);
    return 0;
}

int box_index_replace(int layers_fd, const char *id, const char *key, const struct box_index *index,
                      struct error *err)
{
    AUTO_BUF text = {0};
    AUTO_FREE char *name = box_layer_file(id, key, ".index");
    print_index(index, &text);
    return fs_replace_file(layers_fd, name, text.data, text.len, 0600, true, err);
}

uint64_t box_index_weight(int layers_fd, const char *id, const char *key)
{
    AUTO_FREE char *name = box_layer_file(id, key, ".index");
    AUTO_FD fd = openat(layers_fd, name, O_RDONLY | O_CLOEXEC);
    AUTO_BUF start = {0};
    uint64_t header[2];
    if (fd < 0 || fd_read_some(fd, &start, 64) < 0 ||
        !read_numbers(start.data, header, ARRAY_LEN(header)))
        return 0;
    return header[1];
}

void box_index_free(struct box_index *index)
{
    for (size_t i = 0; i < index->count; i++)
        free(index->entries[i].path);
    free(index->entries);
    *index = (struct box_index){0};
}

int box_layer_open_tree(int layers_fd, const char *id, const char *key)
{
    AUTO_FREE char *name = box_layer_file(id, key, "");
    return fs_open_beneath(layers_fd, name, O_PATH | O_DIRECTORY, 0);
}

int box_layer_open(int layers_fd, const char *id, const char *key, struct box_layer *out,
                   struct error *err)
{
    AUTO_FREE char *name = box_layer_file(id, key, ".bases");
    AUTO_FD tree = box_layer_open_tree(layers_fd, id, key);
    int bases = tree < 0 ? -1 : openat(layers_fd, name, O_RDONLY | O_CLOEXEC);
    if (tree < 0 || (bases < 0 && errno != ENOENT))
        return error_set(err, "cannot open layer %s: %s", id, strerror(errno));
    *out = (struct box_layer){.tree = fd_take(&tree), .bases = bases};
    return 0;
}

int box_layer_is_opaque(int dir, const char *name)
{
    AUTO_FD fd = box_access_open(dir, name, O_RDONLY | O_DIRECTORY);
    char value = 0;
    if (fd < 0)
        return box_access_found_nothing() ? 0 : -1;
    ssize_t len = fgetxattr(fd, BOX_XATTR_OPAQUE, &value, 1);
    if (len < 0 && errno != ENODATA && errno != ERANGE && errno != ENOTSUP)
        return -1;
    return len == 1 && value == 'y';
}

/* An overlay, such as a container's root, refuses to hold a whiteout. Layers kept there can never
 * be mounted, so a FIFO that nobody may open stands for one. */
enum { WHITEOUT_STAND_IN = S_IFIFO | S_ISVTX };

bool box_layer_is_whiteout(const struct stat *st)
{
    return (S_ISCHR(st->st_mode) && st->st_rdev == 0) || st->st_mode == WHITEOUT_STAND_IN;
}

int box_layer_make_whiteout(int dir, const char *name)
{
    if (mknodat(dir, name, S_IFCHR, 0) == 0)
        return 0;
    return errno == EPERM ? mknodat(dir, name, WHITEOUT_STAND_IN, 0) : -1;
}

int box_layer_make_folder(int dir, const char *name, bool opaque)
{
    if (mkdirat(dir, name, 0700) < 0)
        return -1;
    AUTO_FD fd = opaque ? fs_open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0) : -1;
    return !opaque ? 0 : fd < 0 ? -1 : fsetxattr(fd, BOX_XATTR_OPAQUE, "y", 1, 0);
}

int box_layer_create_bases(int layers_fd, const char *id, const char *key)
{
    AUTO_FREE char *name = box_layer_file(id, key, ".bases");
    return openat(layers_fd, name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

void box_layer_close(struct box_layer *layer)
{
    fd_close(&layer->tree);
    fd_close(&layer->bases);
}

int64_t box_layer_append(int from, uint64_t offset, uint64_t len, int to)
{
    size_t size = len < BLOCK ? (size_t)len : BLOCK;
    AUTO_FREE char *block = xmalloc(size);
    uint64_t done = 0;
    off_t end = 0; /* after a hole, else 0 */
    while (done < len) {
        size_t want = len - done < size ? (size_t)(len - done) : size;
        ssize_t got = TEMP_FAILURE_RETRY(pread(from, block, want, (off_t)(offset + done)));
        if (got == 0)
            break;
        if (got < 0)
            return -1;
        bool is_zeros = !block[0] && memcmp(block, block + 1, (size_t)got - 1) == 0;
        end = is_zeros ? lseek(to, got, SEEK_CUR) : fd_write_all(to, block, (size_t)got);
        if (end < 0)
            return -1;
        done += (uint64_t)got;
    }
    return end && ftruncate(to, end) < 0 ? -1 : (int64_t)done;
}

struct box_node box_node_of(const struct stat *st)
{
    enum box_type type = S_ISREG(st->st_mode)   ? BOX_FILE
                         : S_ISDIR(st->st_mode) ? BOX_FOLDER
                         : S_ISLNK(st->st_mode) ? BOX_LINK
                                                : BOX_SPECIAL;
    bool has_content = type == BOX_FILE || type == BOX_LINK;
    return (struct box_node){type, st->st_mode & 07777, has_content ? (uint64_t)st->st_size : 0};
}
