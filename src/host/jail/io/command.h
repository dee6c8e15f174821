/* A command for a jail, and where its input and output go. */
#pragma once

#include "common/base/buf.h"

#include <stdint.h>

enum jail_io {
    /* Input from `input`, output to the callback. There is no terminal. */
    JAIL_IO_CAPTURE,
    /* cordon's own standard streams, through a private pty where they are a terminal. Signals sent
     * to cordon go on to the command. */
    JAIL_IO_FOREGROUND,
};

struct jail_command {
    const char *const *argv; /* argv[0] is looked up in the jail's PATH */
    const char *const *env;  /* NAME=VALUE on top of the plan's, or NULL */
    const char *cwd;         /* NULL: the plan's */
    enum jail_io io;
    const struct buf *input; /* NULL: /dev/null */
    bool merge_errors;       /* stderr shares stdout's pipe, so their order is kept */
    bool interactive;        /* a shell, which gets each key as it is typed from the start */
    bool log_refused;        /* remark on each kind of system call that the filter refuses */
    /* `stream` is 1 or 2. NULL drops captured output. In the foreground it gets a copy. */
    void (*output)(void *context, int stream, const char *bytes, size_t len);
    /* If set, called about every `tick_ms` while the command runs; false cancels the command. */
    bool (*tick)(void *context);
    int64_t tick_ms;
    void *context;
    int64_t timeout_ms; /* 0: none */
    int cancel_fd;      /* if above 0, the command is cancelled once this is readable */
};
