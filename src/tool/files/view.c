/* view_file. */
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "tool/files/document.h"
#include "tool/files/lines.h"
#include "tool/files/list.h"
#include "tool/files/reader.h"
#include "tool/files/walk.h"

#include <sys/stat.h>

enum {
    WIDTH = 1000,
    /* How much more is read only to count the lines. */
    COUNTED_BYTES_MAX = 64 << 20,
};

struct view {
    size_t first, last; /* the lines asked for */
    size_t width;
    size_t shown; /* the last line in the answer */
    size_t seen;
    bool full;
    bool counted_all;
};

static void view_block(const struct files_context *context, struct view *view, const char *block,
                       size_t len, struct buf *answer)
{
    for (size_t at = 0; at < len;) {
        struct files_line line = files_line_at(block + at, len - at);
        at += line.len + line.ending;
        if (++view->seen < view->first || view->seen > view->last || view->full)
            continue;
        size_t mark = answer->len;
        files_add_numbered(answer, view->seen, line, view->width);
        view->full = !files_keep_if_fits(context, answer, mark);
        view->shown = view->full ? view->shown : view->seen;
    }
}

static int view_lines(const struct files_context *context, struct files_reader *reader,
                      struct view *view, struct buf *answer)
{
    for (size_t counted = 0, len; counted < COUNTED_BYTES_MAX;) {
        const char *block;
        int more = files_reader_next(reader, &block, &len);
        if (more <= 0) {
            view->counted_all = true;
            return more;
        }
        counted += view->full || view->seen >= view->last ? len : 0;
        view_block(context, view, block, len, answer);
    }
    return 0;
}

static int parse_range(const struct files_context *context, const cJSON *args, struct view *view,
                       struct error *err)
{
    int64_t first = json_get_int(args, "line_start", 1), last = json_get_int(args, "line_end", 0);
    if (first < 0)
        return error_set(err, "line_start must be 1 or more");
    if (last > 0 && last < first)
        return error_set(err, "line_end must not come before line_start");
    view->first = first ? (size_t)first : 1;
    view->last = last > 0 ? (size_t)last : SIZE_MAX;
    /* A line always fits, and one that is asked for alone gets all the room. */
    size_t room = context->max_bytes - FILES_FOOTER_ROOM - 64;
    view->width = view->first == view->last || room < WIDTH ? room : WIDTH;
    return 0;
}

static int view_file(const struct files_context *context, const cJSON *args, struct buf *answer,
                     struct error *err)
{
    const char *name = json_get_string(args, "path");
    AUTO_FREE char *path = *name == '/' ? xstrdup(name) : path_join(context->cwd, name);
    struct view view = {0};
    struct stat st;
    if (parse_range(context, args, &view, err) < 0)
        return -1;
    if (stat(path, &st) < 0)
        return files_fail_on_path(context, name, err);
    if (S_ISDIR(st.st_mode))
        return files_list(context, name, NULL, answer, err);
    if (files_require_regular(name, st.st_mode, err) < 0)
        return -1;

    AUTO_READER reader = {0};
    if (files_reader_open(&reader, path) < 0)
        return files_fail_on_path(context, name, err);
    if (reader.binary) {
        AUTO_FREE char *size = units_format_size((uint64_t)st.st_size);
        error_set(err, "%s is a binary file (size %s)", name, size);
        return error_hint(err, "look at it with a command such as file, strings or od");
    }
    if (view_lines(context, &reader, &view, answer) < 0)
        return files_fail_on_path(context, name, err);

    if (!view.seen) {
        buf_add_str(answer, "[the file is empty]\n");
    } else if (view.seen < view.first) {
        return error_set(err, "%s has only %zu line%s", name, view.seen, text_plural(view.seen));
    } else if (view.first > 1 || view.shown < view.seen) {
        buf_printf(answer, "[lines %zu-%zu of %s%zu", view.first, view.shown,
                   view.counted_all ? "" : "over ", view.seen);
        if (view.full)
            buf_printf(answer, "; go on with line_start=%zu", view.shown + 1);
        buf_add_str(answer, "]\n");
    }
    return 0;
}

const struct files_tool files_view_tool = {
    "view_file",
    {{"path", FILES_STRING, true}, {"line_start", FILES_NUMBER}, {"line_end", FILES_NUMBER}},
    view_file,
};
