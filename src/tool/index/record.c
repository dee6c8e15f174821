#include "tool/index/record.h"

#include "common/base/table.h"
#include "common/base/text.h"
#include "common/wire/retrieval.h"

#include <string.h>

enum { NESTING_MAX = 16 };

struct header {
    uint32_t symbol_count, term_count, reference_count, length;
};

struct builder {
    const struct buf *text;
    const struct index_language *language;
    struct files_lines lines;
    struct index_symbol *symbols;
    size_t count;
    struct buf strings;
};

/* What holds a definition comes before it. */
static int compare_definitions(const void *left, const void *right)
{
    const struct index_definition *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end > b->end ? -1 : 1;
    if (a->name.text != b->name.text)
        return a->name.text < b->name.text ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return (a->body > b->body) - (a->body < b->body);
}

static uint32_t end_string(struct buf *strings)
{
    buf_add_char(strings, '\0');
    return (uint32_t)strings->len;
}

static void add_symbol(struct builder *builder, const struct index_definition *definition,
                       uint32_t parent)
{
    struct buf *strings = &builder->strings;
    const char *last = builder->text->data + definition->end - 1;
    const char *body = builder->text->data + definition->body;
    bool constant = definition->kind == INDEX_VARIABLE && !index_has_small_letter(definition->name);
    struct index_symbol symbol = {
        .name = end_string(strings),
        .hash = index_name_hash(definition->name.text, definition->name.len),
        .line = (uint32_t)files_lines_index(&builder->lines, definition->name.text) + 1,
        .last_line = (uint32_t)files_lines_index(&builder->lines, last) + 1,
        .body_line = (uint32_t)files_lines_index(&builder->lines, body < last ? body : last) + 1,
        .parent = parent,
        .kind = constant ? INDEX_CONSTANT : definition->kind,
    };
    buf_add(strings, definition->name.text, definition->name.len);
    symbol.signature = end_string(strings);
    index_add_signature(strings, builder->text, builder->language, definition);
    symbol.doc = end_string(strings);
    index_add_doc(strings, builder->text, builder->language, definition);
    *PUSH(builder->symbols, builder->count) = symbol;
}

/* In C++, `void f() LOCKS_EXCLUDED(lock);` parses as two prototypes. */
static bool is_macro_call(const struct index_definition *definition)
{
    struct index_word name = definition->name;
    return definition->kind == INDEX_PROTOTYPE && !index_has_small_letter(name) &&
           memchr(name.text, '_', name.len);
}

/* What is defined inside a function is part of its body, and is left out. */
static void add_symbols(struct builder *builder, struct index_outline *outline)
{
    struct {
        const struct index_definition *definition;
        uint32_t number;
    } open[NESTING_MAX];
    size_t depth = 0;
    if (!outline->count)
        return;
    files_lines_split(builder->text->data, builder->text->len, &builder->lines);
    qsort(outline->definitions, outline->count, sizeof(*outline->definitions), compare_definitions);
    for (size_t i = 0; i < outline->count; i++) {
        const struct index_definition *definition = &outline->definitions[i];
        if ((i && definition[-1].name.text == definition->name.text) ||
            definition->name.len > INDEX_NAME_MAX || is_macro_call(definition))
            continue;
        while (depth && (open[depth - 1].definition->end <= definition->start ||
                         (open[depth - 1].definition->start == definition->start &&
                          open[depth - 1].definition->end == definition->end)))
            depth--;
        if (depth == NESTING_MAX || (depth && open[depth - 1].definition->kind == INDEX_FUNCTION))
            continue;
        if (definition->name.len)
            add_symbol(builder, definition, depth ? open[depth - 1].number : 0);
        open[depth].definition = definition;
        open[depth++].number = (uint32_t)builder->count;
    }
}

void index_add_embedded_text(struct buf *out, const struct index_record *record,
                             const struct index_symbol *symbol, const struct files_lines *lines)
{
    AUTO_BUF flat = {0};
    if (symbol->parent)
        buf_printf(&flat, "%s: ", record->strings + record->symbols[symbol->parent - 1].name);
    size_t start = flat.len;
    for (size_t i = symbol->line - 1;
         i < symbol->last_line && i < lines->count && flat.len < RETRIEVAL_TEXT_MAX; i++) {
        struct files_line line = files_line_trim(lines->items[i]);
        text_add_utf8(&flat, line.text, text_utf8_cut(line.text, line.len, RETRIEVAL_TEXT_MAX));
        buf_add_str(&flat, line.len ? " " : "");
    }
    /* A docstring is in the text already, unlike a comment above it. */
    const char *doc = record->strings + symbol->doc;
    AUTO_BUF whole = {0};
    if (*doc && !memmem(buf_str(&flat) + start, flat.len - start, doc, strlen(doc) / 2))
        buf_printf(&whole, "%s. ", doc);
    buf_add(&whole, buf_str(&flat), flat.len);
    buf_add(out, buf_str(&whole), text_utf8_cut(buf_str(&whole), whole.len, RETRIEVAL_TEXT_MAX));
}

static void add_text_keys(struct builder *builder)
{
    struct index_record record = {.symbols = builder->symbols, .strings = builder->strings.data};
    for (size_t i = 0; i < builder->count; i++) {
        struct index_symbol *symbol = &builder->symbols[i];
        if (symbol->kind > INDEX_CLASS)
            continue;
        AUTO_BUF text = {0};
        index_add_embedded_text(&text, &record, symbol, &builder->lines);
        uint64_t key = hash_bytes(buf_str(&text), text.len);
        memcpy(symbol->text_key, &key, sizeof(key));
    }
}

static uint32_t count_terms(const struct buf *text, struct index_outline *outline,
                            struct index_tally *terms)
{
    uint32_t length = 0, found[INDEX_TERMS_MAX];
    struct index_word word;
    for (const char *at = buf_str(text), *end = at + text->len; index_next_word(&at, end, &word);) {
        for (size_t i = index_terms(word, found); i--; length++)
            ++*index_tally_at(terms, found[i]);
        if (!outline->has_references)
            ++*index_tally_at(&outline->references, index_name_hash(word.text, word.len));
    }
    return length;
}

static void add_counts(struct buf *out, const struct index_tally *tally)
{
    for (size_t i = 0; i < tally->cap; i++)
        if (tally->slots[i].hash)
            buf_add(out, &tally->slots[i], sizeof(tally->slots[i]));
}

void index_record_build(const struct buf *text, const struct index_language *language,
                        struct index_outline *outline, struct buf *out)
{
    struct builder builder = {text, language};
    index_add_imports(&builder.strings, outline);
    add_symbols(&builder, outline);
    while (end_string(&builder.strings) % 4)
        ;
    add_text_keys(&builder);
    AUTO_TALLY terms = {0};
    uint32_t length = count_terms(text, outline, &terms);
    struct header header = {(uint32_t)builder.count, (uint32_t)terms.len,
                            (uint32_t)outline->references.len, length};
    buf_add(out, &header, sizeof(header));
    buf_add(out, builder.symbols, builder.count * sizeof(*builder.symbols));
    add_counts(out, &terms);
    add_counts(out, &outline->references);
    buf_add(out, builder.strings.data, builder.strings.len);
    files_lines_free(&builder.lines);
    free(builder.symbols);
    buf_free(&builder.strings);
}

static bool is_string(const char *strings, size_t size, uint32_t offset)
{
    return offset < size && strnlen(strings + offset, INDEX_STRING_MAX + 1) <= INDEX_STRING_MAX;
}

static bool are_symbols(const struct index_record *record, size_t strings_size)
{
    for (uint32_t i = 0; i < record->symbol_count; i++) {
        const struct index_symbol *symbol = &record->symbols[i];
        if (!is_string(record->strings, strings_size, symbol->name) ||
            !is_string(record->strings, strings_size, symbol->signature) ||
            !is_string(record->strings, strings_size, symbol->doc) || symbol->parent > i ||
            !symbol->hash || symbol->kind >= INDEX_KIND_COUNT)
            return false;
        for (int depth = 1; symbol->parent; symbol = &record->symbols[symbol->parent - 1])
            if (++depth > NESTING_MAX)
                return false;
    }
    return true;
}

bool index_record_open(const char *block, size_t size, struct index_record *out)
{
    if (size <= sizeof(struct header) || block[size - 1])
        return false;
    const struct header *header = (const void *)block;
    uint64_t fixed = sizeof(*header) + (uint64_t)header->symbol_count * sizeof(*out->symbols) +
                     ((uint64_t)header->term_count + header->reference_count) * sizeof(*out->terms);
    if (fixed >= size || header->length < header->term_count)
        return false;
    const struct index_symbol *symbols = (const void *)(header + 1);
    const struct index_count *terms = (const void *)(symbols + header->symbol_count);
    struct index_record record = {
        symbols,
        terms,
        terms + header->term_count,
        block + fixed,
        header->symbol_count,
        header->term_count,
        header->reference_count,
        header->length,
    };
    if (!is_string(record.strings, size - fixed, 0) || !are_symbols(&record, size - fixed))
        return false;
    *out = record;
    return true;
}
