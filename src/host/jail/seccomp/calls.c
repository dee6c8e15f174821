/* The names of this architecture's system calls. */
#include "host/jail/seccomp/parts.h"

#include <string.h>
#include <sys/syscall.h>

/* Since Linux 5.1, new calls come in the same order on every architecture. These follow the last
 * one that libseccomp 2.5 always knows, so a profile can name them whatever its version. */
static const char *const after_faccessat2[] = {
    "process_madvise",
    "epoll_pwait2",
    "mount_setattr",
    "quotactl_fd",
    "landlock_create_ruleset",
    "landlock_add_rule",
    "landlock_restrict_self",
    "memfd_secret",
    "process_mrelease",
    "futex_waitv",
    "set_mempolicy_home_node",
    "cachestat",
    "fchmodat2",
    "map_shadow_stack",
    "futex_wake",
    "futex_wait",
    "futex_requeue",
    "statmount",
    "listmount",
    "lsm_get_self_attr",
    "lsm_set_self_attr",
    "lsm_list_modules",
    "mseal",
    "setxattrat",
    "getxattrat",
    "listxattrat",
    "removexattrat",
    "open_tree_attr",
    "file_getattr",
    "file_setattr",
    "listns",
    "rseq_slice_yield",
};

/* 32-bit Arm keeps a few calls, without which no program starts, far from the rest. */
static const char *const far_calls[] = {"breakpoint", "cacheflush", "set_tls", "get_tls"};

uint32_t filter_first_call(void)
{
    enum { CLONE3_OFFSET = 435 };
    return SYS_clone3 - CLONE3_OFFSET;
}

char *filter_call_name(uint32_t number)
{
    uint32_t index = number - SYS_faccessat2 - 1;
    if (index < ARRAY_LEN(after_faccessat2))
        return xstrdup(after_faccessat2[index]);
    /* Negative numbers are libseccomp's stand-ins for calls of other architectures. */
    return number > INT32_MAX ? NULL : seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
}

static void add_call(struct table *calls, const char *name, uint32_t number)
{
    table_put(calls, name, (void *)((uintptr_t)number + 1));
}

/* This goes by number because, asked by name, libseccomp gives a stand-in for each call that an
 * architecture also reaches through socketcall or ipc. */
void filter_list_calls(struct table *calls)
{
    for (uint32_t i = 0; i < FILTER_CALL_SPAN; i++) {
        AUTO_FREE char *name = filter_call_name(filter_first_call() + i);
        if (name)
            add_call(calls, name, filter_first_call() + i);
    }
    for (size_t i = 0; i < ARRAY_LEN(far_calls); i++) {
        int number = seccomp_syscall_resolve_name(far_calls[i]);
        if (number >= 0)
            add_call(calls, far_calls[i], number);
    }
}

int filter_call_number(const struct table *calls, const char *name)
{
    return (int)(uintptr_t)table_get(calls, name) - 1;
}
