/* The tree of a box's snapshots. */
#pragma once

#include "common/base/json.h"
#include "host/box/box.h"

/* Strings and `paths` are borrowed from the history. */
struct box_snapshot {
    int id;
    int parent; /* -1 for the base */
    int64_t time;
    struct box_step step;
    struct strv names;
    bool is_live;
    bool follows_gap; /* the steps between it and `parent` have been forgotten */
    /* What the step changed in the workspace, outside .git; a deleted folder counts once. */
    int64_t added;
    int64_t modified;
    int64_t deleted;
    const cJSON *paths; /* the first few, in the JSON form of paths; NULL if nothing was counted */
    const cJSON *line;  /* of the journal; NULL for the base */
};

/* So many of a workspace's applies and undos can be taken back. */
enum { BOX_KEPT_APPLIES = 10 };

struct box_history {
    struct box_snapshot *snapshots; /* by number, starting with the base */
    size_t count;
    int head;
    cJSON *lines;
};

#define AUTO_BOX_HISTORY CLEANUP(box_history_free) struct box_history

int box_history_read(struct box *box, struct box_history *out, struct error *err);
/* NULL if there is none with this number. */
const struct box_snapshot *box_history_find(const struct box_history *history, int id);
/* The state before the last command or agent task, which is `*undone`; -1 if there was none, or
 * it has been forgotten. */
int box_history_undo(const struct box_history *history, const struct box_snapshot **undone);
void box_history_free(struct box_history *history);

/* Forgets the snapshots taken before `before`, in seconds since the epoch, except the head, named
 * ones, and what undoing the applies on record needs. The box must be owned. Returns how many. */
int box_history_prune(struct box *box, int64_t before, struct error *err);

/* Forgets the oldest snapshots that hold earlier versions of large files, by the rule in
 * cordon-gc(1). The box must be owned. Returns how many. */
int box_history_thin(struct box *box, struct error *err);

/* Starts the name of a snapshot that has commits which an apply had to leave behind. */
#define BOX_UNAPPLIED_PREFIX "unapplied-"
