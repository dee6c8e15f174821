/* Comparing and merging text in memory, line by line. This is all that libgit2 is used for. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"

bool review_lines_is_binary(const struct buf *content);

/* `mark` is '@' for a hunk's header, which is passed whole, else ' ', '-' or '+'. The line has its
 * newline, if the file does. */
typedef void review_line_taker(void *context, char mark, const char *line, size_t len);

int review_lines_diff(const struct buf *before, const struct buf *after, unsigned context_lines,
                      review_line_taker *take, void *context, struct error *err);

/* Adds the merged text to `out`. Returns 1 if it is clean, or 0 if it holds conflict markers, on
 * which `ours` is called "host" and `theirs` is called `label`. With a NULL label, `theirs` wins
 * each conflict. */
int review_lines_merge(const struct buf *base, const struct buf *ours, const struct buf *theirs,
                       const char *label, struct buf *out, struct error *err);
