#include "tool/files/hunks.h"

#include "tool/files/match.h"

#include <string.h>

struct placed {
    const struct files_hunk *hunk;
    size_t number;
    struct files_match match;
    size_t height;
};

/* What the hunks so far say about where the next one is. */
struct bearings {
    size_t after; /* the previous hunk's last change ends here */
    long drift;   /* how far its stated line was off */
};

static size_t follow_anchors(const struct files_lines *file, const struct files_lines *anchors,
                             size_t from)
{
    for (size_t i = from, found = 0; found < anchors->count && i < file->count; i++) {
        struct files_line line = file->items[i], anchor = anchors->items[found];
        if (memmem(line.text, line.len, anchor.text, anchor.len) && ++found == anchors->count)
            return i;
    }
    return SIZE_MAX;
}

/* The line of the last anchor, or SIZE_MAX. The class that the first of several names may start
 * above the hunk before. */
static size_t anchor_line(const struct files_lines *file, const struct files_lines *anchors,
                          size_t from)
{
    size_t line = follow_anchors(file, anchors, from);
    return line == SIZE_MAX && anchors->count > 1 ? follow_anchors(file, anchors, 0) : line;
}

/* Returns the one match that the hunk itself points at, or NULL. */
static const struct files_match *choose(const struct files_lines *file, const struct placed *placed,
                                        const struct files_matches *matches,
                                        struct bearings bearings)
{
    const struct files_hunk *hunk = placed->hunk;
    const struct files_match *last = &matches->items[matches->count - 1], *drifted = NULL;
    size_t anchor = anchor_line(file, &hunk->anchors, bearings.after);
    if (matches->count == 1 || (hunk->at_end && last->line + placed->height == file->count))
        return last;
    for (const struct files_match *match = matches->items; match <= last; match++) {
        if (match->line >= anchor || (long)match->line + 1 == hunk->stated_line)
            return match;
        if (hunk->stated_line >= 0 && (long)match->line + 1 == hunk->stated_line + bearings.drift)
            drifted = match;
    }
    if (drifted)
        return drifted;
    return last->line >= bearings.after && last[-1].line < bearings.after ? last : NULL;
}

static int place_insertion(const struct files_lines *file, struct placed *placed,
                           struct bearings bearings, struct error *err)
{
    const struct files_hunk *hunk = placed->hunk;
    size_t anchor = anchor_line(file, &hunk->anchors, bearings.after);
    long line = hunk->stated_line + bearings.drift;
    if (!file->count || hunk->at_end)
        placed->match.line = file->count;
    else if (anchor != SIZE_MAX)
        placed->match.line = anchor + 1;
    else if (hunk->stated_line >= 0 && line >= 0 && (size_t)line <= file->count)
        placed->match.line = (size_t)line;
    else
        return error_set(err, "hunk %zu has no context lines to say where it goes", placed->number);
    return 0;
}

static int place(const struct files_lines *file, struct placed *placed, struct bearings bearings,
                 struct buf *details, struct error *err)
{
    AUTO_LINES quote = {0};
    for (size_t i = 0; i < placed->hunk->count; i++)
        if (placed->hunk->lines[i].sign != '+')
            *PUSH(quote.items, quote.count) = placed->hunk->lines[i].line;
    placed->height = quote.count;
    if (!quote.count)
        return place_insertion(file, placed, bearings, err);

    AUTO_MATCHES matches = {0};
    for (int tolerance = FILES_SAME_TEXT; tolerance <= FILES_INDENTATION && !matches.count;
         tolerance++)
        files_match_lines(file, &quote, tolerance, &matches);
    if (!matches.count) {
        files_show_nearest(file, &quote, details);
        error_set(err, "hunk %zu does not match", placed->number);
        return error_hint(err, "its context and \"-\" lines must be the file's present text");
    }
    const struct files_match *match = choose(file, placed, &matches, bearings);
    if (!match) {
        files_show_matches(file, &matches, quote.count, details);
        error_set(err, "hunk %zu matches %zu places", placed->number, matches.count);
        return error_hint(err, "add context lines, or give the right line number after \"@@\"");
    }
    placed->match = *match;
    return 0;
}

static int compare_placed(const void *left, const void *right)
{
    const struct placed *a = left, *b = right;
    if (a->match.line != b->match.line)
        return a->match.line < b->match.line ? -1 : 1;
    return a->number < b->number ? -1 : 1;
}

static void end_line(struct buf *out, const char *ending)
{
    if (out->len && out->data[out->len - 1] != '\n')
        buf_add_str(out, ending);
}

static void copy_lines(const struct files_lines *file, size_t *copied, size_t end, struct buf *out)
{
    for (; *copied < end; ++*copied) {
        struct files_line line = file->items[*copied];
        end_line(out, files_lines_ending(file, *copied));
        buf_add(out, line.text, line.len + line.ending);
    }
}

/* Context is copied from the file, so two hunks may share it. */
static int add_hunk(const struct files_lines *file, const struct placed *placed, size_t *copied,
                    struct buf *out, struct error *err)
{
    size_t at = placed->match.line;
    for (size_t i = 0; i < placed->hunk->count; i++) {
        const struct files_hunk_line *step = &placed->hunk->lines[i];
        if (step->sign != ' ' && at < *copied)
            return error_set(err, "hunk %zu overlaps another", placed->number);
        if (step->sign != ' ')
            copy_lines(file, copied, at, out);
        if (step->sign != '+') {
            *copied += step->sign == '-';
            at++;
            continue;
        }
        const char *ending = files_lines_ending(file, at ? at - 1 : 0);
        if (!file->count && step->line.ending == 2)
            ending = "\r\n";
        end_line(out, ending);
        if (!files_add_shifted(out, step->line, &placed->match.shift))
            return error_set(err, "hunk %zu is indented more than the file", placed->number);
        buf_add_str(out, step->line.ending ? ending : "");
    }
    return 0;
}

static size_t trailing_context(const struct files_hunk *hunk)
{
    size_t count = 0;
    while (count < hunk->count && hunk->lines[hunk->count - 1 - count].sign == ' ')
        count++;
    return count;
}

int files_apply_hunks(const struct buf *text, const struct files_section *section, struct buf *out,
                      struct buf *details, struct error *err)
{
    AUTO_LINES file = {0};
    files_lines_split(buf_str(text), text->len, &file);
    AUTO_FREE struct placed *all = xcalloc(section->count + 1, sizeof(*all));
    struct bearings bearings = {0};
    for (size_t i = 0; i < section->count; i++) {
        struct placed *placed = &all[i];
        *placed = (struct placed){&section->hunks[i], i + 1};
        if (place(&file, placed, bearings, details, err) < 0)
            return -1;
        bearings.after = placed->match.line + placed->height - trailing_context(placed->hunk);
        if (placed->height && placed->hunk->stated_line >= 0)
            bearings.drift = (long)placed->match.line + 1 - placed->hunk->stated_line;
    }
    qsort(all, section->count, sizeof(*all), compare_placed);
    size_t copied = 0;
    for (size_t i = 0; i < section->count; i++)
        if (add_hunk(&file, &all[i], &copied, out, err) < 0)
            return -1;
    copy_lines(&file, &copied, file.count, out);
    return 0;
}
