/* What the files of this module share. Commits are ids, or "" where there is none. */
#pragma once

#include "host/sandbox/git_state.h"
#include "review/changes/git.h"
#include "review/commits/commits.h"

/* A branch, a tag or HEAD that the box has moved, made or deleted. */
struct review_ref {
    char *name;
    const char *old;     /* the host's */
    const char *new;     /* the box's */
    struct strv commits; /* "ID SUBJECT" of those that the host lacks, newest first */
    size_t dropped;      /* how many of the host's it no longer has */
    bool is_current;     /* the host's index moves with it */
    bool is_unreadable;
    char *reason; /* why it cannot arrive, or NULL */
    char *hint;   /* the next command then */
};

struct review_repo {
    const struct box_repo *host;
    struct box_repo checked; /* the same, with the box's objects in a folder apart; it borrows */
    struct git_refs box_refs;
    struct git_refs host_refs;
    struct git_refs bases;
    struct buf known; /* "^ID" lines for the commits that the host has or had */
    struct buf tips;  /* "ID" lines for what the pack leads to */
    struct buf pack;
    struct review_ref *refs;
    size_t count;
    bool is_elsewhere;         /* the box has checked out another branch, at another commit */
    bool keeps_files;          /* so its files are not applied */
    struct strv uncommitted;   /* what differs from the box's HEAD, then or for a branch */
    const char *conflict_hint; /* git's way out, where both commits and files conflict */
    struct strv stashes;
    struct strv worktrees;
    struct strv leftovers; /* in words, what else git in the box has and no apply takes */
    struct strv staged;    /* paths whose change the box has staged, and the host has not */
    struct strv untracked; /* files that stay, but that the box has taken out of its index */
};

struct review_commits {
    struct box *box;  /* the user's */
    struct box *fork; /* or NULL */
    const struct review_request *request;
    struct review *review;
    struct git_state state;
    struct box_view view;   /* of the repositories' volume */
    struct review_git *git; /* NULL unless the box has moved a ref */
    struct review_repo *repos;
    size_t count;
    struct error obstacle; /* what stops an apply */
    bool stops_paths;      /* even one that names paths */
};

#define AUTO_REVIEW_COMMITS CLEANUP(review_commits_close) struct review_commits

/* For `apply --branch`: finds the commits of a review that is open already, and leaves it as it is.
 */
int review_commits_find(struct review *review, const struct review_request *request,
                        struct review_commits **out, struct error *err);
