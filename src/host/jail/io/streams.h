/* The three standard streams of one command, between the host and the jail. */
#pragma once

#include "host/jail/io/command.h"
#include "host/jail/io/pump.h"
#include "host/jail/io/terminal.h"

enum { STREAMS_POLLS = 3 + TERMINAL_POLLS };

struct streams {
    struct pump_in input;
    struct pump_out outputs[2];
    struct terminal terminal;
};

#define STREAMS_NONE ((struct streams){PUMP_IN_NONE, {PUMP_OUT_NONE, PUMP_OUT_NONE}, TERMINAL_NONE})

bool streams_want_pty(const struct jail_command *command);
/* Takes over `pty`, a master in the jail or -1, and sets those of the command's three `ends` that
 * are not /dev/null. Close the streams even if this fails. */
int streams_open(struct streams *streams, const struct jail_command *command, int pty, int *ends,
                 struct error *err);
/* Fills STREAMS_POLLS entries, and returns when a step is due even without an event, or 0. */
int64_t streams_poll(const struct streams *streams, struct pollfd *polls);
void streams_step(struct streams *streams, const struct pollfd *polls);
/* The command has ended: only the output that it has written so far is still carried. */
void streams_finish(struct streams *streams);
bool streams_are_done(const struct streams *streams);
/* Returns the errno of a write on the host that failed, or 0. */
int streams_close(struct streams *streams, bool killed);
