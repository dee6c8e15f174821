#include "tool/files/match.h"

#include "tool/files/tool.h"

#include <string.h>

enum {
    COMPARISONS_MAX = 100000000,
    SHOWN_WIDTH = 200,
    SHOWN_HEIGHT = 24,
    SHOWN_MATCHES = 4,
    PROBES_MAX = 8,
    PAIR_BITS = 4096,
};

static struct files_line indentation(struct files_line line)
{
    return (struct files_line){line.text, (uint32_t)(files_line_trim(line).text - line.text)};
}

static bool is_made_of(struct files_line run, char byte)
{
    for (size_t i = 0; i < run.len; i++)
        if (run.text[i] != byte)
            return false;
    return run.len > 0;
}

bool files_add_shifted(struct buf *out, struct files_line line, const struct files_shift *shift)
{
    size_t at = 0;
    if (files_line_trim(line).len) {
        at = shift->remove.len;
        if (at && (line.len < at || memcmp(line.text, shift->remove.text, at) != 0))
            return false;
        if (shift->add.len)
            buf_add(out, shift->add.text, shift->add.len);
    }
    for (unsigned width = shift->spaces_to_tab; width && at + width <= line.len; at += width) {
        if (!is_made_of((struct files_line){line.text + at, width}, ' '))
            break;
        buf_add_char(out, '\t');
    }
    for (; shift->tab_to_spaces && at < line.len && line.text[at] == '\t'; at++)
        buf_printf(out, "%*s", (int)shift->tab_to_spaces, "");
    buf_add(out, line.text + at, line.len - at);
    return true;
}

/* The rule that one pair of differing indentations suggests; the other lines must bear it out. */
static struct files_shift suggest_shift(struct files_line have, struct files_line quoted)
{
    if (is_made_of(have, '\t') && is_made_of(quoted, ' '))
        return (struct files_shift){.spaces_to_tab = quoted.len / have.len};
    if (is_made_of(have, ' ') && is_made_of(quoted, '\t'))
        return (struct files_shift){.tab_to_spaces = have.len / quoted.len};
    if (have.len > quoted.len)
        return (struct files_shift){.add = {have.text, have.len - quoted.len}};
    return (struct files_shift){.remove = {quoted.text, quoted.len - have.len}};
}

static bool find_shift(const struct files_line *have, const struct files_lines *quote,
                       struct files_shift *shift)
{
    for (size_t i = 0; i < quote->count; i++) {
        struct files_line a = indentation(have[i]), b = indentation(quote->items[i]);
        if (a.len < have[i].len && !files_line_equal(a, b)) {
            *shift = suggest_shift(a, b);
            break;
        }
    }
    AUTO_BUF text = {0};
    for (size_t i = 0; i < quote->count; i++) {
        buf_truncate(&text, 0);
        if (!files_add_shifted(&text, files_line_trim_end(quote->items[i]), shift) ||
            !files_line_equal((struct files_line){buf_str(&text), (uint32_t)text.len},
                              files_line_trim_end(have[i])))
            return false;
    }
    return true;
}

static struct files_line essence(struct files_line line, enum files_tolerance tolerance)
{
    return tolerance == FILES_SAME_TEXT        ? line
           : tolerance == FILES_TRAILING_SPACE ? files_line_trim_end(line)
                                               : files_line_trim(line);
}

void files_match_lines(const struct files_lines *file, const struct files_lines *quote,
                       enum files_tolerance tolerance, struct files_matches *out)
{
    size_t comparisons = 0;
    for (size_t start = 0; start + quote->count <= file->count; start++) {
        const struct files_line *have = file->items + start;
        size_t same = 0;
        while (same < quote->count && files_line_equal(essence(have[same], tolerance),
                                                       essence(quote->items[same], tolerance)))
            same++;
        if ((comparisons += same) > COMPARISONS_MAX) {
            files_matches_free(out);
            return;
        }
        struct files_match match = {.line = start};
        if (same == quote->count &&
            (tolerance != FILES_INDENTATION || find_shift(have, quote, &match.shift)))
            *PUSH(out->items, out->count) = match;
    }
}

void files_matches_free(struct files_matches *matches)
{
    free(matches->items);
    *matches = (struct files_matches){0};
}

static size_t pair_at(struct files_line line, size_t at)
{
    return ((unsigned char)line.text[at] * 67U + (unsigned char)line.text[at + 1]) % PAIR_BITS;
}

/* Adds to each possible first line how much of quoted line `index` then finds itself again, in
 * pairs of neighbouring bytes. */
static void vote(const struct files_lines *file, const struct files_lines *quote, size_t index,
                 float *votes)
{
    struct files_line probe = files_line_trim(quote->items[index]);
    bool pairs[PAIR_BITS] = {0};
    for (size_t i = 0; i + 1 < probe.len; i++)
        pairs[pair_at(probe, i)] = true;
    for (size_t at = 0; at < file->count; at++) {
        struct files_line line = files_line_trim(file->items[at]);
        size_t shared = 0;
        for (size_t i = 0; i + 1 < line.len; i++)
            shared += pairs[pair_at(line, i)];
        float likeness = 2.0F * (float)(shared < probe.len ? shared : probe.len) /
                         (float)(line.len + probe.len + 1);
        float weight = likeness * likeness * (float)probe.len;
        if (at >= index)
            votes[at - index] += weight;
        else if (weight > votes[0])
            votes[0] = weight;
    }
}

static void add_with_visible_space(struct buf *out, const char *label, struct files_line line)
{
    size_t start = indentation(line).len, end = files_line_trim_end(line).len;
    AUTO_BUF text = {0};
    for (size_t i = 0; i < line.len; i++) {
        if (line.text[i] == '\t')
            buf_add_str(&text, "→");
        else if (line.text[i] == ' ' && (i < start || i >= end))
            buf_add_str(&text, "·");
        else
            buf_add_char(&text, line.text[i]);
    }
    buf_add_str(out, label);
    files_add_clipped(out, buf_str(&text), text.len, 2 * SHOWN_WIDTH);
    buf_add_char(out, '\n');
}

static void show_around(const struct files_lines *file, size_t first, size_t height,
                        struct buf *out)
{
    size_t end = first + (height < SHOWN_HEIGHT ? height : SHOWN_HEIGHT) + 2;
    for (size_t i = first < 2 ? 0 : first - 2; i < end && i < file->count; i++)
        files_add_numbered(out, i + 1, file->items[i], SHOWN_WIDTH);
}

/* A difference in the text says more than one in the space around it. */
static size_t first_difference(const struct files_lines *file, size_t start,
                               const struct files_lines *quote)
{
    for (int tolerance = FILES_INDENTATION; tolerance >= FILES_SAME_TEXT; tolerance--)
        for (size_t i = 0; i < quote->count && start + i < file->count; i++)
            if (!files_line_equal(essence(file->items[start + i], tolerance),
                                  essence(quote->items[i], tolerance)))
                return i;
    return SIZE_MAX;
}

void files_show_nearest(const struct files_lines *file, const struct files_lines *quote,
                        struct buf *out)
{
    AUTO_FREE float *votes = xcalloc(file->count + 1, sizeof(*votes));
    for (size_t i = 0; i < quote->count; i += quote->count / PROBES_MAX + 1)
        vote(file, quote, i, votes);
    size_t best = 0;
    for (size_t i = 1; i < file->count; i++)
        if (votes[i] > votes[best])
            best = i;
    if (votes[best] <= 0) {
        buf_add_str(out,
                    file->count ? "No line of the file is like it.\n" : "The file is empty.\n");
        return;
    }
    size_t differs = first_difference(file, best, quote);
    if (differs != SIZE_MAX) {
        buf_printf(out, "First difference, at line %zu (· is a space, → a tab):\n",
                   best + differs + 1);
        add_with_visible_space(out, " file: ", file->items[best + differs]);
        add_with_visible_space(out, "yours: ", quote->items[differs]);
    }
    size_t skip = differs != SIZE_MAX && differs > SHOWN_HEIGHT ? differs - SHOWN_HEIGHT / 2 : 0;
    buf_add_str(out, "The nearest lines:\n");
    show_around(file, best + skip, quote->count - skip, out);
}

void files_show_matches(const struct files_lines *file, const struct files_matches *matches,
                        size_t height, struct buf *out)
{
    for (size_t i = 0; i < matches->count && i < SHOWN_MATCHES; i++) {
        buf_printf(out, "Match %zu, at line %zu:\n", i + 1, matches->items[i].line + 1);
        show_around(file, matches->items[i].line, height < 6 ? height : 6, out);
    }
    if (matches->count > SHOWN_MATCHES)
        buf_printf(out, "[and %zu more]\n", matches->count - SHOWN_MATCHES);
}
