/* What glibc has and musl lacks. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                                                                   \
    __extension__({                                                                                \
        long result_;                                                                              \
        do                                                                                         \
            result_ = (long)(call);                                                                \
        while (result_ == -1 && errno == EINTR);                                                   \
        result_;                                                                                   \
    })
#endif

#ifndef S_BLKSIZE
#define S_BLKSIZE 512
#endif

#ifndef RENAME_EXCHANGE
#define RENAME_NOREPLACE (1 << 0)
#define RENAME_EXCHANGE (1 << 1)
#endif

#ifndef __GLIBC__
#define renameat2(...) ((int)syscall(SYS_renameat2, __VA_ARGS__))
#endif
