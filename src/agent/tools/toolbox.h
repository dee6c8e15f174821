/* The tools that a model may call, and a jail on a box to carry them out in. It needs no model: the
 * agent and the MCP server share it. The definitions are in data/prompts/tools.json. */
#pragma once

#include "agent/tools/picture.h"
#include "agent/tools/services.h"

struct toolbox;

struct tool {
    const char *name;
    const char *description;
    const cJSON *schema;
};

/* What these point to must outlive the toolbox. */
struct toolbox_options {
    const struct policy *policy;
    const char *group; /* of the snapshots; see struct box_step */
    int cancel_fd;     /* these two as in struct runner */
    int64_t deadline;
    struct retrieval_embedder *embedder; /* or NULL */
    int64_t wait_ms; /* if set, a command that takes longer goes on in the background */
    bool diagnoses;  /* see toolbox_add_diagnostics() */
    const struct services *services; /* started before the first command; or NULL */
    const struct strv *written;      /* files that are never taken for their data; or NULL */
    /* If set, the tool `install` is offered. It returns 0, 1 if its answer is a failure, or -1. */
    int (*install)(void *context, const cJSON *arguments, struct buf *answer, struct error *err);
    void *context;
};

/* In bytes. The default holds until the caller, who may know the window, sets the runner's. */
enum { TOOLBOX_MIN_ANSWER = 1500, TOOLBOX_DEFAULT_ANSWER = 16000, TOOLBOX_MAX_ANSWER = 100000 };

#define AUTO_TOOLBOX CLEANUP(toolbox_free) struct toolbox

/* The box must be owned. The jail starts with the first call, or with toolbox_start(). */
int toolbox_new(struct box *box, const struct toolbox_options *options, struct toolbox **out,
                struct error *err);
void toolbox_free(struct toolbox **toolbox);

/* Starts the MCP servers of the policy's settings, and adds their tools. Call it once at most. */
int toolbox_add_servers(struct toolbox *toolbox, struct error *err);
/* Moves to `out` what has gone wrong with those servers since the last time, worded for the user.
 */
void toolbox_take_problems(struct toolbox *toolbox, struct strv *out);

const struct tool *toolbox_tools(const struct toolbox *toolbox, size_t *count);

struct tool_answer {
    char *text;
    struct picture picture;
    bool failed;
    bool wrote;       /* a file tool changed files, as opposed to a command */
    int snapshot;     /* the one that this call made, or 0 */
    bool judges;      /* a command reported errors or ran tests */
    uint64_t failure; /* the signature of that failure, or 0 */
};

/* Rewrites a call that is in another agent's words in cordon's own. toolbox_call() does so too;
 * this is for a caller that wants to show or remember the call. `arguments` may be NULL.
 * Returns whether it is a call of any tool. */
bool toolbox_translate(const struct toolbox *toolbox, char **name, cJSON *arguments);

/* An unknown tool, wrong arguments and a tool's own failure are answers. Returns -1 only when the
 * jail or the box failed, or with ECANCELED. The caller frees the text and the picture. */
int toolbox_call(struct toolbox *toolbox, const char *name, const cJSON *arguments,
                 struct tool_answer *out, struct error *err);

/* With `diagnoses`, adds the new errors if a file tool has changed files since the last time. */
int toolbox_add_diagnostics(struct toolbox *toolbox, struct buf *out, struct error *err);

/* A call in one short line, such as "edit_file src/a.c". The caller frees it. */
char *toolbox_describe(const char *name, const cJSON *arguments);

int toolbox_start(struct toolbox *toolbox, struct error *err);
/* Ends the jail and seals the box, so that the caller may work on it. Returns how many processes
 * that ended. */
int toolbox_stop(struct toolbox *toolbox, struct error *err);

/* The same if the services are running, which takes their data out of the box. */
int toolbox_stop_services(struct toolbox *toolbox, struct error *err);

/* Its `sandbox` is NULL while the jail is stopped. The caller may change its limits. */
struct runner *toolbox_runner(struct toolbox *toolbox);

/* Whether other cordons have used a jail that has been stopped since. */
bool toolbox_was_shared(const struct toolbox *toolbox);
/* Fails with code EBUSY while other cordons use the box. */
int toolbox_check_alone(struct toolbox *toolbox, struct error *err);

/* As sandbox_snapshot() and sandbox_rollback(). */
int toolbox_snapshot(struct toolbox *toolbox, const char *label, struct error *err);
int toolbox_rollback(struct toolbox *toolbox, int snapshot, struct error *err);

/* Lets answers come with pictures. */
void toolbox_set_sees(struct toolbox *toolbox, bool sees);
/* Keeps the rollback tool from going further back than this snapshot. */
void toolbox_set_earliest(struct toolbox *toolbox, int snapshot);
