#include "common/base/remark.h"

#include "common/base/error.h"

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
