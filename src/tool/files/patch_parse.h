/* Reads patches as models write them: unified diffs, with or without git's headers and whatever
 * their line counts say, and the "*** Begin Patch" form. */
#pragma once

#include "common/base/error.h"
#include "tool/files/lines.h"

#include <sys/types.h>

/* Each hunk costs a search of its file. */
enum { FILES_HUNKS_MAX = 20000 };

struct files_hunk_line {
    char sign;              /* ' ', '-' or '+' */
    struct files_line line; /* its ending is 0 after "\ No newline at end of file" */
};

struct files_hunk {
    long stated_line;           /* in the old file, or -1 */
    struct files_lines anchors; /* the text after each bare "@@": lines above the hunk, in order */
    bool at_end;
    struct files_hunk_line *lines;
    size_t count;
};

struct files_section {
    char *old_name; /* NULL for a new file */
    char *new_name; /* NULL for a deleted one */
    bool moves;     /* different names say no more than that one of them is the file's */
    bool copies;
    mode_t mode; /* or 0 */
    struct files_hunk *hunks;
    size_t count;
};

struct files_patch {
    struct files_section *sections;
    size_t count;
};

#define AUTO_PATCH CLEANUP(files_patch_free) struct files_patch

/* The result points into `text`. */
int files_patch_parse(const char *text, size_t len, struct files_patch *out, struct error *err);
void files_patch_free(struct files_patch *patch);
