#include "tool/files/splice.h"

#include "common/base/text.h"
#include "tool/files/document.h"
#include "tool/files/match.h"

#include <ctype.h>

enum { OVERLAPPING_MATCHES_MAX = 1000 };

/* The ways to find the old text, strictest first. The first that finds any decides. */
enum way { EXACT, ANY_ENDING, ANY_TRAILING_SPACE, ANY_INDENTATION, WAY_COUNT };

static const char *const tolerated[WAY_COUNT] = {
    [ANY_ENDING] = "line endings",
    [ANY_TRAILING_SPACE] = "trailing space",
    [ANY_INDENTATION] = "indentation",
};

struct span {
    const char *start;
    const char *end;
    struct files_shift shift;
};

struct edit {
    const struct buf *text;
    const struct files_splice *splice;
    struct files_lines file, old_lines, new_lines;
    struct span *spans;
    size_t count;
};

static void edit_free(struct edit *edit)
{
    files_lines_free(&edit->file);
    files_lines_free(&edit->old_lines);
    files_lines_free(&edit->new_lines);
    free(edit->spans);
}

static void add_span(struct edit *edit, const char *start, const char *end)
{
    /* A span takes all of a CRLF or none of it. */
    start -= start > edit->text->data && *start == '\n' && start[-1] == '\r';
    *PUSH(edit->spans, edit->count) = (struct span){start, end};
}

/* Overlapping matches are ambiguous too, so a single edit looks for those. */
static void find_exact(struct edit *edit)
{
    const char *old = edit->splice->old_text, *end = edit->text->data + edit->text->len;
    size_t len = strlen(old);
    for (const char *at = edit->text->data; (at = memmem(at, (size_t)(end - at), old, len));) {
        add_span(edit, at, at + len);
        at += edit->splice->all || edit->count > OVERLAPPING_MATCHES_MAX ? len : 1;
    }
}

static struct files_line normal_line(struct files_line line, enum way way)
{
    return way == ANY_TRAILING_SPACE && line.ending ? files_line_trim_end(line) : line;
}

/* Joins the lines with LF, and notes where each starts. */
static size_t *normalise(const struct files_lines *lines, enum way way, struct buf *out)
{
    size_t *starts = xcalloc(lines->count + 1, sizeof(*starts));
    for (size_t i = 0; i < lines->count; i++) {
        struct files_line line = normal_line(lines->items[i], way);
        buf_add(out, line.text, line.len);
        buf_add(out, "\n", line.ending > 0);
        starts[i + 1] = out->len;
    }
    return starts;
}

/* The old text may start and end within lines here. */
static void find_normalised(struct edit *edit, enum way way)
{
    AUTO_BUF text = {0};
    AUTO_BUF old = {0};
    AUTO_FREE size_t *starts = normalise(&edit->file, way, &text);
    free(normalise(&edit->old_lines, way, &old));
    const struct files_line *lines = edit->file.items;
    size_t first = 0, last = 0, at = 0;
    const char *all = buf_str(&text);
    for (const char *found; (found = memmem(all + at, text.len - at, buf_str(&old), old.len));) {
        at = (size_t)(found - all);
        size_t end = at + old.len;
        while (starts[first + 1] <= at)
            first++;
        while (last + 1 < edit->file.count && starts[last + 1] <= end)
            last++;
        add_span(edit, lines[first].text + (at - starts[first]),
                 end == text.len ? edit->text->data + edit->text->len
                                 : lines[last].text + (end - starts[last]));
        at += edit->count > OVERLAPPING_MATCHES_MAX ? old.len : 1;
    }
}

static void find_whole_lines(struct edit *edit, enum files_tolerance tolerance)
{
    AUTO_MATCHES matches = {0};
    size_t height = edit->old_lines.count;
    files_match_lines(&edit->file, &edit->old_lines, tolerance, &matches);
    for (size_t i = 0; i < matches.count; i++) {
        const struct files_line *first = &edit->file.items[matches.items[i].line];
        const struct files_line *last = first + height - 1;
        size_t ending = edit->old_lines.items[height - 1].ending ? last->ending : 0;
        *PUSH(edit->spans, edit->count) =
            (struct span){first->text, last->text + last->len + ending, matches.items[i].shift};
    }
}

/* Returns WAY_COUNT if there is no match. */
static enum way find(struct edit *edit)
{
    const char *old = edit->splice->old_text;
    bool blank = !old[strspn(old, " \t\r\n")];
    for (enum way way = EXACT; way < WAY_COUNT && edit->text->len; way++) {
        if (way == EXACT)
            find_exact(edit);
        else if (way == ANY_ENDING || (way == ANY_TRAILING_SPACE && !blank))
            find_normalised(edit, way);
        if (way >= ANY_TRAILING_SPACE && !blank && !edit->count)
            find_whole_lines(edit,
                             way == ANY_INDENTATION ? FILES_INDENTATION : FILES_TRAILING_SPACE);
        if (edit->count)
            return way;
    }
    return WAY_COUNT;
}

static bool is_kept(struct files_line old, struct files_line new)
{
    return files_line_equal(old, new) && !old.ending == !new.ending;
}

/* Lines that the old and the new text share at either end keep the file's own bytes. */
static int add_replacement(const struct edit *edit, const struct span *span, struct buf *out,
                           struct error *err)
{
    const struct files_lines *old = &edit->old_lines, *new = &edit->new_lines;
    AUTO_LINES have = {0};
    files_lines_split(span->start, (size_t)(span->end - span->start), &have);
    size_t shared = old->count < new->count ? old->count : new->count, head = 0, tail = 0;
    if (have.count != old->count)
        shared = 0;
    while (head < shared && is_kept(old->items[head], new->items[head]))
        head++;
    while (head + tail < shared &&
           is_kept(old->items[old->count - 1 - tail], new->items[new->count - 1 - tail]))
        tail++;
    const char *ending =
        files_lines_ending(&edit->file, files_lines_index(&edit->file, span->start) + head);
    for (size_t i = 0; i < new->count; i++) {
        bool ended = false;
        if (i < head || i >= new->count - tail) {
            struct files_line kept = have.items[i < head ? i : i + have.count - new->count];
            buf_add(out, kept.text, kept.len + kept.ending);
            ended = kept.ending;
        } else if (!files_add_shifted(out, new->items[i], &span->shift)) {
            error_set(err, "old_str is indented more than the file, and new_str cannot move left "
                           "by as much");
            return error_hint(err, "use the file's own indentation in both");
        }
        if (new->items[i].ending && !ended)
            buf_add_str(out, ending);
    }
    return 0;
}

static bool differ_only_in_endings(const struct edit *edit)
{
    size_t same = 0;
    while (same < edit->old_lines.count && same < edit->new_lines.count &&
           is_kept(edit->old_lines.items[same], edit->new_lines.items[same]))
        same++;
    return same == edit->old_lines.count && same == edit->new_lines.count;
}

static int replace(const struct edit *edit, struct buf *out, struct error *err)
{
    bool verbatim = differ_only_in_endings(edit);
    const char *at = edit->text->data;
    FOR_EACH(span, edit->spans, edit->count) {
        if (span->start > at)
            buf_add(out, at, (size_t)(span->start - at));
        if (verbatim)
            buf_add_str(out, edit->splice->new_text);
        else if (add_replacement(edit, span, out, err) < 0)
            return -1;
        at = span->end;
        if (out->len > FILES_DOCUMENT_MAX)
            return error_set(err, "the file would grow past %d MiB", FILES_DOCUMENT_MAX >> 20);
    }
    buf_add(out, at, (size_t)(edit->text->data + edit->text->len - at));
    return 0;
}

static int fail_on_miss(const struct edit *edit, struct buf *details, struct error *err)
{
    const char *old = edit->splice->old_text, *new = edit->splice->new_text;
    files_show_nearest(&edit->file, &edit->old_lines, details);
    error_set(err, "old_str was not found");
    if (isdigit((unsigned char)*old) && old[strspn(old, "0123456789")] == '\t')
        return error_hint(err, "leave out the line numbers that view_file puts before each line");
    const char *done = strlen(new) >= 8 ? strstr(buf_str(edit->text), new) : NULL;
    if (done && !strstr(old, new))
        return error_hint(err, "new_str is already at line %zu; this edit may have been made",
                          files_lines_index(&edit->file, done) + 1);
    return error_hint(err, "copy old_str exactly from the file's present text");
}

static int fail_on_many(const struct edit *edit, enum way way, struct buf *details,
                        struct error *err)
{
    AUTO_MATCHES matches = {0};
    for (size_t i = 0; i < edit->count; i++)
        PUSH(matches.items, matches.count)->line =
            files_lines_index(&edit->file, edit->spans[i].start);
    files_show_matches(&edit->file, &matches, edit->old_lines.count, details);
    if (way == EXACT) {
        error_set(err, "old_str matches %zu places", edit->count);
        return error_hint(err, "add neighbouring lines to make it unique, or set replace_all");
    }
    error_set(err, "old_str matches no place exactly, and %zu places apart from %s", edit->count,
              tolerated[way]);
    return error_hint(err,
                      "add neighbouring lines to make it unique; replace_all takes only exact "
                      "matches%s",
                      way == ANY_ENDING ? " (write CRLF as \\r\\n)" : "");
}

int files_splice(const struct buf *text, const struct files_splice *splice, struct buf *out,
                 struct buf *details, struct error *err)
{
    CLEANUP(edit_free) struct edit edit = {text, splice};
    files_lines_split(buf_str(text), text->len, &edit.file);
    files_lines_split(splice->old_text, strlen(splice->old_text), &edit.old_lines);
    files_lines_split(splice->new_text, strlen(splice->new_text), &edit.new_lines);
    enum way way = find(&edit);
    if (way == WAY_COUNT)
        return fail_on_miss(&edit, details, err);
    if (edit.count > 1 && (way != EXACT || !splice->all))
        return fail_on_many(&edit, way, details, err);
    if (replace(&edit, out, err) < 0)
        return -1;
    if (way > ANY_ENDING)
        buf_printf(details, "note: old_str matched apart from %s; the file's own was kept\n",
                   tolerated[way]);
    if (edit.count > 1)
        buf_printf(details, "note: replaced %zu matches\n", edit.count);
    return 0;
}
