/* A box with a jail on it. Commands run in the jail, and what they write becomes snapshots. */
#pragma once

#include "common/wire/tool.h"
#include "host/box/view.h"
#include "host/jail/ns/jail.h"
#include "host/plan/make.h"

/* Where a jail opened with `logs` can read them. */
#define SANDBOX_LOGS "/run/cordon/logs"
#define SANDBOX_OUTPUT "/run/cordon/output"

struct sandbox;

struct sandbox_options {
    const struct policy *policy; /* must outlive the sandbox */
    /* Other cordons may join it, and if the box is not owned, it joins theirs: see share.h. */
    bool shared;
    bool takes_saves; /* as a shared one does: see saves.h */
    bool tools;
    bool writes_cache; /* with `tools`; only where nothing of a box can have a say in what runs */
    bool checks; /* only what checks need of `tools`, which leaves out the cache that jails share */
    bool as_stored;       /* do not bring the box in step with the host's repository first */
    bool on_host;         /* with the host's system, whatever image the policy or the box names */
    const char *output;   /* an empty host folder that the jail writes straight to, or NULL */
    const char *logs;     /* a host folder to show read-only, or NULL */
    struct box_step step; /* describes what is left to seal at the end, or after a kill */
};

#define AUTO_SANDBOX CLEANUP(sandbox_free) struct sandbox

/* The box must stay open for as long as the sandbox, and is owned unless a jail is joined. */
int sandbox_open(struct box *box, const struct sandbox_options *options, struct sandbox **out,
                 struct error *err);

/* As jail_run(). An idle jail that has been mounted for a while first gets a fresh view of the
 * host, and one with tools waits for the host's saves. */
int sandbox_run(struct sandbox *sandbox, const struct jail_command *command,
                struct jail_result *result, struct error *err);

/* Runs a command with its output in buffers, either of which may be NULL. More than `max` bytes in
 * one is an error. Returns the status. */
int sandbox_capture(struct sandbox *sandbox, const struct jail_command *command, size_t max,
                    struct buf *output, struct buf *errors, struct error *err);

/* Makes a snapshot if anything changed since the last, and leaves processes running. Returns 1 if
 * it made one, which is then the box's head, else 0. It may be called from a command's tick. */
int sandbox_snapshot(struct sandbox *sandbox, const struct box_step *step, struct error *err);

/* Fails with code EBUSY while other cordons use the jail. */
int sandbox_check_alone(struct sandbox *sandbox, struct error *err);
/* Whether any have used it. */
bool sandbox_was_shared(struct sandbox *sandbox);

/* For a jail of its own that it is alone in. Ends all processes, keeps the present state as a
 * snapshot, and returns to another. Returns how many processes it ended. */
int sandbox_rollback(struct sandbox *sandbox, int snapshot, struct error *err);

/* With no process running, makes the box forget these paths, as box_rewrite_paths() does. */
int sandbox_forget(struct sandbox *sandbox, const char *volume, const struct strv *paths,
                   const struct box_step *step, struct error *err);
/* Likewise, gives these paths of the workspace the merge bases that `from` has for them. */
int sandbox_rebase(struct sandbox *sandbox, const struct box_view *from, const struct strv *paths,
                   const struct box_step *step, struct error *err);

/* Adds each HOST:PORT that the network rules refused since the last call. */
void sandbox_take_refused(struct sandbox *sandbox, struct strv *hosts);

/* The host's folder for the map's "records" or "vectors". The caller frees it. */
char *sandbox_cache(const struct sandbox *sandbox, const char *kind);

/* As jail_plan_explain(). */
char *sandbox_explain(struct sandbox *sandbox, const char *const *argv, const char *output,
                      bool for_user);

/* The workspace's `root` and `cwd` as the jail's commands spell them. */
const struct workspace *sandbox_workspace(const struct sandbox *sandbox);

struct jail *sandbox_jail(struct sandbox *sandbox);
const struct jail_plan *sandbox_plan(const struct sandbox *sandbox);

/* Ends the jail and seals what is left, unless others stay in it; the box is then no longer owned.
 */
int sandbox_close(struct sandbox *sandbox, struct error *err);
/* Closes the sandbox if that is still to do; what cannot be sealed is left for the next box_open().
 */
void sandbox_free(struct sandbox **sandbox);

/* The plan that sandbox_open() would carry out for this workspace. `box` may be NULL. It pulls no
 * image. */
int sandbox_make_plan(const struct workspace *workspace, const struct box *box,
                      const struct policy *policy, struct jail_plan *out, struct error *err);
