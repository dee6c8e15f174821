/* Finding the changes that the host would run without being asked, those to point out, and
 * build outputs. */
#pragma once

#include "review/changes/scan.h"

/* Sets `held` and `noted` on the changes. */
int review_mark_held(struct review *review, const struct review_scan *scan,
                     const struct policy *policy, struct error *err);

/* What a build or an install makes again. data/build-outputs.json describes the lists. */
struct review_outputs {
    struct strv globs;
    struct strv folders;
    struct strv documents;
    struct strv tool_homes;
};

#define AUTO_REVIEW_OUTPUTS CLEANUP(review_outputs_free) struct review_outputs

/* It starts as {0}, and is loaded only once. */
int review_outputs_load(struct review_outputs *out, struct error *err);
void review_outputs_free(struct review_outputs *outputs);
/* `path` is relative to a folder that otherwise holds what programs write. */
bool review_outputs_is_document(const struct review_outputs *outputs, const char *path);
/* Whether it lies in one of the `folders`, and is no document. */
bool review_outputs_in_folder(const struct review_outputs *outputs, const char *path);
/* Sets `is_build_output` on the ignored changes, and on those below a folder that has been
 * replaced, where git cannot tell what it ignores. */
int review_mark_build_outputs(struct review *review, const struct review_scan *scan,
                              struct error *err);

/* Whether a glob from the policy's lists takes in `path` or a folder above it, in any letter case.
 */
bool review_glob_covers(const struct strv *globs, const char *path);

/* A sentence on what the box did to the workspace's own .git that no apply carries over; or NULL.
 */
const char *review_describe_git_folder(const struct review *review);
