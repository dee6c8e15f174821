/* The merge bases of a box while a jail writes to it. They move on when a save of the host's
 * arrives in the jail, and when the box's version is applied. */
#pragma once

#include "host/box/replica/replica.h"
#include "host/box/view.h"

struct box_live;

#define AUTO_BOX_LIVE CLEANUP(box_live_free) struct box_live

/* The box need not be owned, and must outlive the result. */
struct box_live *box_live_new(struct box *box);
void box_live_free(struct box_live **live);

/* No snapshot or seal comes between these two, and the rest of this file's functions that take a
 * `live` belong there. Returns 1, or 0 if no jail is mounted. */
int box_live_begin(struct box_live *live, struct error *err);
void box_live_end(struct box_live *live);
/* A cheaper beginning, after which the upper layer may lack what a replica has. */
int box_live_glance(struct box_live *live, struct error *err);

/* Where commands write to a replica: the workspace's path in it, else NULL. See replica_find(). */
const char *box_live_replica(const struct box_live *live, int64_t *filled_ns);
/* Whether a file of the replica has changed too late for the upper layer to have it. */
bool box_live_may_have_missed(const struct box_live *live, const struct stat *st);
/* As replica_refresh(). */
int box_live_refresh(struct box_live *live, const struct replica_view *view, const char *target,
                     struct error *err);

/* When the jail was mounted, and the absolute path of the workspace's upper layer. */
int64_t box_live_started_ns(const struct box_live *live);
const char *box_live_upper(const struct box_live *live);

enum box_say {
    BOX_SAY_NONE,    /* the jail sees the host's version */
    BOX_SAY_KNOWN,   /* the box decides what is there, and started from a version that is known */
    BOX_SAY_UNKNOWN, /* it decides, and nothing can be merged into its version */
};

/* Returns an enum box_say. With BOX_SAY_KNOWN it fills `base`, and a `content` that is not NULL if
 * that is kept and no larger than `max`. */
int box_live_base(struct box_live *live, const char *path, size_t max, struct box_base *base,
                  struct buf *content, struct error *err);
int box_live_set_base(struct box_live *live, const char *path, struct box_base base,
                      const struct buf *content, struct error *err);
/* For a path that the jail has just written to for the first time: whether it has no base yet. */
bool box_live_lacks_base(struct box_live *live, const char *path);
/* Add the files that the mounted snapshot has, and the paths whose base is what was applied. */
void box_live_list_sealed(struct box_live *live, struct strv *paths);
void box_live_list_applied(const struct box_live *live, struct strv *paths);

/* Makes a view's version of each path its merge base, once the host has been given that, and adds a
 * snapshot that says so. Returns 1, or 0 if no jail is mounted. */
int box_live_note_applied(struct box *box, const struct box_view *view, const struct strv *paths,
                          const struct box_step *step, struct error *err);

/* Keeps the host's saves out of the jail until the box is closed or this is released, and is held
 * by whoever lets them in. Returns false if another process holds it. */
bool box_hold_arrivals(struct box *box, bool waits);
void box_release_arrivals(struct box *box);
