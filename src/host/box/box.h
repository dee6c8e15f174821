/* A box: stored changes to one workspace, as a tree of snapshots over sealed layers. Any number of
 * processes may have a box open; the one that owns it may also run a jail on it and move its head.
 * docs/format.md describes what is on disk. */
#pragma once

#include "common/base/error.h"
#include "common/base/strv.h"
#include "host/workspace/workspace.h"

#include <stdint.h>

#define BOX_HOME "home"
/* In a box's folder: the images that it has run in. Forks inherit it. */
#define BOX_IMAGE_FILE "image"

struct box;

/* Snapshots are numbered from 1. */
enum {
    BOX_BASE = 0,     /* the state with no changes */
    BOX_PRESENT = -1, /* the head, and on a busy box what its jail has written since */
};

enum box_flags {
    BOX_CREATE = 1, /* without it, a missing box is an error with code ENOENT */
    BOX_OWN = 2,    /* a box that another process owns is an error with code EBUSY */
    BOX_NEW = 4,    /* a box that exists is an error with code EEXIST */
    BOX_SHARE = 8,  /* for cli_open_box(): it is owned unless busy, and sandbox_open() then joins */
};

/* What led to a snapshot. */
struct box_step {
    const char *kind;  /* "command", "agent", "apply", "snapshot", "fork", "sync" */
    const char *label; /* for people: the command line, the tool call */
    const char *group; /* a bare `rollback` undoes neighbours that share this as one; or NULL */
};

#define AUTO_BOX CLEANUP(box_close) struct box

/* Work that a killed jail left unsealed becomes a snapshot first. The workspace is copied. */
int box_open(const struct workspace *workspace, const char *name, int flags, struct box **out,
             struct error *err);
/* As BOX_OWN, for a box that is open already. */
int box_own(struct box *box, struct error *err);
/* For the owner of a box whose jail goes on without it, and is the owner from now on. */
int box_leave_to_jail(struct box *box, struct error *err);
bool box_is_owned(const struct box *box);
/* Makes and owns a throwaway box with no changes. */
int box_open_empty(const struct workspace *workspace, struct box **out, struct error *err);
/* A throwaway box is deleted here. */
void box_close(struct box **box);

const char *box_name(const struct box *box);
const struct workspace *box_workspace(const struct box *box);
/* The box's own folder. Other modules keep their files for this box in folders of their own there.
 */
const char *box_folder(const struct box *box);
/* Likewise for what belongs to the workspace and outlives its boxes. */
const char *box_workspace_folder(const struct box *box);
const char *box_state_path(const struct box *box);

int box_head(const struct box *box);
/* Whether another process owns it. */
bool box_is_busy(const struct box *box);
/* Whether another process is waiting to own it, which it does for a second. */
bool box_is_wanted(const struct box *box);
bool box_is_throwaway(const struct box *box);
/* Whether a power cut may have damaged the head's content. */
bool box_is_torn(const struct box *box);

/* A text that says what on the host the head's content was made against, or NULL. Snapshots keep
 * it, and a rollback or a fork brings theirs along. Setting it needs the box owned. */
const char *box_git_state(const struct box *box);
int box_set_git_state(struct box *box, const char *text, struct error *err);
/* Whether any of the head's layers may hold the path, where "" is the volume's root. It reads no
 * index. */
bool box_has_path(const struct box *box, const char *volume, const char *path);

/* Finds a snapshot by name or number; "base" is BOX_BASE. */
int box_find_snapshot(struct box *box, const char *name, int *id, struct error *err);

/* Gives the number of the present state, first copying a busy box's unsealed work, and names it
 * unless `name` is NULL. */
int box_snapshot(struct box *box, const char *name, int *id, struct error *err);

/* Makes a snapshot of a busy box's unsealed work. Returns 1, or 0 if there is none. With a NULL
 * step, it is named after the jail's first command. */
int box_take_present(struct box *box, const struct box_step *step, struct error *err);
/* Does that too, and from then on this process takes that snapshot for the head and the present,
 * whatever the jail goes on to do. */
int box_pin(struct box *box, struct error *err);

/* Brings the head to the disk. Call it before telling the user that work is done. */
int box_flush(struct box *box, struct error *err);

/* Makes and owns a box that starts from a snapshot and shares its layers. With a NULL name it is a
 * throwaway: `list` does not show it, and other processes can open it by box_name(). */
int box_fork(struct box *box, int snapshot, const char *name, struct box **out, struct error *err);

/* The rest need the box owned, and no jail on it. The first two own it if need be. Each takes
 * effect whole or not at all. */

int box_rollback(struct box *box, int snapshot, struct error *err);
/* Adds a snapshot with the content of another box's head. */
int box_adopt(struct box *box, struct box *other, const struct box_step *step, struct error *err);
/* Deletes the box and the layers that only it uses. The caller still closes it. */
int box_discard(struct box *box, struct error *err);
