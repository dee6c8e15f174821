/* One task of a batch at work, and the cordon commands that it runs. */
#pragma once

#include "agent/batch/batch.h"

/* Files in a task's folder. */
#define JOB_VARIABLES "environment"
#define JOB_GRADE "grade"

enum { JOB_MAX_RESULT = 16 << 20, JOB_MAX_PATCH = 256 << 20 };

struct job {
    const struct batch *batch;
    const struct batch_task *task;
    char *folder;
    char *digest;
    char *workspace;
    char *box;
    char *cordon;
    bool has_checkout;
    int fd; /* of the folder */
};

/* job_command.c */

/* The start of a command line for a box of the task's workspace. */
struct strv job_command(const struct job *job, const char *subcommand, const char *box);
/* Adds the options for the task's image. Later options outrank them. */
void job_add_image(const struct job *job, struct strv *argv);
/* Runs a subcommand on a box, if there is one yet. */
int job_run_plain(const struct job *job, const char *subcommand, const char *box,
                  struct buf *output, struct error *err);
/* Appends the command's output to a file of the folder, and returns its status. `input` is another,
 * or NULL. It does not outlive this process. */
int job_spawn(const struct job *job, const struct strv *argv, const char *input, const char *output,
              struct error *err);
/* The error of a command that job_spawn() ran. */
int job_explain(const struct job *job, int status, struct error *err);

/* job_grade.c: the result's "grade" for patch.diff. */
int job_grade(const struct job *job, cJSON **out, struct error *err);
