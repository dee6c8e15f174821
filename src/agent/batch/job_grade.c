/* The hidden tests run in a box of their own that starts from the checkout and gets only the patch,
 * so nothing else that the model did counts. */
#include "agent/batch/grade.h"
#include "agent/batch/job.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <fcntl.h>

#define GRADE_BOX "grade"
#define LOG JOB_GRADE "/" GRADE_LOG

static struct strv command(const struct job *job)
{
    struct strv argv = job_command(job, "run", GRADE_BOX);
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
        int status = job_spawn(job, &argv, JOB_GRADE "/setup.txt", err);
        if (status == EXIT_CORDON_FAILED)
            return job_explain(job, status, err);
        if (status != 0)
            return status < 0 ? -1 : error_set(err, "`%s` ended with status %d", *line, status);
    }
    return 0;
}

static int put(const struct job *job, const char *name, const char *bytes, size_t len,
               struct error *err)
{
    AUTO_FREE char *path = path_join(JOB_GRADE, name);
    return fs_replace_file(job->fd, path, bytes, len, 0644, false, err);
}

static int run_tests(const struct job *job, const struct buf *patch, struct buf *log,
                     struct error *err)
{
    AUTO_BUF script = {0};
    const char *tests = json_get_string(job->task->answers, "test_patch") ?: "";
    if (grade_write_script(job->task, &script, err) < 0 ||
        put(job, GRADE_SCRIPT, script.data, script.len, err) < 0 ||
        put(job, GRADE_PATCH, patch->data, patch->len, err) < 0 ||
        put(job, GRADE_TEST_PATCH, tests, strlen(tests), err) < 0)
        return -1;
    AUTO_STRV argv = command(job);
    strv_printf(&argv, "--ro=%s/" JOB_GRADE, job->folder);
    strv_add_all(&argv, (const char *[]){"--", "bash", NULL});
    strv_printf(&argv, "%s/" JOB_GRADE "/" GRADE_SCRIPT, job->folder);
    int status = job_spawn(job, &argv, LOG, err);
    if (status < 0 || fs_read_file(job->fd, LOG, JOB_MAX_PATCH, log, err) < 0)
        return -1;
    if (!log->len && status != EXIT_TIMED_OUT)
        return job_explain(job, status, err);
    if (status != EXIT_TIMED_OUT)
        return 0;
    buf_add_str(log, "\n" GRADE_TIMED_OUT "\n");
    return put(job, GRADE_LOG, log->data, log->len, err);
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
