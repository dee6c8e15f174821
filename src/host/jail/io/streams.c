#include "host/jail/io/streams.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static int copy_fd(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 3);
}

static bool is_same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool is_nothing(int fd)
{
    struct stat st;
    return fstat(fd, &st) < 0 || (S_ISCHR(st.st_mode) && st.st_rdev == makedev(1, 3));
}

/* It may have been opened as /dev/tty one time and under its own name the other. */
static bool is_same_terminal(int a, int b)
{
    return isatty(a) && (is_same_file(a, b) || (tcgetsid(a) > 0 && tcgetsid(a) == tcgetsid(b)));
}

static int open_captured(struct streams *streams, const struct jail_command *command, int *ends)
{
    if (command->input && (ends[0] = pump_in_open(&streams->input, -1, command->input)) < 0)
        return -1;
    for (int fd = 1; fd < 3 && command->output; fd++) {
        struct pump_out *pump = &streams->outputs[fd - 1];
        ends[fd] = fd == 2 && command->merge_errors ? copy_fd(ends[1]) : pump_out_open(pump, -1);
        if (ends[fd] < 0)
            return -1;
    }
    return 0;
}

static int open_foreground(struct streams *streams, int terminal, int *ends)
{
    for (int fd = 0; fd < 3; fd++) {
        if (is_nothing(fd))
            continue;
        if (terminal >= 0 && is_same_terminal(fd, terminal))
            ends[fd] = copy_fd(streams->terminal.slave);
        else if (fd == STDIN_FILENO)
            ends[fd] = pump_in_open(&streams->input, fd, NULL);
        else if (fd == STDERR_FILENO && ends[STDOUT_FILENO] >= 0 && is_same_file(fd, STDOUT_FILENO))
            ends[fd] = copy_fd(ends[STDOUT_FILENO]); /* one pipe keeps their order */
        else
            ends[fd] = pump_out_open(&streams->outputs[fd - 1], fd);
        if (ends[fd] < 0)
            return -1;
    }
    return 0;
}

static int find_terminal(void)
{
    for (int fd = 0; fd < 3; fd++)
        if (isatty(fd))
            return fd;
    return -1;
}

bool streams_want_pty(const struct jail_command *command)
{
    return command->io == JAIL_IO_FOREGROUND && find_terminal() >= 0;
}

int streams_open(struct streams *streams, const struct jail_command *command, int pty, int *ends,
                 struct error *err)
{
    streams->terminal.command = command;
    for (size_t i = 0; i < ARRAY_LEN(streams->outputs); i++) {
        streams->outputs[i].command = command;
        streams->outputs[i].stream = (int)i + 1;
    }
    int terminal = pty < 0 ? -1 : find_terminal();
    bool interactive = command->interactive && isatty(STDOUT_FILENO);
    if (pty >= 0 && terminal_open(&streams->terminal, terminal, pty, interactive, err) < 0)
        return -1;
    if ((command->io == JAIL_IO_FOREGROUND ? open_foreground(streams, terminal, ends)
                                           : open_captured(streams, command, ends)) < 0)
        return error_sys(err, "cannot make a pipe to the jail");
    return 0;
}

int64_t streams_poll(const struct streams *streams, struct pollfd *polls)
{
    polls[0] = pump_in_poll(&streams->input);
    polls[1] = pump_out_poll(&streams->outputs[0]);
    polls[2] = pump_out_poll(&streams->outputs[1]);
    return terminal_poll(&streams->terminal, polls + 3);
}

void streams_step(struct streams *streams, const struct pollfd *polls)
{
    if (polls[0].revents)
        pump_in_step(&streams->input);
    for (size_t i = 0; i < ARRAY_LEN(streams->outputs); i++)
        if (polls[1 + i].revents)
            pump_out_step(&streams->outputs[i]);
    terminal_step(&streams->terminal, polls + 3);
}

void streams_finish(struct streams *streams)
{
    pump_in_close(&streams->input);
    streams->input = PUMP_IN_NONE;
    for (size_t i = 0; i < ARRAY_LEN(streams->outputs); i++)
        pump_out_finish(&streams->outputs[i]);
    terminal_finish(&streams->terminal);
}

bool streams_are_done(const struct streams *streams)
{
    return pump_out_is_done(&streams->outputs[0]) && pump_out_is_done(&streams->outputs[1]) &&
           terminal_is_done(&streams->terminal);
}

int streams_close(struct streams *streams, bool killed)
{
    int failure = 0;
    pump_in_close(&streams->input);
    for (size_t i = 0; i < ARRAY_LEN(streams->outputs); i++) {
        struct pump_out *pump = &streams->outputs[i];
        failure = failure ? failure : pump->failure;
        pump_out_close(pump);
    }
    terminal_close(&streams->terminal, killed);
    return failure;
}
