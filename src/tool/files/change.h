/* Changes to any number of files: collected in memory, then written all or not at all. */
#pragma once

#include "tool/files/document.h"

struct files_change {
    struct files_document before;
    bool exists;
    mode_t mode;
    enum files_encoding encoding;
    struct buf text;
    const struct files_change *origin; /* what it was moved or copied from, or NULL */
};

struct files_changes {
    struct files_change **items;
    size_t count;
};

#define AUTO_CHANGES CLEANUP(files_changes_free) struct files_changes

/* The file as the changes so far leave it, for the caller to change further. */
int files_change_open(const struct files_context *context, struct files_changes *changes,
                      const char *name, struct files_change **out, struct error *err);
/* Fails unless the file exists and is text. */
int files_change_require_text(const struct files_context *context,
                              const struct files_change *change, struct error *err);
/* Takes the content of `text` over. */
void files_change_set(struct files_change *change, struct buf *text);

/* Writes the files, and answers with what changed and any warnings. */
int files_changes_commit(const struct files_context *context, const struct files_changes *changes,
                         struct buf *answer, struct error *err);
void files_changes_free(struct files_changes *changes);
