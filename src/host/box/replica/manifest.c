/* On disk, each folder is its path and its head, and each entry its name and facts.
 * Strings end in a NUL, and numbers are the machine's. A folder with the path "/" ends the file. */
#include "host/box/replica/manifest.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#define END_MARK "/"

struct head {
    uint64_t count;
    struct manifest_stamps stamps;
};

struct reader {
    const char *at;
    const char *end;
};

/* Takes a string and the `size` bytes after it. */
static const char *take(struct reader *reader, void *out, size_t size)
{
    const char *text = reader->at;
    const char *last = memchr(text, '\0', (size_t)(reader->end - text));
    if (!last || (size_t)(reader->end - last) <= size)
        return NULL;
    memcpy(out, last + 1, size);
    reader->at = last + 1 + size;
    return text;
}

static void put(struct buf *out, const char *text, const void *bytes, size_t size)
{
    buf_add(out, text, strlen(text) + 1);
    buf_add(out, bytes, size);
}

static bool parse(struct manifest *manifest)
{
    const char *start = buf_str(&manifest->stored), *path = NULL;
    struct reader reader = {start, start + manifest->stored.len};
    struct head head;
    while ((path = take(&reader, &head, sizeof(head))) && !streq(path, END_MARK)) {
        struct manifest_folder *folder = manifest_folder(manifest, path);
        if (folder->entries || head.count > manifest->stored.len)
            return false;
        folder->stamps = head.stamps;
        folder->entries = xcalloc(head.count, sizeof(*folder->entries));
        for (; folder->count < head.count; folder->count++) {
            struct manifest_entry *entry = &folder->entries[folder->count];
            if (!(entry->name = take(&reader, &entry->facts, sizeof(entry->facts))))
                return false;
        }
    }
    return path != NULL;
}

int manifest_load(int folder, struct manifest *out, struct error *err)
{
    AUTO_ERROR cause = {0};
    if (fs_read_file(folder, MANIFEST_FILE, SIZE_MAX / 2, &out->stored, &cause) < 0 &&
        cause.code != ENOENT)
        return error_move(err, &cause);
    if (parse(out))
        return 1;
    manifest_free(out);
    return 0;
}

int manifest_save(int folder, const struct manifest *manifest, bool reached_only, struct error *err)
{
    if (!manifest->has_changed)
        return 0;
    AUTO_BUF out = {0};
    FOR_EACH(slot, manifest->folders.slots, manifest->folders.cap) {
        const struct manifest_folder *listed = slot->value;
        if (!slot->key || (reached_only && !listed->is_reached))
            continue;
        put(&out, slot->key, &(struct head){listed->count, listed->stamps}, sizeof(struct head));
        FOR_EACH(entry, listed->entries, listed->count)
            put(&out, entry->name, &entry->facts, sizeof(entry->facts));
    }
    put(&out, END_MARK, &(struct head){0}, sizeof(struct head));
    return fs_replace_file(folder, MANIFEST_FILE, out.data, out.len, 0600, false, err);
}

void manifest_free(struct manifest *manifest)
{
    FOR_EACH(slot, manifest->folders.slots, manifest->folders.cap) {
        struct manifest_folder *folder = slot->value;
        if (slot->key)
            free(folder->entries);
        free(folder);
    }
    table_free(&manifest->folders);
    table_free(&manifest->names);
    buf_free(&manifest->stored);
    *manifest = (struct manifest){0};
}

struct manifest_folder *manifest_folder(struct manifest *manifest, const char *path)
{
    struct table_slot *slot = table_slot(&manifest->folders, path, strlen(path));
    if (!slot->value)
        slot->value = xcalloc(1, sizeof(struct manifest_folder));
    return slot->value;
}

struct manifest_entry *manifest_entry_at(struct manifest *manifest, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    struct manifest_folder *folder = manifest_folder(manifest, parent);
    const char *name = path_name(path);
    size_t at = 0;
    manifest->has_changed = true;
    if (manifest_next(folder, &at, name))
        return &folder->entries[at - 1];
    folder->entries = xreallocarray(folder->entries, ++folder->count, sizeof(*folder->entries));
    struct manifest_entry *entry = &folder->entries[at];
    memmove(entry + 1, entry, (folder->count - 1 - at) * sizeof(*entry));
    *entry = (struct manifest_entry){table_slot(&manifest->names, name, strlen(name))->key};
    return entry;
}

const struct manifest_entry *manifest_next(const struct manifest_folder *folder, size_t *at,
                                           const char *name)
{
    for (; *at < folder->count; ++*at) {
        int order = strcmp(folder->entries[*at].name, name);
        if (order >= 0)
            return order ? NULL : &folder->entries[(*at)++];
    }
    return NULL;
}

void manifest_add(struct manifest *manifest, struct manifest_folder *folder, const char *name,
                  const struct manifest_entry *old, struct manifest_facts facts)
{
    manifest->has_changed |= !old || memcmp(&old->facts, &facts, sizeof(facts)) != 0;
    name = old ? old->name : table_slot(&manifest->names, name, strlen(name))->key;
    *PUSH(folder->entries, folder->count) = (struct manifest_entry){name, facts};
}

void manifest_replace(struct manifest *manifest, struct manifest_folder *folder,
                      struct manifest_folder *made)
{
    manifest->has_changed |= folder->count != made->count ||
                             memcmp(&folder->stamps, &made->stamps, sizeof(made->stamps)) != 0;
    free(folder->entries);
    *folder = (struct manifest_folder){TAKE(made->entries), made->count, made->stamps, true};
}

void manifest_stamp_copy(struct manifest_stamps *stamps, int folder, int64_t since_ns)
{
    struct stat st;
    bool is_known = fstat(folder, &st) == 0 && clock_ns_of(st.st_ctim) < since_ns;
    stamps->copy = is_known ? manifest_stamp(&st) : 0;
    stamps->copy_ctime_ns = is_known ? clock_ns_of(st.st_ctim) : 0;
}

uint64_t manifest_stamp(const struct stat *source)
{
    const uint64_t facts[] = {source->st_ino, (uint64_t)source->st_size, source->st_mode,
                              (uint64_t)clock_ns_of(source->st_mtim),
                              (uint64_t)clock_ns_of(source->st_ctim)};
    return hash_bytes(facts, sizeof(facts)) | 1;
}

/* A folder's entries speak for it. */
struct manifest_facts manifest_facts_of(const struct stat *copy, uint64_t source, uint32_t flags)
{
    if (S_ISDIR(copy->st_mode))
        return (struct manifest_facts){.mode = copy->st_mode, .flags = flags};
    return (struct manifest_facts){
        source,        copy->st_ino, clock_ns_of(copy->st_mtim), clock_ns_of(copy->st_ctim),
        copy->st_mode, flags};
}

bool manifest_is_current(const struct manifest_facts *facts, const struct stat *copy)
{
    struct manifest_facts now = manifest_facts_of(copy, facts->source, facts->flags);
    return memcmp(&now, facts, sizeof(now)) == 0;
}
