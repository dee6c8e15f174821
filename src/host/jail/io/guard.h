/* No code of cordon's runs after SIGKILL, so another process waits to restore a terminal's modes.
 */
#pragma once

#include <sys/types.h>
#include <termios.h>

/* It starts as {0}. */
struct guard {
    pid_t pid;
    int lifeline; /* the guard acts once this is closed */
};

/* It writes `reset` to the terminal too, but does nothing unless the modes are still `raw`. */
void guard_start(struct guard *guard, int terminal, const struct termios *saved,
                 const struct termios *raw, const char *reset);
void guard_stop(struct guard *guard);
