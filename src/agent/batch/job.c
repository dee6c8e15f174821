#include "agent/batch/job.h"

#include "agent/batch/grade.h"
#include "agent/verify/outcome.h"
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

enum { MAX_EVENTS = 1 << 30 };

char *batch_job_file(const char *output, const char *id, const char *name)
{
    AUTO_FREE char *folder = batch_task_folder(id);
    AUTO_FREE char *path = xasprintf("%s/tasks/%s", output, folder);
    return path_join(path, name);
}

static bool is_final(const cJSON *result)
{
    return outcome_find(json_get_string(result, "outcome")) > OUTCOME_INTERRUPTED ||
           json_is(result, "outcome", BATCH_PREDICTED);
}

cJSON *batch_job_result(const char *output, const char *id, const struct batch_task *task)
{
    AUTO_FREE char *path = batch_job_file(output, id, "result.json");
    AUTO_JSON *result = NULL;
    if (json_read_file(AT_FDCWD, path, JOB_MAX_RESULT, &result, NULL) < 0 ||
        !json_get_string(result, "outcome"))
        return NULL;
    AUTO_FREE char *digest = task ? batch_task_digest(task) : NULL;
    const char *stored = json_get_string(result, "digest");
    return !task || (is_final(result) && stored && streq(stored, digest)) ? TAKE(result) : NULL;
}

bool batch_job_is_graded(const struct batch_task *task, const cJSON *result)
{
    AUTO_FREE char *digest = batch_answers_digest(task);
    return json_is(json_get(result, "grade"), "digest", digest);
}

static void hide(const struct job *job, const char *path, struct strv *argv)
{
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FREE char *workspace = realpath(job->workspace, NULL);
    if (!real || !workspace || path_below(workspace, real))
        return;
    AUTO_BUF glob = {0};
    for (const char *at = real; *at; at++)
        buf_printf(&glob, strchr("*?[", *at) ? "[%c]" : "%c", *at);
    strv_printf(argv, "--hide=%s", glob.data);
}

/* These may hold the fix and the hidden tests, and may lie where a jail can read, as in /opt. */
static void hide_solutions(const struct job *job, struct strv *argv)
{
    AUTO_FREE char *source = batch_source(job->batch, job->task);
    AUTO_FREE char *mirrors = path_join(job->batch->output, "mirrors");
    hide(job, job->batch->file, argv);
    hide(job, batch_source_is_url(source) ? mirrors : source, argv);
}

static struct strv agent_command(const struct job *job, bool resumes)
{
    struct strv argv = job_command(job, "agent", job->box);
    job_add_image(job, &argv);
    strv_add(&argv, "--json");
    const struct strv *given = job->batch->agent_arguments;
    for (size_t i = 0; i < given->len; i++)
        if (!resumes || !text_after(given->items[i], "--attempts="))
            strv_add(&argv, given->items[i]);
    if (job->has_checkout)
        hide_solutions(job, &argv);
    for (size_t i = 0; i < job->task->setup.len; i++)
        strv_printf(&argv, "--setup=%s", job->task->setup.items[i]);
    for (size_t i = 0; i < job->task->verify.len; i++)
        strv_printf(&argv, "--verify=%s", job->task->verify.items[i]);
    if (resumes)
        strv_add_all(&argv, (const char *[]){"--resume", "--keep-caps", NULL});
    else
        strv_printf(&argv, "--file=%s/prompt.txt", job->folder);
    return argv;
}

static int run_agent(const struct job *job, bool resumes, struct error *err)
{
    AUTO_STRV argv = agent_command(job, resumes);
    return fs_remove_tree(job->fd, "remarks.txt", err)
               ?: job_spawn(job, &argv, NULL, "events.jsonl", err);
}

struct progress {
    bool has_begun; /* in a box that is still there, and on this machine */
    cJSON *result;  /* the last event, if it is one */
    char *model;
};

static void free_progress(struct progress *progress)
{
    json_free(&progress->result);
    free(TAKE(progress->model));
    progress->has_begun = false;
}

static void note_start(struct progress *progress, const cJSON *event)
{
    AUTO_FREE char *folder = text_unescape_path(json_get_string(event, "folder") ?: "");
    progress->has_begun = access(folder, F_OK) == 0;
    free(progress->model);
    progress->model = xstrdup_or_null(json_get_string(event, "model"));
}

static void read_progress(const struct job *job, struct progress *progress)
{
    AUTO_BUF text = {0};
    free_progress(progress);
    fs_read_file(job->fd, "events.jsonl", MAX_EVENTS, &text, NULL);
    const char *at = buf_str(&text);
    for (const char *end; (end = strchr(at, '\n')); at = end + 1) {
        AUTO_JSON *event = NULL;
        json_parse(at, (size_t)(end - at), 0, &event, NULL);
        const char *type = json_get_string(event, "type");
        if (type && streq(type, "start"))
            note_start(progress, event);
        json_free(&progress->result);
        if (type && streq(type, "result"))
            progress->result = TAKE(event);
    }
    /* Half a line from a kill would run into the next event. */
    AUTO_FREE char *path = path_join(job->folder, "events.jsonl");
    if (*at && truncate(path, at - text.data) < 0)
        progress->has_begun = false;
}

static int start_afresh(const struct job *job, struct error *err)
{
    const char *prompt = job->task->prompt;
    if (job_run_plain(job, "discard", job->box, NULL, err) < 0 ||
        fs_remove_tree(job->fd, "events.jsonl", err) < 0 ||
        fs_replace_file(job->fd, "prompt.txt", prompt, strlen(prompt), 0644, false, err) < 0)
        return -1;
    return run_agent(job, false, err);
}

/* An agent that was cut off goes on from its transcript. That lives with the box, so on another
 * machine there is none, and the task starts again. */
static int work(const struct job *job, struct progress *progress, struct error *err)
{
    read_progress(job, progress);
    if (is_final(progress->result) && progress->has_begun)
        return 0;
    int status = progress->has_begun ? run_agent(job, true, err) : start_afresh(job, err);
    if (status < 0)
        return -1;
    read_progress(job, progress);
    return is_final(progress->result) ? 0 : job_explain(job, status, err);
}

/* What is in the folder may be from a task that had this id and has been edited since. */
static int claim_folder(const struct job *job, struct error *err)
{
    static const char *const stale[] = {"result.json", "patch.diff",  "events.jsonl",
                                        "checkout",    JOB_VARIABLES, JOB_GRADE};
    AUTO_BUF stored = {0};
    if (fs_read_file(job->fd, "digest", JOB_MAX_RESULT, &stored, NULL) == 0 &&
        streq(buf_str(&stored), job->digest))
        return 0;
    for (size_t i = 0; i < ARRAY_LEN(stale); i++)
        if (fs_remove_tree(job->fd, stale[i], err) < 0)
            return -1;
    return fs_replace_file(job->fd, "digest", job->digest, strlen(job->digest), 0644, true, err);
}

static int check_out(const struct job *job, struct error *err)
{
    AUTO_FREE char *git_dir = path_join(job->workspace, ".git");
    AUTO_FREE char *variables = path_join(job->folder, JOB_VARIABLES);
    if (!job->has_checkout || access(git_dir, F_OK) == 0)
        return 0;
    if (batch_has_testbed(job->task) &&
        batch_take_testbed(job->batch, job->task, job->workspace, variables, err) < 0)
        return -1;
    return access(git_dir, F_OK) == 0 ? 0
                                      : batch_checkout(job->batch, job->task, job->workspace, err);
}

static int attempt(const struct job *job, struct progress *progress, struct error *err)
{
    AUTO_BUF patch = {0};
    AUTO_BUF script = {0};
    /* No model is paid for a task that could not be graded. */
    if (claim_folder(job, err) < 0 ||
        (job->batch->grade_timeout && grade_write_script(job->task, "", &script, err) < 0) ||
        check_out(job, err) < 0)
        return -1;
    if (job->task->prediction) {
        buf_add_str(&patch, job->task->prediction);
        progress->result = cJSON_CreateObject();
        json_add_string(progress->result, "outcome", BATCH_PREDICTED);
    } else if (work(job, progress, err) < 0 ||
               job_run_plain(job, "diff", job->box, &patch, err) < 0) {
        return -1;
    }
    return fs_replace_file(job->fd, "patch.diff", patch.data, patch.len, 0644, true, err);
}

static int store_result(const struct job *job, const cJSON *result, struct error *err)
{
    AUTO_BUF text = {0};
    json_print(&text, result);
    buf_add_char(&text, '\n');
    return fs_replace_file(job->fd, "result.json", text.data, text.len, 0644, true, err);
}

static int write_result(const struct job *job, const struct progress *progress,
                        const struct error *failure, int64_t started, struct error *err)
{
    AUTO_JSON *result = cJSON_CreateObject();
    json_add_string(result, "id", job->task->id);
    if (failure->message) {
        json_add_string(result, "outcome", outcome_name(OUTCOME_ERROR));
        json_add_string(result, "summary", failure->message);
    }
    const cJSON *member = NULL;
    cJSON_ArrayForEach(member, progress->result)
        if (!streq(member->string, "type") && !streq(member->string, "next") &&
            !json_get(result, member->string))
            json_add(result, member->string, cJSON_Duplicate(member, true));
    if (!json_get(result, "model"))
        json_add_string(result, "model", progress->model);
    json_add_int(result, "milliseconds", clock_ms() - started);
    json_add_path(result, "workspace", job->workspace);
    json_add_string(result, "box", job->box);
    json_add_string(result, "digest", job->digest);
    return store_result(job, result, err);
}

static int solve(const struct job *job, struct error *err)
{
    int64_t started = clock_ms();
    CLEANUP(free_progress) struct progress progress = {0};
    AUTO_ERROR failure = {0};
    if (attempt(job, &progress, &failure) == 0)
        error_clear(&failure);
    return write_result(job, &progress, &failure, started, err);
}

/* A grade with an error has no digest, so the next run tries again. */
static int add_grade(const struct job *job, cJSON *result, struct error *err)
{
    cJSON *grade = NULL;
    AUTO_ERROR failure = {0};
    AUTO_FREE char *digest = batch_answers_digest(job->task);
    if (check_out(job, &failure) == 0 && job_grade(job, &grade, &failure) == 0) {
        json_add_string(grade, "digest", digest);
    } else {
        grade = cJSON_CreateObject();
        json_add_bool(grade, "resolved", false);
        json_add_string(grade, "error", failure.message);
    }
    json_set(result, "grade", grade);
    return store_result(job, result, err);
}

static void free_job(struct job *job)
{
    free(job->folder);
    free(job->digest);
    free(job->workspace);
    free(job->box);
    free(job->cordon);
    fd_close(&job->fd);
}

static void place_job(struct job *job)
{
    AUTO_FREE char *source = batch_source(job->batch, job->task);
    job->has_checkout = batch_needs_checkout(job->task);
    job->workspace = job->has_checkout ? path_join(job->folder, "checkout") : TAKE(source);
    job->box = job->has_checkout
                   ? xstrdup("default")
                   : xasprintf("batch-%s-%08" PRIx32, path_name(job->folder),
                               (uint32_t)hash_bytes(job->folder, strlen(job->folder)));
}

int batch_job_run(const struct batch *batch, const struct batch_task *task, struct error *err)
{
    CLEANUP(free_job)
    struct job job = {
        .batch = batch,
        .task = task,
        .folder = batch_job_file(batch->output, task->id, ""),
        .digest = batch_task_digest(task),
        .cordon = install_program("cordon"),
        .fd = -1,
    };
    place_job(&job);
    if (fs_make_folders(AT_FDCWD, job.folder, 0777, err) < 0)
        return -1;
    job.fd = open(job.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD lock = job.fd < 0 ? -1 : openat(job.fd, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    /* Some cluster file systems have no locks; there, only shards keep two batches apart. */
    if (lock < 0 ||
        (TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0 && errno != ENOSYS && errno != ENOLCK))
        return error_sys(err, "cannot lock %s", job.folder);
    AUTO_JSON *result = batch_job_result(batch->output, task->id, task);
    if (!result && solve(&job, err) < 0)
        return -1;
    if (!result && !(result = batch_job_result(batch->output, task->id, task)))
        return 0;
    if (batch->grade_timeout && !batch_job_is_graded(task, result) &&
        add_grade(&job, result, err) < 0)
        return -1;
    if (!batch->removes || json_get(json_get(result, "grade"), "error"))
        return 0;
    return job_run_plain(&job, "discard", job.box, NULL, err)
               ?: fs_remove_tree(job.fd, "checkout", err);
}
