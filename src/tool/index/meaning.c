#include "tool/index/meaning.h"

#include "common/base/fd.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/wire/retrieval.h"
#include "tool/files/document.h"
#include "tool/index/order.h"
#include "tool/index/tree.h"

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CANDIDATES = 300, READ_AT_ONCE = 256 };

struct slot {
    uint64_t key; /* 0 in an empty one */
    float similarity;
};

struct similarities {
    struct slot *slots;
    size_t count;
};

static struct slot *slot_of(const struct similarities *table, uint64_t key)
{
    size_t at = key % table->count;
    while (table->slots[at].key && table->slots[at].key != key)
        at = (at + 1) % table->count;
    return &table->slots[at];
}

/* NULL unless the digits spell a whole vector. */
static struct retrieval_vector *parse_vector(const char *digits)
{
    size_t size = strlen(digits) / 2;
    AUTO_FREE struct retrieval_vector *vector = xcalloc(1, size + sizeof(*vector));
    for (size_t i = 0; i < size; i++)
        ((char *)vector)[i] = (char)strtol((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    return size == retrieval_vector_size(vector->dimension) ? TAKE(vector) : NULL;
}

/* The file is read piece by piece, so that memory does not grow with the dimension. */
static void compare_all(const struct index_settings *settings, struct similarities *out)
{
    AUTO_FREE struct retrieval_vector *query = parse_vector(settings->query_vector);
    AUTO_FD fd = open(settings->vectors, O_RDONLY | O_CLOEXEC);
    struct stat st = {0};
    size_t size = query ? retrieval_vector_size(query->dimension) : 0;
    size_t count = size && fstat(fd, &st) == 0 ? (size_t)st.st_size / size : 0;
    AUTO_FREE char *piece = xcalloc(READ_AT_ONCE, size + 1);
    out->count = 2 * count + 1;
    out->slots = xcalloc(out->count, sizeof(*out->slots));
    for (size_t i = 0; i < count; i++) {
        if (i % READ_AT_ONCE == 0 && pread(fd, piece, READ_AT_ONCE * size, (off_t)(i * size)) < 0)
            return;
        const struct retrieval_vector *vector = (const void *)(piece + i % READ_AT_ONCE * size);
        float similarity = retrieval_similarity(query, vector);
        if (vector->dimension == query->dimension && isfinite(similarity))
            *slot_of(out, vector->key) = (struct slot){vector->key, similarity};
    }
}

/* Models differ in how alike they find unrelated texts, so 0 is the mean, and 1 the best. */
static void scale(struct index_ranking *ranking, double mean, double best)
{
    FOR_EACH(at, ranking->files, ranking->count) {
        for (uint32_t i = 0; i < at->file->record.symbol_count; i++) {
            if (isnan(at->meanings[i]))
                continue;
            at->meanings[i] =
                best > mean ? (float)fmax(0, (at->meanings[i] - mean) / (best - mean)) : 0;
            at->signals[INDEX_BY_MEANING] = fmax(at->signals[INDEX_BY_MEANING], at->meanings[i]);
        }
    }
}

size_t index_signal_meaning(struct index_ranking *ranking, const struct index_settings *settings)
{
    struct similarities table;
    compare_all(settings, &table);
    size_t found = 0, missing = 0;
    double sum = 0, best = -1;
    FOR_EACH(at, ranking->files, ranking->count) {
        const struct index_record *record = &at->file->record;
        at->meanings = xcalloc(record->symbol_count + 1, sizeof(*at->meanings));
        for (uint32_t i = 0; i < record->symbol_count; i++) {
            uint64_t key;
            memcpy(&key, record->symbols[i].text_key, sizeof(key));
            const struct slot *slot = slot_of(&table, key);
            at->meanings[i] = slot->key ? slot->similarity : NAN;
            missing += key && !slot->key;
            found += slot->key != 0;
            sum += slot->key ? slot->similarity : 0;
            best = fmax(best, at->meanings[i]);
        }
    }
    free(table.slots);
    scale(ranking, found ? sum / (double)found : 0, best);
    return missing;
}

struct source {
    struct buf text;
    struct files_lines lines;
};

static void add_text(const struct index_choice *choice, struct table *sources, struct buf *out)
{
    const char *path = choice->ranked->file->path;
    struct table_slot *slot = table_slot(sources, path, strlen(path));
    struct source *source = slot->value;
    if (!source) {
        slot->value = source = xcalloc(1, sizeof(*source));
        if (files_read_regular(path, INDEX_SOURCE_MAX, &source->text) < 0)
            buf_truncate(&source->text, 0);
        files_decode(&source->text);
        files_lines_split(buf_str(&source->text), source->text.len, &source->lines);
    }
    index_add_embedded_text(out, &choice->ranked->file->record, choice->symbol, &source->lines);
}

void index_ask_for_texts(const struct index_ranking *ranking, size_t missing, struct buf *out)
{
    size_t count = SIZE_MAX, candidates = 0;
    AUTO_FREE struct index_choice *best = index_best_symbols(ranking, INDEX_CLASS, &count);
    AUTO_JSON *request = cJSON_CreateObject();
    cJSON *texts = json_add(request, "texts", cJSON_CreateArray());
    AUTO_TABLE sources = {0};
    AUTO_TABLE asked = {0};
    for (size_t i = 0; i < count && asked.len < RETRIEVAL_TEXTS_MAX; i++) {
        const struct index_ranked *ranked = best[i].ranked;
        AUTO_BUF text = {0};
        if (!isnan(ranked->meanings[best[i].symbol - ranked->file->record.symbols]))
            continue;
        add_text(&best[i], &sources, &text);
        /* A file that has changed since its record was made would be asked for again and again. */
        uint64_t key = hash_bytes(buf_str(&text), text.len);
        if (memcmp(&key, best[i].symbol->text_key, sizeof(key)) != 0 ||
            table_has(&asked, text.data))
            continue;
        table_put(&asked, text.data, NULL);
        json_add_string(texts, NULL, text.data);
        candidates += i < CANDIDATES;
    }
    json_add_int(request, "candidates", (int64_t)candidates);
    json_add_int(request, "missing", (int64_t)missing);
    if (asked.len)
        json_print(out, request);
    for (size_t i = 0; i < sources.cap; i++) {
        AUTO_FREE struct source *source = sources.slots[i].value;
        if (source) {
            buf_free(&source->text);
            files_lines_free(&source->lines);
        }
    }
}
