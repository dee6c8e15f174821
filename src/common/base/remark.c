#include "common/base/remark.h"

#include "common/base/error.h"
#include "common/base/text.h"

#include <errno.h>
#include <stdio.h>

/* Process-wide like stderr itself, and set once from the command line. */
static bool is_quiet;

void remark_set_quiet(bool quiet)
{
    is_quiet = quiet;
}

bool remark_is_quiet(void)
{
    return is_quiet;
}

static void add_line(struct buf *out, const char *prefix, const char *text)
{
    buf_add_str(out, prefix);
    text_add_printable(out, text, strlen(text));
    buf_add_char(out, '\n');
}

void error_print(const struct error *err)
{
    int saved = errno;
    AUTO_BUF out = {0};
    add_line(&out, "cordon: ", err->message ? err->message : "failed");
    if (err->hint)
        add_line(&out, "hint: ", err->hint);
    fputs(buf_str(&out), stderr);
    errno = saved;
}

void remark(const char *format, ...)
{
    if (is_quiet)
        return;
    va_list args;
    va_start(args, format);
    AUTO_ERROR note = {.message = xvasprintf(format, args)};
    va_end(args);
    error_print(&note);
}
