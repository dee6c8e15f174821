#include "review/show/patch.h"

#include "common/base/text.h"
#include "review/changes/lines.h"
#include "review/changes/pairs.h"
#include "review/show/binary.h"
#include "review/show/colour.h"

#include <inttypes.h>

struct writer {
    const struct review_patch_style *style;
    enum review_hash hash;
    FILE *out;
};

/* `mark` leads the line unless it is NUL. The text comes without its newline. */
static void put_line(const struct writer *writer, const char *colour, char mark, const char *text,
                     size_t len)
{
    bool coloured = writer->style->colour && colour;
    if (coloured)
        fputs(colour, writer->out);
    if (mark)
        putc(mark, writer->out);
    if (writer->style->terminal) {
        AUTO_BUF shown = {0};
        bool crlf = len && text[len - 1] == '\r';
        text_add_printable(&shown, text, len - crlf);
        fprintf(writer->out, "%s%s", buf_str(&shown), crlf ? "^M" : "");
    } else {
        fwrite(text, 1, len, writer->out);
    }
    fputs(coloured ? REVIEW_PLAIN "\n" : "\n", writer->out);
}

PRINTF(3, 4)
static void put(const struct writer *writer, const char *colour, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    put_line(writer, colour, '\0', text, strlen(text));
}

static void put_hunk_line(void *context, char mark, const char *line, size_t len)
{
    const char *colour = mark == '@'   ? REVIEW_CYAN
                         : mark == '+' ? REVIEW_GREEN
                         : mark == '-' ? REVIEW_RED
                                       : NULL;
    bool ended = len && line[len - 1] == '\n';
    put_line(context, colour, mark == '@' ? '\0' : mark, line, len - ended);
    if (!ended && mark != '@')
        put(context, NULL, "\\ No newline at end of file");
}

/* In git's C-like quotes, unless the name is harmless as it stands. */
static char *quote(const char *prefix, const char *path)
{
    static const char special[] = "\a\b\t\n\v\f\r\"\\", letters[] = "abtnvfr\"\\";
    AUTO_FREE char *printable = text_printable_name(path);
    if (streq(printable, path) && !strpbrk(path, special))
        return xasprintf("%s%s", prefix, path);
    struct buf out = {0};
    buf_printf(&out, "\"%s", prefix);
    for (; *path; path++) {
        const char *found = strchr(special, *path);
        unsigned char byte = (unsigned char)*path;
        if (found)
            buf_printf(&out, "\\%c", letters[found - special]);
        else if (byte < 0x20 || byte >= 0x7f)
            buf_printf(&out, "\\%03o", byte);
        else
            buf_add_char(&out, *path);
    }
    buf_add_char(&out, '"');
    return buf_take(&out);
}

/* 0 where git sees nothing. */
static unsigned git_mode(const struct review_version *version)
{
    if (version->node.type == BOX_FILE)
        return version->node.mode & S_IXUSR ? 0100755 : 0100644;
    return version->node.type == BOX_LINK ? 0120000 : 0;
}

static void put_header(const struct writer *writer, const struct review_pair *pair)
{
    unsigned old_mode = git_mode(&pair->old), new_mode = git_mode(&pair->new);
    AUTO_FREE char *a = quote("a/", pair->old_path);
    AUTO_FREE char *b = quote("b/", pair->change->path);
    put(writer, REVIEW_BOLD, "diff --git %s %s", a, b);
    if (!old_mode) {
        put(writer, REVIEW_BOLD, "new file mode %o", new_mode);
    } else if (!new_mode) {
        put(writer, REVIEW_BOLD, "deleted file mode %o", old_mode);
    } else if (old_mode != new_mode) {
        put(writer, REVIEW_BOLD, "old mode %o", old_mode);
        put(writer, REVIEW_BOLD, "new mode %o", new_mode);
    }
    if (pair->similarity) {
        AUTO_FREE char *from = quote("", pair->old_path);
        AUTO_FREE char *to = quote("", pair->change->path);
        put(writer, REVIEW_BOLD, "similarity index %u%%", pair->similarity);
        put(writer, REVIEW_BOLD, "rename from %s", from);
        put(writer, REVIEW_BOLD, "rename to %s", to);
    }
}

static int put_index(const struct writer *writer, const struct review_pair *pair, int digits,
                     struct error *err)
{
    AUTO_FREE char *old = review_version_name(&pair->old, writer->hash, err);
    AUTO_FREE char *new = old ? review_version_name(&pair->new, writer->hash, err) : NULL;
    if (!new)
        return -1;
    if (git_mode(&pair->old) == git_mode(&pair->new))
        put(writer, REVIEW_BOLD, "index %.*s..%.*s %o", digits, old, digits, new,
            git_mode(&pair->new));
    else
        put(writer, REVIEW_BOLD, "index %.*s..%.*s", digits, old, digits, new);
    return 0;
}

static char *side_name(const char *prefix, const char *path, const struct review_version *version)
{
    return git_mode(version) ? quote(prefix, path) : xstrdup("/dev/null");
}

static int put_content(const struct writer *writer, const struct review_pair *pair,
                       struct error *err)
{
    AUTO_BUF old = {0};
    AUTO_BUF new = {0};
    int text = review_pair_read(pair, &old, &new, err);
    if (text < 0)
        return -1;
    AUTO_FREE char *a = side_name("a/", pair->old_path, &pair->old);
    AUTO_FREE char *b = side_name("b/", pair->change->path, &pair->new);
    if (!text && !writer->style->binary) {
        put(writer, NULL, "Binary files %s and %s differ", a, b);
        return 0;
    }
    if (put_index(writer, pair, text ? 7 : 64, err) < 0)
        return -1;
    if (!text) {
        /* The second block lets `git apply -R` go back. */
        put(writer, NULL, "GIT binary patch");
        if (review_binary_write(&pair->new, writer->out, err) < 0)
            return -1;
        return review_binary_write(&pair->old, writer->out, err);
    }
    if (!old.len && !new.len)
        return 0;
    /* The tab tells patch(1) where a name with spaces ends. */
    put(writer, REVIEW_BOLD, "--- %s%s", a, strchr(a, ' ') ? "\t" : "");
    put(writer, REVIEW_BOLD, "+++ %s%s", b, strchr(b, ' ') ? "\t" : "");
    return review_lines_diff(&old, &new, writer->style->context, put_hunk_line, (void *)writer,
                             err);
}

static int put_pair(const struct writer *writer, const struct review_pair *pair, struct error *err)
{
    unsigned old_mode = git_mode(&pair->old), new_mode = git_mode(&pair->new);
    if (old_mode && new_mode && pair->old.node.type != pair->new.node.type) {
        struct review_pair removal = *pair, addition = *pair;
        removal.new = addition.old = (struct review_version){0};
        return put_pair(writer, &removal, err) < 0 ? -1 : put_pair(writer, &addition, err);
    }
    int same = pair->similarity == 100 ? 1 : review_version_equal(&pair->old, &pair->new, err);
    if (same < 0)
        return -1;
    if (same && old_mode == new_mode && !pair->similarity)
        return 0;
    put_header(writer, pair);
    return same ? 0 : put_content(writer, pair, err);
}

/* Whether the mode changes in a way that git's one executable bit does not show. */
static bool has_odd_mode(const struct review_change *change)
{
    const struct box_node *before = &change->before.node, *after = &change->after.node;
    if (after->type != BOX_FILE && after->type != BOX_FOLDER)
        return false;
    if (before->type != after->type)
        return after->mode & S_IWOTH;
    mode_t changed = before->mode ^ after->mode;
    mode_t shown = after->type == BOX_FILE && changed & S_IXUSR ? 0111 : 0;
    return changed & ~shown;
}

static void put_notes_on(const struct writer *writer, const struct review_change *change)
{
    enum box_type old = change->before.node.type, new = change->after.node.type;
    AUTO_FREE char *name = quote("", change->path);
    if (!change->selected) {
        if (change->named && change->held && !change->ignored && !change->implied)
            put(writer, REVIEW_YELLOW, "# held back, see --held: %s", name);
        return;
    }
    if (change->conflict)
        put(writer, REVIEW_RED, "# conflict%s: %s: %s", change->resolved ? ", resolved" : "", name,
            review_conflict_text(change->conflict));
    if (!review_is_written(change))
        return;
    if (change->held && !change->implied)
        put(writer, REVIEW_YELLOW, "# held, the host may run it unasked: %s", name);
    if (change->merged && !change->conflict)
        put(writer, REVIEW_YELLOW, "# merged with the host's edits: %s", name);
    if (old == BOX_SPECIAL)
        put(writer, REVIEW_YELLOW, "# deleted FIFO, socket or device: %s", name);
    if (!change->implied && (old == BOX_FOLDER) != (new == BOX_FOLDER))
        put(writer, REVIEW_YELLOW, "# %s folder: %s", old == BOX_FOLDER ? "deleted" : "new", name);
    if (has_odd_mode(change) && old == new)
        put(writer, REVIEW_YELLOW, "# mode %04o -> %04o: %s", (unsigned)change->before.node.mode,
            (unsigned)change->after.node.mode, name);
    else if (has_odd_mode(change))
        put(writer, REVIEW_YELLOW, "# mode %04o: %s", (unsigned)change->after.node.mode, name);
}

static void put_notes(const struct writer *writer, const struct review *review)
{
    for (size_t i = 0; writer->style->notes && i < review->count; i++)
        put_notes_on(writer, &review->changes[i]);
}

int review_patch_write(const struct review *review, const struct review_patch_style *style,
                       FILE *out, struct error *err)
{
    struct writer writer = {style, review->hash, out};
    AUTO_REVIEW_PAIRS pairs = {0};
    if (review_pairs_make(review, style->renames, &pairs, err) < 0)
        return -1;
    put_notes(&writer, review);
    for (size_t i = 0; i < pairs.count && !ferror(out); i++)
        if (put_pair(&writer, &pairs.items[i], err) < 0)
            return -1;
    return 0;
}

int review_patch_add(const struct review *review, const struct review_patch_style *style,
                     struct buf *out, struct error *err)
{
    AUTO_FREE char *text = NULL;
    size_t len = 0;
    FILE *stream = open_memstream(&text, &len);
    if (!stream)
        alloc_exhausted();
    int result = review_patch_write(review, style, stream, err);
    if (ferror(stream) || fclose(stream) != 0)
        alloc_exhausted();
    buf_add(out, text, len);
    return result;
}

enum { STAT_NAME_WIDTH = 50, STAT_BAR_WIDTH = 24 };

static void put_bar(const struct writer *writer, const char *colour, char mark, uint64_t lines,
                    uint64_t most)
{
    uint64_t len =
        most <= STAT_BAR_WIDTH || !lines ? lines : 1 + lines * (STAT_BAR_WIDTH - 1) / most;
    fputs(writer->style->colour && len ? colour : "", writer->out);
    for (uint64_t i = 0; i < len; i++)
        putc(mark, writer->out);
    fputs(writer->style->colour && len ? REVIEW_PLAIN : "", writer->out);
}

static void put_stat_row(const struct writer *writer, const struct review_pair *pair,
                         const struct review_line_count *count, uint64_t most)
{
    uint64_t lines = count->added + count->removed;
    if (count->binary) {
        fprintf(writer->out, "Bin %" PRIu64 " -> %" PRIu64 " bytes\n",
                git_mode(&pair->old) ? pair->old.node.size : 0,
                git_mode(&pair->new) ? pair->new.node.size : 0);
        return;
    }
    fprintf(writer->out, "%*" PRIu64 "%s", snprintf(NULL, 0, "%" PRIu64, most), lines,
            lines ? " " : "");
    put_bar(writer, REVIEW_GREEN, '+', count->added, most);
    put_bar(writer, REVIEW_RED, '-', count->removed, most);
    putc('\n', writer->out);
}

int review_patch_write_stat(const struct review *review, const struct review_patch_style *style,
                            FILE *out, struct error *err)
{
    struct writer writer = {style, review->hash, out};
    AUTO_REVIEW_PAIRS pairs = {0};
    if (review_pairs_make(review, style->renames, &pairs, err) < 0)
        return -1;
    AUTO_FREE struct review_line_count *counts = xcalloc(pairs.count + 1, sizeof(*counts));
    AUTO_STRV names = {0};
    uint64_t added = 0, removed = 0, most = 0;
    size_t width = 0;
    for (size_t i = 0; i < pairs.count; i++) {
        const struct review_pair *pair = &pairs.items[i];
        if (review_pair_count(pair, &counts[i], err) < 0)
            return -1;
        added += counts[i].added;
        removed += counts[i].removed;
        if (counts[i].added + counts[i].removed > most)
            most = counts[i].added + counts[i].removed;
        AUTO_FREE char *from = quote("", pair->old_path);
        AUTO_FREE char *to = quote("", pair->change->path);
        strv_printf(&names, "%s%s%s", pair->similarity ? from : "", pair->similarity ? " => " : "",
                    to);
        if (strlen(names.items[i]) > width && strlen(names.items[i]) <= STAT_NAME_WIDTH)
            width = strlen(names.items[i]);
    }
    put_notes(&writer, review);
    for (size_t i = 0; i < pairs.count; i++) {
        fprintf(out, " %-*s | ", (int)width, names.items[i]);
        put_stat_row(&writer, &pairs.items[i], &counts[i], most);
    }
    if (pairs.count)
        fprintf(out, " %zu file%s changed, %" PRIu64 " insertion%s(+), %" PRIu64 " deletion%s(-)\n",
                pairs.count, text_plural(pairs.count), added, text_plural(added), removed,
                text_plural(removed));
    return 0;
}
