#include "index/index.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/remark.h"
#include "files/document.h"
#include "files/parallel.h"
#include "index/ctags.h"
#include "index/tree.h"

#include <dirent.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

enum {
    /* Goes up with any change to what a record holds or to how it is worked out. */
    RECORD_VERSION = 1,
    /* Files are taken in batches, so that ctags starts once for many. */
    BATCH = 16,
    PROGRESS_MS = 2000,
};

/* A second change within the clock's grain could leave a file's times as they are. */
static const int64_t settling_ns = 2000000000;

/* The cache maps a file's stamp to the key of its content, and that key to its record. So an
 * untouched file is not read, and one that a checkout or a rollback restored is not parsed. An
 * empty block stands for a file that is left out. */
struct build {
    const struct index_settings *settings;
    struct index *index;
    uint64_t seed;
    int64_t started_ns;
    atomic_size_t done;
    _Atomic int64_t next_remark;
};

struct job {
    struct index_file *file;
    uint64_t key;
    struct index_source source;
};

static uint64_t stamp_of(const struct build *build, const char *name, const struct stat *st)
{
    int64_t facts[] = {st->st_size, clock_ns_of(st->st_mtim), clock_ns_of(st->st_ctim)};
    return index_hash(index_hash(~build->seed, name, strlen(name)), facts, sizeof(facts));
}

static bool take_cached(const struct build *build, struct job *job)
{
    size_t size;
    const char *block = index_cache_get(build->index->cache, job->key, &size);
    return block && (!size || index_record_open(block, size, &job->file->record));
}

/* Returns true if the file's text is read and has yet to be parsed. */
static bool prepare(const struct build *build, struct job *job)
{
    struct index_file *file = job->file;
    struct index_cache *cache = build->index->cache;
    struct stat st;
    file->role = index_role_of(file->name);
    if (file->role == INDEX_DATA || lstat(file->path, &st) < 0 || st.st_size > INDEX_SOURCE_MAX)
        return false;
    uint64_t stamp = stamp_of(build, file->name, &st);
    size_t size;
    const char *key = index_cache_get(cache, stamp, &size);
    if (key && size == sizeof(job->key)) {
        memcpy(&job->key, key, size);
        if (take_cached(build, job))
            return false;
    }

    struct buf *text = &job->source.text;
    if (files_read_regular(file->path, INDEX_SOURCE_MAX, text) < 0)
        return false;
    const char *extension = index_extension(file->name);
    job->key =
        index_hash(index_hash(build->seed, extension, strlen(extension)), text->data, text->len);
    if (clock_ns_of(st.st_ctim) < build->started_ns - settling_ns)
        index_cache_put(cache, stamp, &job->key, sizeof(job->key));
    if (take_cached(build, job))
        return false;
    files_decode(text);
    if (!index_is_machine_made(text))
        return true;
    index_cache_put(cache, job->key, "", 0);
    return false;
}

static void finish(const struct build *build, struct job *job)
{
    AUTO_BUF block = {0};
    struct index_source *source = &job->source;
    index_record_build(&source->text, index_language_of(source->path, &source->text),
                       &source->outline, &block);
    index_record_open(index_cache_put(build->index->cache, job->key, block.data, block.len),
                      block.len, &job->file->record);
}

static void report_progress(struct build *build, size_t more)
{
    size_t done = build->done += more;
    int64_t due = build->next_remark, now = clock_ms();
    if (now >= due && atomic_compare_exchange_strong(&build->next_remark, &due, now + PROGRESS_MS))
        remark("indexed %zu of %zu files", done, build->index->count);
}

static void index_batch(void *data, size_t batch, size_t worker)
{
    (void)worker;
    struct build *build = data;
    struct index_parsers *parsers = build->settings->parsers;
    size_t left = build->index->count - batch * BATCH, count = left < BATCH ? left : BATCH;
    struct job jobs[BATCH] = {0};
    struct index_source *for_ctags[BATCH];
    bool unparsed[BATCH];
    size_t ctags_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct index_source *source = &jobs[i].source;
        jobs[i].file = &build->index->files[batch * BATCH + i];
        source->path = jobs[i].file->path;
        if (!(unparsed[i] = prepare(build, &jobs[i])))
            continue;
        const struct index_language *language = index_language_of(source->path, &source->text);
        if (jobs[i].file->role == INDEX_PROSE)
            source->outline.has_references = true;
        else if (!language ||
                 !index_tree_outline(parsers, language, &source->text, &source->outline))
            for_ctags[ctags_count++] = source;
    }
    if (ctags_count && index_ctags_program(parsers))
        index_ctags(index_ctags_program(parsers), for_ctags, ctags_count);
    for (size_t i = 0; i < count; i++) {
        if (unparsed[i])
            finish(build, &jobs[i]);
        buf_free(&jobs[i].source.text);
        index_outline_free(&jobs[i].source.outline);
    }
    report_progress(build, count);
}

void index_build(const char *root, const struct index_settings *settings, struct index *out)
{
    struct build build = {
        .settings = settings,
        .index = out,
        .seed = index_parsers_fingerprint(settings->parsers) + RECORD_VERSION,
        .started_ns = clock_wall_ns(),
        .next_remark = clock_deadline(PROGRESS_MS),
    };
    out->cache = index_cache_open(settings->cache);
    files_walk(root, root, &out->walk);
    out->files = xcalloc(out->walk.count + 1, sizeof(*out->files));
    for (size_t i = 0; i < out->walk.count; i++) {
        const char *path = out->walk.entries[i].path;
        if (out->walk.entries[i].type == DT_REG)
            out->files[out->count++] = (struct index_file){path, path_below(path, root)};
    }
    files_for_each((out->count + BATCH - 1) / BATCH, index_batch, &build);
    index_cache_save(out->cache);

    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++)
        if (out->files[i].record.length)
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
