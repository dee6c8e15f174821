/* Just enough of git's index, as gitformat-index(5) describes it, to tell what is tracked: versions
 * 2 to 4, either hash, split and sparse. A damaged index tracks only what precedes the damage. */
#pragma once

#include "common/base/strv.h"

struct git_index {
    const unsigned char *bytes;
    size_t len;
    size_t hash_len; /* 20 or 32 */
};

/* The name of the file that a split index builds on, or NULL. The caller frees it. */
char *git_index_shared_name(const struct git_index *index);

/* Whether an entry that git expects in the work tree is `path` or lies below it. `shared` is NULL
 * unless the index is split. */
bool git_index_tracks(const struct git_index *index, const struct git_index *shared,
                      const char *path);

/* Adds the name of each entry. A split index needs a call for either part. */
void git_index_names(const struct git_index *index, struct strv *names);
