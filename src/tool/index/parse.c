#include "tool/index/parse.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/parallel.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "tool/files/document.h"
#include "tool/index/ctags.h"
#include "tool/index/isolate.h"
#include "tool/index/tree.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

enum {
    /* Files are taken in batches, so that ctags starts once for many. */
    BATCH = 16,
    PROGRESS_MS = 2000,
};

enum state { WAITING, IN_PARSER, DONE };

/* In shared memory. */
struct progress {
    atomic_size_t next, done;
    _Atomic int64_t next_remark;
    unsigned char states[];
};

struct parsing {
    struct index_file *const *files;
    size_t count;
    struct index_parsers *parsers;
    uint64_t seed;
    struct progress *progress;
};

/* What a child sends for one file; the block follows. */
struct result {
    uint64_t index, key, size;
};

struct job {
    struct result result;
    bool wanted;
    struct index_source source;
};

uint64_t index_content_key(uint64_t seed, const struct index_file *file, const struct buf *text)
{
    const char *extension = index_extension(file->name);
    return index_hash(index_hash(seed, extension, strlen(extension)), buf_str(text), text->len);
}

/* Returns false if the file is code that ctags should look at. */
static bool outline(const struct parsing *parsing, struct job *job)
{
    const struct index_file *file = parsing->files[job->result.index];
    unsigned char *state = &parsing->progress->states[job->result.index];
    struct index_source *source = &job->source;
    source->path = file->path;
    if (files_read_regular(file->path, INDEX_SOURCE_MAX, &source->text) < 0)
        buf_truncate(&source->text, 0);
    job->result.key = index_content_key(parsing->seed, file, &source->text);
    files_decode(&source->text);
    job->wanted = source->text.len && !index_is_machine_made(&source->text);
    if (!job->wanted || file->role == INDEX_PROSE)
        return source->outline.has_references = true;

    const struct index_language *language = index_language_of(file->path, &source->text);
    if (!language || *state == IN_PARSER || !index_query(parsing->parsers, language))
        return false;
    *state = IN_PARSER;
    index_time_parser(true);
    bool parsed = index_tree_outline(parsing->parsers, language, &source->text, &source->outline);
    index_time_parser(false);
    *state = WAITING;
    return parsed;
}

static void add_result(struct job *job, struct buf *out)
{
    struct index_source *source = &job->source;
    AUTO_BUF block = {0};
    if (job->wanted)
        index_record_build(&source->text, index_language_of(source->path, &source->text),
                           &source->outline, &block);
    job->result.size = block.len;
    buf_add(out, &job->result, sizeof(job->result));
    buf_add(out, block.data, block.len);
    buf_free(&source->text);
    index_outline_free(&source->outline);
}

static void report_progress(const struct parsing *parsing, size_t more)
{
    struct progress *progress = parsing->progress;
    size_t done = atomic_fetch_add(&progress->done, more) + more;
    int64_t due = progress->next_remark, now = clock_ms();
    if (now >= due &&
        atomic_compare_exchange_strong(&progress->next_remark, &due, now + PROGRESS_MS))
        remark("indexed %zu of %zu files", done, parsing->count);
}

static void parse_batches(void *data, int fd)
{
    const struct parsing *parsing = data;
    const char *ctags = index_ctags_program(parsing->parsers);
    for (size_t first;
         (first = atomic_fetch_add(&parsing->progress->next, BATCH)) < parsing->count;) {
        struct job jobs[BATCH] = {0};
        struct index_source *for_ctags[BATCH];
        size_t count = 0, ctags_count = 0;
        for (size_t i = first; i < first + BATCH && i < parsing->count; i++) {
            if (parsing->progress->states[i] == DONE)
                continue;
            struct job *job = &jobs[count++];
            job->result.index = i;
            if (!outline(parsing, job))
                for_ctags[ctags_count++] = &job->source;
        }
        if (ctags_count && ctags)
            index_ctags(ctags, for_ctags, ctags_count);
        AUTO_BUF results = {0};
        for (size_t i = 0; i < count; i++)
            add_result(&jobs[i], &results);
        if (fd_write_all(fd, results.data, results.len) < 0)
            return;
        report_progress(parsing, count);
    }
}

static void take_results(const struct parsing *parsing, const struct buf *results,
                         struct index_cache *cache)
{
    struct result result;
    for (size_t at = 0; results->len - at >= sizeof(result); at += result.size) {
        memcpy(&result, results->data + at, sizeof(result));
        at += sizeof(result);
        if (result.index >= parsing->count || result.size > results->len - at)
            return;
        index_record_open(index_cache_put(cache, result.key, results->data + at, result.size),
                          result.size, &parsing->files[result.index]->record);
        parsing->progress->states[result.index] = DONE;
    }
}

void index_parse_files(struct index_file *const *files, size_t count, struct index_parsers *parsers,
                       uint64_t seed, struct index_cache *cache)
{
    size_t size = sizeof(struct progress) + count, batches = (count + BATCH - 1) / BATCH;
    size_t workers = batches < parallel_worker_count() ? batches : parallel_worker_count();
    struct parsing parsing = {files, count, parsers, seed, index_share(size)};
    parsing.progress->next_remark = clock_deadline(PROGRESS_MS);
    /* States only rise, so their sum says whether another round could get any further. */
    for (size_t reached = 0, before = SIZE_MAX; reached != before && reached < count * DONE;) {
        AUTO_BUF results = {0};
        parsing.progress->next = 0;
        if (index_isolate(workers, parse_batches, &parsing, &results) < 0)
            remark("cannot start a parser: %s", strerror(errno));
        take_results(&parsing, &results, cache);
        before = reached;
        reached = 0;
        for (size_t i = 0; i < count; i++)
            reached += parsing.progress->states[i];
    }
    size_t lost = 0;
    for (size_t i = 0; i < count; i++)
        lost += parsing.progress->states[i] != DONE;
    if (lost)
        remark("the map lacks %zu file%s that could not be parsed", lost, text_plural(lost));
    index_unshare(parsing.progress, size);
}
