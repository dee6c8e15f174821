#include "agent/loop/attempts.h"

#include "agent/loop/finish.h"
#include "agent/loop/loop.h"
#include "agent/loop/prepare.h"
#include "common/base/fs.h"
#include "common/base/interrupt.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { CHUNK = 64 << 10 };

struct attempt {
    struct box *fork;
    char *folder;
    pid_t pid;
    int events;
    struct buf pending;
    cJSON *result;
};

struct field {
    struct attempt *attempts;
    size_t count;
    const char *opening;
};

static char *fork_name(const struct task *task, size_t number)
{
    return xasprintf("attempt-%s-%zu", task->id, number);
}

void attempts_report_boxes(struct report *report, const struct box *box, const struct task *task,
                           const char *whose)
{
    AUTO_STRV names = {0};
    for (size_t number = 1; number <= (size_t)task->attempts; number++) {
        AUTO_FREE char *name = fork_name(task, number);
        AUTO_BOX *fork = NULL;
        if (box_open(box_workspace(box), name, 0, &fork, NULL) == 0)
            strv_add(&names, name);
    }
    AUTO_FREE char *list = strv_join(&names, ", ");
    if (names.len)
        report_remark(report, "%s attempts are in boxes of their own, for -b: %s", whose, list);
}

static void free_field(struct field *field)
{
    for (size_t i = 0; i < field->count; i++) {
        struct attempt *attempt = &field->attempts[i];
        if (attempt->pid > 0) {
            kill(attempt->pid, SIGKILL);
            process_wait(attempt->pid);
        }
        fd_close(&attempt->events);
        box_close(&attempt->fork);
        buf_free(&attempt->pending);
        json_free(&attempt->result);
        free(attempt->folder);
    }
    free(field->attempts);
}

/* Returns whether the attempt had begun before. */
static int take_up_work(struct session *session, struct buf *opening, struct error *err)
{
    struct task *task = &session->task;
    AUTO_ERROR cause = {0};
    if (task_load_work(session->folder, task, &cause) == 0) {
        if (box_head(session->box) != task->head)
            prompts_add(&session->prompts, opening, "box moved", NULL);
        return 1;
    }
    if (cause.code != ENOENT)
        return error_move(err, &cause);
    task->ready = session->progress.best_snapshot = box_head(session->box);
    task->steps = 0;
    task->usage = LLM_NO_USAGE;
    return session_save(session, err);
}

/* The parent's handles are its own to close, so this drops them and ends without cleaning up. */
static void __attribute__((noreturn))
be_attempt(struct session *session, const struct field *field, int events)
{
    const struct attempt *attempt = &field->attempts[field->count - 1];
    struct buf opening = {0};
    buf_add_str(&opening, field->opening);
    struct report report = report_open(events, true);
    struct agent_options *options = &session->options;
    report.secrets = session->report->secrets;
    session->report = &report;
    session->attempt = (int)field->count;
    session->work_policy.publish = (struct strv){0};
    options->max_tokens = options->max_tokens / session->task.attempts + 1;
    options->max_cost /= (double)session->task.attempts;
    AUTO_ERROR err = {0};
    int resumed = 0;
    if (llm_open(&options->llm, &session->llm, &err) < 0 ||
        verifier_reopen(&session->verifier, &err) < 0 ||
        session_enter(session, attempt->fork, attempt->folder, &err) < 0 ||
        (resumed = take_up_work(session, &opening, &err)) < 0) {
        report_remark(&report, "%s", err.message);
        _exit(EXIT_CORDON_FAILED);
    }
    /* The end of its last run took what the set-up wrote out of the box. */
    int worked = resumed && session->task.criteria.setup.len ? prepare_set_up(session, &err) : 0;
    if (worked == 0)
        worked = loop_run(session, buf_str(&opening), &err);
    cJSON *result = finish_task(session, worked, &err);
    if (err.hint)
        json_add_string(result, "hint", err.hint);
    report_send(&report, result);
    verifier_drop_prepared(&session->verifier.changed);
    if (!session->verifier.shared)
        verifier_drop_prepared(&session->verifier.base);
    _exit(EXIT_SUCCESS);
}

/* An attempt whose box is gone starts again. */
static int open_fork(struct session *session, struct attempt *attempt, size_t number,
                     struct error *err)
{
    AUTO_FREE char *name = fork_name(&session->task, number);
    AUTO_ERROR cause = {0};
    if (box_open(box_workspace(session->box), name, BOX_OWN, &attempt->fork, &cause) == 0)
        return 0;
    if (cause.code != ENOENT)
        return error_move(err, &cause);
    if (fs_remove_tree(AT_FDCWD, attempt->folder, err) < 0)
        return -1;
    return box_fork(session->box, box_head(session->box), name, &attempt->fork, err);
}

static int start_attempt(struct session *session, struct field *field, struct error *err)
{
    struct attempt *attempt = PUSH(field->attempts, field->count);
    attempt->events = -1;
    attempt->folder = xasprintf("%s/attempt-%zu", session->folder, field->count);
    int ends[2];
    if (open_fork(session, attempt, field->count, err) < 0)
        return -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "cannot make a pipe");
    attempt->events = ends[0];
    AUTO_FD writer = ends[1];
    pid_t parent = getpid();
    attempt->pid = fork();
    if (attempt->pid < 0)
        return error_sys(err, "cannot start an attempt");
    if (attempt->pid > 0)
        return 0;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_CORDON_FAILED);
    be_attempt(session, field, writer);
}

static void pass_on(struct session *session, struct attempt *attempt, int number)
{
    struct buf *pending = &attempt->pending;
    for (const char *end; (end = memchr(buf_str(pending), '\n', pending->len));) {
        cJSON *event = NULL;
        int parsed = json_parse(pending->data, end - pending->data, JSON_LOSSY, &event, NULL);
        buf_consume(pending, end + 1 - pending->data);
        if (parsed < 0)
            continue;
        json_add_int(event, "attempt", number);
        if (streq(json_get_string(event, "type") ?: "", "result")) {
            attempt->result = cJSON_Duplicate(event, true);
            cJSON_ReplaceItemInObjectCaseSensitive(event, "type", cJSON_CreateString("attempt"));
        }
        report_send(session->report, event);
    }
}

static int follow(struct session *session, struct field *field, struct error *err)
{
    AUTO_FREE struct pollfd *watched = xcalloc(field->count, sizeof(*watched));
    for (size_t running = field->count; running;) {
        for (size_t i = 0; i < field->count; i++)
            watched[i] = (struct pollfd){.fd = field->attempts[i].events, .events = POLLIN};
        if (poll(watched, field->count, -1) < 0 && errno != EINTR)
            return error_sys(err, "cannot wait for the attempts");
        for (size_t i = 0; i < field->count; i++) {
            struct attempt *attempt = &field->attempts[i];
            if (!watched[i].revents)
                continue;
            ssize_t got = fd_read_some(attempt->events, &attempt->pending, CHUNK);
            pass_on(session, attempt, (int)i + 1);
            if (got > 0)
                continue;
            fd_close(&attempt->events);
            process_wait(attempt->pid);
            attempt->pid = 0;
            running--;
        }
    }
    return 0;
}

static enum outcome outcome_of(const struct attempt *attempt)
{
    return outcome_find(json_get_string(attempt->result, "outcome"));
}

static int64_t size_of(const struct attempt *attempt)
{
    return json_get_int(attempt->result, "lines_added", 0) +
           json_get_int(attempt->result, "lines_removed", 0) +
           json_get_int(attempt->result, "files_changed", 0);
}

static struct attempt *choose(const struct field *field)
{
    struct attempt *best = NULL;
    FOR_EACH(one, field->attempts, field->count)
        if (one->result && (!best || outcome_of(one) > outcome_of(best) ||
                            (outcome_of(one) == outcome_of(best) &&
                             outcome_of(one) > OUTCOME_FAILED && size_of(one) < size_of(best))))
            best = one;
    return best;
}

static struct llm_usage total_usage(const struct field *field)
{
    struct llm_usage total = LLM_NO_USAGE;
    for (size_t i = 0; i < field->count; i++) {
        AUTO_TASK task = {0};
        if (task_load(field->attempts[i].folder, &task, NULL) == 0)
            llm_usage_add(&total, &task.usage);
    }
    return total;
}

static int adopt(struct session *session, const struct attempt *best, struct error *err)
{
    /* The handle from before the attempt knows nothing of its snapshots. */
    AUTO_BOX *fork = NULL;
    AUTO_TASK task = {0};
    struct box_step step = {"agent", "the best attempt", session->task.id};
    if (box_open(box_workspace(session->box), box_name(best->fork), 0, &fork, err) < 0 ||
        task_load(best->folder, &task, err) < 0 ||
        (box_head(fork) != task.ready && box_adopt(session->box, fork, &step, err) < 0) ||
        box_flush(session->box, err) < 0 || transcript_copy(best->folder, session->folder, err) < 0)
        return -1;
    struct task prepared = session->task;
    session->task = task;
    session->task.ready = prepared.ready;
    session->task.attempts = 0;
    task = prepared;
    return 0;
}

static bool has_work(const struct attempt *attempt)
{
    return json_get_int(attempt->result, "steps", 1) > 0 || size_of(attempt) > 0;
}

static void discard_forks(struct session *session, const struct field *field, bool all)
{
    for (size_t i = 0; i < field->count; i++) {
        AUTO_ERROR cause = {0};
        if ((all || !has_work(&field->attempts[i])) &&
            box_discard(field->attempts[i].fork, &cause) < 0)
            report_remark(session->report, "%s", cause.message);
    }
}

static void end_as(struct session *session, const struct attempt *attempt, struct error *err)
{
    const char *hint = json_get_string(attempt->result, "hint");
    session_end(session, outcome_of(attempt), "%s",
                json_get_string(attempt->result, "reason") ?: "");
    if (session->outcome == OUTCOME_ERROR)
        error_set(err, "%s", session->reason);
    if (hint)
        error_hint(err, "%s", hint);
}

/* None has had its full chance, so all stay as they are for --resume. */
static void put_off(struct session *session, const struct field *field, const struct attempt *best,
                    struct error *err)
{
    discard_forks(session, field, false);
    session->task.steps = json_get_int(best->result, "steps", 0);
    if (outcome_of(best) == OUTCOME_ERROR)
        end_as(session, best, err);
    else
        session_end(session, OUTCOME_INTERRUPTED, "the attempts' work is kept in their own boxes");
}

static cJSON *take_result(const struct session *session, struct attempt *best)
{
    static const char *const replaced[] = {"attempt",       "hint",          "input_tokens",
                                           "cached_tokens", "output_tokens", "cost_usd"};
    for (size_t i = 0; i < ARRAY_LEN(replaced); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(best->result, replaced[i]);
    session_add_usage(best->result, &session->task.usage);
    return TAKE(best->result);
}

int attempts_run(struct session *session, const char *opening, cJSON **result, struct error *err)
{
    CLEANUP(free_field) struct field field = {.opening = opening};
    if (toolbox_stop(session->tools, err) < 0 || session_save(session, err) < 0)
        return -1;
    while (field.count < (size_t)session->task.attempts)
        if (start_attempt(session, &field, err) < 0)
            return -1;
    attempts_report_boxes(session->report, session->box, &session->task,
                          "until one is chosen, the");
    if (follow(session, &field, err) < 0)
        return -1;
    struct attempt *best = choose(&field);
    if (!best)
        return error_set(err, "no attempt came to a result");
    bool early = outcome_of(best) == OUTCOME_ERROR || (interrupt_seen(session->options.cancel_fd) &&
                                                       outcome_of(best) != OUTCOME_VERIFIED);
    if (!early && adopt(session, best, err) < 0)
        return -1;
    session->task.usage = total_usage(&field);
    if (early) {
        put_off(session, &field, best, err);
        return 0;
    }
    if (session_save(session, err) < 0)
        return -1;
    discard_forks(session, &field, true);
    end_as(session, best, err);
    report_remark(session->report, "kept attempt %d of %zu", (int)(best - field.attempts) + 1,
                  field.count);
    *result = take_result(session, best);
    return 0;
}
