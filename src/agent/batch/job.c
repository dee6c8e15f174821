#include "agent/batch/batch.h"
#include "agent/verify/outcome.h"
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/box.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { MAX_RESULT = 16 << 20, MAX_PATCH = 256 << 20, MAX_EVENTS = 1 << 30 };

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

char *batch_job_file(const char *output, const char *id, const char *name)
{
    AUTO_FREE char *folder = batch_task_folder(id);
    AUTO_FREE char *path = xasprintf("%s/tasks/%s", output, folder);
    return path_join(path, name);
}

static bool is_final(const cJSON *result)
{
    return outcome_find(json_get_string(result, "outcome")) > OUTCOME_INTERRUPTED;
}

cJSON *batch_job_result(const char *output, const char *id, const struct batch_task *task)
{
    AUTO_FREE char *path = batch_job_file(output, id, "result.json");
    AUTO_JSON *result = NULL;
    if (json_read_file(AT_FDCWD, path, MAX_RESULT, &result, NULL) < 0 ||
        !json_get_string(result, "outcome"))
        return NULL;
    AUTO_FREE char *digest = task ? batch_task_digest(task) : NULL;
    const char *stored = json_get_string(result, "digest");
    return !task || (is_final(result) && stored && streq(stored, digest)) ? TAKE(result) : NULL;
}

static struct strv command(const struct job *job, const char *subcommand)
{
    struct strv argv = {0};
    strv_add_all(&argv, (const char *[]){job->cordon, subcommand, "-C", job->workspace, "-b",
                                         job->box, NULL});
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

static bool has_box(const struct job *job)
{
    AUTO_WORKSPACE workspace = {0};
    AUTO_BOX *box = NULL;
    AUTO_ERROR cause = {0};
    return workspace_find(job->workspace, &workspace, NULL) < 0 ||
           box_open(&workspace, job->box, 0, &box, &cause) == 0 || cause.code != ENOENT;
}

/* Runs a subcommand on the task's box, if there is one yet. */
static int run_plain(const struct job *job, const char *subcommand, struct buf *output,
                     struct error *err)
{
    if (!has_box(job))
        return 0;
    AUTO_STRV argv = command(job, subcommand);
    AUTO_BUF said = {0};
    const struct process_call call = {.argv = (const char *const *)argv.items,
                                      .output = output,
                                      .errors = &said,
                                      .max_output = MAX_PATCH};
    int status = process_run(&call, err);
    return status > 0 ? fail_as(&said, status, err) : status;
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
    struct strv argv = command(job, "agent");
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

/* Its events go straight to disk, and it does not outlive this process. Returns its status. */
static int run_agent(const struct job *job, bool resumes, struct error *err)
{
    AUTO_STRV argv = agent_command(job, resumes);
    AUTO_FD nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO_FD events =
        openat(job->fd, "events.jsonl", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    AUTO_FD remarks =
        openat(job->fd, "remarks.txt", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    pid_t parent = getpid();
    pid_t child = nothing < 0 || events < 0 || remarks < 0 ? -1 : fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
            dup2(nothing, STDIN_FILENO) >= 0 && dup2(events, STDOUT_FILENO) >= 0 &&
            dup2(remarks, STDERR_FILENO) >= 0)
            execv(argv.items[0], argv.items);
        _exit(EXIT_CORDON_FAILED);
    }
    int status = child < 0 ? -1 : process_wait(child);
    return status < 0 ? error_sys(err, "cannot start the agent in %s", job->folder) : status;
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
    if (run_plain(job, "discard", NULL, err) < 0 ||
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
    if (is_final(progress->result))
        return 0;
    AUTO_BUF said = {0};
    fs_read_file(job->fd, "remarks.txt", MAX_RESULT, &said, NULL);
    return fail_as(&said, status, err);
}

/* What is in the folder may be from a task that had this id and has been edited since. */
static int claim_folder(const struct job *job, struct error *err)
{
    static const char *const stale[] = {"result.json", "patch.diff", "events.jsonl", "checkout"};
    AUTO_BUF stored = {0};
    if (fs_read_file(job->fd, "digest", MAX_RESULT, &stored, NULL) == 0 &&
        streq(buf_str(&stored), job->digest))
        return 0;
    for (size_t i = 0; i < ARRAY_LEN(stale); i++)
        if (fs_remove_tree(job->fd, stale[i], err) < 0)
            return -1;
    return fs_replace_file(job->fd, "digest", job->digest, strlen(job->digest), 0644, true, err);
}

static int attempt(const struct job *job, struct progress *progress, struct error *err)
{
    AUTO_BUF patch = {0};
    if (claim_folder(job, err) < 0 ||
        (job->has_checkout && batch_checkout(job->batch, job->task, job->workspace, err) < 0) ||
        work(job, progress, err) < 0 || run_plain(job, "diff", &patch, err) < 0)
        return -1;
    return fs_replace_file(job->fd, "patch.diff", patch.data, patch.len, 0644, true, err);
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
    json_add_string(result, "model", progress->model);
    json_add_int(result, "milliseconds", clock_ms() - started);
    json_add_path(result, "workspace", job->workspace);
    json_add_string(result, "box", job->box);
    json_add_string(result, "digest", job->digest);
    AUTO_BUF text = {0};
    json_print(&text, result);
    buf_add_char(&text, '\n');
    return fs_replace_file(job->fd, "result.json", text.data, text.len, 0644, true, err);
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
    AUTO_JSON *done = batch_job_result(batch->output, task->id, task);
    if (done)
        return 0;

    int64_t started = clock_ms();
    CLEANUP(free_progress) struct progress progress = {0};
    AUTO_ERROR failure = {0};
    if (attempt(&job, &progress, &failure) == 0)
        error_clear(&failure);
    if (write_result(&job, &progress, &failure, started, err) < 0)
        return -1;
    if (!batch->removes || failure.message)
        return 0;
    return run_plain(&job, "discard", NULL, err) < 0 ? -1 : fs_remove_tree(job.fd, "checkout", err);
}
