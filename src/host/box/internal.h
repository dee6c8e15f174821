/* What the files of this module share. */
#pragma once

#include "host/box/box.h"
#include "host/box/journal.h"
#include "host/box/layers/flatten.h"
#include "host/box/layers/flush.h"
#include "host/box/layers/merged_index.h"
#include "host/box/layers/scan.h"
#include "host/box/run.h"
#include "host/box/store.h"

#define BOX_THROWAWAY_PREFIX ".rm-"

struct box {
    struct workspace workspace;
    struct box_store store;
    char *name;
    char *folder;
    char *boot;
    int fd;
    int lock_fd;
    bool is_owned;
    bool is_throwaway; /* and made here, not only opened */
    pid_t maker;       /* a forked child must not delete it */
    int last_at_birth;
    int pinned;             /* see box_pin(); or BOX_PRESENT */
    uint64_t copied_bytes;  /* by this process, for live snapshots */
    bool gained_large_file; /* so it is thinned out when it is closed */
    struct box_state state;
    /* The upper layer's log as live snapshots have read it, and when that mount started. */
    struct box_bases logged;
    int64_t logged_ns;
};

/* The journal's lock, and a hold on the store. Taking it brings box->state up to date. */
struct box_lock {
    struct box *box;
    int store_hold;
};

#define AUTO_BOX_LOCK CLEANUP(box_unlock_journal) struct box_lock

/* lock.c */
int box_lock_journal(struct box *box, struct box_lock *lock, struct error *err);
void box_unlock_journal(struct box_lock *lock);
/* Code EBUSY if another process owns the box. */
int box_lock_owner(struct box *box, struct error *err);
void box_unlock_owner(struct box *box);
bool box_lock_is_owned(int lock_fd);
/* For what may be done only without a jail. It owns the box if need be. */
int box_lock_alone(struct box *box, struct box_lock *lock, struct error *err);

/* record.c; the journal is locked */
int box_state_at(struct box *box, int snapshot, struct box_state *out, struct error *err);
/* Appends a line that makes `next` the state, and takes `next` over. */
int box_record(struct box *box, cJSON *facts, struct box_state *next, bool durable,
               struct error *err);
/* Likewise, as a new snapshot below the head. `tally` may be NULL. */
int box_record_snapshot(struct box *box, struct box_state *next, const struct box_step *step,
                        const struct box_tally *tally, bool durable, struct error *err);
/* Gives an error with code ENOENT its words, and leaves any other as it is. */
int box_no_such_snapshot(const struct box *box, const char *name, struct error *err);
/* Brings the layers of a state that hold the workspace and its repository to the disk. */
int box_flush_layers(const struct box *box, const struct box_state *state, struct error *err);
/* Marks the state as torn if a layer is not as its index says. */
int box_check_layers(const struct box *box, struct box_state *state, struct error *err);
int box_check_name(const char *what, const char *name, struct error *err);

/* seal.c; the journal is locked, and no jail is writing */
int box_seal(struct box *box, const struct box_run *run, const struct box_step *step,
             struct error *err);
/* Under the Landlock tier, commands write to a replica. Call it before reading the upper layer. */
int box_update_upper(const struct box *box, bool is_live, struct error *err);
/* Whether the volume's upper layer holds anything at all, or has a new mode. */
bool box_seal_is_touched(const struct box *box, const struct box_run_volume *volume);
struct box_scan box_seal_scan(const struct box *box, const struct box_run *run,
                              const struct box_run_volume *volume, const struct strv *lowers);

/* capture.c; the journal is locked */
/* Makes a snapshot of what a running jail has written since the last. Returns 1, or 0 if that is
 * nothing. */
int box_capture(struct box *box, const struct box_run *run, const struct box_step *step,
                struct error *err);

/* rebased.c; the journal is locked */
/* The new bases of a state, and those of the upper layer, which start as the head's. */
int box_rebased_of_state(const struct box *box, const struct box_state *state,
                         struct box_bases *out, struct error *err);
int box_rebased_of_upper(const struct box *box, struct box_bases *out, struct error *err);
/* Gives a state a log of its own, with those records that are not `spent` and that it has a use
 * for. */
int box_rebased_keep(const struct box *box, const struct box_bases *bases, struct table *spent,
                     struct box_state *state, struct error *err);

/* upper.c */
/* The time that a file changed now gets. Returns once that is after `ns`, or the wait is too long.
 */
int64_t box_await_file_time(const struct box *box, int64_t ns);

/* snapshot.c */
int box_pass_on_image(const struct box *from, const struct box *to, struct error *err);

/* recover.c */
int box_recover(struct box *box, struct error *err);
