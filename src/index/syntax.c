/* The syntax warning of the editing tools. A grammar stumbles over macros and new syntax, so only a
 * rise in the number of faults is reported. */
#include "base/text.h"
#include "files/lines.h"
#include "index/tools.h"
#include "index/tree.h"

enum { WIDTH = 160 };

static void check_json(const char *path, const struct buf *before, const struct buf *after,
                       struct buf *warnings)
{
    AUTO_JSON *old = NULL;
    AUTO_JSON *new = NULL;
    AUTO_ERROR err = {0};
    if ((!before->len || json_parse(before->data, before->len, JSON_LOSSY, &old, NULL) == 0) &&
        json_parse(buf_str(after), after->len, JSON_LOSSY, &new, &err) < 0)
        buf_printf(warnings, "warning: the change leaves a syntax error in %s: %s\n", path,
                   err.message);
}

void index_check_syntax(const struct files_context *context, const char *path,
                        const struct buf *before, const struct buf *after, struct buf *warnings)
{
    const struct index_settings *settings = context->data;
    const struct index_language *language = index_language_of(path, after);
    if (!after->len || after->len > INDEX_SOURCE_MAX)
        return;
    if (text_ends_with(path, ".json"))
        check_json(path, before, after, warnings);

    size_t same = 0;
    while (same < before->len && same < after->len && before->data[same] == after->data[same])
        same++;
    struct index_faults old = {0}, new = {0};
    if (!language || !index_tree_faults(settings->parsers, language, after, same, &new) ||
        !new.count || !index_tree_faults(settings->parsers, language, before, 0, &old) ||
        new.count <= old.count)
        return;

    AUTO_LINES lines = {0};
    files_lines_split(after->data, after->len, &lines);
    size_t index = files_lines_index(&lines, after->data + new.offset);
    buf_printf(warnings,
               "warning: the change seems to leave a syntax error in %s, near line %zu: ", path,
               index + 1);
    if (new.missing)
        buf_printf(warnings, "\"%s\" is missing\n", new.missing);
    else
        buf_printf(warnings, "%s\n", new.problem);
    files_add_numbered(warnings, index + 1, lines.items[index], WIDTH);
}
