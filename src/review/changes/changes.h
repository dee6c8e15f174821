/* The change list: what differs between the host and what an apply would leave there, or between
 * two states of a box. status, diff and apply all work from one, which is why they agree. The
 * workspace's own .git is never in it. */
#pragma once

#include "host/policy/policy.h"
#include "review/changes/version.h"

/* Beside BOX_BASE and BOX_PRESENT: the host as it is now, with the box's changes merged into it. */
enum { REVIEW_HOST = -2 };

enum review_conflict {
    REVIEW_NO_CONFLICT,
    REVIEW_BOTH_CHANGED,
    REVIEW_BOTH_ADDED,
    REVIEW_HOST_DELETED,
    REVIEW_HOST_CHANGED, /* what is to be deleted or replaced */
    REVIEW_HOST_ADDED,   /* in a folder that is to be deleted */
    REVIEW_CHANGED_DURING,
    REVIEW_WAS_HIDDEN,
    REVIEW_CONFLICT_BELOW,
    REVIEW_UNCOMMITTED, /* the user's uncommitted work would be gone */
    REVIEW_UNCHECKED,   /* as BOX_UNCHECKED */
    REVIEW_TORN,
};

enum review_choice { REVIEW_STOP, REVIEW_KEEP_HOST, REVIEW_TAKE_BOX, REVIEW_MARKERS };

/* Tells one state of a host file from the next. */
struct review_stamp {
    uint64_t inode;
    int64_t mtime_ns;
    int64_t ctime_ns; /* 0 where it says nothing: it also moves with the file's other names */
};

struct review_change {
    char *path;
    struct review_version before; /* the host's, unless two states of a box are compared */
    struct review_version after;  /* the box's, or a merge */
    struct review_version base;   /* what the box started from */
    struct review_stamp stamp;    /* of `before` */
    struct review_change *parent; /* the nearest change above this path, or NULL */
    enum review_conflict conflict;

    bool merged;  /* `after` holds edits from both sides */
    bool implied; /* a folder that comes or goes with the changes in it, and is not shown */
    bool held;
    bool noted;
    bool ignored;
    bool is_build_output; /* see review_mark_build_outputs() */
    char *ignored_by;     /* the .gitignore in which the box itself wrote the rule, or NULL */
    bool is_clean;        /* `before` is known to hold no uncommitted work */
    struct buf committed; /* otherwise perhaps HEAD's version */

    bool named;       /* it is among the paths that were asked for */
    bool is_left_out; /* whatever the paths say */
    bool is_partial;  /* `after` holds only some of the box's hunks, so the box keeps the path */
    bool selected;    /* diff shows it and apply deals with it */
    bool resolved;    /* a way out of its conflict was chosen */
    bool dropped;     /* that way is to leave the host alone */

    /* Private to the making of the list. */
    char *text;
    bool unchanged;
    bool only_parent;
    bool covers; /* the box hides a host folder that it may have seen */
    bool completes_move;
};

struct review {
    struct box *box;
    int from;
    int to;
    int root; /* the workspace on the host */
    struct box_view view;
    struct box_view from_view;
    struct review_change *changes; /* in the order of path_compare() */
    size_t count;
    struct strv unchanged; /* paths that the box has, but that differ in nothing worth applying */
    struct strv skipped;   /* FIFOs, sockets and devices, which never leave the box */
    struct strv paths;     /* of the request, and those of them that are globs */
    struct strv globs;
    struct strv excluded;
    struct strv strings; /* whatever else the versions borrow */
    enum review_hash hash;
};

struct review_request {
    int from; /* REVIEW_HOST or a snapshot; BOX_BASE gives the box's own hunks */
    int to;
    struct strv paths;    /* paths or globs below the root, where "" is all; empty for all */
    struct strv excluded; /* likewise */
    struct box *from_box; /* if `from` is a snapshot of another box */
    bool ignored;
    bool held;
    enum review_choice choice;
    const struct policy *policy;
};

#define AUTO_REVIEW CLEANUP(review_close) struct review
#define REVIEW_INIT                                                                                \
    {                                                                                              \
        .root = -1                                                                                 \
    }

/* Lists the changes, finds the ignored and the held ones, and selects. The box must stay open, and
 * `out` in its place; close it even after a failure. */
int review_open(struct box *box, const struct review_request *request, struct review *out,
                struct error *err);
/* Only the first of those steps, which runs no program. */
int review_list(struct box *box, struct box *from_box, int from, int to, struct review *out,
                struct error *err);
/* Only the last. */
int review_select(struct review *review, const struct review_request *request, struct error *err);
void review_close(struct review *review);

/* NULL if the path has no change. */
struct review_change *review_find(const struct review *review, const char *path);
/* Whether `path` is, or lies below, one of the paths that were asked for, and is not excluded. */
bool review_is_named(const struct review *review, const char *path);
/* Whether one path of a request exists on either side, or as a glob matches a change. */
bool review_has_match(const struct review *review, const char *name);

/* Whether it is selected, and has a conflict that stops an apply. */
bool review_is_stuck(const struct review_change *change);
/* Whether it is selected, and would alter the host. */
bool review_is_written(const struct review_change *change);

/* "added", "modified" or "deleted". */
const char *review_kind(const struct review_change *change);
const char *review_conflict_name(enum review_conflict conflict);
const char *review_conflict_text(enum review_conflict conflict);

/* For a list that does not come from a view: start it, add each path, and finish it. */

int review_start(const char *root, struct review *out, struct error *err);
/* Adds a path, with `before` and `stamp` taken from the host, for review_merge() to judge. The
 * result is valid until the next addition; NULL on failure. */
struct review_change *review_add(struct review *review, const char *path, struct stat *st,
                                 struct error *err);
/* Sorts, adds what the host has put in folders that are to go, and sets the unchanged paths apart.
 */
int review_finish(struct review *review, struct error *err);
