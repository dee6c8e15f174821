/* A long file can match a query all over without any part of it being about the query. So the best
 * files are read again, to score each definition by itself and to find what the query quotes. */
#include "common/base/parallel.h"
#include "tool/files/document.h"
#include "tool/files/lines.h"
#include "tool/index/signals.h"
#include "tool/index/tree.h"

#include <math.h>
#include <string.h>

/* In terms. A constant, so that passages of different files compare. */
static const double usual_length = 150;

struct reading {
    struct index_ranking *ranking;
    bool *quoted; /* for each file and phrase */
};

/* The passage being read: a run of lines that belong to one symbol, or to none. */
struct passage {
    uint32_t *counts; /* for each of the query's terms */
    uint32_t *seen;   /* those with a count */
    size_t seen_count;
    size_t length;
};

static double close_passage(const struct index_ranking *ranking, struct passage *passage)
{
    double score = 0;
    for (size_t i = 0; i < passage->seen_count; i++) {
        uint32_t term = passage->seen[i];
        score += ranking->term_weights[term] *
                 index_saturate(passage->counts[term], (double)passage->length / usual_length);
        passage->counts[term] = 0;
    }
    passage->seen_count = passage->length = 0;
    return score;
}

static void add_word(const struct index_clues *clues, struct passage *passage,
                     struct index_word word)
{
    uint32_t terms[INDEX_TERMS_MAX];
    for (size_t i = index_terms(word, terms); i--; passage->length++) {
        uint32_t number = index_tally_get(&clues->terms.numbers, terms[i]);
        if (number && !passage->counts[number - 1]++)
            passage->seen[passage->seen_count++] = number - 1;
    }
}

/* The names that a file defines make a passage of their own. Having many is not held against it. */
static double score_names(const struct index_ranking *ranking, const struct index_record *record,
                          struct passage *passage)
{
    for (uint32_t i = 0; i < record->symbol_count; i++) {
        const char *name = record->strings + record->symbols[i].name;
        add_word(&ranking->clues, passage, (struct index_word){name, strlen(name)});
    }
    passage->length = (size_t)usual_length;
    return close_passage(ranking, passage);
}

/* 1 + the index of the innermost symbol at this line, or 0. Lines must be asked for in order. */
static uint32_t owner_of(const struct index_record *record, uint32_t line, uint32_t *started)
{
    while (*started < record->symbol_count && record->symbols[*started].line <= line)
        ++*started;
    uint32_t owner = *started;
    while (owner && record->symbols[owner - 1].last_line < line)
        owner = record->symbols[owner - 1].parent;
    return owner;
}

static void read_file(void *data, size_t index, size_t worker)
{
    (void)worker;
    const struct reading *reading = data;
    const struct index_clues *clues = &reading->ranking->clues;
    struct index_ranked *ranked = &reading->ranking->files[index];
    const struct index_record *record = &ranked->file->record;
    AUTO_BUF text = {0};
    if (files_read_regular(ranked->file->path, INDEX_SOURCE_MAX, &text) < 0)
        return;
    files_decode(&text);
    AUTO_FREE uint32_t *counts = xcalloc(2 * clues->terms.count + 1, sizeof(*counts));
    struct passage passage = {counts, counts + clues->terms.count};
    ranked->passages = xcalloc(record->symbol_count + 1, sizeof(*ranked->passages));

    ranked->signals[INDEX_BY_SYMBOLS] = score_names(reading->ranking, record, &passage);

    uint32_t number = 1, started = 0, owner = owner_of(record, number, &started), earlier[2] = {0};
    for (const char *at = text.data, *end = at + text.len; at < end;) {
        struct files_line line = files_line_at(at, (size_t)(end - at));
        for (struct index_word word; index_next_word(&at, line.text + line.len, &word);) {
            add_word(clues, &passage, word);
            uint32_t phrase =
                index_tally_get(&clues->phrases.numbers, index_next_phrase(earlier, word));
            if (phrase)
                reading->quoted[index * clues->phrases.count + phrase - 1] = true;
        }
        at += line.ending;
        uint32_t next = owner_of(record, ++number, &started);
        if (next == owner && at < end)
            continue;
        double score = close_passage(reading->ranking, &passage);
        if (owner)
            ranked->passages[owner - 1] = fmax(ranked->passages[owner - 1], score);
        ranked->signals[INDEX_BY_PASSAGE] = fmax(ranked->signals[INDEX_BY_PASSAGE], score);
        owner = next;
    }
}

void index_signal_passages(struct index_ranking *ranking, size_t count)
{
    size_t phrases = ranking->clues.phrases.count;
    AUTO_FREE bool *quoted = xcalloc(count * phrases + 1, sizeof(*quoted));
    parallel_for_each(count, read_file, &(struct reading){ranking, quoted});
    for (size_t phrase = 0; phrase < phrases; phrase++) {
        size_t holders = 0;
        for (size_t i = 0; i < count; i++)
            holders += quoted[i * phrases + phrase];
        for (size_t i = 0; i < count; i++)
            if (quoted[i * phrases + phrase])
                ranking->files[i].signals[INDEX_BY_PHRASE] += 1 / (double)holders;
    }
}
