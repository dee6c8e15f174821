/* find_symbol. Definitions come from the index; uses are the name as a whole word in code. */
#include "common/base/path.h"
#include "common/base/strv.h"
#include "common/base/text.h"
#include "tool/files/search.h"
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
        for (const struct index_file *file = index->files; file < index->files + index->count;
             file++) {
            const struct index_record *record = &file->record;
            for (uint32_t i = 0; file->role == role && i < record->symbol_count; i++)
                if (is_named(record->strings + record->symbols[i].name, lookup->name) &&
                    (!qualifier || is_qualified(file, &record->symbols[i], qualifier)))
                    *PUSH(lookup->found, lookup->count) = (struct found){file, &record->symbols[i]};
        }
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
    if (lookup.count)
        add_definitions(context, &lookup, answer);
    else
        add_suggestions(&index, lookup.name, answer);
    return add_uses(context, &index, &lookup, answer, err);
}

const struct files_tool index_symbol_tool = {
    "find_symbol",
    {{"name", FILES_STRING, true}},
    find_symbol,
};
