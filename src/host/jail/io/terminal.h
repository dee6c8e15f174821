/* The relay between the user's terminal and a jail's private pty.
 *
 * It starts out leaving the terminal's modes alone, and passes on whole lines. That way cordon gets
 * along with a pager at the end of its pipeline, and with other cordons on the same terminal. Once
 * a program in the jail changes the pty's modes or runs jobs on it, the terminal goes raw. */
#pragma once

#include "common/base/error.h"
#include "host/jail/io/command.h"
#include "host/jail/io/escapes.h"
#include "host/jail/io/guard.h"

#include <poll.h>
#include <stdint.h>
#include <sys/types.h>
#include <termios.h>

enum { TERMINAL_POLLS = 3 };

struct terminal {
    const struct jail_command *command;
    int host; /* the user's terminal; -1 if there is no relay */
    int master;
    int slave;
    bool controlling; /* the terminal controls cordon's session, and so sends it signals */
    bool is_input;    /* it is cordon's standard input */
    bool wants_raw;
    bool raw;
    bool hung_up;
    struct termios saved;   /* the terminal's modes, while it is raw */
    struct termios initial; /* the pty's */
    pid_t first_job;
    struct guard guard;
    int64_t next_look;
    int64_t line_ripe; /* when a typed line that no one else has read becomes the jail's */
    struct buf input;
    struct buf output;
    struct buf echo; /* what the pty will echo although the terminal already has */
    int64_t echo_due;
    struct escapes escapes;
    size_t left; /* once the command has ended: how much more output is read at most */
};

#define TERMINAL_NONE ((struct terminal){.host = -1, .master = -1, .slave = -1})

/* Takes `master` over. `host` is one of cordon's standard streams. With `interactive` it goes raw
 * at once. */
int terminal_open(struct terminal *terminal, int host, int master, bool interactive,
                  struct error *err);
/* Fills TERMINAL_POLLS entries, and returns when terminal_step() is due even without an event. */
int64_t terminal_poll(const struct terminal *terminal, struct pollfd *polls);
void terminal_step(struct terminal *terminal, const struct pollfd *polls);
void terminal_resize(struct terminal *terminal);
/* Shows what is waiting and gives the terminal its modes back, until it is resumed. */
void terminal_release(struct terminal *terminal);
void terminal_resume(struct terminal *terminal);
/* As pump_out_finish() and pump_out_is_done(). */
void terminal_finish(struct terminal *terminal);
bool terminal_is_done(const struct terminal *terminal);
/* If the command was `killed`, the screen modes that it left on are switched off. */
void terminal_close(struct terminal *terminal, bool killed);
