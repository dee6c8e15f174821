/* A box's journal: one JSON line for each snapshot, name or move of the head. Every line holds the
 * whole state after it, so opening a box reads only the last, and one append makes a change take
 * effect. Callers hold the journal's lock. */
#pragma once

#include "common/base/json.h"
#include "common/base/strv.h"

/* The layers of one volume, oldest first. */
struct box_stack {
    char *key;
    struct strv layers;
};

struct box_state {
    int head;
    int last;    /* the highest snapshot number so far */
    int mounted; /* the snapshot beneath the upper layer: the head, unless that was taken live */
    char *upper; /* the layer that a jail writes to; it need not exist yet */
    char *boot;  /* the boot in which the line was written */
    char *live;  /* if the head was taken live, the last layer copied from the upper one, or "" */
    char *git_state; /* see box_git_state(); or NULL */
    char *rebased;   /* the layer whose log has new merge bases (see layers/bases.h); or NULL */
    uint64_t rebased_size; /* how much of that log counts */
    bool torn;
    struct box_stack *stacks; /* the head's */
    size_t stack_count;
};

#define AUTO_BOX_STATE CLEANUP(box_state_free) struct box_state

/* The layers of a volume: the first gives an empty list for an unknown one, the second adds it. */
const struct strv *box_state_layers(const struct box_state *state, const char *key);
struct strv *box_state_edit_layers(struct box_state *state, const char *key);
/* Replaces the stacks, their git state, their new bases and whether they are torn, with those of
 * `from`. */
void box_state_take_content(struct box_state *state, const struct box_state *from);
struct box_state box_state_copy(const struct box_state *state);
void box_state_free(struct box_state *state);

bool box_is_layer_id(const char *text, size_t len);
/* Reads the state out of one parsed line. */
int box_state_parse(const cJSON *line, struct box_state *out, struct error *err);

/* `box_fd` is the box's folder. The last whole line counts; what follows it was torn. */
int box_journal_last(int box_fd, struct box_state *out, struct error *err);
/* The state that a snapshot's line holds, or that a name's does. Code ENOENT if there is none. */
int box_journal_snapshot(int box_fd, int id, struct box_state *out, struct error *err);
int box_journal_name(int box_fd, const char *name, struct box_state *out, struct error *err);
int box_journal_read(int box_fd, struct buf *out, struct error *err);
/* Every whole line, as an array that the caller frees. */
cJSON *box_journal_parse(const struct buf *text);

/* Appends `facts`, whose first key tells the kind of line, with the state added to them. */
int box_journal_append(int box_fd, cJSON *facts, const struct box_state *state, bool durable,
                       struct error *err);
