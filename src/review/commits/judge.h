/* Deciding which of a box's refs can arrive. Every decision rests on objects that the host's git
 * has checked, and none on what the jail said about them. */
#pragma once

#include "review/commits/repos.h"

/* Fills in each ref's commits and reason, and whether the box keeps its files. */
int review_judge(struct review_commits *commits, struct review_repo *repo, struct error *err);
/* Sets the reason if the ref's commits may not reach any branch, whichever it is. */
int review_judge_content(const struct review_commits *commits, const struct review_repo *repo,
                         struct review_ref *ref, struct error *err);

/* Adds the paths that the ref's new commits touch. */
int review_judge_list_paths(const struct review_repo *repo, const struct review_ref *ref,
                            struct strv *paths, struct error *err);
/* What differs between two commits, for git_diff_next(). */
int review_judge_diff(const struct box_repo *repo, const char *old, const char *new,
                      struct buf *rows, struct error *err);
/* Whether a version of a file is the blob with this id, where "" stands for none. */
bool review_judge_is_blob(const struct review_version *version, const char *id);

/* The ref among `refs` that has the name, or keeps it from being made, as "a" does "a/b" and the
 * other way round; or NULL. */
const char *review_judge_find_rival(const struct git_refs *refs, const char *name);
/* The name without "refs/heads/" or "refs/tags/". */
const char *review_judge_short_name(const char *name);
/* The ref under refs/cordon/ for what cannot arrive. The caller frees it. */
char *review_judge_aside_name(const struct review_repo *repo, const struct review_ref *ref);
