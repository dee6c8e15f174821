/* The syntax warning of the editing tools. A grammar stumbles over macros and new syntax, so only a
 * rise in the number of faults is reported. */
#include "common/base/fd.h"
#include "common/base/text.h"
#include "tool/files/lines.h"
#include "tool/index/isolate.h"
#include "tool/index/tools.h"
#include "tool/index/tree.h"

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

struct check {
    struct index_parsers *parsers;
    const struct index_language *language;
    const char *path;
    const struct buf *before, *after;
};

static void check_tree(void *data, int fd)
{
    const struct check *check = data;
    const struct buf *before = check->before, *after = check->after;
    size_t same = 0;
    while (same < before->len && same < after->len && before->data[same] == after->data[same])
        same++;
    struct index_faults old = {0}, new = {0};
    index_time_parser(true);
    if (!index_tree_faults(check->parsers, check->language, after, same, &new) || !new.count ||
        !index_tree_faults(check->parsers, check->language, before, 0, &old) ||
        new.count <= old.count)
        return;

    AUTO_LINES lines = {0};
    AUTO_BUF warning = {0};
    files_lines_split(after->data, after->len, &lines);
    size_t index = files_lines_index(&lines, after->data + new.offset);
    buf_printf(&warning, "warning: the change seems to leave a syntax error in %s, near line %zu: ",
               check->path, index + 1);
    if (new.missing)
        buf_printf(&warning, "\"%s\" is missing\n", new.missing);
    else
        buf_printf(&warning, "%s\n", new.problem);
    files_add_numbered(&warning, index + 1, lines.items[index], WIDTH);
    fd_write_all(fd, warning.data, warning.len);
}

void index_check_syntax(const struct files_context *context, const char *path,
                        const struct buf *before, const struct buf *after, struct buf *warnings)
{
    const struct index_settings *settings = context->data;
    struct check check = {settings->parsers, index_language_of(path, after), path, before, after};
    if (!after->len || after->len > INDEX_SOURCE_MAX)
        return;
    if (check.language)
        index_isolate(1, check_tree, &check, warnings);
    else if (text_ends_with(path, ".json"))
        check_json(path, before, after, warnings);
}
