/* The one way to fail. A function that can fail takes `struct error *err` last and returns -1 after
 * filling it; only a program's top level prints. `err` may be NULL where the cause does not matter.
 * Every function here keeps errno. */
#pragma once

#include "common/base/alloc.h"

enum {
    EXIT_USAGE = 2,
    EXIT_NEEDS_PERSON = 3,
    EXIT_TIMED_OUT = 124,
    EXIT_CORDON_FAILED = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
};

struct error {
    int code;      /* an errno value, or 0 */
    bool usage;    /* the user's options or settings are wrong */
    char *message; /* what failed, and on what */
    char *hint;    /* the way out, or NULL; may have several lines */
};

#define AUTO_ERROR CLEANUP(error_clear) struct error

void error_record(struct error *err, int code, bool usage, const char *format, ...) PRINTF(4, 5);
void error_record_errno(struct error *err, const char *format, ...) PRINTF(2, 3);
void error_record_context(struct error *err, const char *format, ...) PRINTF(2, 3);
void error_record_hint(struct error *err, const char *format, ...) PRINTF(2, 3);

static inline int error_failed(void)
{
    return -1;
}

/* Each yields -1, visibly to compilers and analysers, so `return error_set(err, ...)` works. */
#define error_set(err, ...) (error_record(err, 0, false, __VA_ARGS__), error_failed())
#define error_code(err, code, ...) (error_record(err, code, false, __VA_ARGS__), error_failed())
#define error_usage(err, ...) (error_record(err, 0, true, __VA_ARGS__), error_failed())
/* Takes the code from errno and appends its text. */
#define error_sys(err, ...) (error_record_errno(err, __VA_ARGS__), error_failed())
/* Puts "CONTEXT: " before the message of an error that is already set. */
#define error_wrap(err, ...) (error_record_context(err, __VA_ARGS__), error_failed())
/* Sets the hint of an error that is already set. */
#define error_hint(err, ...) (error_record_hint(err, __VA_ARGS__), error_failed())

/* Hands the content of `from` to `to`, leaving `from` clear. Returns -1. */
int error_move(struct error *to, struct error *from);
void error_clear(struct error *err);

/* Prints "cordon: MESSAGE" and "hint: HINT" to stderr, with control characters made visible. It is
 * in remark.c, with all else that writes there. */
void error_print(const struct error *err);
