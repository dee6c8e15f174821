#include "tool/index/ctags.h"

#include "common/base/process.h"
#include "common/base/strv.h"
#include "common/base/text.h"
#include "tool/files/lines.h"

enum { OUTPUT_MAX = 64 << 20, TIMEOUT_MS = 20000 };

/* The fields of a tag, in the order in which ctags prints them. */
enum { NAME, FILE_NAME, LINE, KIND, END };

static const char *const kinds[INDEX_KIND_COUNT] = {
    [INDEX_FUNCTION] = " function method func singletonMethod subroutine procedure generator ",
    [INDEX_CLASS] = " class struct interface trait enum union object message protocol ",
    [INDEX_MODULE] = " module namespace implementation ",
    [INDEX_PROTOTYPE] = " prototype methodSpec ",
    [INDEX_TYPE] = " typedef type alias talias ",
    [INDEX_CONSTANT] = " constant const macro define ",
    [INDEX_VARIABLE] = " variable var ",
    [INDEX_MEMBER] = " enumerator enumConstant ",
};

static enum index_kind kind_of(const char *name, const char *path)
{
    /* Elsewhere a member is a field. */
    const struct index_language *language = index_language_of(path, NULL);
    if (language && language->like_python && streq(name, "member"))
        return INDEX_FUNCTION;
    enum index_kind kind = 0;
    while (kind < INDEX_KIND_COUNT && !index_is_listed(kinds[kind], name, strlen(name)))
        kind++;
    return kind;
}

/* A signature ends at its body's brace, or with the line on which its parentheses close. */
static const char *signature_end(const char *at, const char *end)
{
    for (int open = 0; at < end; at++) {
        open += (*at == '(') - (*at == ')');
        if (open <= 0 && (*at == '\n' || *at == '{'))
            break;
    }
    return at;
}

static void add_tag(const struct strv *fields, const struct files_lines *lines,
                    struct index_source *source)
{
    const char *name = fields->items[NAME], *start = source->text.data;
    const char *stated_end = fields->len > END ? text_after(fields->items[END], "end:") : NULL;
    size_t first = strtoul(fields->items[LINE], NULL, 10);
    size_t last = stated_end ? strtoul(stated_end, NULL, 10) : first;
    enum index_kind kind = kind_of(fields->items[KIND], source->path);
    /* A module with no end is only another name for one that is imported. */
    if (kind == INDEX_MODULE && !stated_end)
        return;
    if (kind == INDEX_KIND_COUNT || !first || last < first || last > lines->count)
        return;
    struct files_line line = files_line_trim(lines->items[first - 1]);
    const char *found = memmem(line.text, line.len, name, strlen(name));
    const char *end = lines->items[last - 1].text + lines->items[last - 1].len;
    if (found)
        *PUSH(source->outline.definitions, source->outline.count) = (struct index_definition){
            .kind = kind,
            .name = {found, strlen(name)},
            .start = (uint32_t)(line.text - start),
            .end = (uint32_t)(end - start),
            .body = (uint32_t)(signature_end(found, end) - start),
        };
}

void index_ctags_parse(const struct buf *output, struct index_source *const *sources, size_t count)
{
    AUTO_LINES tags = {0};
    AUTO_LINES lines = {0};
    files_lines_split(buf_str(output), output->len, &tags);
    size_t current = count;
    for (size_t i = 0; i < tags.count; i++) {
        AUTO_STRV fields = {0};
        strv_split(&fields, tags.items[i].text, tags.items[i].len, '\t');
        if (fields.len <= KIND)
            continue;
        if (current == count || !streq(sources[current]->path, fields.items[FILE_NAME])) {
            current = 0;
            while (current < count && !streq(sources[current]->path, fields.items[FILE_NAME]))
                current++;
            if (current == count)
                continue;
            files_lines_free(&lines);
            files_lines_split(buf_str(&sources[current]->text), sources[current]->text.len, &lines);
        }
        add_tag(&fields, &lines, sources[current]);
    }
}

void index_ctags(const char *program, struct index_source *const *sources, size_t count)
{
    /* Without the first option, ctags would read settings from the workspace. */
    static const char *const options[] = {
        "--options=NONE",
        "--sort=no",
        "--excmd=number",
        "--fields=Ke",
        "--kinds-C=+p",
        "--kinds-C++=+p",
        "-f",
        "-",
        NULL,
    };
    AUTO_STRV argv = {0};
    strv_add(&argv, program);
    strv_add_all(&argv, options);
    for (size_t i = 0; i < count; i++)
        strv_add(&argv, sources[i]->path);
    AUTO_BUF output = {0};
    struct process_call call = {
        .argv = (const char *const *)argv.items,
        .output = &output,
        .max_output = OUTPUT_MAX,
        .timeout_ms = TIMEOUT_MS,
    };
    if (process_run(&call, NULL) == 0)
        index_ctags_parse(&output, sources, count);
}
