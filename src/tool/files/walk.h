/* Lists the files below a folder that git would not ignore, on all cores. No link is followed, and
 * no .git folder entered. */
#pragma once

#include "tool/files/tool.h"

enum { FILES_WALK_DEPTH_MAX = 200, FILES_WALK_ENTRIES_MAX = 5000000 };

struct files_entry {
    char *path;         /* absolute */
    unsigned char type; /* DT_REG, DT_LNK, ...; never DT_DIR */
};

struct files_walk {
    struct files_entry *entries; /* in the order of path_compare() */
    size_t count;
    size_t ignored;    /* files and folders that a rule left out */
    size_t unreadable; /* folders that could not be listed, or lie beyond the limits */
};

#define AUTO_WALK CLEANUP(files_walk_free) struct files_walk

/* `start` is absolute; the rules of the folders between `root` and it apply. Whoever names an
 * ignored folder wants what is in it, so no rules apply there. */
void files_walk(const char *root, const char *start, struct files_walk *out);
void files_walk_free(struct files_walk *walk);

/* The files that a tool's optional `path` and `glob` arguments select. `path` may name one file.
 * Gives the absolute form of `path` in `start`. */
int files_select(const struct files_context *context, const char *path, const char *glob,
                 struct files_walk *out, char **start, struct error *err);

/* Fails with errno's text about `path`, and names files that may have been meant. */
int files_fail_on_path(const struct files_context *context, const char *path, struct error *err);
