#include "tool/index/signals.h"

#include "common/base/path.h"

#include <math.h>
#include <string.h>

static const double bm25_k1 = 1.2, bm25_b = 0.75, title_stress = 3, prose_stress = 0.3;

/* A file with one of these names stands for its folder. */
static const char folder_files[] = " __init__ index mod ";

struct hit {
    uint32_t file, term, count;
};

double index_stress(const struct index_clue *clue)
{
    return (1 + log(clue->count)) * (clue->in_title ? title_stress : 1);
}

double index_saturate(double count, double relative_length)
{
    return count / (count + bm25_k1 * (1 - bm25_b + bm25_b * relative_length));
}

static double rarity(size_t holders, size_t all)
{
    return log(1 + ((double)all - (double)holders + 0.5) / ((double)holders + 0.5));
}

void index_signal_text(struct index_ranking *ranking)
{
    const struct index_clue_set *terms = &ranking->clues.terms;
    AUTO_FREE size_t *holders = xcalloc(terms->count + 1, sizeof(*holders));
    AUTO_FREE struct hit *hits = NULL;
    size_t hit_count = 0;
    double usual_length = 0;
    for (size_t i = 0; i < ranking->count && terms->count; i++) {
        const struct index_record *record = &ranking->files[i].file->record;
        usual_length += (double)record->length / (double)ranking->count;
        for (uint32_t j = 0; j < record->term_count; j++) {
            uint32_t number = index_tally_get(&terms->numbers, record->terms[j].hash);
            if (!number)
                continue;
            holders[number - 1] += holders[number - 1] < ranking->count;
            *PUSH(hits, hit_count) = (struct hit){(uint32_t)i, number - 1, record->terms[j].value};
        }
    }
    ranking->term_weights = xcalloc(terms->count + 1, sizeof(*ranking->term_weights));
    for (size_t i = 0; i < terms->count; i++)
        ranking->term_weights[i] =
            index_stress(&terms->items[i]) * rarity(holders[i], ranking->count);
    for (const struct hit *hit = hits; hit_count--; hit++) {
        struct index_ranked *ranked = &ranking->files[hit->file];
        double worth = ranking->term_weights[hit->term] *
                       index_saturate(hit->count, ranked->file->record.length / usual_length);
        ranked->signals[INDEX_BY_TEXT] += worth;
        if (terms->items[hit->term].as_code)
            ranked->signals[INDEX_BY_CODE] +=
                ranking->term_weights[hit->term] * index_saturate(hit->count, 1);
        ranked->signals[INDEX_BY_TITLE] += terms->items[hit->term].in_title ? worth : 0;
    }
}

/* The length of the path without its extension, and without a name that only means the folder. */
static size_t module_length(const char *path)
{
    const char *name = path_name(path), *dot = strrchr(name, '.');
    size_t len = dot && dot > name ? (size_t)(dot - name) : strlen(name);
    if (name > path && index_is_listed(folder_files, name, len))
        return (size_t)(name - path) - 1;
    return (size_t)(name - path) + len;
}

/* Calls `visit` for each of the query's terms in a file's path, with how much of the path it is. */
static void visit_path_terms(const struct index_ranking *ranking, const char *path,
                             void (*visit)(void *data, uint32_t term, double share), void *data)
{
    const char *end = path + module_length(path), *name = memrchr(path, '/', (size_t)(end - path));
    uint32_t terms[INDEX_TERMS_MAX];
    struct index_word word;
    for (const char *at = path; index_next_word(&at, end, &word);) {
        size_t count = index_terms(word, terms);
        for (size_t i = 0; i < count; i++) {
            uint32_t number = index_tally_get(&ranking->clues.terms.numbers, terms[i]);
            if (number)
                visit(data, number - 1,
                      (!name || word.text > name ? 1 : 0.5) / sqrt((double)count));
        }
    }
}

struct path_terms {
    double *worth; /* first, how many paths hold each term */
    double total;
};

static void count_path_term(void *data, uint32_t term, double share)
{
    (void)share;
    ((struct path_terms *)data)->worth[term]++;
}

static void score_path_term(void *data, uint32_t term, double share)
{
    struct path_terms *terms = data;
    terms->total += terms->worth[term] * share;
}

void index_signal_file_names(struct index_ranking *ranking)
{
    const struct index_clue_set *clues = &ranking->clues.terms;
    AUTO_FREE double *worth = xcalloc(clues->count + 1, sizeof(*worth));
    struct path_terms terms = {worth};
    for (size_t i = 0; i < ranking->count; i++)
        visit_path_terms(ranking, ranking->files[i].file->name, count_path_term, &terms);
    for (size_t i = 0; i < clues->count; i++)
        worth[i] = index_stress(&clues->items[i]) *
                   rarity((size_t)fmin(worth[i], (double)ranking->count), ranking->count);
    for (size_t i = 0; i < ranking->count; i++) {
        terms.total = 0;
        visit_path_terms(ranking, ranking->files[i].file->name, score_path_term, &terms);
        ranking->files[i].signals[INDEX_BY_FILE_NAME] = terms.total;
    }
}

void index_signal_definitions(struct index_ranking *ranking)
{
    const struct index_graph *graph = &ranking->graph;
    const struct index_clue_set *names = &ranking->clues.names;
    AUTO_FREE double *worth = xcalloc(graph->name_count + 1, sizeof(*worth));
    for (size_t i = 0; i < names->numbers.cap; i++) {
        struct index_count slot = names->numbers.slots[i];
        const struct index_name *name = slot.hash ? index_graph_name(graph, slot.hash) : NULL;
        if (!name)
            continue;
        const struct index_clue *clue = &names->items[slot.value - 1];
        worth[name - graph->names] = index_stress(clue) * (clue->as_code ? 1 : prose_stress) *
                                     rarity(name->users, ranking->count + 1);
    }
    const struct index_edges *edges = &graph->definitions;
    for (size_t file = 0; file < ranking->count; file++)
        for (size_t i = edges->starts[file]; i < edges->starts[file + 1]; i++)
            ranking->files[file].signals[INDEX_BY_DEFINITION] +=
                worth[edges->items[i].name] * edges->items[i].share;
}

struct module {
    struct index_path_clue path;
    uint32_t extension;
};

/* How many of the module's last parts the clue has in a row; the extension counts as one. A later
 * run beats an earlier one, since "a.b.c" is more about c than about the package a.b. */
static size_t agreement(const struct module *module, const struct index_path_clue *clue,
                        bool *names_file)
{
    const struct index_path_clue *path = &module->path;
    for (size_t end = clue->count; end && path->count; end--) {
        size_t run = 0;
        while (run < end && run < path->count &&
               clue->parts[end - 1 - run] == path->parts[path->count - 1 - run])
            run++;
        *names_file = end < clue->count && clue->parts[end] == module->extension;
        if (run && run + *names_file > 1)
            return end * 2 * INDEX_PATH_PARTS_MAX + run + *names_file;
    }
    return 0;
}

struct mention {
    size_t file;
    double share;
    size_t frame; /* its number among the frames, or 0 */
};

/* Shares one clue among the files that agree best with it. Returns whether it is a frame. */
static bool add_mentions(const struct module *modules, size_t count,
                         const struct index_path_clue *clue, size_t frame,
                         struct mention **mentions, size_t *mention_count)
{
    size_t best = 0, ties = 0;
    bool names_file = false, is_frame = false;
    for (size_t i = 0; i < count; i++) {
        size_t found = agreement(&modules[i], clue, &names_file);
        ties = found > best ? 1 : ties + (found == best);
        best = found > best ? found : best;
    }
    for (size_t i = 0; i < count && best; i++) {
        if (agreement(&modules[i], clue, &names_file) != best)
            continue;
        is_frame = clue->is_frame && names_file;
        *PUSH(*mentions, *mention_count) =
            (struct mention){i, (names_file ? 1 : 0.5) / (double)ties, is_frame ? frame : 0};
    }
    return is_frame;
}

void index_signal_paths(struct index_ranking *ranking)
{
    const struct index_clues *clues = &ranking->clues;
    AUTO_FREE struct module *modules = xcalloc(ranking->count + 1, sizeof(*modules));
    for (size_t i = 0; i < ranking->count && clues->path_count; i++) {
        const char *name = ranking->files[i].file->name, *extension = index_extension(name);
        index_split_path(name, module_length(name), &modules[i].path);
        modules[i].extension = index_name_hash(extension, strlen(extension));
    }
    AUTO_FREE struct mention *mentions = NULL;
    size_t count = 0, frames = 0;
    for (size_t i = 0; i < clues->path_count; i++)
        frames +=
            add_mentions(modules, ranking->count, &clues->paths[i], frames + 1, &mentions, &count);
    for (const struct mention *mention = mentions; count--; mention++) {
        struct index_ranked *ranked = &ranking->files[mention->file];
        const struct index_language *language = index_language_of(ranked->file->name, NULL);
        size_t depth =
            language && language->like_python ? frames + 1 - mention->frame : mention->frame;
        double *signal = &ranked->signals[mention->frame ? INDEX_BY_FRAME : INDEX_BY_PATH];
        *signal = fmax(*signal, mention->share / (mention->frame ? sqrt((double)depth) : 1));
    }
}
