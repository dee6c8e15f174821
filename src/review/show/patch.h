/* Writing a review's selected changes as a patch that `git apply` accepts, or as a diffstat. */
#pragma once

#include "review/changes/changes.h"

#include <stdio.h>

struct review_patch_style {
    unsigned context; /* lines around each hunk; git needs at least 1 */
    bool renames;
    bool binary;   /* write binary content, and not just that it differs */
    bool notes;    /* lead with "# " lines on what a patch cannot say */
    bool terminal; /* make control characters visible, which spoils the patch for git */
    bool colour;
};

/* All that git needs and nothing else. */
#define REVIEW_PATCH_FOR_GIT                                                                       \
    ((struct review_patch_style){.context = 3, .renames = true, .binary = true})

/* Errors in writing are left for the caller to find on the stream. */
int review_patch_write(const struct review *review, const struct review_patch_style *style,
                       FILE *out, struct error *err);
/* The same, added to a buffer. */
int review_patch_add(const struct review *review, const struct review_patch_style *style,
                     struct buf *out, struct error *err);
int review_patch_write_stat(const struct review *review, const struct review_patch_style *style,
                            FILE *out, struct error *err);
