#include "files/git_index.h"

#include "base/text.h"

enum {
    HEADER_SIZE = 12,
    STAT_SIZE = 40,
    SHA1_SIZE = 20,
    SHA256_SIZE = 32,
    FLAG_EXTENDED = 0x4000,
    FLAG_NAME_LENGTH = 0xfff,
    NAMES_MAX = 512 << 20,
};

static uint32_t big_endian(const char *bytes, size_t len)
{
    uint32_t value = 0;
    for (size_t i = 0; i < len; i++)
        value = value << 8 | (unsigned char)bytes[i];
    return value;
}

/* Version 4 starts a name with how many bytes to drop from the end of the one before. */
static bool drop_suffix(const struct buf *index, size_t *at, struct buf *name)
{
    for (size_t drop = 0; *at < index->len && drop <= name->len;) {
        unsigned char byte = (unsigned char)index->data[(*at)++];
        drop = drop << 7 | (byte & 0x7f);
        if (byte & 0x80) {
            drop++;
        } else if (drop <= name->len) {
            buf_truncate(name, name->len - drop);
            return true;
        }
    }
    return false;
}

static bool parse_entries(const struct buf *index, size_t hash_size, struct files_tracked *out)
{
    bool compressed = big_endian(index->data + 4, 4) == 4;
    AUTO_BUF name = {0};
    size_t at = HEADER_SIZE;
    for (uint32_t left = big_endian(index->data + 8, 4); left; left--) {
        size_t start = at;
        at += STAT_SIZE + hash_size + 2;
        if (at + 2 >= index->len || out->names.len > NAMES_MAX)
            return false;
        uint32_t flags = big_endian(index->data + at - 2, 2), stated = flags & FLAG_NAME_LENGTH;
        at += flags & FLAG_EXTENDED ? 2 : 0;
        if (!compressed)
            buf_truncate(&name, 0);
        else if (!drop_suffix(index, &at, &name))
            return false;
        size_t len = strlen(index->data + at);
        buf_add(&name, index->data + at, len);
        if (name.len != stated && (stated != FLAG_NAME_LENGTH || name.len < stated))
            return false;
        at = compressed ? at + len + 1 : start + ((at + len - start + 8) & ~(size_t)7);
        *PUSH(out->offsets, out->count) = out->names.len;
        buf_add(&out->names, buf_str(&name), name.len + 1);
    }
    return true;
}

void files_tracked_parse(const struct buf *index, struct files_tracked *out)
{
    if (index->len < HEADER_SIZE || memcmp(index->data, "DIRC", 4) != 0)
        return;
    /* The index does not name its hash, but with the wrong one the name lengths do not add up. */
    if (parse_entries(index, SHA1_SIZE, out))
        return;
    files_tracked_free(out);
    if (!parse_entries(index, SHA256_SIZE, out))
        files_tracked_free(out);
}

static const char *first_from(const struct files_tracked *tracked, const char *path)
{
    size_t low = 0, high = tracked->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(tracked->names.data + tracked->offsets[middle], path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < tracked->count ? tracked->names.data + tracked->offsets[low] : "";
}

bool files_tracked_has(const struct files_tracked *tracked, const char *path, bool folder)
{
    if (streq(first_from(tracked, path), path))
        return true;
    AUTO_FREE char *prefix = folder ? xasprintf("%s/", path) : NULL;
    return prefix && text_after(first_from(tracked, prefix), prefix);
}

void files_tracked_free(struct files_tracked *tracked)
{
    buf_free(&tracked->names);
    free(tracked->offsets);
    *tracked = (struct files_tracked){0};
}
