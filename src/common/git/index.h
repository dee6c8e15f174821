/* Just enough of git's index, as gitformat-index(5) describes it, to tell what is tracked: versions
 * 2 to 4, either hash, split and sparse. A damaged index tracks only what precedes the damage. */
#pragma once

#include "common/base/strv.h"

#include <stdint.h>

struct git_index {
    const unsigned char *bytes;
    size_t len;
    size_t hash_len; /* 20 or 32 */
};

/* The name of the file that a split index builds on, or NULL. The caller frees it. */
char *git_index_shared_name(const struct git_index *index);

/* What git last saw of a file in the work tree. It keeps 32 bits of the inode and the size. */
struct git_index_entry {
    const char *path;
    uint32_t inode;
    uint32_t size;
    int64_t ctime_ns;
    int64_t mtime_ns;
};

typedef void git_index_visitor(void *context, const struct git_index_entry *entry);

/* Visits the entries of an index file of either hash. Returns -1 and sets errno. */
int git_index_visit(int fd, git_index_visitor *visit, void *context);

/* Adds each path of the work tree whose content git has, so none that `git add -N` only names.
 * They are in order unless the index is split, which is when `shared` is not NULL. */
void git_index_list(const struct git_index *index, const struct git_index *shared,
                    struct strv *paths);
