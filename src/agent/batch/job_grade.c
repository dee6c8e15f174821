/* The hidden tests run in a box of their own that starts from the checkout and gets only the patch,
 * so nothing else that the model did counts. */
#include "agent/batch/grade.h"
#include "agent/batch/job.h"
#include "common/base/fs.h"
#include "common/base/text.h"

#include <fcntl.h>

#define GRADE_BOX "grade"
#define SCRIPT JOB_GRADE "/eval.sh"
#define LOG JOB_GRADE "/test_output.txt"

static struct strv command(const struct job *job)
{
    struct strv argv = job_command(job, "run", GRADE_BOX);
    strv_add(&argv, "--as-check");
    job_add_image(job, &argv);
    strv_extend(&argv, job->batch->jail_arguments);
    strv_printf(&argv, "--timeout=%s", job->batch->grade_timeout);
    return argv;
}

/* It comes before the patch, whose code never gets the set-up's hosts. */
static int set_up(const struct job *job, const struct strv *commands, struct error *err)
{
    FOR_EACH(line, commands->items, commands->len) {
        AUTO_STRV argv = command(job);
        FOR_EACH(host, job->batch->setup_allow->items, job->batch->setup_allow->len)
            strv_printf(&argv, "--allow=%s", *host);
        strv_add_all(&argv, (const char *[]){"--", "bash", "-c", *line, NULL});
        int status = job_spawn(job, &argv, NULL, JOB_GRADE "/setup.txt", err);
        if (status == EXIT_CORDON_FAILED)
            return job_explain(job, status, err);
        if (status != 0)
            return status < 0 ? -1 : error_set(err, "`%s` ended with status %d", *line, status);
    }
    return 0;
}

static int run_tests(const struct job *job, const struct buf *patch, struct buf *log,
                     struct error *err)
{
    AUTO_BUF script = {0};
    if (grade_write_script(job->task, buf_str(patch), &script, err) < 0 ||
        fs_replace_file(job->fd, SCRIPT, script.data, script.len, 0644, false, err) < 0)
        return -1;
    AUTO_STRV argv = command(job);
    static const char start[] =
        "here=$(mktemp -d) && cat >\"$here/eval.sh\" && exec bash \"$here/eval.sh\"";
    strv_add_all(&argv, (const char *[]){"--", "bash", "-c", start, NULL});
    int status = job_spawn(job, &argv, SCRIPT, LOG, err);
    if (status < 0 || fs_read_file(job->fd, LOG, JOB_MAX_PATCH, log, err) < 0)
        return -1;
    if (!log->len && status != EXIT_TIMED_OUT)
        return job_explain(job, status, err);
    if (status != EXIT_TIMED_OUT)
        return 0;
    buf_add_str(log, "\n" GRADE_TIMED_OUT "\n");
    return fs_replace_file(job->fd, LOG, log->data, log->len, 0644, false, err);
}

int job_grade(const struct job *job, cJSON **out, struct error *err)
{
    AUTO_BUF patch = {0};
    AUTO_BUF log = {0};
    if (fs_read_file(job->fd, "patch.diff", JOB_MAX_PATCH, &patch, err) < 0 ||
        job_run_plain(job, "discard", GRADE_BOX, NULL, err) < 0 ||
        fs_remove_tree(job->fd, JOB_GRADE, err) < 0 ||
        fs_make_folders(job->fd, JOB_GRADE, 0777, err) < 0 ||
        set_up(job, job->batch->setup, err) < 0 || set_up(job, &job->task->setup, err) < 0 ||
        run_tests(job, &patch, &log, err) < 0 ||
        job_run_plain(job, "discard", GRADE_BOX, NULL, err) < 0)
        return -1;
    return grade_judge(job->task, &patch, &log, out, err);
}
