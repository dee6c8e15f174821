/* Definitions from universal-ctags, for code that no grammar is there for. */
#pragma once

#include "tool/index/outline.h"

struct index_source {
    const char *path; /* absolute */
    struct buf text;
    struct index_outline outline;
};

/* Runs ctags once for all the files, and adds to their outlines. A failure adds nothing. */
void index_ctags(const char *program, struct index_source *const *sources, size_t count);
/* Reads what ctags printed. */
void index_ctags_parse(const struct buf *output, struct index_source *const *sources, size_t count);
