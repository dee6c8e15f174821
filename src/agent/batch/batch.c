#include "agent/batch/batch.h"

#include "common/base/compat.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/base/units.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct worker {
    pid_t pid; /* 0 while the place is free */
    const struct batch_task *task;
};

/* A worker dies with the batch, and its agent with the worker, so a kill of any kind stops it all.
 */
static pid_t start_worker(const struct batch *batch, const struct batch_task *task)
{
    pid_t parent = getpid();
    fflush(NULL);
    pid_t child = fork();
    if (child != 0)
        return child;
    struct error err = {0};
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    if (batch_job_run(batch, task, &err) == 0)
        _exit(EXIT_SUCCESS);
    error_wrap(&err, "task %s", task->id);
    error_print(&err);
    _exit(EXIT_FAILURE);
}

static void show_end(const struct batch *batch, const struct batch_task *task, size_t done,
                     size_t count)
{
    AUTO_JSON *result = batch_job_result(batch->output, task->id, NULL);
    AUTO_FREE char *id = text_printable_name(task->id);
    AUTO_FREE char *time = units_format_duration(json_get_int(result, "milliseconds", 0));
    const char *outcome = json_get_string(result, "outcome");
    const char *summary = json_get_string(result, "summary");
    const cJSON *grade = json_get(result, "grade");
    if (!outcome)
        remark("[%zu/%zu] %s: ended without a result", done, count, id);
    else if (streq(outcome, "error"))
        remark("[%zu/%zu] %s: error: %s", done, count, id, summary ? summary : "");
    else if (json_get_string(grade, "error"))
        remark("[%zu/%zu] %s: %s, and not graded: %s", done, count, id, outcome,
               json_get_string(grade, "error"));
    else
        remark("[%zu/%zu] %s: %s in %s%s", done, count, id, outcome, time,
               !grade                                    ? ""
               : json_get_bool(grade, "resolved", false) ? ", resolved"
                                                         : ", not resolved");
}

static struct worker *find_worker(struct worker *workers, int jobs, pid_t pid)
{
    for (int i = 0; i < jobs; i++)
        if (workers[i].pid == pid)
            return &workers[i];
    return NULL;
}

int batch_run(const struct batch *batch, const struct batch_task *const *tasks, size_t count,
              struct error *err)
{
    AUTO_FREE const struct batch_task **waiting = xcalloc(count, sizeof(*waiting));
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        AUTO_JSON *result = batch_job_result(batch->output, tasks[i]->id, tasks[i]);
        if (!result || (batch->grade_timeout && !batch_job_is_graded(tasks[i], result)))
            waiting[left++] = tasks[i];
    }
    size_t done = count - left;
    remark("%zu task%s to run, %zu already done", left, text_plural(left), done);

    AUTO_FREE struct worker *workers = xcalloc((size_t)batch->jobs, sizeof(*workers));
    signal(SIGCHLD, SIG_DFL);
    for (size_t next = 0; done < count;) {
        struct worker *worker = next < left ? find_worker(workers, batch->jobs, 0) : NULL;
        if (worker) {
            *worker = (struct worker){start_worker(batch, waiting[next]), waiting[next]};
            if (worker->pid < 0)
                return error_sys(err, "cannot start task %s", worker->task->id);
            next++;
            continue;
        }
        pid_t ended = (pid_t)TEMP_FAILURE_RETRY(wait(NULL));
        if (ended < 0)
            return error_sys(err, "cannot wait for the tasks");
        worker = find_worker(workers, batch->jobs, ended);
        if (worker) {
            show_end(batch, worker->task, ++done, count);
            worker->pid = 0;
        }
    }
    return 0;
}
