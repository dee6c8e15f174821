#include "tool/index/index.h"

#include "common/base/clock.h"
#include "common/base/parallel.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "tool/files/document.h"
#include "tool/index/parse.h"
#include "tool/index/tree.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

/* Goes up with any change to what a record holds or to how it is worked out. */
enum { RECORD_VERSION = 5 };

/* So many files take about as long to parse as it takes the host to have the cache filled. */
enum { UNPARSED_MAX = 50 };

/* A second change within the clock's grain could leave a file's times as they are. */
static const int64_t settling_ns = 2000000000;

struct state {
    uint64_t stamp;
    size_t size; /* 0 for a file that is left out unread */
    bool settled;
};

/* The cache maps a file's stamp to the key of its content, and that key to its record. So an
 * untouched file is not read, and one that a checkout or a rollback restored is not parsed. */
struct lookup {
    struct index *index;
    uint64_t seed;
    int64_t started_ns;
    struct state *states;
    struct index_file **unparsed; /* for each file: itself, or NULL */
};

static void take_state(void *data, size_t number, size_t worker)
{
    (void)worker;
    const struct lookup *lookup = data;
    struct index_file *file = &lookup->index->files[number];
    struct stat st;
    file->role = index_role_of(file->name);
    if (file->role == INDEX_DATA || lstat(file->path, &st) < 0 || st.st_size > INDEX_SOURCE_MAX)
        return;
    int64_t facts[] = {st.st_size, clock_ns_of(st.st_mtim), clock_ns_of(st.st_ctim)};
    lookup->states[number] = (struct state){
        index_hash(index_hash(~lookup->seed, file->name, strlen(file->name)), facts, sizeof(facts)),
        (size_t)st.st_size,
        clock_ns_of(st.st_ctim) < lookup->started_ns - settling_ns,
    };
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
    struct state state = lookup->states[number];
    if (!state.size)
        return;
    uint64_t key;
    size_t size;
    const char *stored = index_cache_get(cache, state.stamp, &size);
    if (stored && size == sizeof(key)) {
        memcpy(&key, stored, size);
        if (take_cached(cache, key, file))
            return;
    }

    AUTO_BUF text = {0};
    if (files_read_regular(file->path, INDEX_SOURCE_MAX, &text) < 0)
        return;
    key = index_content_key(lookup->seed, file, &text);
    if (state.settled)
        index_cache_put(cache, state.stamp, &key, sizeof(key));
    if (!take_cached(cache, key, file))
        lookup->unparsed[number] = file;
}

void index_build(const char *root, const struct index_settings *settings, struct index *out)
{
    int64_t started_ns = clock_wall_ns();
    files_walk(root, root, &out->walk);
    if (out->walk.unreadable)
        remark("the map lacks %zu folder%s that could not be read", out->walk.unreadable,
               text_plural(out->walk.unreadable));
    out->files = xcalloc(out->walk.count + 1, sizeof(*out->files));
    for (size_t i = 0; i < out->walk.count; i++) {
        const char *path = out->walk.entries[i].path;
        if (out->walk.entries[i].type == DT_REG)
            out->files[out->count++] = (struct index_file){path, path_below(path, root)};
    }

    AUTO_FREE struct index_file **unparsed = xcalloc(out->count + 1, sizeof(*unparsed));
    uint64_t seed = index_parsers_fingerprint(settings->parsers) + RECORD_VERSION;
    AUTO_FREE struct state *states = xcalloc(out->count + 1, sizeof(*states));
    struct lookup lookup = {out, seed, started_ns, states, unparsed};
    parallel_for_each(out->count, take_state, &lookup);
    out->cache = index_cache_open(settings->cache);
    parallel_for_each(out->count, look_up, &lookup);
    size_t count = 0;
    for (size_t i = 0; i < out->count; i++)
        if (unparsed[i])
            unparsed[count++] = unparsed[i];
    if (settings->asks_index && count > UNPARSED_MAX && !index_cache_is_writable(out->cache)) {
        buf_add_str(settings->request, "{\"index\": true}");
        out->count = 0;
        return;
    }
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
