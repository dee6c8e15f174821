/* Commands in a sandbox, run so that nothing can wait for a person, with answers sized for a model.
 * Each function fails with the code ECANCELED once `cancel_fd` is readable or `deadline` passes. */
#pragma once

#include "agent/retrieval/retrieval.h"
#include "agent/tools/summary.h"
#include "host/sandbox/sandbox.h"

/* It borrows everything, so a copy with another sandbox is a runner too. */
struct runner {
    struct sandbox *sandbox;
    const struct workspace *workspace;
    struct failure_rules *rules;
    struct retrieval *retrieval; /* for the box of the sandbox; only runner_tool() needs it */
    const char *logs;            /* see logs_folder(); or NULL */
    struct strv *refused;        /* gets each HOST:PORT that the jail refuses; or NULL */
    struct strv *ever_refused;   /* gets the first hundred of them, once each; or NULL */
    size_t answer_bytes;
    int cancel_fd;    /* or 0 */
    int64_t deadline; /* or 0 */
};

enum { RUNNER_MAX_COMMAND = 64 << 10 };

struct run {
    int status;
    bool started;
    bool exited; /* by itself, and not at a limit */
    int64_t elapsed_ms;
    char *text;    /* the output as cut, then the exit status and whatever else explains it */
    size_t ending; /* where the output ends in `text` */
    struct summary_findings findings;
};

#define AUTO_RUN CLEANUP(runner_free_run) struct run

/* Runs a command line with bash, or with sh where there is none. */
int runner_run(const struct runner *runner, const char *command, int64_t timeout_ms,
               struct run *out, struct error *err);
/* The same, but after `wait_ms`, unless that is 0, the command goes on in the background. */
int runner_run_for(const struct runner *runner, const char *command, int64_t wait_ms,
                   int64_t timeout_ms, struct run *out, struct error *err);
/* Leaves it running, with its output going to a file in the jail's /tmp. */
int runner_start(const struct runner *runner, const char *command, struct run *out,
                 struct error *err);

/* A program that is run in the policy's environment, without the defaults that a model's get. */
struct runner_job {
    const char *const *argv;
    const char *const *env; /* NAME=VALUE on top of that, or NULL */
    const struct buf *input;
    int64_t timeout_ms;
    /* If set, it is called once the program has run for a moment, and then every ten seconds. */
    void (*progress)(void *context, int64_t elapsed_ms);
    void *context;
};

int runner_job(const struct runner *runner, const struct runner_job *job, struct run *out,
               struct error *err);
void runner_free_run(struct run *run);

/* Runs a script of cordon's own with sh, and returns its status. Output past `max` is dropped. */
struct runner_script {
    const char *text;
    const char *const *arguments; /* $1 and on, ending in NULL; or NULL */
    const struct buf *input;
    struct buf *output;
    size_t max;
    /* If set, it gets the output piece by piece, in place of `output`. */
    void (*consume)(void *context, const char *bytes, size_t len);
    void *context;
};

int runner_script(const struct runner *runner, const struct runner_script *script,
                  struct error *err);

/* Adds the answer of one of cordon-tool's tools. Returns 0, or 1 if the answer is an error. The
 * sandbox must have been opened with `tools`. */
int runner_tool(const struct runner *runner, const char *name, const cJSON *arguments,
                struct buf *answer, struct error *err);
