#include "host/jail/io/terminal.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/process.h"
#include "host/jail/io/pump.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    BLOCK = 16 << 10,
    LOOK_EVERY_MS = 50, /* no event tells of a change of modes, or of being brought to the front */
    PTY_HOLDS = 256 << 10, /* more than a pty's buffers do */
    ECHO_MS = 250,
    LAST_WRITE_MS = 1000,
};

enum { KEYS, SCREEN, PTY };

#define LINE_MODES ((tcflag_t)(ICANON | ECHO | ISIG))
#define NEWLINE_MODES ((tcflag_t)(OPOST | ONLCR))

static bool is_in_front(const struct terminal *terminal)
{
    return !terminal->controlling || tcgetpgrp(terminal->host) == getpgrp();
}

static void go_raw(struct terminal *terminal)
{
    if (tcgetattr(terminal->host, &terminal->saved) < 0)
        return;
    struct termios raw = terminal->saved;
    cfmakeraw(&raw);
    guard_start(&terminal->guard, terminal->host, &terminal->saved, &raw, "");
    tcsetattr(terminal->host, TCSANOW, &raw);
    terminal->raw = true;
    terminal_resize(terminal);
}

static void restore_modes(struct terminal *terminal)
{
    if (!terminal->raw)
        return;
    terminal->raw = false;
    if (is_in_front(terminal))
        tcsetattr(terminal->host, TCSANOW, &terminal->saved);
    guard_stop(&terminal->guard);
}

static void look(struct terminal *terminal)
{
    terminal->next_look = clock_deadline(LOOK_EVERY_MS);
    if (terminal->raw || terminal->left != SIZE_MAX)
        return;
    struct termios now;
    if (tcgetattr(terminal->master, &now) == 0 &&
        (now.c_lflag ^ terminal->initial.c_lflag) & LINE_MODES)
        terminal->wants_raw = true;
    /* Until the command has started, the job in front is init. */
    pid_t job = tcgetpgrp(terminal->master);
    if (job > 0 && job != tcgetsid(terminal->master)) {
        terminal->wants_raw |= terminal->first_job && job != terminal->first_job;
        terminal->first_job = job;
    }
    if (terminal->wants_raw && is_in_front(terminal))
        go_raw(terminal);
}

void terminal_resize(struct terminal *terminal)
{
    struct winsize size;
    if (terminal->host >= 0 && ioctl(terminal->host, TIOCGWINSZ, &size) == 0)
        ioctl(terminal->master, TIOCSWINSZ, &size);
}

int terminal_open(struct terminal *terminal, int host, int master, bool interactive,
                  struct error *err)
{
    terminal->master = master;
    terminal->left = SIZE_MAX;
    /* This also shows that what init sent is a pty. */
    terminal->slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal->slave < 0 || fd_set_nonblocking(master, true) < 0 ||
        tcgetattr(master, &terminal->initial) < 0)
        return error_sys(err, "cannot open a pty in the jail");
    terminal->controlling = tcgetsid(host) == getsid(0);
    terminal->is_input = host == STDIN_FILENO;
    /* After su, the terminal can be opened under this name only. */
    if (terminal->controlling)
        terminal->host = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (terminal->host < 0 && (terminal->host = pump_reopen(host, O_RDWR)) < 0)
        return error_sys(err, "cannot open the terminal");
    /* Modes without line editing are some other program's, such as a pager's or a prompt's. */
    struct termios modes;
    if (tcgetattr(terminal->host, &modes) == 0 && modes.c_lflag & ICANON) {
        modes.c_lflag &= ~(tcflag_t)TOSTOP;
        tcsetattr(master, TCSANOW, &modes);
        tcgetattr(master, &terminal->initial);
    }
    terminal_resize(terminal);
    terminal->wants_raw = terminal->is_input && (interactive || !terminal->controlling);
    look(terminal);
    return 0;
}

/* A terminal that someone else has taken out of line mode is theirs to read. */
static bool may_read_keys(const struct terminal *terminal)
{
    if (terminal->hung_up || terminal->input.len || terminal->left != SIZE_MAX ||
        !is_in_front(terminal))
        return false;
    /* One line at a time, so that each echo can be told from the program's output. */
    if (!terminal->raw && terminal->echo.len && clock_left(terminal->echo_due))
        return false;
    struct termios modes;
    return terminal->raw || ((terminal->controlling || terminal->is_input) &&
                             tcgetattr(terminal->host, &modes) == 0 && modes.c_lflag & ICANON &&
                             !((modes.c_lflag ^ terminal->initial.c_lflag) & ECHO));
}

int64_t terminal_poll(const struct terminal *terminal, struct pollfd *polls)
{
    for (size_t i = 0; i < TERMINAL_POLLS; i++)
        polls[i] = (struct pollfd){.fd = -1};
    if (terminal->host < 0)
        return 0;
    if (may_read_keys(terminal) && clock_left(terminal->line_ripe) <= 0)
        polls[KEYS] = (struct pollfd){.fd = terminal->host, .events = POLLIN};
    if (terminal->output.len)
        polls[SCREEN] = (struct pollfd){.fd = terminal->host, .events = POLLOUT};
    short events = (terminal->output.len ? 0 : POLLIN) | (terminal->input.len ? POLLOUT : 0);
    if (events)
        polls[PTY] = (struct pollfd){.fd = terminal->master, .events = events};
    if (terminal->left != SIZE_MAX && !terminal->output.len)
        return clock_ms();
    return terminal->raw ? 0 : terminal->next_look;
}

static void expect_echo(struct terminal *terminal)
{
    if (!(terminal->initial.c_lflag & ECHO))
        return;
    buf_truncate(&terminal->echo, 0);
    terminal->echo_due = clock_deadline(ECHO_MS);
    for (size_t i = 0; i < terminal->input.len; i++) {
        unsigned char byte = (unsigned char)terminal->input.data[i];
        if (byte == '\n')
            buf_add_str(&terminal->echo, "\r\n");
        else if (byte < ' ' && byte != '\t')
            buf_printf(&terminal->echo, "^%c", byte + '@');
        else
            buf_add_char(&terminal->echo, (char)byte);
    }
}

static void read_keys(struct terminal *terminal, short events)
{
    /* The program before cordon in a pipeline has the first claim. */
    if (!terminal->raw && !terminal->is_input && !terminal->line_ripe) {
        terminal->line_ripe = clock_deadline(LOOK_EVERY_MS);
        return;
    }
    terminal->line_ripe = 0;
    ssize_t got = fd_read_some(terminal->host, &terminal->input, BLOCK);
    if (got < 0 && errno == EAGAIN)
        return;
    terminal->hung_up = got < 0 || (got == 0 && (terminal->raw || events & POLLHUP));
    if (!terminal->raw)
        expect_echo(terminal);
    /* In line mode, a read that ends without a newline was ended by Ctrl-D. */
    if (terminal->hung_up || (!terminal->raw && (!got || terminal->input.data[got - 1] != '\n')))
        buf_add_char(&terminal->input, (char)terminal->initial.c_cc[VEOF]);
}

static void drop_echo(struct terminal *terminal)
{
    struct buf *output = &terminal->output;
    struct buf *echo = &terminal->echo;
    char *found = echo->len ? memmem(output->data, output->len, echo->data, echo->len) : NULL;
    if (found) {
        memmove(found, found + echo->len, output->len - (size_t)(found - output->data) - echo->len);
        buf_truncate(output, output->len - echo->len);
        buf_truncate(echo, 0);
    } else if (echo->len > output->len && memcmp(echo->data, output->data, output->len) == 0) {
        buf_consume(echo, output->len);
        buf_truncate(output, 0);
    }
}

/* The terminal is about to add the carriage returns that the pty has added already. */
static void drop_returns(struct terminal *terminal)
{
    struct termios modes;
    if (tcgetattr(terminal->host, &modes) < 0 || (modes.c_oflag & NEWLINE_MODES) != NEWLINE_MODES)
        return;
    struct buf *output = &terminal->output;
    size_t kept = 0;
    for (size_t i = 0; i < output->len; i++)
        if (output->data[i] != '\r' || output->data[i + 1] != '\n')
            output->data[kept++] = output->data[i];
    buf_truncate(output, kept);
}

/* A read of the master also fetches what is still on its way there, which poll() may not show. */
static bool read_pty(struct terminal *terminal)
{
    ssize_t got = fd_read_some(terminal->master, &terminal->output, BLOCK);
    if (terminal->left != SIZE_MAX)
        terminal->left = got > 0 && (size_t)got < terminal->left ? terminal->left - (size_t)got : 0;
    if (got <= 0)
        return false;
    /* Before a prompt is shown, since the answer may be a password. */
    look(terminal);
    const struct jail_command *command = terminal->command;
    if (command->output)
        command->output(command->context, STDOUT_FILENO, terminal->output.data,
                        terminal->output.len);
    drop_echo(terminal);
    if (!terminal->raw)
        drop_returns(terminal);
    /* Last, since taking bytes out could join a sequence together. */
    escapes_filter(&terminal->escapes, &terminal->output);
    return true;
}

static void write_some(int fd, struct buf *bytes)
{
    ssize_t written = bytes->len ? write(fd, bytes->data, bytes->len) : 0;
    if (written >= 0 || (errno != EAGAIN && errno != EINTR))
        buf_consume(bytes, written >= 0 ? (size_t)written : bytes->len);
}

void terminal_step(struct terminal *terminal, const struct pollfd *polls)
{
    if (terminal->host < 0)
        return;
    if (polls[KEYS].revents || clock_left(terminal->next_look) == 0)
        look(terminal);
    if (polls[KEYS].revents)
        read_keys(terminal, polls[KEYS].revents);
    else if (polls[KEYS].fd >= 0)
        terminal->line_ripe = 0;
    write_some(terminal->master, &terminal->input);
    if (!terminal->output.len && terminal->left &&
        (polls[PTY].revents || terminal->left != SIZE_MAX))
        read_pty(terminal);
    write_some(terminal->host, &terminal->output);
}

static void flush_output(struct terminal *terminal, int64_t deadline)
{
    struct pollfd screen = {.fd = terminal->host, .events = POLLOUT};
    while (terminal->output.len && poll(&screen, 1, clock_left(deadline)) > 0)
        write_some(terminal->host, &terminal->output);
}

void terminal_release(struct terminal *terminal)
{
    if (terminal->host < 0)
        return;
    int64_t deadline = clock_deadline(LAST_WRITE_MS);
    do
        flush_output(terminal, deadline);
    while (!terminal->output.len && clock_left(deadline) && read_pty(terminal));
    restore_modes(terminal);
}

void terminal_resume(struct terminal *terminal)
{
    if (terminal->host >= 0)
        look(terminal);
}

void terminal_finish(struct terminal *terminal)
{
    terminal->left = PTY_HOLDS;
}

bool terminal_is_done(const struct terminal *terminal)
{
    return terminal->host < 0 || (!terminal->left && !terminal->output.len);
}

void terminal_close(struct terminal *terminal, bool killed)
{
    buf_truncate(&terminal->output, 0);
    if (killed)
        escapes_reset_modes(&terminal->escapes, &terminal->output);
    flush_output(terminal, clock_deadline(LAST_WRITE_MS));
    restore_modes(terminal);
    fd_close(&terminal->host);
    fd_close(&terminal->master);
    fd_close(&terminal->slave);
    buf_free(&terminal->input);
    buf_free(&terminal->output);
    buf_free(&terminal->echo);
    escapes_free(&terminal->escapes);
}
