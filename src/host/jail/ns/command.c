/* Running a command in a jail, from the host. */
#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/jail/io/signals.h"
#include "host/jail/io/streams.h"
#include "host/jail/ns/session.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SIGNAL_STATUS = 128,
    /* The kernel takes far less for one exec, and says so. */
    MAX_COMMAND_BYTES = 32 << 20,
    /* How long the output of a command that was killed waits for a reader. */
    LAST_OUTPUT_MS = 1000,
};

struct run {
    struct jail *jail;
    const struct jail_command *command;
    struct streams streams;
    struct signals signals;
    enum jail_end end;
    bool asked_to_stop; /* cordon got SIGTSTP */
    int passed_on;      /* the last signal that went to the command */
    int interrupted_by; /* a signal that cost the rest of the output */
    int64_t timeout;
    int64_t next_tick;
    int64_t give_up; /* on init once it has been told to kill, then on the rest of the output */
};

#define AUTO_SPAWN CLEANUP(setup_free_command) struct setup_command

static struct setup_command describe(const struct jail *jail, const struct jail_command *command)
{
    struct setup_command spawn = {
        .cwd = xstrdup(command->cwd ? command->cwd : jail->plan->cwd),
        .flags = command->log_refused ? SETUP_LOG_REFUSED : 0,
        .umask = umask(0),
        .streams = {-1, -1, -1},
        .report = -1,
    };
    umask(spawn.umask);
    strv_add_all(&spawn.argv, command->argv);
    strv_extend(&spawn.env, &jail->plan->env);
    for (const char *const *entry = command->env; entry && *entry; entry++) {
        size_t name_len = strcspn(*entry, "=") + 1;
        for (size_t i = spawn.env.len; i-- > 0;)
            if (strncmp(spawn.env.items[i], *entry, name_len) == 0)
                strv_remove(&spawn.env, i);
        strv_add(&spawn.env, *entry);
    }
    return spawn;
}

/* Returns the pipe on which a failure to start is reported. */
static int send_command(struct jail *jail, struct setup_command *spawn, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_sys(err, "cannot make a pipe to the jail");
    AUTO_FD report = ends[0];
    spawn->report = ends[1];
    AUTO_BUF body = {0};
    int fds[CHANNEL_MAX_FDS];
    size_t fd_count = setup_put_command(&body, spawn, fds);
    if (!spawn->argv.len || !*spawn->cwd)
        return error_code(err, EINVAL, "there is no command to run, or no folder to run it in");
    if (body.len > MAX_COMMAND_BYTES)
        return error_code(err, E2BIG, "the command is longer than %d bytes", MAX_COMMAND_BYTES);
    jail->status.others = true;
    int sent = session_send(jail, CHANNEL_SPAWN, &body, fds, fd_count, err);
    setup_free_command(spawn);
    return sent < 0 ? -1 : fd_take(&report);
}

/* Returns 0 if the command started, else its status with the reason in `err`; or -1 if no command
 * could start in this jail. */
static int read_report(const struct jail *jail, int report, struct error *err)
{
    AUTO_BUF record = {0};
    struct setup_failure failure;
    if (fd_read_some(report, &record, PIPE_BUF) < (ssize_t)sizeof(failure))
        return 0;
    memcpy(&failure, record.data, sizeof(failure));
    AUTO_FREE char *reason = text_printable_name(record.data + sizeof(failure));
    error_code(err, failure.code, "%s", reason);
    if (failure.step == DIAGNOSE_NAMESPACES || failure.step == DIAGNOSE_FILTER)
        return err ? diagnose_failure(failure.step, jail->store, err) : -1;
    bool is_programs = failure.status == EXIT_NOT_FOUND || failure.status == EXIT_CANNOT_EXECUTE;
    return is_programs ? failure.status : EXIT_CORDON_FAILED;
}

static bool has_passed(int64_t deadline)
{
    return clock_left(deadline) == 0;
}

static int64_t earlier(int64_t a, int64_t b)
{
    return !a || (b && b < a) ? b : a;
}

static int kill_command(struct run *run, enum jail_end why, struct error *err)
{
    run->timeout = run->next_tick = 0;
    if (run->end != JAIL_END_EXITED)
        return 0;
    run->end = why;
    run->give_up = clock_deadline(run->jail->status.running ? SESSION_TIMEOUT_MS : LAST_OUTPUT_MS);
    return session_send(run->jail, CHANNEL_KILL, NULL, NULL, 0, err);
}

static int take_signal(struct run *run, struct error *err)
{
    int number;
    enum signals_action action = signals_take(&run->signals, &number);
    if (action == SIGNALS_RESIZE)
        terminal_resize(&run->streams.terminal);
    if (action == SIGNALS_NONE || action == SIGNALS_RESIZE)
        return 0;
    /* With the command gone, all that is left to interrupt is a wait for the output's reader. */
    if (!run->jail->status.running) {
        if (action != SIGNALS_SUSPEND && !run->interrupted_by) {
            run->interrupted_by = number;
            run->give_up = clock_deadline(LAST_OUTPUT_MS);
        }
        return 0;
    }
    run->passed_on = number;
    run->asked_to_stop |= action == SIGNALS_SUSPEND;
    uint64_t numbers[] = {(uint64_t)number, action != SIGNALS_TO_COMMAND};
    if (session_send_numbers(run->jail, CHANNEL_SIGNAL, numbers, 2, err) < 0)
        return -1;
    if (!run->jail->status.stopped || action == SIGNALS_SUSPEND)
        return 0;
    /* A stopped command would never act on it. */
    run->jail->status.stopped = false;
    return session_send_numbers(run->jail, CHANNEL_SIGNAL, (uint64_t[]){SIGCONT, true}, 2, err);
}

/* When the command stops, so do cordon and the whole jail, until the user's shell says `fg`. A raw
 * terminal sent no signal to the rest of cordon's job, such as a script that waits for it. */
static int follow_stop(struct run *run, struct error *err)
{
    struct terminal *terminal = &run->streams.terminal;
    if (!run->jail->status.stopped || !run->jail->status.running ||
        !(run->asked_to_stop || terminal->raw))
        return 0;
    bool whole_job = !run->asked_to_stop && terminal->controlling;
    bool has_shell = run->asked_to_stop || terminal->controlling;
    run->jail->status.stopped = run->asked_to_stop = false;
    if (session_send_numbers(run->jail, CHANNEL_PAUSE, (uint64_t[]){true}, 1, err) < 0)
        return -1;
    terminal_release(terminal);
    if (has_shell)
        signals_suspend(whole_job);
    terminal_resume(terminal);
    return session_send_numbers(run->jail, CHANNEL_PAUSE, (uint64_t[]){false}, 1, err);
}

static int follow_clocks(struct run *run, struct error *err)
{
    if (has_passed(run->timeout))
        return kill_command(run, JAIL_END_TIMED_OUT, err);
    if (!run->jail->status.running)
        return 0;
    if (has_passed(run->give_up) && run->end != JAIL_END_EXITED)
        return session_fail(run->jail, ETIMEDOUT, err);
    if (!has_passed(run->next_tick))
        return 0;
    if (!run->command->tick(run->command->context))
        return kill_command(run, JAIL_END_CANCELLED, err);
    run->next_tick = clock_deadline(run->command->tick_ms > 0 ? run->command->tick_ms : 1);
    return 0;
}

/* Waits for something to happen, and deals with it. */
static int step(struct run *run, struct error *err)
{
    enum { STATUS = STREAMS_POLLS, SIGNALS, CANCEL, POLLS };
    struct pollfd polls[POLLS];
    bool running = run->jail->status.running;
    bool cancellable = run->command->cancel_fd > 0 && run->end == JAIL_END_EXITED && running;
    int64_t wake = earlier(streams_poll(&run->streams, polls), earlier(run->timeout, run->give_up));
    if (running)
        wake = earlier(wake, run->next_tick);
    polls[STATUS] = (struct pollfd){running ? run->jail->init.channel : -1, POLLIN};
    polls[SIGNALS] = (struct pollfd){run->signals.fd, POLLIN};
    polls[CANCEL] = (struct pollfd){cancellable ? run->command->cancel_fd : -1, POLLIN};
    if (poll(polls, POLLS, clock_left(wake)) < 0)
        return errno == EINTR ? 0 : error_sys(err, "cannot wait for the jail");
    streams_step(&run->streams, polls);
    if ((polls[STATUS].revents && session_take_status(run->jail, err) < 0) ||
        (polls[SIGNALS].revents && take_signal(run, err) < 0) ||
        (polls[CANCEL].revents && kill_command(run, JAIL_END_CANCELLED, err) < 0) ||
        follow_stop(run, err) < 0)
        return -1;
    /* A command that ended by itself was in time, however late the host hears of it. */
    if (running && !run->jail->status.running && !WIFSIGNALED(run->jail->status.status))
        return 0;
    return follow_clocks(run, err);
}

static int follow(struct run *run, struct error *err)
{
    struct jail *jail = run->jail;
    jail->status = (struct session_status){.running = true, .others = true};
    int64_t began = clock_ms();
    run->timeout = clock_deadline(run->command->timeout_ms);
    run->next_tick = run->command->tick ? began + run->command->tick_ms : 0;
    while (jail->status.running)
        if (step(run, err) < 0)
            return -1;
    jail->elapsed_ms = clock_ms() - began;
    if (WIFSIGNALED(jail->status.status) && WTERMSIG(jail->status.status) == run->passed_on)
        run->interrupted_by = run->passed_on;
    bool killed = run->end != JAIL_END_EXITED || run->interrupted_by;
    run->give_up = killed ? clock_deadline(LAST_OUTPUT_MS) : 0;
    if (run->command->io == JAIL_IO_CAPTURE)
        run->timeout = 0;
    streams_finish(&run->streams);
    while (!streams_are_done(&run->streams) && !has_passed(run->give_up))
        if (step(run, err) < 0)
            return -1;
    if (streams_are_done(&run->streams))
        run->interrupted_by = 0;
    return 0;
}

bool jail_tells_of_overflow(const char *output, size_t len)
{
    /* Go and Node write the first letter small, and musl ends the sentence differently. */
    static const char words[] = "alue too large for d";
    return len && memmem(output, len, words, sizeof(words) - 1);
}

static struct jail_result conclude(const struct run *run, int write_failure)
{
    int wait_status = run->jail->status.status;
    struct jail_result result = {.end = run->end};
    result.status =
        WIFSIGNALED(wait_status) ? SIGNAL_STATUS + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    AUTO_FREE char *limit = run->jail->limits ? limits_explain(run->jail->limits) : NULL;
    if (run->end == JAIL_END_TIMED_OUT) {
        AUTO_FREE char *duration = units_format_duration(run->command->timeout_ms);
        result.status = EXIT_TIMED_OUT;
        result.reason =
            xasprintf("timed out after %s%s%s", duration, limit ? "; " : "", limit ? limit : "");
    } else if (run->interrupted_by) {
        result.status = SIGNAL_STATUS + run->interrupted_by;
    } else if (write_failure) {
        result.status = EXIT_CORDON_FAILED;
        result.reason = xasprintf("cannot write the command's output: %s", strerror(write_failure));
    } else if (limit) {
        result.end = result.status && run->end == JAIL_END_EXITED ? JAIL_END_LIMIT : run->end;
        result.reason = TAKE(limit);
    } else if (result.status == SIGNAL_STATUS + SIGSYS) {
        result.reason = xstrdup("killed by the seccomp filter: a program for another architecture, "
                                "or a system call that the profile answers with a kill");
    }
    return result;
}

static int open_streams(struct run *run, struct setup_command *spawn, struct error *err)
{
    int pty = -1;
    if (streams_want_pty(run->command)) {
        if ((pty = session_open(run->jail, CHANNEL_PTY, err)) < 0)
            return -1;
        spawn->flags |= SETUP_TERMINAL;
    }
    return streams_open(&run->streams, run->command, pty, spawn->streams, err);
}

/* A server that was left running must not die of SIGPIPE at its next line of log. */
static void leave_output_to_init(struct run *run)
{
    for (size_t i = 0; i < ARRAY_LEN(run->streams.outputs); i++)
        if (run->streams.outputs[i].from >= 0)
            session_send(run->jail, CHANNEL_DRAIN, NULL, &run->streams.outputs[i].from, 1, NULL);
}

int jail_run(struct jail *jail, const struct jail_command *command, struct jail_result *result,
             struct error *err)
{
    if (jail->status.running)
        return error_code(err, EBUSY, "the jail is already waiting for a command");
    if (jail->limits && limits_admit(jail->limits, err) < 0)
        return -1;
    struct run run = {.jail = jail, .command = command, .streams = STREAMS_NONE, .signals.fd = -1};
    AUTO_SPAWN spawn = describe(jail, command);
    spawn.timeout_ms = command->timeout_ms;
    if (command->io == JAIL_IO_FOREGROUND) {
        spawn.flags |= SETUP_JOB;
        if (signals_open(&run.signals) < 0)
            return error_sys(err, "cannot take signals");
    }
    AUTO_FD report = -1;
    bool done = open_streams(&run, &spawn, err) == 0 &&
                (report = send_command(jail, &spawn, err)) >= 0 && follow(&run, err) == 0;
    /* No one would be watching it. */
    if (jail->status.running) {
        session_fail(jail, EPIPE, NULL);
        jail->status.running = false;
    }
    if (jail->status.others)
        leave_output_to_init(&run);
    int write_failure = streams_close(&run.streams, !done || WIFSIGNALED(jail->status.status));
    signals_close(&run.signals);
    if (!done)
        return -1;
    AUTO_ERROR failure = {0};
    int not_started = read_report(jail, report, &failure);
    if (not_started < 0)
        return error_move(err, &failure);
    *result = not_started
                  ? (struct jail_result){JAIL_END_NOT_STARTED, not_started, TAKE(failure.message)}
                  : conclude(&run, write_failure);
    return 0;
}
