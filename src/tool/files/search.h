/* Searching many files for a pattern. Matches are first only counted, on all cores; the few files
 * that an answer has room for are then read again, so memory does not grow with the matches. */
#pragma once

#include "tool/files/pattern.h"
#include "tool/files/walk.h"

enum { FILES_SEARCH_SECONDS = 30 };

struct files_search {
    const struct files_pattern *pattern;
    const struct files_walk *walk;
    size_t context_lines;
    /* Leaves a matching line out of the answer. May be NULL. */
    bool (*omit)(void *data, const char *path, size_t line);
    void *data;
};

/* Adds the matching lines below the name of each file, and what there was no room for. Returns how
 * many lines match. */
size_t files_search(const struct files_context *context, const struct files_search *search,
                    struct buf *answer);
