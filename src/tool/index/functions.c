/* `cordon-tool functions`: where functions lie, for a program to read. */
#include "common/base/fd.h"
#include "common/base/text.h"
#include "tool/files/document.h"
#include "tool/index/isolate.h"
#include "tool/index/order.h"
#include "tool/index/tools.h"
#include "tool/index/tree.h"

enum { BEST = 20, FUNCTIONS_MAX = 2000 };

struct listing {
    cJSON *items;
    struct index_parsers *parsers; /* NULL unless statements are wanted */
    const struct index_file *parsed;
    struct buf statements; /* of that file */
};

static void listing_free(struct listing *listing)
{
    json_free(&listing->items);
    buf_free(&listing->statements);
}

static void find_statements(void *data, int fd)
{
    const struct listing *listing = data;
    AUTO_BUF text = {0};
    AUTO_BUF lines = {0};
    if (files_read_regular(listing->parsed->path, INDEX_SOURCE_MAX, &text) < 0)
        return;
    files_decode(&text);
    const struct index_language *language = index_language_of(listing->parsed->path, &text);
    index_time_parser(true);
    if (language && index_tree_statements(listing->parsers, language, &text, &lines))
        fd_write_all(fd, lines.data, lines.len);
}

static void add_statements(struct listing *listing, const struct index_file *file,
                           const struct index_symbol *symbol, cJSON *list)
{
    if (listing->parsed != file) {
        listing->parsed = file;
        buf_truncate(&listing->statements, 0);
        index_isolate(1, find_statements, listing, &listing->statements);
    }
    const uint32_t *lines = (const void *)listing->statements.data;
    for (size_t i = 0; i < listing->statements.len / sizeof(*lines); i++)
        if (lines[i] > symbol->line && lines[i] <= symbol->last_line)
            json_add_int(list, NULL, lines[i]);
}

static bool ends_with_path(const char *path, const char *end)
{
    size_t len = strlen(path), end_len = strlen(end);
    return text_ends_with(path, end) && (len == end_len || path[len - end_len - 1] == '/');
}

static bool has_path(const cJSON *paths, const char *name)
{
    const cJSON *item;
    cJSON_ArrayForEach(item, paths)
        if (cJSON_IsString(item) &&
            (ends_with_path(name, item->valuestring) || ends_with_path(item->valuestring, name)))
            return true;
    return false;
}

static const struct index_symbol *parent_of(const struct index_file *file,
                                            const struct index_symbol *symbol)
{
    return symbol->parent ? &file->record.symbols[symbol->parent - 1] : NULL;
}

static cJSON *add_function(struct listing *listing, const struct index_file *file,
                           const struct index_symbol *symbol)
{
    const struct index_language *language = index_language_of(file->name, NULL);
    const struct index_symbol *parent = parent_of(file, symbol);
    cJSON *item = json_add(listing->items, NULL, cJSON_CreateObject());
    json_add_path(item, "path", file->name);
    json_add_string(item, "language", language ? language->name : index_extension(file->name));
    json_add_bool(item, "test", file->role == INDEX_TEST);
    json_add_string(item, "name", file->record.strings + symbol->name);
    json_add_string(item, "parent", parent ? file->record.strings + parent->name : NULL);
    json_add_int(item, "line", symbol->line);
    json_add_int(item, "body_line", symbol->body_line);
    json_add_int(item, "last_line", symbol->last_line);
    if (listing->parsers)
        add_statements(listing, file, symbol, json_add(item, "statements", cJSON_CreateArray()));
    return item;
}

static bool is_chosen(const struct index_choice *best, size_t count,
                      const struct index_symbol *symbol, const struct index_file *file)
{
    for (size_t i = 0; i < count; i++)
        if (best[i].symbol == symbol && best[i].ranked->file == file)
            return true;
    return false;
}

static void add_named(const struct index *index, const cJSON *request,
                      const struct index_choice *best, size_t best_count, struct listing *listing)
{
    AUTO_TALLY names = {0};
    const cJSON *item;
    cJSON_ArrayForEach(item, json_get(request, "names"))
        if (cJSON_IsString(item))
            ++*index_tally_at(&names,
                              index_name_hash(item->valuestring, strlen(item->valuestring)));
    size_t count = best_count;
    FOR_EACH(file, index->files, index->count) {
        bool whole = has_path(json_get(request, "paths"), file->name);
        for (uint32_t i = 0; i < file->record.symbol_count && count < FUNCTIONS_MAX; i++) {
            const struct index_symbol *symbol = &file->record.symbols[i];
            const struct index_symbol *parent = parent_of(file, symbol);
            bool wanted = whole || index_tally_get(&names, symbol->hash) ||
                          (parent && index_tally_get(&names, parent->hash));
            if (symbol->kind != INDEX_FUNCTION || !wanted ||
                is_chosen(best, best_count, symbol, file))
                continue;
            add_function(listing, file, symbol);
            count++;
        }
    }
}

int index_functions(const struct files_context *context, const struct buf *input, struct buf *out,
                    struct error *err)
{
    AUTO_JSON *request = NULL;
    if (json_parse(buf_str(input), input->len, 0, &request, err) < 0)
        return -1;
    AUTO_BUF query = {0};
    AUTO_INDEX index = {0};
    AUTO_RANKING ranking = {0};
    buf_add_str(&query, json_get_string(request, "query") ?: "");
    index_build(context->root, context->data, &index);
    if (query.len && index_rank(&index, context->data, &query, &ranking, err) < 0)
        return -1;

    size_t count = BEST;
    AUTO_FREE struct index_choice *best = index_best_symbols(&ranking, INDEX_FUNCTION, &count);
    const struct index_settings *settings = context->data;
    CLEANUP(listing_free)
    struct listing listing = {cJSON_CreateArray(), json_get_bool(request, "statements", false)
                                                       ? settings->parsers
                                                       : NULL};
    for (size_t i = 0; i < count; i++)
        json_add_int(add_function(&listing, best[i].ranked->file, best[i].symbol), "rank",
                     (int64_t)i + 1);
    add_named(&index, request, best, count, &listing);
    json_print(out, listing.items);
    buf_add_char(out, '\n');
    return 0;
}
