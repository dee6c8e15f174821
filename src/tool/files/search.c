#include "tool/files/search.h"

#include "common/base/clock.h"
#include "common/base/parallel.h"
#include "common/base/text.h"
#include "tool/files/reader.h"

#include <dirent.h>
#include <stdatomic.h>

enum {
    WIDTH = 240,
    LEAD = 60, /* what is shown of a long line before its match */
    TYPICAL_LINE = 80,
    LINES_PER_FILE_MIN = 3,
};

struct run {
    const struct files_search *search;
    struct files_reader *readers; /* one for each worker */
    size_t *counts;               /* one for each file */
    int64_t deadline;
    atomic_size_t given_up, unreadable;
    atomic_bool late;
};

static void count_file(void *data, size_t index, size_t worker)
{
    struct run *run = data;
    const struct files_entry *entry = &run->search->walk->entries[index];
    struct files_reader *reader = &run->readers[worker];
    if (entry->type != DT_REG || run->late)
        return;
    int more = files_reader_open(reader, entry->path) < 0 ? -1 : !reader->binary;
    struct files_scan scan = {.deadline = run->deadline};
    for (size_t len; more > 0 && (more = files_reader_next(reader, &scan.at, &len)) > 0;) {
        scan.end = scan.at + len;
        while (files_pattern_next(run->search->pattern, worker, &scan))
            run->counts[index]++;
        if (!clock_left(run->deadline)) {
            run->late = true;
            break;
        }
    }
    if (more < 0)
        run->unreadable++;
    if (scan.given_up)
        run->given_up += scan.given_up;
}

/* One file on its way into the answer. Lines are numbered from 1. */
struct printer {
    const struct files_context *context;
    struct buf *answer;
    size_t around;
    size_t printed; /* the last line in the answer */
    size_t owed;    /* context is due up to this line */
    /* The last lines of the block before, which a match early in this one needs as context. */
    struct buf tail;
};

static void add_line(struct printer *printer, size_t number, char mark, struct files_line line,
                     size_t column)
{
    struct buf *out = printer->answer;
    if (printer->around && printer->printed && number > printer->printed + 1)
        buf_add_str(out, "--\n");
    size_t skip = line.len > WIDTH && column > WIDTH - LEAD
                      ? text_utf8_cut(line.text, line.len, column - LEAD)
                      : 0;
    buf_printf(out, "%zu%c", number, mark);
    if (skip)
        buf_printf(out, "[%zu bytes] ", skip);
    files_add_clipped(out, line.text + skip, line.len - skip, WIDTH);
    buf_add_char(out, '\n');
    printer->printed = number;
}

/* Adds what is due as context among the lines from `at`, which is line `number`, up to `end`, where
 * a match follows if `before_match`. Returns the number of the line at `end`. */
static size_t add_context(struct printer *printer, size_t number, const char *at, const char *end,
                          bool before_match)
{
    size_t next = number + files_count_newlines(at, (size_t)(end - at));
    for (; printer->around && at < end; number++) {
        struct files_line line = files_line_at(at, (size_t)(end - at));
        if (number <= printer->owed || (before_match && number + printer->around >= next))
            add_line(printer, number, '-', line, 0);
        at += line.len + line.ending;
    }
    return next;
}

/* Keeps the last lines that lie between `start` and `end`, together with what is still needed of
 * the tail so far. */
static void keep_tail(struct printer *printer, const char *start, const char *end)
{
    struct buf *tail = &printer->tail;
    if (!printer->around)
        return;
    buf_add(tail, start, (size_t)(end - start));
    const char *cut = tail->data + tail->len;
    for (size_t i = 0; i <= printer->around && cut; i++)
        cut = memrchr(tail->data, '\n', (size_t)(cut - tail->data));
    if (cut)
        buf_consume(tail, (size_t)(cut + 1 - tail->data));
}

/* The block starts with line `first`, and has its first match at line `match`. */
static void add_tail(struct printer *printer, size_t first, size_t match)
{
    AUTO_LINES lines = {0};
    files_lines_split(buf_str(&printer->tail), printer->tail.len, &lines);
    for (size_t i = 0, number = first - lines.count; i < lines.count; i++, number++)
        if (number > printer->printed && number + printer->around >= match)
            add_line(printer, number, '-', lines.items[i], 0);
    buf_truncate(&printer->tail, 0);
}

/* Adds up to `limit` matches. Returns how many are dealt with; `full` says if the room ran out. */
static size_t add_matches(struct run *run, struct printer *printer, const char *path, size_t limit,
                          bool *full)
{
    const struct files_search *search = run->search;
    struct files_reader *reader = &run->readers[0];
    struct files_scan scan = {.deadline = run->deadline};
    size_t done = 0, number = 1, len;
    if (files_reader_open(reader, path) < 0)
        return 0;
    while ((done < limit || number <= printer->owed) &&
           files_reader_next(reader, &scan.at, &len) > 0) {
        const char *rest = scan.at;
        scan.end = scan.at + len;
        for (; done < limit && files_pattern_next(search->pattern, 0, &scan); done++, number++) {
            size_t mark = printer->answer->len;
            if (printer->tail.len)
                add_tail(printer, number,
                         number + files_count_newlines(rest, (size_t)(scan.line.text - rest)));
            number = add_context(printer, number, rest, scan.line.text, true);
            rest = scan.at;
            if (search->omit && search->omit(search->data, path, number))
                continue;
            add_line(printer, number, ':', scan.line, scan.column);
            printer->owed = number + printer->around;
            if ((*full = !files_keep_if_fits(printer->context, printer->answer, mark)))
                return done;
        }
        size_t mark = printer->answer->len;
        number = add_context(printer, number, rest, scan.end, false);
        keep_tail(printer, rest, scan.end);
        if ((*full = !files_keep_if_fits(printer->context, printer->answer, mark)))
            break;
    }
    return done;
}

/* How many matches each file may show, so that one file does not crowd out the others. */
static size_t fair_share(const struct run *run, size_t room)
{
    size_t lines = room / TYPICAL_LINE / (1 + 2 * run->search->context_lines);
    for (size_t share = room; share > LINES_PER_FILE_MIN; share = share * 3 / 4) {
        size_t total = 0;
        for (size_t i = 0; i < run->search->walk->count && total <= lines; i++)
            total += run->counts[i] < share ? run->counts[i] : share;
        if (total <= lines)
            return share;
    }
    return LINES_PER_FILE_MIN;
}

/* Returns how many matches it dealt with. */
static size_t add_files(const struct files_context *context, struct run *run, size_t share,
                        struct buf *answer)
{
    const struct files_walk *walk = run->search->walk;
    size_t total = 0;
    bool full = false;
    for (size_t i = 0; i < walk->count && !full; i++) {
        size_t count = run->counts[i], mark = answer->len;
        if (!count)
            continue;
        AUTO_FREE char *name = files_shown_path(context, walk->entries[i].path);
        buf_printf(answer, "%s\n", name);
        struct printer printer = {context, answer, run->search->context_lines};
        size_t header_end = answer->len;
        size_t done =
            add_matches(run, &printer, walk->entries[i].path, count < share ? count : share, &full);
        buf_free(&printer.tail);
        if (answer->len == header_end)
            buf_truncate(answer, mark);
        else if (done < count)
            buf_printf(answer, "[%zu more in this file]\n", count - done);
        total += done;
    }
    return total;
}

static void add_caveats(const struct run *run, struct buf *answer)
{
    size_t given_up = run->given_up, unreadable = run->unreadable + run->search->walk->unreadable;
    if (run->late)
        buf_printf(answer, "[the search was stopped after %d s, so matches may be missing]\n",
                   FILES_SEARCH_SECONDS);
    if (given_up)
        buf_printf(answer, "[the pattern was too costly on %zu line%s]\n", given_up,
                   text_plural(given_up));
    if (unreadable)
        buf_printf(answer, "[%zu path%s could not be read]\n", unreadable, text_plural(unreadable));
}

size_t files_search(const struct files_context *context, const struct files_search *search,
                    struct buf *answer)
{
    size_t workers = parallel_worker_count(), count = search->walk->count, lines = 0, files = 0;
    struct run run = {
        .search = search,
        .readers = xcalloc(workers, sizeof(*run.readers)),
        .counts = xcalloc(count + 1, sizeof(*run.counts)),
        .deadline = clock_deadline(FILES_SEARCH_SECONDS * 1000),
    };
    parallel_for_each(count, count_file, &run);
    for (size_t i = 0; i < count; i++) {
        lines += run.counts[i];
        files += run.counts[i] > 0;
    }
    size_t mark = answer->len;
    if (add_files(context, &run, SIZE_MAX, answer) < lines) {
        buf_truncate(answer, mark);
        size_t shown = add_files(context, &run, fair_share(&run, context->max_bytes), answer);
        buf_printf(answer,
                   "[%zu of %zu matching lines in %zu file%s are shown; narrow the search]\n",
                   shown, lines, files, text_plural(files));
    }
    add_caveats(&run, answer);
    for (size_t i = 0; i < workers; i++)
        files_reader_free(&run.readers[i]);
    free(run.readers);
    free(run.counts);
    return lines;
}
