#include "tool/files/diff.h"

#include "tool/files/lines.h"
#include "tool/files/tool.h"

enum { CONTEXT = 2, WIDTH = 200, DISTANCE_MAX = 1000, COMPARISONS_MAX = 50000000 };

struct side {
    struct files_lines lines;
    bool *changed; /* with a false after the last line */
};

static bool same(const struct side *a, size_t i, const struct side *b, size_t j)
{
    return a->lines.items[i].ending == b->lines.items[j].ending &&
           files_line_equal(a->lines.items[i], b->lines.items[j]);
}

/* Round d of Myers's algorithm keeps its 2d+1 diagonals, from -d up, at offset d*d. */
static long *reach(long *rounds, long d, long diagonal)
{
    return &rounds[d * d + d + diagonal];
}

static bool comes_by_insertion(long *rounds, long d, long k)
{
    return k == -d || (k != d && *reach(rounds, d - 1, k - 1) < *reach(rounds, d - 1, k + 1));
}

/* Marks the fewest lines among the `n` and `m` that follow `skip`. False if those are too many. */
static bool mark_fewest(struct side *a, struct side *b, size_t skip, long n, long m)
{
    AUTO_FREE long *rounds = NULL;
    long comparisons = 0;
    for (long d = 0; d <= DISTANCE_MAX && comparisons < COMPARISONS_MAX; d++) {
        rounds = xreallocarray(rounds, (size_t)((d + 1) * (d + 1)), sizeof(*rounds));
        for (long k = -d; k <= d; k += 2) {
            long x = !d                                 ? 0
                     : comes_by_insertion(rounds, d, k) ? *reach(rounds, d - 1, k + 1)
                                                        : *reach(rounds, d - 1, k - 1) + 1;
            for (; x < n && x - k < m && same(a, skip + x, b, skip + x - k); x++)
                comparisons++;
            *reach(rounds, d, k) = x;
            if (x != n || x - k != m)
                continue;
            for (; d; d--) {
                bool inserted = comes_by_insertion(rounds, d, k);
                k += inserted ? 1 : -1;
                x = *reach(rounds, d - 1, k);
                *(inserted ? &b->changed[skip + x - k] : &a->changed[skip + x]) = true;
            }
            return true;
        }
    }
    return false;
}

/* False if it may have marked more than it must. */
static bool mark_changes(struct side *a, struct side *b)
{
    size_t skip = 0, n = a->lines.count, m = b->lines.count;
    while (skip < n && skip < m && same(a, skip, b, skip))
        skip++;
    for (; n > skip && m > skip && same(a, n - 1, b, m - 1); n--)
        m--;
    bool one_sided = n == skip || m == skip;
    if (!one_sided && mark_fewest(a, b, skip, (long)(n - skip), (long)(m - skip)))
        return true;
    while (n > skip)
        a->changed[--n] = true;
    while (m > skip)
        b->changed[--m] = true;
    return one_sided;
}

static void add_line(struct buf *out, char sign, struct files_line line, size_t max_bytes)
{
    if (out->len > max_bytes)
        return;
    buf_add_char(out, sign);
    files_add_clipped(out, line.text, line.len, WIDTH);
    buf_add_str(out, line.ending || sign == ' ' ? "\n" : "\n\\ No newline at end of file\n");
}

/* Adds the hunk whose first change is at lines `i` and `j`, and moves them past it. */
static void add_hunk(const struct side *a, size_t *i, const struct side *b, size_t *j,
                     size_t max_bytes, struct files_diff *out)
{
    AUTO_BUF body = {0};
    size_t room = out->hunks.len < max_bytes ? max_bytes - out->hunks.len : 0;
    size_t lead = *i < CONTEXT ? *i : CONTEXT, a_start = *i - lead, b_start = *j - lead;
    for (size_t at = a_start; at < *i; at++)
        add_line(&body, ' ', a->lines.items[at], room);
    for (bool more = true; more;) {
        for (; a->changed[*i]; out->removed++)
            add_line(&body, '-', a->lines.items[(*i)++], room);
        for (; b->changed[*j]; out->added++)
            add_line(&body, '+', b->lines.items[(*j)++], room);
        size_t gap = 0;
        while (*i + gap < a->lines.count && !a->changed[*i + gap] && !b->changed[*j + gap])
            gap++;
        more = gap <= 2 * CONTEXT && (a->changed[*i + gap] || b->changed[*j + gap]);
        for (size_t left = more || gap < CONTEXT ? gap : CONTEXT; left; left--, (*j)++)
            add_line(&body, ' ', a->lines.items[(*i)++], room);
    }
    if (out->hunks.len <= max_bytes)
        buf_printf(&out->hunks, "@@ -%zu,%zu +%zu,%zu @@\n%s", a_start + (*i > a_start),
                   *i - a_start, b_start + (*j > b_start), *j - b_start, buf_str(&body));
}

void files_diff(const struct buf *before, const struct buf *after, size_t max_bytes,
                struct files_diff *out)
{
    struct side a = {0}, b = {0};
    files_lines_split(buf_str(before), before->len, &a.lines);
    files_lines_split(buf_str(after), after->len, &b.lines);
    a.changed = xcalloc(a.lines.count + 1, sizeof(bool));
    b.changed = xcalloc(b.lines.count + 1, sizeof(bool));
    out->rough = !mark_changes(&a, &b);
    for (size_t i = 0, j = 0; i < a.lines.count || j < b.lines.count;) {
        if (a.changed[i] || b.changed[j])
            add_hunk(&a, &i, &b, &j, max_bytes, out);
        else
            i++, j++;
    }
    if (out->hunks.len > max_bytes)
        buf_add_str(&out->hunks, "[the diff is cut short]\n");
    files_lines_free(&a.lines);
    files_lines_free(&b.lines);
    free(a.changed);
    free(b.changed);
}
