/* find_symbol. Definitions come from the index; uses are the name as a whole word in code. */
#include "common/base/path.h"
#include "common/base/strv.h"
#include "common/base/text.h"
#include "tool/files/document.h"
#include "tool/files/search.h"
#include "tool/index/place.h"
#include "tool/index/tools.h"

#include <dirent.h>

enum { SUGGESTIONS_MAX = 8, USES_BYTES_MAX = 6000 };

struct found {
    const struct index_file *file;
    const struct index_symbol *symbol;
};

struct lookup {
    char *name;
    char *qualifier; /* the "b" of "a.b.name", or NULL */
    struct found *found;
    size_t count;
};

static void lookup_free(struct lookup *lookup)
{
    free(lookup->name);
    free(lookup->qualifier);
    free(lookup->found);
}

static bool is_name_byte(char byte)
{
    return index_is_word_byte(byte) || byte == '$' || byte == '~';
}

/* Takes "name", "name()", "Class.name", "a::name", "Class#name" and "def name". */
static void parse_name(const char *text, struct lookup *out)
{
    const char *end = *text == '(' ? strchr(text, '\0') : strchrnul(text, '(');
    for (const char *at = text; at < end; at++) {
        const char *start = at;
        while (at < end && is_name_byte(*at))
            at++;
        if (at == start)
            continue;
        free(TAKE(out->qualifier));
        if (out->name && start[-1] != ' ')
            out->qualifier = TAKE(out->name);
        free(out->name);
        out->name = xstrndup(start, (size_t)(at - start));
    }
}

/* The marks in "#private", "valid?", "r#match" and "operator==" are not part of a lookup. */
static bool is_named(const char *defined, const char *name)
{
    const char *mark = strchr(defined, '#'), *rest = text_after(mark ? mark + 1 : defined, name);
    return rest && !rest[strspn(rest, " ?!=<>+-*/%&|^[]()")];
}

/* A qualifier may name the class, the receiver in a signature, or the module. */
static bool is_qualified(const struct index_file *file, const struct index_symbol *symbol,
                         const char *qualifier)
{
    const struct index_record *record = &file->record;
    const struct index_symbol *parent =
        symbol->parent ? &record->symbols[symbol->parent - 1] : NULL;
    if (parent) {
        /* C++ defines a method outside its class, but inside the namespace. */
        AUTO_FREE char *scoped = xasprintf("%s::%s", qualifier, record->strings + symbol->name);
        return streq(record->strings + parent->name, qualifier) ||
               strstr(record->strings + symbol->signature, scoped);
    }
    return strstr(record->strings + symbol->signature, qualifier) || strstr(file->name, qualifier);
}

static void find_definitions(const struct index *index, const char *qualifier,
                             struct lookup *lookup)
{
    for (enum index_role role = INDEX_SOURCE; role < INDEX_PROSE; role++) {
        FOR_EACH(file, index->files, index->count) {
            const struct index_record *record = &file->record;
            for (uint32_t i = 0; file->role == role && i < record->symbol_count; i++)
                if (is_named(record->strings + record->symbols[i].name, lookup->name) &&
                    (!qualifier || is_qualified(file, &record->symbols[i], qualifier)))
                    *PUSH(lookup->found, lookup->count) = (struct found){file, &record->symbols[i]};
        }
    }
}

/* Without a language server, the best guess is a definition in the file that uses the name. */
static void prefer_file(const struct files_context *context, const char *given,
                        struct lookup *lookup)
{
    AUTO_FREE char *path = path_absolute(context->cwd, given ?: "");
    for (size_t i = 0, preferred = 0; i < lookup->count; i++) {
        struct found found = lookup->found[i];
        if (!streq(found.file->path, path))
            continue;
        memmove(&lookup->found[preferred + 1], &lookup->found[preferred],
                (i - preferred) * sizeof(found));
        lookup->found[preferred++] = found;
    }
}

static void add_definitions(const struct files_context *context, const struct lookup *lookup,
                            struct buf *answer)
{
    buf_add_str(answer, "Definitions:\n");
    for (size_t i = 0; i < lookup->count; i++) {
        if (i && answer->len > context->max_bytes / 3) {
            buf_printf(answer, "[%zu more; name the class too, as in Class.name]\n",
                       lookup->count - i);
            return;
        }
        const struct index_symbol *symbol = lookup->found[i].symbol;
        const struct index_record *record = &lookup->found[i].file->record;
        AUTO_FREE char *path = files_shown_path(context, lookup->found[i].file->path);
        buf_printf(answer, "%s:%u-%u %s", path, symbol->line, symbol->last_line,
                   record->strings + symbol->signature);
        if (symbol->parent)
            buf_printf(answer, " (in %s)",
                       record->strings + record->symbols[symbol->parent - 1].name);
        if (record->strings[symbol->doc])
            buf_printf(answer, " # %s", record->strings + symbol->doc);
        buf_add_char(answer, '\n');
    }
}

static void add_suggestions(const struct index *index, const char *name, struct buf *answer)
{
    AUTO_STRV alike = {0};
    AUTO_STRV near = {0};
    for (size_t i = 0; i < index->count && alike.len < SUGGESTIONS_MAX; i++) {
        const struct index_record *record = &index->files[i].record;
        for (uint32_t j = 0; j < record->symbol_count && alike.len < SUGGESTIONS_MAX; j++) {
            const char *other = record->strings + record->symbols[j].name;
            if (strcasestr(other, name))
                strv_add_unique(&alike, other);
            else if (*other == *name && strlen(other) < 2 * strlen(name))
                strv_add(&near, other);
        }
    }
    const char *slip = near.len ? text_nearest(name, (const char *const *)near.items) : NULL;
    if (slip && !alike.len)
        strv_add(&alike, slip);
    AUTO_FREE char *list = strv_join(&alike, ", ");
    buf_printf(answer, "No definition of %s was found.%s%s\n", name,
               alike.len ? " Similar names: " : "", list);
}

static bool is_definition(void *data, const char *path, size_t line)
{
    const struct lookup *lookup = data;
    for (size_t i = 0; i < lookup->count; i++)
        if (lookup->found[i].symbol->line == line && streq(lookup->found[i].file->path, path))
            return true;
    return false;
}

static int add_uses(const struct files_context *context, const struct index *index,
                    struct lookup *lookup, struct buf *answer, struct error *err)
{
    AUTO_BUF regex = {0};
    buf_add_str(&regex, "(?<![\\w$])");
    for (const char *at = lookup->name; *at; at++)
        buf_printf(&regex, "%s%c", *at == '$' ? "\\" : "", *at);
    buf_add_str(&regex, "(?![\\w$])");
    AUTO_PATTERN *pattern = NULL;
    if (files_pattern_compile(regex.data, 0, &pattern, err) < 0)
        return -1;
    AUTO_WALK code = {0};
    for (enum index_role role = INDEX_SOURCE; role < INDEX_PROSE; role++)
        for (size_t i = 0; i < index->count; i++)
            if (index->files[i].role == role)
                *PUSH(code.entries, code.count) =
                    (struct files_entry){xstrdup(index->files[i].path), DT_REG};

    struct files_context bounds = *context;
    if (bounds.max_bytes > answer->len + USES_BYTES_MAX)
        bounds.max_bytes = answer->len + USES_BYTES_MAX;
    buf_add_str(answer, "Uses:\n");
    size_t mark = answer->len;
    files_search(&bounds, &(struct files_search){pattern, &code, 0, is_definition, lookup}, answer);
    if (answer->len == mark)
        buf_add_str(answer, "none\n");
    return 0;
}

static int find_symbol(const struct files_context *context, const cJSON *args, struct buf *answer,
                       struct error *err)
{
    const char *text = json_get_string(args, "name");
    CLEANUP(lookup_free) struct lookup lookup = {0};
    parse_name(text, &lookup);
    if (!lookup.name || strlen(text) > INDEX_NAME_MAX) {
        error_set(err, "\"%.60s\" is not a name such as parse_date or Parser.parse", text);
        return error_hint(err, "grep_search finds any text");
    }
    AUTO_INDEX index = {0};
    index_build(context->root, context->data, &index);
    find_definitions(&index, lookup.qualifier, &lookup);
    /* The method may be inherited. */
    if (!lookup.count && lookup.qualifier)
        find_definitions(&index, NULL, &lookup);
    prefer_file(context, json_get_string(args, "path"), &lookup);
    if (lookup.count)
        add_definitions(context, &lookup, answer);
    else
        add_suggestions(&index, lookup.name, answer);
    return add_uses(context, &index, &lookup, answer, err);
}

const struct files_tool index_symbol_tool = {
    "find_symbol",
    {{"name", FILES_STRING, true}, {"path", FILES_STRING}, {"line", FILES_NUMBER}},
    find_symbol,
};

const char *index_find_name(const char *text, const char *at, const char *name)
{
    for (; (at = strstr(at, name)); at++)
        if ((at == text || !index_is_word_byte(at[-1])) && !index_is_word_byte(at[strlen(name)]))
            return at;
    return NULL;
}

static bool follows_qualifier(struct files_line line, const char *at, const char *qualifier)
{
    while (at > line.text && strchr(".:->#?", at[-1]))
        at--;
    size_t len = strlen(qualifier);
    return (size_t)(at - line.text) >= len && memcmp(at - len, qualifier, len) == 0;
}

/* Models miscount lines, so this takes the nearest that holds the name. */
static bool find_nearest(const struct buf *text, const struct lookup *lookup, int64_t wanted,
                         struct index_place *out)
{
    AUTO_LINES lines = {0};
    const char *start = buf_str(text);
    files_lines_split(start, text->len, &lines);
    int64_t best = INT64_MAX;
    for (const char *at = start; (at = index_find_name(start, at, lookup->name)); at++) {
        size_t index = files_lines_index(&lines, at);
        struct files_line line = lines.items[index];
        bool qualified = lookup->qualifier && follows_qualifier(line, at, lookup->qualifier);
        int64_t distance = (wanted > 0 ? 2 * llabs((int64_t)index + 1 - wanted) : 0) + !qualified;
        if (distance >= best)
            continue;
        best = distance;
        out->line = index + 1;
        free(out->before);
        out->before = xstrndup(line.text, (size_t)(at - line.text));
    }
    return best < INT64_MAX;
}

int index_find_place(const struct files_context *context, const cJSON *args,
                     struct index_place *out, struct error *err)
{
    const char *given = json_get_string(args, "path");
    CLEANUP(lookup_free) struct lookup lookup = {0};
    parse_name(json_get_string(args, "name") ?: "", &lookup);
    given = given && *given ? given : NULL;
    if (!lookup.name || (!given && !lookup.qualifier))
        return 0;
    AUTO_INDEX index = {0};
    index_build(context->root, context->data, &index);
    find_definitions(&index, lookup.qualifier, &lookup);
    size_t qualified = lookup.count;
    find_definitions(&index, NULL, &lookup);
    if (!given && (qualified != 1 || lookup.count - qualified == 1))
        return 0;

    AUTO_DOCUMENT file = {0};
    if (files_document_load(context, given ?: lookup.found[0].file->path, &file, err) < 0)
        return -1;
    if (!file.exists)
        return error_set(err, "there is no file %s", file.name);
    int64_t line = given ? json_get_int(args, "line", 0) : 0;
    for (size_t i = 0; i < qualified && line <= 0; i++)
        if (streq(lookup.found[i].file->path, file.path))
            line = lookup.found[i].symbol->line;
    if (!find_nearest(&file.text, &lookup, line, out))
        return error_set(err, "%s does not hold the name %s", file.name, lookup.name);
    out->defines = is_definition(&lookup, file.path, out->line) &&
                   !index_find_name(out->before, out->before, lookup.name);
    out->name = TAKE(lookup.name);
    out->path = TAKE(file.path);
    return 0;
}

void index_place_free(struct index_place *place)
{
    free(place->name);
    free(place->path);
    free(place->before);
}
