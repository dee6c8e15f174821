#include "tool/index/skeleton.h"

#include "common/base/text.h"
#include "tool/index/order.h"

#include <ctype.h>
#include <string.h>

enum {
    /* A file's imports come after this many of its symbols. */
    IMPORTS_PLACE = 8,
    /* Lines that do not fit are passed over, in case a shorter one does; but only so many. */
    MISSES_MAX = 8,
    LETTERS_PER_TOKEN = 5,
    CAPITALS_PER_TOKEN = 2,
    BYTES_PER_TOKEN = 4,
};

/* The lines of a file are numbered: these two, then its symbols. */
enum { HEADING, IMPORTS, FIRST_SYMBOL };

struct candidate {
    double lateness;
    uint32_t file, line;
};

struct skeleton {
    const struct files_context *context;
    const struct index_ranking *ranking;
    bool **chosen; /* for each file and line */
    size_t tokens_left, bytes_left;
};

static size_t run_length(const char *text, size_t len, int (*belongs)(int))
{
    size_t run = 0;
    while (run < len && belongs((unsigned char)text[run]))
        run++;
    return run;
}

static size_t divide_up(size_t a, size_t b)
{
    return (a + b - 1) / b;
}

size_t index_count_tokens(const char *text, size_t len)
{
    size_t tokens = 0;
    for (size_t at = 0; at < len;) {
        size_t capitals = run_length(text + at, len - at, isupper);
        size_t small = run_length(text + at + capitals, len - at - capitals, islower);
        if (capitals > 1)
            tokens += divide_up(capitals, CAPITALS_PER_TOKEN) + divide_up(small, LETTERS_PER_TOKEN);
        else if (capitals + small)
            tokens += divide_up(capitals + small, LETTERS_PER_TOKEN);
        else /* A space joins the word after it. */
            tokens += text[at] != ' ' || at + 1 == len || !isalpha((unsigned char)text[at + 1]);
        at += capitals + small ? capitals + small : 1;
    }
    return tokens > divide_up(len, BYTES_PER_TOKEN) ? tokens : divide_up(len, BYTES_PER_TOKEN);
}

static void add_symbol(const struct index_ranked *ranked, const struct index_symbol *symbol,
                       struct buf *out)
{
    const struct index_record *record = &ranked->file->record;
    buf_printf(out, "%u ", symbol->line);
    for (uint32_t holder = symbol->parent; holder; holder = record->symbols[holder - 1].parent)
        buf_add_char(out, ' ');
    buf_add_str(out, record->strings + symbol->signature);
    /* A private name's documentation is worth its room only where the query leads. */
    if (record->strings[symbol->doc] && (record->strings[symbol->name] != '_' || ranked->passages))
        buf_printf(out, " # %s", record->strings + symbol->doc);
    buf_add_char(out, '\n');
}

static void add_line(const struct skeleton *skeleton, uint32_t rank, uint32_t line, struct buf *out)
{
    const struct index_file *file = skeleton->ranking->files[rank].file;
    const struct index_record *record = &file->record;
    if (line == HEADING) {
        AUTO_FREE char *name = files_shown_path(skeleton->context, file->path);
        buf_printf(out, "%s\n", name);
    } else if (line == IMPORTS) {
        buf_printf(out, "imports %s\n", record->strings);
    } else {
        add_symbol(&skeleton->ranking->files[rank], &record->symbols[line - FIRST_SYMBOL], out);
    }
}

/* The line that must be there for this one to make sense. */
static uint32_t holder_of(const struct index_record *record, uint32_t line)
{
    uint32_t parent = line >= FIRST_SYMBOL ? record->symbols[line - FIRST_SYMBOL].parent : 0;
    return parent ? parent - 1 + FIRST_SYMBOL : HEADING;
}

/* Takes the line together with those that hold it, if they all fit. */
static bool choose(struct skeleton *skeleton, struct candidate candidate)
{
    const struct index_record *record = &skeleton->ranking->files[candidate.file].file->record;
    bool *chosen = skeleton->chosen[candidate.file];
    AUTO_BUF text = {0};
    size_t tokens = 0;
    for (uint32_t line = candidate.line; !chosen[line]; line = holder_of(record, line)) {
        size_t start = text.len;
        add_line(skeleton, candidate.file, line, &text);
        tokens += index_count_tokens(text.data + start, text.len - start);
        if (line == HEADING)
            break;
    }
    if (tokens > skeleton->tokens_left || text.len > skeleton->bytes_left)
        return false;
    skeleton->tokens_left -= tokens;
    skeleton->bytes_left -= text.len;
    for (uint32_t line = candidate.line; !chosen[line]; line = holder_of(record, line))
        chosen[line] = true;
    return true;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->lateness != b->lateness)
        return a->lateness < b->lateness ? -1 : 1;
    if (a->file != b->file)
        return a->file < b->file ? -1 : 1;
    return a->line < b->line ? -1 : 1;
}

/* Variables and the members of enumerations are there to be found, not to be listed. */
static bool is_listed(const struct index_ranking *ranking, const struct index_symbol *symbol)
{
    const struct index_clue *clue = index_clue_find(&ranking->clues.names, symbol->hash);
    return symbol->kind < INDEX_VARIABLE || (clue && clue->as_code);
}

/* As the second name in `const X, Y = 1, 2` does. */
static bool repeats(const struct index_record *record, uint32_t index)
{
    const struct index_symbol *symbol = &record->symbols[index];
    return index && symbol[-1].line == symbol->line && symbol[-1].kind == symbol->kind &&
           symbol->kind < INDEX_VARIABLE &&
           streq(record->strings + symbol[-1].signature, record->strings + symbol->signature);
}

/* A line comes the later, the worse its file ranks and the worse it ranks in its file. */
static void add_candidates(const struct index_ranking *ranking, uint32_t rank,
                           struct candidate **all, size_t *count)
{
    const struct index_ranked *ranked = &ranking->files[rank];
    const struct index_record *record = &ranked->file->record;
    *PUSH(*all, *count) = (struct candidate){index_lateness(rank, -1), rank, HEADING};
    if (*record->strings)
        *PUSH(*all, *count) =
            (struct candidate){index_lateness(rank, IMPORTS_PLACE - 0.5), rank, IMPORTS};
    size_t first = *count;
    for (uint32_t i = 0; i < record->symbol_count; i++)
        if (is_listed(ranking, &record->symbols[i]) && !repeats(record, i))
            *PUSH(*all, *count) =
                (struct candidate){-index_symbol_score(ranking, ranked, i), rank, FIRST_SYMBOL + i};
    qsort(*all + first, *count - first, sizeof(**all), compare_candidates);
    for (size_t i = first; i < *count; i++)
        (*all)[i].lateness = index_lateness(rank, (double)(i - first));
}

size_t index_skeleton(const struct files_context *context, const struct index_ranking *ranking,
                      size_t tokens, struct buf *out)
{
    /* A heading takes two tokens or more, so later files cannot get in. */
    uint32_t files = (uint32_t)(ranking->count < tokens / 2 ? ranking->count : tokens / 2);
    AUTO_FREE bool **chosen = xcalloc(files + 1, sizeof(*chosen));
    AUTO_FREE struct candidate *candidates = NULL;
    size_t count = 0;
    for (uint32_t rank = 0; rank < files; rank++) {
        chosen[rank] =
            xcalloc(FIRST_SYMBOL + ranking->files[rank].file->record.symbol_count, sizeof(bool));
        add_candidates(ranking, rank, &candidates, &count);
    }
    if (count)
        qsort(candidates, count, sizeof(*candidates), compare_candidates);

    struct skeleton skeleton = {context, ranking, chosen, tokens, context->max_bytes};
    for (size_t i = 0, misses = 0; i < count && misses < MISSES_MAX; i++) {
        /* No file gets in ahead of a better one. */
        bool fits = choose(&skeleton, candidates[i]);
        misses += fits ? 0 : candidates[i].line == HEADING ? MISSES_MAX : 1;
    }
    for (uint32_t rank = 0; rank < files; rank++) {
        uint32_t lines = FIRST_SYMBOL + ranking->files[rank].file->record.symbol_count;
        for (uint32_t line = 0; line < lines; line++)
            if (chosen[rank][line])
                add_line(&skeleton, rank, line, out);
        free(chosen[rank]);
    }
    return tokens - skeleton.tokens_left;
}
