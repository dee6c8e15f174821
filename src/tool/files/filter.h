/* A tool's `glob` argument: a glob with "{a,b}" alternatives, or "!" and one to leave out. Without
 * a slash it applies at any depth. */
#pragma once

#include "common/base/error.h"
#include "common/base/strv.h"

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
