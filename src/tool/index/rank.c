#include "tool/index/rank.h"

#include "tool/index/meaning.h"
#include "tool/index/signals.h"

#include <math.h>

enum { FILES_READ_AGAIN = 50 };

/* A query's walk stays near its seeds; without a query it roams, to find what is central. */
static const double query_damping = 0.5, overview_damping = 0.85;
/* One shared phrase may be chance, however few other files have it. */
static const double phrases_for_half = 5;

/* bench/map_fit.py fits these; the results hardly move within a few tenths. */
const struct index_weight index_weights[INDEX_SIGNAL_COUNT] = {
    [INDEX_BY_TEXT] = {"text", 0.6},
    [INDEX_BY_TITLE] = {"title", 1.1},
    [INDEX_BY_CODE] = {"code", 1.1},
    [INDEX_BY_FILE_NAME] = {"file_name", 0.4},
    [INDEX_BY_DEFINITION] = {"definition", 1.1},
    [INDEX_BY_PATH] = {"path", 1.4},
    [INDEX_BY_FRAME] = {"frame", 1.8},
    [INDEX_BY_GRAPH] = {"graph", 1.5},
    [INDEX_BY_ROLE] = {"source", 2},
    [INDEX_BY_MEANING] = {"meaning", 1.5},
    [INDEX_BY_SYMBOLS] = {"symbols", 1.5},
    [INDEX_BY_PASSAGE] = {"passage", 1.2},
    [INDEX_BY_PHRASE] = {"phrase", 1.8},
};

static void scale_to_best(struct index_ranking *ranking, enum index_signal signal)
{
    double best = 0;
    for (size_t i = 0; i < ranking->count; i++)
        best = fmax(best, ranking->files[i].signals[signal]);
    for (size_t i = 0; i < ranking->count && best > 0; i++)
        ranking->files[i].signals[signal] /= best;
}

static double weighted_sum(const struct index_ranked *ranked, enum index_signal end)
{
    double sum = 0;
    for (enum index_signal signal = 0; signal < end; signal++)
        sum += index_weights[signal].value * ranked->signals[signal];
    return sum;
}

/* The seeds are what the query points at directly. */
static void signal_graph(struct index_ranking *ranking)
{
    AUTO_FREE double *seeds = xcalloc(ranking->count + 1, sizeof(*seeds));
    AUTO_FREE double *ranks = xcalloc(ranking->count + 1, sizeof(*ranks));
    double total = 0;
    for (size_t i = 0; i < ranking->count; i++)
        total += seeds[i] = expm1(weighted_sum(&ranking->files[i], INDEX_BY_GRAPH));
    for (size_t i = 0; i < ranking->count; i++)
        seeds[i] = total > 0 ? seeds[i] / total : 1 / (double)ranking->count;
    index_graph_rank(&ranking->graph, seeds, total > 0 ? query_damping : overview_damping, ranks);
    for (size_t i = 0; i < ranking->count; i++)
        ranking->files[i].signals[INDEX_BY_GRAPH] = log1p(ranks[i] * (double)ranking->count);
    scale_to_best(ranking, INDEX_BY_GRAPH);
}

static int compare_ranked(const void *left, const void *right)
{
    const struct index_ranked *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->file < b->file ? -1 : 1;
}

static void sort_first(struct index_ranking *ranking, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ranking->files[i].score = weighted_sum(&ranking->files[i], INDEX_SIGNAL_COUNT);
    qsort(ranking->files, count, sizeof(*ranking->files), compare_ranked);
}

static void rank_best_again(struct index_ranking *ranking)
{
    size_t best = ranking->count < FILES_READ_AGAIN ? ranking->count : FILES_READ_AGAIN;
    index_signal_passages(ranking, best);
    scale_to_best(ranking, INDEX_BY_PASSAGE);
    scale_to_best(ranking, INDEX_BY_SYMBOLS);
    for (size_t i = 0; i < best; i++) {
        double *phrases = &ranking->files[i].signals[INDEX_BY_PHRASE];
        *phrases /= *phrases + phrases_for_half;
    }
    sort_first(ranking, best);
}

int index_rank(const struct index *index, const struct index_settings *settings,
               const struct buf *query, struct index_ranking *out, struct error *err)
{
    AUTO_BUF stop_words = {0};
    if (index_read_query_file(settings->parsers, "stop-words.txt", &stop_words, err) < 0)
        return -1;
    out->count = index->count;
    out->files = xcalloc(index->count + 1, sizeof(*out->files));
    for (size_t i = 0; i < index->count; i++) {
        const struct index_file *file = out->files[i].file = &index->files[i];
        out->files[i].signals[INDEX_BY_ROLE] = file->role == INDEX_SOURCE;
    }
    index_clues_parse(query, &stop_words, &out->clues);
    index_graph_build(index, &out->graph);
    index_signal_text(out);
    index_signal_file_names(out);
    index_signal_definitions(out);
    index_signal_paths(out);
    for (enum index_signal signal = 0; signal <= INDEX_BY_DEFINITION; signal++)
        scale_to_best(out, signal);
    signal_graph(out);
    size_t missing =
        settings->query_vector && settings->vectors ? index_signal_meaning(out, settings) : 0;
    sort_first(out, out->count);
    if (out->clues.terms.count)
        rank_best_again(out);
    if (missing && settings->asks_texts)
        index_ask_for_texts(out, missing, settings->request);
    return 0;
}

void index_ranking_free(struct index_ranking *ranking)
{
    for (size_t i = 0; i < ranking->count; i++) {
        free(ranking->files[i].passages);
        free(ranking->files[i].meanings);
    }
    free(ranking->files);
    free(ranking->term_weights);
    index_clues_free(&ranking->clues);
    index_graph_free(&ranking->graph);
    *ranking = (struct index_ranking){0};
}
