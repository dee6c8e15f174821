/* Globs as git reads them, matched without allocating: a walk tries each rule on each path. */
#pragma once

#include "common/base/error.h"
#include "common/base/strv.h"

/* "*", "?" and "[...]" stay within a component; a component "**" stands for any number of them, at
 * least one at the end. */
bool files_glob_matches(const char *glob, const char *path);

/* A tool's `glob` argument: one such glob with "{a,b}" alternatives, or "!" and one to leave out.
 * Without a slash it applies at any depth. */
struct files_filter {
    struct strv globs;
    bool negated;
};

#define AUTO_FILTER CLEANUP(files_filter_free) struct files_filter

/* NULL or "" lets everything through. */
int files_filter_parse(const char *text, struct files_filter *out, struct error *err);
/* The path may be relative to either of two folders; models use both. */
bool files_filter_allows(const struct files_filter *filter, const char *path, const char *other);
void files_filter_free(struct files_filter *filter);
