#include "tool/index/graph.h"

#include <math.h>
#include <string.h>

enum { ROUNDS_MAX = 50 };
static const double tolerance = 1e-3;
/* Source does not call into tests or examples, though they may define the same names. */
static const float outside_share = 0.02F;

static void add_definitions(const struct index *index, struct index_graph *graph)
{
    struct index_edges *edges = &graph->definitions;
    for (size_t i = 0; i < index->count; i++) {
        const struct index_record *record = &index->files[i].record;
        for (uint32_t j = 0; j < record->symbol_count; j++) {
            const struct index_symbol *symbol = &record->symbols[j];
            if (symbol->kind == INDEX_MODULE)
                continue;
            uint32_t *number = index_tally_at(&graph->numbers, symbol->hash);
            if (!*number) {
                (void)PUSH(graph->names, graph->name_count);
                *number = (uint32_t)graph->name_count;
            }
            struct index_name *name = &graph->names[*number - 1];
            if (name->definers && name->last_definer == i)
                continue;
            name->last_definer = (uint32_t)i;
            name->definers++;
            *PUSH(edges->items, edges->count) = (struct index_edge){
                *number - 1, index->files[i].role == INDEX_SOURCE ? 1 : outside_share};
        }
        edges->starts[i + 1] = edges->count;
    }
    AUTO_FREE float *totals = xcalloc(graph->name_count + 1, sizeof(*totals));
    for (size_t i = 0; i < edges->count; i++)
        totals[edges->items[i].name] += edges->items[i].share;
    for (size_t i = 0; i < edges->count; i++)
        edges->items[i].share /= fmaxf(totals[edges->items[i].name], outside_share);
}

/* A name that many files define, such as "get", says little about which is meant; and one that
 * many files use says little about any of them. */
static void weigh_uses(struct index_graph *graph)
{
    AUTO_FREE float *worth = xcalloc(graph->name_count + 1, sizeof(*worth));
    for (size_t i = 0; i < graph->name_count; i++)
        worth[i] = logf(1 + (float)graph->file_count / (float)(1 + graph->names[i].users)) /
                   sqrtf((float)graph->names[i].definers);
    struct index_edges *edges = &graph->uses;
    for (size_t file = 0; file < graph->file_count; file++) {
        float total = 0;
        for (size_t i = edges->starts[file]; i < edges->starts[file + 1]; i++)
            total += edges->items[i].share *= worth[edges->items[i].name];
        for (size_t i = edges->starts[file]; i < edges->starts[file + 1]; i++)
            edges->items[i].share /= total;
    }
}

void index_graph_build(const struct index *index, struct index_graph *out)
{
    out->file_count = index->count;
    out->uses.starts = xcalloc(index->count + 1, sizeof(size_t));
    out->definitions.starts = xcalloc(index->count + 1, sizeof(size_t));
    add_definitions(index, out);
    for (size_t i = 0; i < index->count; i++) {
        const struct index_record *record = &index->files[i].record;
        for (uint32_t j = 0; j < record->reference_count; j++) {
            struct index_count reference = record->references[j];
            uint32_t number = index_tally_get(&out->numbers, reference.hash);
            if (!number || !reference.value)
                continue;
            out->names[number - 1].users += out->names[number - 1].users < index->count;
            *PUSH(out->uses.items, out->uses.count) =
                (struct index_edge){number - 1, sqrtf((float)reference.value)};
        }
        out->uses.starts[i + 1] = out->uses.count;
    }
    weigh_uses(out);
}

void index_graph_free(struct index_graph *graph)
{
    index_tally_free(&graph->numbers);
    free(graph->names);
    free(graph->uses.items);
    free(graph->uses.starts);
    free(graph->definitions.items);
    free(graph->definitions.starts);
    *graph = (struct index_graph){0};
}

const struct index_name *index_graph_name(const struct index_graph *graph, uint32_t hash)
{
    uint32_t number = index_tally_get(&graph->numbers, hash);
    return number ? &graph->names[number - 1] : NULL;
}

/* One step of the walk. Returns how much the ranks moved. */
static double step(struct index_graph *graph, const double *seeds, double damping, double *ranks)
{
    const struct index_edges *uses = &graph->uses, *definitions = &graph->definitions;
    double restarting = 1, moved = 0;
    for (size_t i = 0; i < graph->name_count; i++)
        graph->names[i].rank = 0;
    for (size_t file = 0; file < graph->file_count; file++) {
        double leaving = damping * ranks[file];
        restarting -= uses->starts[file] < uses->starts[file + 1] ? leaving : 0;
        for (size_t i = uses->starts[file]; i < uses->starts[file + 1]; i++)
            graph->names[uses->items[i].name].rank += leaving * uses->items[i].share;
    }
    for (size_t file = 0; file < graph->file_count; file++) {
        double rank = restarting * seeds[file];
        for (size_t i = definitions->starts[file]; i < definitions->starts[file + 1]; i++)
            rank += graph->names[definitions->items[i].name].rank * definitions->items[i].share;
        moved += fabs(rank - ranks[file]);
        ranks[file] = rank;
    }
    return moved;
}

void index_graph_rank(struct index_graph *graph, const double *seeds, double damping, double *ranks)
{
    memcpy(ranks, seeds, graph->file_count * sizeof(*ranks));
    for (int round = 0; round < ROUNDS_MAX; round++)
        if (step(graph, seeds, damping, ranks) < tolerance)
            break;
}
