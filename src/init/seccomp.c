#include "init/seccomp.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

static const uint32_t renames[] = {
#ifdef SYS_rename
    SYS_rename,
#endif
#ifdef SYS_renameat
    SYS_renameat,
#endif
    SYS_renameat2,
};

static bool is_allow(uint32_t action)
{
    return action == SECCOMP_RET_ALLOW;
}

/* A tracer could let a call go on too. */
static bool may_go_on(uint32_t action)
{
    return is_allow(action) || action == SECCOMP_RET_LOG ||
           (action & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_TRACE;
}

static void notify_renames(struct buf *program)
{
    filter_fall_through(program, is_allow);
    filter_emit(program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
    for (size_t i = 0; i < ARRAY_LEN(renames); i++)
        filter_emit(program, BPF_JMP | BPF_JEQ | BPF_K, renames[i], ARRAY_LEN(renames) - i, 0);
    filter_emit(program, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0);
    filter_emit(program, BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF, 0, 0);
}

static void notify_refusals(struct buf *program)
{
    struct sock_filter *steps = (void *)program->data;
    for (size_t i = 0; i < filter_length(program); i++)
        if (steps[i].code == (BPF_RET | BPF_K) && filter_errno(steps[i].k))
            steps[i].k = SECCOMP_RET_USER_NOTIF;
}

static int attach(const struct buf *program, unsigned long flags)
{
    struct sock_fprog code = {.len = filter_length(program), .filter = (void *)program->data};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &code);
}

int filter_install(const struct filter *filter, const struct buf *rules, int notify, int *listener)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    if (!notify && !rules)
        return attach(&filter->program, 0);

    AUTO_BUF program = {0};
    buf_add(&program, filter->program.data, filter->program.len);
    if (notify & FILTER_NOTIFY_REFUSALS)
        notify_refusals(&program);
    if (notify & FILTER_NOTIFY_RENAMES)
        notify_renames(&program);
    if (rules) {
        filter_fall_through(&program, may_go_on);
        buf_add(&program, rules->data, rules->len);
    }
    /* From Linux 5.19, a call that the listener has taken up is safe from signals. */
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    int fd = attach(&program, flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    if (fd < 0 && errno == EINVAL)
        fd = attach(&program, flags);
    if (fd < 0)
        return -1;
    *listener = fd;
    return 0;
}
