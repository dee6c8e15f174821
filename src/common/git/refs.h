/* A repository's refs at one moment, as real git lists them. */
#pragma once

#include "common/base/buf.h"
#include "common/base/strv.h"
#include "common/base/table.h"

#define GIT_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* From a ref's name to an object id. "HEAD" has the name of its branch, unless it is detached.
 * Other symbolic refs are left out. */
struct git_refs {
    struct table values;
};

#define AUTO_GIT_REFS CLEANUP(git_refs_free) struct git_refs

/* `git` runs git somewhere, and returns 0 if that succeeded. So does this. */
int git_refs_list(int (*git)(const void *context, const char *const *args, struct buf *output),
                  const void *context, struct git_refs *out);
/* A line "VALUE NAME" for each. */
void git_refs_parse(const struct buf *text, struct git_refs *out);
void git_refs_print(const struct git_refs *refs, struct buf *out);
void git_refs_free(struct git_refs *refs);

/* Both take "" for a ref that does not exist. */
const char *git_refs_get(const struct git_refs *refs, const char *name);
void git_refs_set(struct git_refs *refs, const char *name, const char *value);

/* The ref that a commit would move: a branch, or "HEAD" if that is detached. */
const char *git_refs_current(const struct git_refs *refs);
/* The commit that is checked out, or "" before the first. */
const char *git_refs_commit(const struct git_refs *refs);
/* Adds the sorted names of the refs that differ, apart from HEAD. */
void git_refs_differing(const struct git_refs *a, const struct git_refs *b, struct strv *names);
