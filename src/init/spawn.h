/* From init to a command: the steps by which a child gives up all that init has. */
#pragma once

#include "common/base/error.h"
#include "common/wire/setup.h"
#include "common/wire/step.h"

struct spawn_context {
    const struct setup *setup;
    int terminal;  /* the command's pty, or -1 */
    int listeners; /* a socket on which the child sends its seccomp listener */

    /* Without namespaces, the step that confines the child, and the rules that follow its filter.
     */
    int (*confine)(const struct spawn_context *context);
    const struct landlock *landlock;
    const struct buf *rules;
};

/* What init does once, so that no exec of a child can bring a capability back. */
int spawn_prepare(struct error *err);
/* Returns -1 and sets errno. */
int spawn_drop_capabilities(void);

/* Returns the child, or -1 with errno set. How its start went is written to the command's report.
 */
pid_t spawn_command(const struct spawn_context *context, const struct setup_command *command);
/* Reports a failure with the present errno, and returns `status`. */
int spawn_report(int report, int status, enum diagnose_step step, const char *format, ...)
    PRINTF(4, 5);
