#include "agent/batch/job.h"
#include "common/base/fs.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "host/box/box.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#define REMARKS "remarks.txt"

struct strv job_command(const struct job *job, const char *subcommand, const char *box)
{
    struct strv argv = {0};
    strv_add_all(&argv,
                 (const char *[]){job->cordon, subcommand, "-C", job->workspace, "-b", box, NULL});
    return argv;
}

/* The last of what a cordon command said went wrong. */
static int fail_as(const struct buf *said, int status, struct error *err)
{
    const char *message = NULL;
    for (const char *at = buf_str(said); (at = strstr(at, "cordon: ")); at++)
        if (at == said->data || at[-1] == '\n')
            message = at + strlen("cordon: ");
    if (!message)
        return error_set(err, "cordon ended with status %d", status);
    return error_set(err, "%.*s", (int)strcspn(message, "\n"), message);
}

static bool has_box(const struct job *job, const char *name)
{
    AUTO_WORKSPACE workspace = {0};
    AUTO_BOX *box = NULL;
    AUTO_ERROR cause = {0};
    return workspace_find(job->workspace, &workspace, NULL) < 0 ||
           box_open(&workspace, name, 0, &box, &cause) == 0 || cause.code != ENOENT;
}

int job_run_plain(const struct job *job, const char *subcommand, const char *box,
                  struct buf *output, struct error *err)
{
    if (!has_box(job, box))
        return 0;
    AUTO_STRV argv = job_command(job, subcommand, box);
    AUTO_BUF said = {0};
    const struct process_call call = {.argv = (const char *const *)argv.items,
                                      .output = output,
                                      .errors = &said,
                                      .max_output = JOB_MAX_PATCH};
    int status = process_run(&call, err);
    return status > 0 ? fail_as(&said, status, err) : status;
}

void job_add_image(const struct job *job, struct strv *argv)
{
    if (job->task->image)
        strv_printf(argv, "--image=%s", job->task->image);
    if (!batch_has_testbed(job->task))
        return;
    strv_add_all(argv, (const char *[]){"--as-root", "--workspace-at=" BATCH_TESTBED, NULL});
    AUTO_BUF text = {0};
    AUTO_STRV variables = {0};
    fs_read_file(job->fd, JOB_VARIABLES, JOB_MAX_RESULT, &text, NULL);
    strv_split(&variables, buf_str(&text), text.len, '\0');
    FOR_EACH(variable, variables.items, variables.len)
        strv_printf(argv, "--env=%s", *variable);
}

int job_spawn(const struct job *job, const struct strv *argv, const char *input, const char *output,
              struct error *err)
{
    AUTO_FD source = openat(job->fd, input ?: "/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO_FD file = openat(job->fd, output, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    AUTO_FD remarks = openat(job->fd, REMARKS, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    pid_t parent = getpid();
    pid_t child = source < 0 || file < 0 || remarks < 0 ? -1 : fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
            dup2(source, STDIN_FILENO) >= 0 && dup2(file, STDOUT_FILENO) >= 0 &&
            dup2(remarks, STDERR_FILENO) >= 0)
            execv(argv->items[0], argv->items);
        _exit(EXIT_CORDON_FAILED);
    }
    int status = child < 0 ? -1 : process_wait(child);
    return status < 0 ? error_sys(err, "cannot start cordon in %s", job->folder) : status;
}

int job_explain(const struct job *job, int status, struct error *err)
{
    AUTO_BUF said = {0};
    fs_read_file(job->fd, REMARKS, JOB_MAX_RESULT, &said, NULL);
    return fail_as(&said, status, err);
}
