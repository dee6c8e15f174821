/* What the Landlock tier asks of the machine. */
#pragma once

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The broker's table of system calls is written for these. Others have more ways to make each. */
#if defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__) || defined(__riscv)) &&      \
    __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define LANDLOCK_KNOWS_ARCHITECTURE 1
#else
#define LANDLOCK_KNOWS_ARCHITECTURE 0
#endif

/* Before it, no file can move to another folder. */
enum { LANDLOCK_OLDEST_ABI = 2 };

/* Returns -1 and sets errno. */
static inline int landlock_abi(void)
{
    enum { ASK_FOR_VERSION = 1 };
    return (int)syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_FOR_VERSION);
}
