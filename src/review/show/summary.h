/* A review as a list of paths, for people and as JSON. */
#pragma once

#include "common/base/json.h"
#include "review/changes/changes.h"

#include <stdio.h>

/* How many of the named changes there are of each sort, leaving out implied folders. */
struct review_tally {
    size_t selected;
    size_t written;
    size_t stuck;
    size_t noted;   /* among the written */
    size_t held;    /* held back */
    size_t ignored; /* left out as ignored */
};

struct review_tally review_tally(const struct review *review);

/* Lists the selected changes, then what is left out. Unless `all`, bulk additions are folded. */
void review_summary_write(const struct review *review, bool all, bool colour, FILE *out);
/* Says in remarks what is left out, for a command whose output is something else. */
void review_summary_remark(const struct review *review);

/* Lists the paths of review_list_outside(); unless `all`, only the first few. */
void review_summary_write_outside(const struct strv *paths, bool all, FILE *out);
/* In a few words, what a discard would destroy; or NULL if that is nothing but build outputs. The
 * caller frees it. */
char *review_summary_unapplied(const struct review *review, const struct strv *outside,
                               bool has_commits);

/* Adds "changes", "held", "ignored", "ignored_count" and "skipped" to an object. */
int review_summary_json(const struct review *review, bool lines, size_t max_ignored, cJSON *object,
                        struct error *err);
/* Adds "files", with renames, and the totals. */
int review_summary_stat_json(const struct review *review, bool renames, cJSON *object,
                             struct error *err);
