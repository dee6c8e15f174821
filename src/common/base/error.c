#include "common/base/error.h"

#include <errno.h>
#include <string.h>

/* The new text may have been formatted from the old, so the old is freed last. */
static void replace(struct error *err, int code, bool usage, char *message)
{
    error_clear(err);
    *err = (struct error){.code = code, .usage = usage, .message = message};
}

void error_record(struct error *err, int code, bool usage, const char *format, ...)
{
    if (!err)
        return;
    int saved = errno;
    va_list args;
    va_start(args, format);
    replace(err, code, usage, xvasprintf(format, args));
    va_end(args);
    errno = saved;
}

void error_record_errno(struct error *err, const char *format, ...)
{
    if (!err)
        return;
    int saved = errno;
    va_list args;
    va_start(args, format);
    char *what = xvasprintf(format, args);
    va_end(args);
    replace(err, saved, false, xasprintf("%s: %s", what, strerror(saved)));
    free(what);
    errno = saved;
}

void error_record_context(struct error *err, const char *format, ...)
{
    if (!err)
        return;
    int saved = errno;
    va_list args;
    va_start(args, format);
    char *context = xvasprintf(format, args);
    va_end(args);
    char *message = xasprintf("%s: %s", context, err->message ? err->message : "failed");
    free(context);
    free(err->message);
    err->message = message;
    errno = saved;
}

void error_record_hint(struct error *err, const char *format, ...)
{
    if (!err)
        return;
    int saved = errno;
    va_list args;
    va_start(args, format);
    char *hint = xvasprintf(format, args);
    va_end(args);
    free(err->hint);
    err->hint = hint;
    errno = saved;
}

int error_move(struct error *to, struct error *from)
{
    if (to) {
        error_clear(to);
        *to = *from;
        *from = (struct error){0};
    }
    error_clear(from);
    return -1;
}

void error_clear(struct error *err)
{
    if (!err)
        return;
    int saved = errno;
    free(err->message);
    free(err->hint);
    *err = (struct error){0};
    errno = saved;
}
