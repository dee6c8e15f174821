#include "index/index.h"

#include "base/clock.h"
#include "base/path.h"
#include "files/document.h"
#include "files/parallel.h"
#include "index/parse.h"
#include "index/tree.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

/* Goes up with any change to what a record holds or to how it is worked out. */
enum { RECORD_VERSION = 2 };

/* A second change within the clock's grain could leave a file's times as they are. */
static const int64_t settling_ns = 2000000000;

/* The cache maps a file's stamp to the key of its content, and that key to its record. So an
 * untouched file is not read, and one that a checkout or a rollback restored is not parsed. */
struct lookup {
    struct index *index;
    uint64_t seed;
    int64_t started_ns;
    struct index_file **unparsed; /* for each file: itself, or NULL */
};

static uint64_t stamp_of(const struct lookup *lookup, const char *name, const struct stat *st)
{
    int64_t facts[] = {st->st_size, clock_ns_of(st->st_mtim), clock_ns_of(st->st_ctim)};
    return index_hash(index_hash(~lookup->seed, name, strlen(name)), facts, sizeof(facts));
}

static bool take_cached(struct index_cache *cache, uint64_t key, struct index_file *file)
{
    size_t size;
    const char *block = index_cache_get(cache, key, &size);
    return block && (!size || index_record_open(block, size, &file->record));
}

static void look_up(void *data, size_t number, size_t worker)
{
    (void)worker;
    const struct lookup *lookup = data;
    struct index_file *file = &lookup->index->files[number];
    struct index_cache *cache = lookup->index->cache;
    struct stat st;
    file->role = index_role_of(file->name);
    if (file->role == INDEX_DATA || lstat(file->path, &st) < 0 || !st.st_size ||
        st.st_size > INDEX_SOURCE_MAX)
        return;
    uint64_t stamp = stamp_of(lookup, file->name, &st), key;
    size_t size;
    const char *stored = index_cache_get(cache, stamp, &size);
    if (stored && size == sizeof(key)) {
        memcpy(&key, stored, size);
        if (take_cached(cache, key, file))
            return;
    }

    AUTO_BUF text = {0};
    if (files_read_regular(file->path, INDEX_SOURCE_MAX, &text) < 0)
        return;
    key = index_content_key(lookup->seed, file, &text);
    if (clock_ns_of(st.st_ctim) < lookup->started_ns - settling_ns)
        index_cache_put(cache, stamp, &key, sizeof(key));
    if (!take_cached(cache, key, file))
        lookup->unparsed[number] = file;
}

void index_build(const char *root, const struct index_settings *settings, struct index *out)
{
    int64_t started_ns = clock_wall_ns();
    out->cache = index_cache_open(settings->cache);
    files_walk(root, root, &out->walk);
    out->files = xcalloc(out->walk.count + 1, sizeof(*out->files));
    for (size_t i = 0; i < out->walk.count; i++) {
        const char *path = out->walk.entries[i].path;
        if (out->walk.entries[i].type == DT_REG)
            out->files[out->count++] = (struct index_file){path, path_below(path, root)};
    }

    AUTO_FREE struct index_file **unparsed = xcalloc(out->count + 1, sizeof(*unparsed));
    uint64_t seed = index_parsers_fingerprint(settings->parsers) + RECORD_VERSION;
    files_for_each(out->count, look_up, &(struct lookup){out, seed, started_ns, unparsed});
    size_t count = 0;
    for (size_t i = 0; i < out->count; i++)
        if (unparsed[i])
            unparsed[count++] = unparsed[i];
    index_parse_files(unparsed, count, settings->parsers, seed, out->cache);
    index_cache_save(out->cache);

    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++)
        if (out->files[i].record.strings)
            out->files[kept++] = out->files[i];
    out->count = kept;
}

void index_free(struct index *index)
{
    free(index->files);
    files_walk_free(&index->walk);
    index_cache_free(&index->cache);
    *index = (struct index){0};
}
