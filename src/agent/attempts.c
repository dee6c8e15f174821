#include "agent/attempts.h"

#include "agent/finish.h"
#include "agent/loop.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"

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
};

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

/* The parent's handles are its own to close, so this drops them and ends without cleaning up. */
static void __attribute__((noreturn))
be_attempt(struct session *session, const struct attempt *attempt, int number, int events)
{
    struct report report = report_open(events, true);
    struct agent_options *options = &session->options;
    session->report = &report;
    session->attempt = number;
    session->task.ready = session->progress.best_snapshot = box_head(attempt->fork);
    session->work_policy.publish = (struct strv){0};
    options->max_tokens = options->max_tokens / options->attempts + 1;
    options->max_cost /= (double)options->attempts;
    AUTO_ERROR err = {0};
    if (llm_open(&options->llm, &session->llm, &err) < 0 ||
        box_open(box_workspace(session->box), box_name(session->box), 0, &session->origin.box,
                 &err) < 0 ||
        session_enter(session, attempt->fork, attempt->folder, &err) < 0) {
        report_remark(&report, "%s", err.message);
        _exit(EXIT_CORDON_FAILED);
    }
    cJSON *result = finish_task(session, loop_run(session, "", &err), &err);
    if (err.hint)
        json_add_string(result, "hint", err.hint);
    report_send(&report, result);
    _exit(EXIT_SUCCESS);
}

static int start_attempt(struct session *session, struct field *field, struct error *err)
{
    struct attempt *attempt = PUSH(field->attempts, field->count);
    attempt->events = -1;
    attempt->folder = xasprintf("%s/attempt-%zu", session->folder, field->count);
    int ends[2];
    if (box_fork(session->box, box_head(session->box), NULL, &attempt->fork, err) < 0)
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
    be_attempt(session, attempt, (int)field->count, writer);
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
    for (struct attempt *one = field->attempts; one < field->attempts + field->count; one++)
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
        (box_head(fork) != box_head(best->fork) && box_adopt(session->box, fork, &step, err) < 0) ||
        task_load(best->folder, &task, err) < 0 ||
        transcript_copy(best->folder, session->folder, err) < 0)
        return -1;
    struct task prepared = session->task;
    session->task = task;
    session->task.ready = prepared.ready;
    task = prepared;
    return 0;
}

cJSON *attempts_run(struct session *session, struct error *err)
{
    CLEANUP(free_field) struct field field = {0};
    if (toolbox_stop(session->tools, err) < 0)
        return NULL;
    while (field.count < (size_t)session->options.attempts)
        if (start_attempt(session, &field, err) < 0)
            return NULL;
    if (follow(session, &field, err) < 0)
        return NULL;
    struct attempt *best = choose(&field);
    if (!best)
        error_set(err, "no attempt came to a result");
    if (!best || adopt(session, best, err) < 0)
        return NULL;
    session->task.usage = total_usage(&field);
    if (session_save(session, err) < 0)
        return NULL;
    session_end(session, outcome_of(best), "%s", json_get_string(best->result, "reason") ?: "");
    if (session->outcome == OUTCOME_ERROR)
        error_set(err, "%s", session->reason);
    if (json_get_string(best->result, "hint"))
        error_hint(err, "%s", json_get_string(best->result, "hint"));
    report_remark(session->report, "kept attempt %d of %zu", (int)(best - field.attempts) + 1,
                  field.count);

    static const char *const replaced[] = {"attempt",       "hint",          "input_tokens",
                                           "cached_tokens", "output_tokens", "cost_usd"};
    for (size_t i = 0; i < ARRAY_LEN(replaced); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(best->result, replaced[i]);
    session_add_usage(best->result, &session->task.usage);
    return TAKE(best->result);
}
