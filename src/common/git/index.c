#include "common/git/index.h"

#include "common/base/buf.h"
#include "common/base/text.h"

#include <sys/mman.h>
#include <sys/stat.h>

enum {
    HEADER_LEN = 12,
    STAT_LEN = 40,
    FLAG_EXTENDED = 0x4000,
    FLAG_INTENT_TO_ADD = 0x2000, /* among the extended flags */
    NAME_MAX_LEN = 1 << 16,
};

struct cursor {
    const struct git_index *index;
    size_t at;
    uint32_t version;
    uint32_t left; /* entries */
    struct buf name;
    bool is_intent; /* `git add -N` */
};

#define AUTO_CURSOR CLEANUP(close_cursor) struct cursor

static void close_cursor(struct cursor *cursor)
{
    buf_free(&cursor->name);
}

static uint64_t big_endian(const unsigned char *bytes, size_t len)
{
    uint64_t value = 0;
    while (len--)
        value = value << 8 | *bytes++;
    return value;
}

static struct cursor open_cursor(const struct git_index *index)
{
    struct cursor cursor = {index, index->len};
    if (index->len < HEADER_LEN || memcmp(index->bytes, "DIRC", 4) != 0)
        return cursor;
    cursor.version = (uint32_t)big_endian(index->bytes + 4, 4);
    if (cursor.version >= 2 && cursor.version <= 4) {
        cursor.left = (uint32_t)big_endian(index->bytes + 8, 4);
        cursor.at = HEADER_LEN;
    }
    return cursor;
}

/* Version 4 gives how much of the previous name to drop, in the varint of pack offsets. */
static bool read_dropped(const struct git_index *index, size_t *at, size_t *dropped)
{
    for (*dropped = 0; *at < index->len && *dropped < NAME_MAX_LEN;
         *dropped = (*dropped + 1) << 7) {
        unsigned char byte = index->bytes[(*at)++];
        *dropped += byte & 0x7f;
        if (!(byte & 0x80))
            return true;
    }
    return false;
}

static bool next_entry(struct cursor *cursor)
{
    const struct git_index *index = cursor->index;
    size_t at = cursor->at + STAT_LEN + index->hash_len + 2, dropped = cursor->name.len;
    if (!cursor->left || at > index->len)
        return false;
    bool is_extended = big_endian(index->bytes + at - 2, 2) & FLAG_EXTENDED;
    at += is_extended ? 2 : 0;
    cursor->is_intent = is_extended && at <= index->len &&
                        big_endian(index->bytes + at - 2, 2) & FLAG_INTENT_TO_ADD;
    if (cursor->version == 4 && (!read_dropped(index, &at, &dropped) || dropped > cursor->name.len))
        return false;
    const unsigned char *nul =
        at < index->len ? memchr(index->bytes + at, 0, index->len - at) : NULL;
    if (!nul)
        return false;
    size_t len = (size_t)(nul - index->bytes) - at;
    buf_truncate(&cursor->name, cursor->name.len - dropped);
    buf_add(&cursor->name, index->bytes + at, len);
    at += len;
    cursor->at = cursor->version == 4 ? at + 1 : cursor->at + ((at - cursor->at + 8) & ~(size_t)7);
    cursor->left--;
    return cursor->name.len < NAME_MAX_LEN;
}

/* The content of the "link" extension: a hash, then the bitmaps of deleted and replaced entries. */
static const unsigned char *find_link(const struct git_index *index, size_t *len)
{
    AUTO_CURSOR cursor = open_cursor(index);
    while (next_entry(&cursor))
        continue;
    for (size_t at = cursor.at; !cursor.left && at + 8 <= index->len; at += 8 + *len) {
        *len = (size_t)big_endian(index->bytes + at + 4, 4);
        if (*len > index->len - at - 8)
            break;
        if (memcmp(index->bytes + at, "link", 4) == 0 && *len >= index->hash_len)
            return index->bytes + at + 8;
    }
    return NULL;
}

char *git_index_shared_name(const struct git_index *index)
{
    size_t len = 0;
    const unsigned char *link = find_link(index, &len);
    if (!link)
        return NULL;
    struct buf name = {0};
    buf_add_str(&name, "sharedindex.");
    for (size_t i = 0; i < index->hash_len; i++)
        buf_printf(&name, "%02x", link[i]);
    return buf_take(&name);
}

/* An EWAH bitmap: two counts, then 64-bit words. A marker word holds a bit, for how many words it
 * repeats (32 bits), and how many literal words follow (31 bits). */
static bool bitmap_has(const unsigned char *bitmap, size_t len, uint64_t position)
{
    if (len < 8)
        return false;
    uint64_t count = big_endian(bitmap + 4, 4), word = position / 64;
    const unsigned char *words = bitmap + 8;
    for (uint64_t i = 0; count <= (len - 8) / 8 && i < count;) {
        uint64_t marker = big_endian(words + 8 * i++, 8);
        uint64_t run = marker >> 1 & UINT32_MAX, literals = marker >> 33;
        if (word < run)
            return marker & 1;
        word -= run;
        if (word < literals)
            return i + word < count && big_endian(words + 8 * (i + word), 8) >> position % 64 & 1;
        word -= literals;
        i += literals;
    }
    return false;
}

static int64_t time_at(const unsigned char *bytes)
{
    return (int64_t)(big_endian(bytes, 4) * 1000000000 + big_endian(bytes + 4, 4));
}

/* Flags follow the hash, and end in the length of the name. */
static bool fits_first_entry(const struct git_index *index)
{
    AUTO_CURSOR cursor = open_cursor(index);
    return next_entry(&cursor) && cursor.name.len &&
           (big_endian(index->bytes + HEADER_LEN + STAT_LEN + index->hash_len, 2) & 0xfff) ==
               cursor.name.len;
}

int git_index_visit(int fd, git_index_visitor *visit, void *context)
{
    struct stat st;
    void *bytes = fstat(fd, &st) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return -1;
    struct git_index index = {bytes, (size_t)st.st_size, 20};
    if (!fits_first_entry(&index))
        index.hash_len = 32;
    AUTO_CURSOR cursor = open_cursor(&index);
    for (size_t at = cursor.at; next_entry(&cursor); at = cursor.at) {
        const unsigned char *stat = index.bytes + at;
        visit(context, &(struct git_index_entry){
                           buf_str(&cursor.name), (uint32_t)big_endian(stat + 20, 4),
                           (uint32_t)big_endian(stat + 36, 4), time_at(stat), time_at(stat + 8)});
    }
    return munmap(bytes, index.len);
}

static void list_entries(const struct git_index *index, const unsigned char *deleted,
                         size_t deleted_len, struct strv *paths)
{
    AUTO_CURSOR cursor = open_cursor(index);
    for (uint64_t position = 0; next_entry(&cursor); position++) {
        /* The replacing entries of a split index have no names, and a sparse index names a folder
         * that is not checked out with a slash at the end. */
        const char *name = buf_str(&cursor.name);
        if (*name && !cursor.is_intent && !text_ends_with(name, "/") &&
            !bitmap_has(deleted, deleted_len, position))
            strv_add(paths, name);
    }
}

void git_index_list(const struct git_index *index, const struct git_index *shared,
                    struct strv *paths)
{
    list_entries(index, NULL, 0, paths);
    size_t len = 0;
    const unsigned char *link = shared ? find_link(index, &len) : NULL;
    if (link)
        list_entries(shared, link + index->hash_len, len - index->hash_len, paths);
}
