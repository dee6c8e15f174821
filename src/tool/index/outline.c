#include "tool/index/outline.h"

#include "common/base/table.h"
#include "common/base/text.h"
#include "tool/files/lines.h"

#include <ctype.h>

enum {
    SIGNATURE_MAX = 200,
    VALUE_MAX = 24,
    DOC_MAX = 64,
    IMPORTS_MAX = 160,
    /* How far any of them is looked for. */
    REACH = 4000,
};

void index_outline_free(struct index_outline *outline)
{
    free(outline->definitions);
    free(outline->imports);
    index_tally_free(&outline->references);
    *outline = (struct index_outline){0};
}

static bool is_one_of(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

static void add_cut(struct buf *out, const char *text, size_t len, size_t max)
{
    size_t kept = text_utf8_cut(text, len, max);
    /* A word that is cut in two tells nothing. */
    const char *space = kept < len ? memrchr(text + kept / 2, ' ', kept - kept / 2) : NULL;
    text_add_printable(out, text, space ? (size_t)(space - text) : kept);
    buf_add_str(out, kept < len ? "..." : "");
}

static void trim_end(struct buf *text, const char *set)
{
    while (text->len && is_one_of(text->data[text->len - 1], set))
        buf_truncate(text, text->len - 1);
}

/* The end of the comment that starts here, or NULL if none does. */
static const char *skip_comment(const char *at, const char *end, const char *mark)
{
    const char *close = NULL;
    if (mark && text_after(at, mark))
        close = memchr(at, '\n', (size_t)(end - at));
    else if (mark && *mark == '/' && text_after(at, "/*"))
        close = (close = memmem(at, (size_t)(end - at), "*/", 2)) ? close + 2 : NULL;
    else
        return NULL;
    return close ? close : end;
}

/* What follows the string literal that starts at `at` and ends on its line; else `at` + 1. */
static const char *skip_literal(const char *at, const char *end)
{
    for (const char *next = at + 1; is_one_of(*at, "\"'") && next < end; next++) {
        if (*next == *at)
            return next + 1;
        next += *next == '\\' && next + 1 < end;
        if (!*next || *next == '\n')
            break;
    }
    return at + 1;
}

/* Joins the lines, and leaves out comments and what stands in braces. */
static void add_flat(struct buf *out, const char *at, const char *end, const char *comment)
{
    bool space = true;
    for (int braces = 0; at < end && out->len <= SIGNATURE_MAX;) {
        const char *after = space ? skip_comment(at, end, comment) : NULL;
        const char *piece = at;
        char byte = after ? ' ' : *at;
        at = after ? after : skip_literal(at, end);
        if (isspace((unsigned char)byte) || !byte || (byte == '\\' && is_one_of(*at, "\r\n"))) {
            space = true;
            continue;
        }
        if (braces) {
            braces += (byte == '{') - (byte == '}');
            buf_add_str(out, braces ? "" : "...}");
            space = false;
            continue;
        }
        if (space && is_one_of(byte, ")]"))
            trim_end(out, ",");
        else if (space && out->len && !is_one_of(out->data[out->len - 1], "(["))
            buf_add_char(out, ' ');
        buf_add(out, piece, (size_t)(at - piece));
        braces = byte == '{' && is_one_of(*at, "\r\n");
        space = false;
    }
}

/* Java and TypeScript put annotations inside the definition. */
static const char *skip_annotations(const char *at, const char *name)
{
    while (at < name && *at == '@' && !text_after(at, "@interface")) {
        const char *next = at + 1;
        for (int open = 0; next < name && (open > 0 || !isspace((unsigned char)*next));) {
            open += (*next == '(') - (*next == ')');
            next = skip_literal(next, name);
        }
        next += strspn(next, " \t\r\n");
        if (next > name)
            break;
        at = next;
    }
    return at;
}

void index_add_signature(struct buf *out, const struct buf *text,
                         const struct index_language *language,
                         const struct index_definition *definition)
{
    const char *start = skip_annotations(text->data + definition->start, definition->name.text);
    const char *end = text->data + definition->body;
    AUTO_BUF flat = {0};
    add_flat(&flat, start, end - start > REACH ? start + REACH : end,
             language ? language->comment : NULL);
    trim_end(&flat, " :;{,=");
    const char *equals = definition->kind >= INDEX_CONSTANT ? strchr(buf_str(&flat), '=') : NULL;
    if (equals && (strlen(equals) > VALUE_MAX || strstr(equals, "{...}"))) {
        buf_truncate(&flat, (size_t)(equals - flat.data));
        trim_end(&flat, " ");
    }
    add_cut(out, buf_str(&flat), flat.len, SIGNATURE_MAX);
}

/* What follows the first of `prefixes` that the line starts with, or NULL. */
static const char *after_any(struct files_line line, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (line.len >= strlen(*prefixes) && text_after(line.text, *prefixes))
            return line.text + strlen(*prefixes);
    return NULL;
}

/* Adds the first line that has words, of a comment or string that lies before `end`. */
static void add_first_words(struct buf *out, const char *at, const char *end)
{
    static const char *const markup[] = {"@brief", "brief ", "<p>", NULL};
    while (at < end) {
        struct files_line line = files_line_at(at, (size_t)(end - at));
        at += line.len + line.ending;
        for (; line.len && is_one_of(*line.text, " \t/*#!-=\\"); line.len--)
            line.text++;
        const char *words = after_any(line, markup);
        if (words)
            line = files_line_trim(
                (struct files_line){words, (uint32_t)(line.text + line.len - words)});
        while (line.len && is_one_of(line.text[line.len - 1], " \t/*-=.,\\"))
            line.len--;
        if (!line.len)
            continue;
        const char *stop = memmem(line.text, line.len, ". ", 2);
        bool sentence = stop && stop - line.text > DOC_MAX / 4;
        add_cut(out, line.text, sentence ? (size_t)(stop - line.text) : line.len, DOC_MAX);
        return;
    }
}

static void add_docstring(struct buf *out, const char *at, const char *end)
{
    while (at < end && is_one_of(*at, "# \t\r\n"))
        at = *at == '#' ? strchrnul(at, '\n') : at + 1;
    at += is_one_of(*at, "rRuU");
    if (!is_one_of(*at, "\"'") || at >= end)
        return;
    size_t quotes = at[1] == *at && at[2] == *at ? 3 : 1;
    const char *close =
        end - at > 3 ? memmem(at + quotes, (size_t)(end - at) - quotes, at, quotes) : NULL;
    /* In `", ".join(x)` the string is only the start of an expression. */
    if (close && !is_one_of(close[quotes + strspn(close + quotes, " ")], ".%[+"))
        add_first_words(out, at + quotes, close);
}

/* The start of the line that holds `at`, looking no further back than `limit`. */
static const char *line_start(const char *limit, const char *at)
{
    const char *newline = memrchr(limit, '\n', (size_t)(at - limit));
    return newline ? newline + 1 : limit;
}

/* Goes up from the start of a line, past the attributes and directives above it. */
static const char *skip_attributes(const char *limit, const char *at)
{
    static const char *const attributes[] = {
        "@", "#[", "template", "//go:", "//nolint", "// NOLINT", "// eslint-", "// @ts-", NULL};
    size_t depth = strspn(at, " \t");
    for (const char *above = at; above > limit;) {
        const char *below = above;
        above = line_start(limit, above - 1);
        struct files_line line = files_line_trim(files_line_at(above, (size_t)(below - above)));
        bool inner = line.len && (line.text > above + depth || is_one_of(*line.text, ")]}"));
        if (!inner && after_any(line, attributes))
            at = above;
        else if (!inner || (below == at && !is_one_of(line.text[line.len - 1], ")]>")))
            break;
    }
    return at;
}

static void add_comment_above(struct buf *out, const char *limit, const char *at, const char *mark)
{
    const char *first = NULL, *end = NULL;
    bool in_block = false;
    for (at = skip_attributes(limit, line_start(limit, at)); at > limit;) {
        const char *below = at;
        at = line_start(limit, at - 1);
        struct files_line line = files_line_trim(files_line_at(at, (size_t)(below - at)));
        in_block |= !end && line.len >= 2 && text_after(line.text + line.len - 2, "*/");
        end = end ? end : below;
        if (in_block && memmem(line.text, line.len, "/*", 2)) {
            first = text_after(line.text, "/*") ? at : NULL;
            break;
        }
        if (!in_block && !text_after(line.text, mark))
            break;
        first = in_block ? NULL : at;
    }
    if (first)
        add_first_words(out, first, end);
}

void index_add_doc(struct buf *out, const struct buf *text, const struct index_language *language,
                   const struct index_definition *definition)
{
    const char *start = text->data + definition->start, *body = text->data + definition->body;
    if (definition->kind >= INDEX_CONSTANT)
        return;
    if (language && language->like_python)
        add_docstring(out, body, text->data + definition->end);
    else
        add_comment_above(out, definition->start > REACH ? start - REACH : text->data, start,
                          language ? language->comment : "#");
}

void index_add_imports(struct buf *out, const struct index_outline *outline)
{
    AUTO_TABLE seen = {0};
    AUTO_BUF all = {0};
    for (size_t i = 0; i < outline->import_count && all.len <= IMPORTS_MAX; i++) {
        struct index_word name = outline->imports[i];
        if (name.len > 2 && is_one_of(*name.text, "\"'<"))
            name = (struct index_word){name.text + 1, name.len - 2};
        if (memchr(name.text, '\n', name.len) || memchr(name.text, '\0', name.len) ||
            table_find(&seen, name.text, name.len))
            continue;
        table_slot(&seen, name.text, name.len);
        buf_add_str(&all, all.len ? " " : "");
        buf_add(&all, name.text, name.len);
    }
    add_cut(out, buf_str(&all), all.len, IMPORTS_MAX);
}
