#include "review/changes/lines.h"

#include <git2.h>
#include <string.h>

bool review_lines_is_binary(const struct buf *content)
{
    return memchr(buf_str(content), '\0', content->len) != NULL;
}

static int library_error(struct error *err)
{
    const git_error *last = git_error_last();
    return error_set(err, "libgit2: %s", last ? last->message : "unknown error");
}

/* Setting the library up takes longer than most reviews, so it waits until text is compared. Later
 * calls only count. */
static int start_library(struct error *err)
{
    return git_libgit2_init() < 0 ? library_error(err) : 0;
}

struct taker {
    review_line_taker *take;
    void *context;
};

static int pass_hunk(const git_diff_delta *delta, const git_diff_hunk *hunk, void *payload)
{
    (void)delta;
    const struct taker *taker = payload;
    taker->take(taker->context, '@', hunk->header, hunk->header_len);
    return 0;
}

static int pass_line(const git_diff_delta *delta, const git_diff_hunk *hunk,
                     const git_diff_line *line, void *payload)
{
    (void)delta, (void)hunk;
    const struct taker *taker = payload;
    if (line->origin == ' ' || line->origin == '-' || line->origin == '+')
        taker->take(taker->context, line->origin, line->content, line->content_len);
    return 0;
}

/* A new or a deleted file needs no comparing. */
static void pass_whole(const struct buf *text, char mark, const struct taker *taker)
{
    const char *end = text->data + text->len;
    size_t count = end[-1] != '\n';
    for (const char *at = text->data; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        count++;
    AUTO_FREE char *range = count == 1 ? xstrdup("1") : xasprintf("1,%zu", count);
    AUTO_FREE char *header =
        xasprintf("@@ -%s +%s @@\n", mark == '-' ? range : "0,0", mark == '+' ? range : "0,0");
    taker->take(taker->context, '@', header, strlen(header));
    for (const char *at = text->data, *next; at < end; at = next) {
        next = memchr(at, '\n', (size_t)(end - at));
        next = next ? next + 1 : end;
        taker->take(taker->context, mark, at, (size_t)(next - at));
    }
}

int review_lines_diff(const struct buf *before, const struct buf *after, unsigned context_lines,
                      review_line_taker *take, void *context, struct error *err)
{
    struct taker taker = {take, context};
    if (!before->len || !after->len) {
        if (before->len || after->len)
            pass_whole(before->len ? before : after, before->len ? '-' : '+', &taker);
        return 0;
    }
    if (start_library(err) < 0)
        return -1;
    git_diff_options options = GIT_DIFF_OPTIONS_INIT;
    options.flags = GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC;
    options.context_lines = context_lines;
    if (git_diff_buffers(before->data, before->len, NULL, after->data, after->len, NULL, &options,
                         NULL, NULL, pass_hunk, pass_line, &taker) < 0)
        return library_error(err);
    return 0;
}

static git_merge_file_input merge_input(const struct buf *text)
{
    return (git_merge_file_input){GIT_MERGE_FILE_INPUT_VERSION, buf_str(text), text->len};
}

int review_lines_merge(const struct buf *base, const struct buf *ours, const struct buf *theirs,
                       const char *label, struct buf *out, struct error *err)
{
    if (start_library(err) < 0)
        return -1;
    git_merge_file_input inputs[] = {merge_input(base), merge_input(ours), merge_input(theirs)};
    git_merge_file_options options = GIT_MERGE_FILE_OPTIONS_INIT;
    options.our_label = "host";
    options.their_label = label;
    options.favor = label ? GIT_MERGE_FILE_FAVOR_NORMAL : GIT_MERGE_FILE_FAVOR_THEIRS;
    git_merge_file_result result = {0};
    if (git_merge_file(&result, &inputs[0], &inputs[1], &inputs[2], &options) < 0)
        return library_error(err);
    if (result.len)
        buf_add(out, result.ptr, result.len);
    int clean = result.automergeable != 0;
    git_merge_file_result_free(&result);
    return clean;
}
