/* For the process that lets saves into a running jail, which does not load libgit2 itself. */
#include "common/base/fd.h"
#include "review/changes/lines.h"
#include "review/options.h"

#include <string.h>
#include <unistd.h>

static int run(const struct cli_args *args, struct error *err)
{
    (void)args;
    AUTO_BUF input = {0};
    AUTO_BUF merged = {0};
    struct buf texts[3];
    if (fd_read_all(STDIN_FILENO, &input, INT32_MAX) < 0)
        return error_sys(err, "cannot read the texts");
    for (size_t i = 0, at = 0; i < ARRAY_LEN(texts); at += texts[i++].len + 1) {
        if (at >= input.len)
            return error_usage(err, "three texts are needed");
        texts[i] = (struct buf){input.data + at, strlen(input.data + at)};
    }
    int is_clean = review_lines_merge(&texts[0], &texts[1], &texts[2], "box", &merged, err);
    if (is_clean > 0 && fd_write_all(STDOUT_FILENO, merged.data, merged.len) < 0)
        return error_sys(err, "cannot write the merge");
    return is_clean < 0 ? -1 : !is_clean;
}

const struct cli_command cli_merge_text = {
    .name = "merge-text",
    .summary = "Merge a base and two versions, which come on standard input, each ended by a NUL.",
    .run = run,
};
