#include "common/base/clock.h"

#include <limits.h>

int64_t clock_ns_of(struct timespec time)
{
    /* A file's times can be set to anything, so this wraps instead of overflowing. */
    return (int64_t)((uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec);
}

static bool has_fractions(const struct stat *st)
{
    return st->st_ctim.tv_nsec || st->st_mtim.tv_nsec || st->st_atim.tv_nsec;
}

bool clock_changed_since(const struct stat *file, const struct stat *root, int64_t ns)
{
    int64_t slack = has_fractions(file) || has_fractions(root) ? 0 : 999999999;
    return clock_ns_of(file->st_ctim) >= ns - slack;
}

static int64_t read_clock(clockid_t which)
{
    struct timespec now;
    clock_gettime(which, &now);
    return clock_ns_of(now);
}

int64_t clock_ms(void)
{
    return read_clock(CLOCK_MONOTONIC) / 1000000;
}

int64_t clock_wall_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_deadline(int64_t timeout_ms)
{
    return timeout_ms ? clock_ms() + timeout_ms : 0;
}

int clock_left(int64_t deadline)
{
    if (!deadline)
        return -1;
    int64_t left = deadline - clock_ms();
    return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}
