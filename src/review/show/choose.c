#include "review/show/choose.h"

#include "common/base/text.h"
#include "review/changes/lines.h"
#include "review/changes/pairs.h"
#include "review/show/colour.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

enum { CONTEXT = 3 };

struct line {
    char mark; /* ' ', '-' or '+' */
    const char *text;
    size_t len;
    bool is_taken;
};

/* Both versions of a file as one list of lines. */
struct file {
    struct buf old;
    struct buf new;
    struct line *lines;
    size_t count;
    size_t next[2]; /* the offset of the next line in either version */
};

struct dialogue {
    bool colour;
    char for_file; /* 'y' or 'n' once that has been given for the rest of the file, else 0 */
    bool has_quit;
};

static void free_file(struct file *file)
{
    buf_free(&file->old);
    buf_free(&file->new);
    free(file->lines);
}

static void add_line(void *context, char mark, const char *text, size_t len)
{
    (void)text;
    struct file *file = context;
    if (mark == '@')
        return;
    *PUSH(file->lines, file->count) = (struct line){
        mark, mark == '+' ? file->new.data + file->next[1] : file->old.data + file->next[0], len};
    file->next[0] += mark == '+' ? 0 : len;
    file->next[1] += mark == '-' ? 0 : len;
}

/* Returns 'y', 'n', or 's' if the hunk can be split. The end of the input counts as 'q'. */
static char ask(struct dialogue *dialogue, const char *question, bool can_split)
{
    while (!dialogue->has_quit && !dialogue->for_file) {
        printf("%s [y,n,q,a,d%s,?]? ", question, can_split ? ",s" : "");
        fflush(stdout);
        AUTO_FREE char *line = NULL;
        int answer = getline(&line, &(size_t){0}, stdin) < 0 ? 'q' : tolower((unsigned char)*line);
        if (answer == 'y' || answer == 'n' || (answer == 's' && can_split))
            return (char)answer;
        if (answer == 'q')
            dialogue->has_quit = true;
        else if (answer == 'a' || answer == 'd')
            dialogue->for_file = answer == 'a' ? 'y' : 'n';
        else
            printf("y - apply this\nn - leave this in the box\n"
                   "q - apply what has been chosen, and leave the rest\n"
                   "a - apply this and the rest of the file\nd - leave this and the rest of the "
                   "file\n%s",
                   can_split ? "s - split it into smaller hunks\n" : "");
    }
    return dialogue->for_file == 'y' ? 'y' : 'n';
}

static void show_lines(const struct dialogue *dialogue, const struct file *file, size_t first,
                       size_t end)
{
    if (dialogue->has_quit || dialogue->for_file)
        return;
    for (int i = 0; i < CONTEXT; i++) {
        first -= first > 0 && file->lines[first - 1].mark == ' ';
        end += end < file->count && file->lines[end].mark == ' ';
    }
    size_t number = 1;
    for (size_t i = 0; i < first; i++)
        number += file->lines[i].mark != '+';
    printf("@@ line %zu @@\n", number);
    for (const struct line *line = file->lines + first; line < file->lines + end; line++) {
        AUTO_BUF text = {0};
        text_add_printable(&text, line->text, line->len - (line->text[line->len - 1] == '\n'));
        const char *colour = line->mark == '+' ? REVIEW_GREEN : line->mark == '-' ? REVIEW_RED : "";
        printf("%s%c%s%s\n", dialogue->colour ? colour : "", line->mark, buf_str(&text),
               dialogue->colour ? REVIEW_PLAIN : "");
    }
}

/* A hunk takes in changed lines that have at most `gap` unchanged ones between them. */
static void ask_about_hunks(struct dialogue *dialogue, struct file *file, size_t first,
                            size_t limit, size_t gap)
{
    for (size_t end; first < limit; first = end) {
        end = first + 1;
        if (file->lines[first].mark == ' ')
            continue;
        bool can_split = false;
        for (size_t i = end; i < limit && i - end <= gap; i++) {
            if (file->lines[i].mark != ' ') {
                can_split = can_split || i > end;
                end = i + 1;
            }
        }
        show_lines(dialogue, file, first, end);
        char answer = ask(dialogue, "Apply this hunk", can_split);
        if (answer == 's')
            ask_about_hunks(dialogue, file, first, end, 0);
        for (size_t i = first; answer == 'y' && i < end; i++)
            file->lines[i].is_taken = true;
    }
}

static void take_chosen(struct review_change *change, const struct file *file, mode_t mode)
{
    AUTO_BUF text = {0};
    FOR_EACH(line, file->lines, file->count)
        if (line->mark == ' ' || line->is_taken == (line->mark == '+'))
            buf_add(&text, line->text, line->len);
    if (buf_equal(&text, &file->new) && mode == change->after.node.mode)
        return;
    change->is_left_out = buf_equal(&text, &file->old) && mode == change->before.node.mode;
    change->is_partial = true;
    struct box_node node = {BOX_FILE, mode, text.len};
    free(change->text);
    change->text = buf_take(&text);
    change->after = (struct review_version){node, REVIEW_IN_MEMORY, .text = change->text};
}

static int choose(struct dialogue *dialogue, const struct review_pair *pair,
                  struct review_change *change, struct error *err)
{
    CLEANUP(free_file) struct file file = {0};
    int is_text = pair->similarity == 100 ? 0 : review_pair_read(pair, &file.old, &file.new, err);
    if (is_text < 0 || (is_text && review_lines_diff(&file.old, &file.new, REVIEW_TEXT_LIMIT,
                                                     add_line, &file, err) < 0))
        return -1;
    AUTO_FREE char *name = text_printable_name(change->path);
    AUTO_FREE char *old_name = text_printable_name(pair->old_path);
    if (!dialogue->has_quit && pair->similarity)
        printf("\nrenamed %s to %s\n", old_name, name);
    else if (!dialogue->has_quit)
        printf("\n%s %s\n", review_kind(change), name);
    dialogue->for_file = 0;
    if (!file.count || change->before.node.type != BOX_FILE ||
        change->after.node.type != BOX_FILE) {
        if (file.count)
            show_lines(dialogue, &file, 0, file.count);
        change->is_left_out = ask(dialogue, "Apply this change", false) != 'y';
        return 0;
    }
    mode_t mode = change->after.node.mode;
    AUTO_FREE char *question = xasprintf("Change its mode to %04o", (unsigned)mode);
    if (mode != change->before.node.mode && ask(dialogue, question, false) != 'y')
        mode = change->before.node.mode;
    ask_about_hunks(dialogue, &file, 0, file.count, (size_t)2 * CONTEXT);
    take_chosen(change, &file, mode);
    return 0;
}

int review_choose(struct review *review, struct error *err)
{
    struct dialogue dialogue = {text_wants_colour(STDOUT_FILENO)};
    AUTO_REVIEW_PAIRS pairs = {0};
    if (review_pairs_make(review, true, &pairs, err) < 0)
        return -1;
    for (size_t i = 0; i < review->count; i++) {
        struct review_change *change = &review->changes[i];
        change->is_left_out = !change->selected && !change->implied;
        if (review_is_written(change) && !change->implied &&
            !review_version_is_blob(&change->before) && !review_version_is_blob(&change->after))
            *PUSH(pairs.items, pairs.count) = review_pair_of(change);
    }
    for (size_t i = 0; i < pairs.count; i++) {
        struct review_change *change = review_find(review, pairs.items[i].change->path);
        if (choose(&dialogue, &pairs.items[i], change, err) < 0)
            return -1;
        review_find(review, pairs.items[i].old_path)->is_left_out = change->is_left_out;
    }
    return 0;
}
