#include "tool/index/order.h"

#include <math.h>

/* How much faster the room that a file gets falls than its rank grows. */
static const double steepness = 1.3;

/* First what the query names, then what it matches, then what the files around it lean on. */
double index_symbol_score(const struct index_ranking *ranking, const struct index_ranked *ranked,
                          uint32_t index)
{
    const struct index_symbol *symbol = &ranked->file->record.symbols[index];
    const struct index_clue *clue = index_clue_find(&ranking->clues.names, symbol->hash);
    const struct index_name *name = index_graph_name(&ranking->graph, symbol->hash);
    double definers = name ? name->definers : 1, flow = name ? name->rank / definers : 0;
    double score = ranked->passages ? ranked->passages[index] : 0;
    if (ranked->meanings && !isnan(ranked->meanings[index]))
        score += (1 + score) * ranked->meanings[index];
    if (clue && clue->as_code)
        score = (1 + score) * (1 + 2 / sqrt(definers));
    return (score + flow) * (symbol->kind >= INDEX_CONSTANT && !clue ? 0.5 : 1);
}

double index_lateness(size_t file_rank, double place)
{
    return pow((double)file_rank + 2, steepness) * (place + 2);
}

static int compare_choices(const void *left, const void *right)
{
    const struct index_choice *a = left, *b = right;
    if (a->lateness != b->lateness)
        return a->lateness < b->lateness ? -1 : 1;
    if (a->ranked != b->ranked)
        return a->ranked < b->ranked ? -1 : 1;
    return a->symbol < b->symbol ? -1 : 1;
}

struct index_choice *index_best_symbols(const struct index_ranking *ranking,
                                        enum index_kind last_kind, size_t *count)
{
    struct index_choice *all = NULL;
    size_t found = 0;
    /* Once so many files have offered their best, no later file can get in. */
    for (size_t rank = 0, offers = 0; rank < ranking->count && offers < *count; rank++) {
        const struct index_ranked *ranked = &ranking->files[rank];
        const struct index_record *record = &ranked->file->record;
        size_t first = found;
        for (uint32_t i = 0; i < record->symbol_count; i++)
            if (record->symbols[i].kind <= last_kind)
                *PUSH(all, found) = (struct index_choice){ranked, &record->symbols[i],
                                                          -index_symbol_score(ranking, ranked, i)};
        if (found == first)
            continue;
        offers++;
        qsort(all + first, found - first, sizeof(*all), compare_choices);
        for (size_t i = first; i < found; i++)
            all[i].lateness = index_lateness(rank, (double)(i - first));
    }
    if (found)
        qsort(all, found, sizeof(*all), compare_choices);
    *count = found < *count ? found : *count;
    return all;
}
