#include "init/landlock/rules.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* These have one number on every architecture, and are newer than some headers. What comes after
 * the last has not been examined. */
enum { FCHMODAT2 = 452, SETXATTRAT = 463, REMOVEXATTRAT = 466, FILE_SETATTR = 469 };

enum { ABI_SCOPES = 6, TYPE_MASK = 0xf, IOCTL_TYPE = 0xff00, SOCKET_IOCTL = 0x89 };
enum { ALLOW = -1, FEIGN_SUCCESS = -2 };

/* Holds if the masked low half of an argument has the value. With no mask it always does. */
struct test {
    unsigned arg;
    uint32_t mask;
    uint32_t value;
};

#define IS(arg, value)                                                                             \
    {                                                                                              \
        arg, UINT32_MAX, (uint32_t)(value)                                                         \
    }
#define HAS(arg, bits)                                                                             \
    {                                                                                              \
        arg, bits, bits                                                                            \
    }

/* Before Linux 6.2, Landlock lets a file that can be read be truncated. The fourth access mode
 * opens any file for ioctls alone. */
#define OPEN_RULES(call, flags)                                                                    \
    {call, EACCES, .tests = {{flags, 3 | O_TRUNC, O_RDONLY | O_TRUNC}}},                           \
        {call, EACCES, .tests = {HAS(flags, 3)}},                                                  \
    {                                                                                              \
        call, 0, call_open_device,                                                                 \
        {                                                                                          \
            {                                                                                      \
                flags, 3, O_RDWR                                                                   \
            }                                                                                      \
        }                                                                                          \
    }

/* The first rule that fits a call decides. One that none fits is allowed. */
static const struct rule {
    uint32_t call;
    int outcome; /* an errno, ALLOW or FEIGN_SUCCESS; 0 with a handler */
    call_handler *handler;
    struct test tests[2];
    int until_abi; /* if not 0, Landlock sees to it from this version on */
} rules[] = {
    /* Files. The flags of openat2 lie in memory; after ENOSYS, programs use openat. */
    OPEN_RULES(SYS_openat, 2),
    {SYS_openat2, ENOSYS},
    {SYS_linkat, 0, call_link_shared, {IS(0, AT_FDCWD), IS(4, 0)}},
#ifdef SYS_open
    OPEN_RULES(SYS_open, 1),
    {SYS_link, 0, call_link_shared},
    {SYS_unlink, 0, call_unlink_shared},
    {SYS_chmod, 0, call_change_metadata},
    {SYS_chown, 0, call_change_metadata},
    {SYS_lchown, 0, call_change_metadata},
    {SYS_utime, 0, call_change_metadata},
    {SYS_utimes, 0, call_change_metadata},
    {SYS_futimesat, 0, call_change_metadata},
#else
    {SYS_unlinkat, 0, call_unlink_shared, {IS(0, AT_FDCWD), IS(2, 0)}},
#endif
    {SYS_fchmod, 0, call_change_metadata},
    {SYS_fchmodat, 0, call_change_metadata},
    {SYS_fchown, 0, call_change_metadata},
    {SYS_fchownat, 0, call_change_metadata},
    {SYS_utimensat, 0, call_change_metadata},
    {SYS_truncate, 0, call_change_metadata},
    {SYS_setxattr, 0, call_change_metadata},
    {SYS_lsetxattr, 0, call_change_metadata},
    {SYS_fsetxattr, 0, call_change_metadata},
    {SYS_removexattr, 0, call_change_metadata},
    {SYS_lremovexattr, 0, call_change_metadata},
    {SYS_fremovexattr, 0, call_change_metadata},
    {FCHMODAT2, ENOSYS},
    {SETXATTRAT, ENOSYS},
    {REMOVEXATTRAT, ENOSYS},
    {FILE_SETATTR, ENOSYS},

    /* Each file system has ioctls that change a file which is only open for reading. */
    {SYS_ioctl, 0, call_open_peer, {IS(1, TIOCGPTPEER)}},
    {SYS_ioctl, EPERM, .tests = {IS(1, FIOSETOWN)}},
    {SYS_ioctl, EPERM, .tests = {IS(1, SIOCSPGRP)}},
    {SYS_ioctl, ALLOW, .tests = {{1, IOCTL_TYPE, 'T' << 8}}},
    {SYS_ioctl, ALLOW, .tests = {{1, IOCTL_TYPE, SOCKET_IOCTL << 8}}},
    {SYS_ioctl, ALLOW, .tests = {IS(1, FS_IOC_GETFLAGS)}},
    {SYS_ioctl, ALLOW, .tests = {IS(1, FICLONE)}},
    {SYS_ioctl, ALLOW, .tests = {IS(1, FICLONERANGE)}},
    {SYS_ioctl, ENOTTY},

    /* Sockets. One for datagrams can send to any address, and TCP Fast Open connects by sending. */
    {SYS_socket, 0, call_socket},
    {SYS_socketpair, ALLOW, .tests = {IS(0, AF_UNIX), {1, TYPE_MASK, SOCK_STREAM}}},
    {SYS_socketpair, ALLOW, .tests = {IS(0, AF_UNIX), {1, TYPE_MASK, SOCK_SEQPACKET}}},
    {SYS_socketpair, 0, call_socketpair},
    {SYS_bind, 0, call_bind},
    {SYS_listen, 0, call_listen},
    {SYS_connect, 0, call_connect},
    {SYS_getsockname, 0, call_getsockname},
    {SYS_sendto, EOPNOTSUPP, .tests = {HAS(3, MSG_FASTOPEN)}},
    {SYS_sendmsg, EOPNOTSUPP, .tests = {HAS(2, MSG_FASTOPEN)}},
    {SYS_sendmmsg, EOPNOTSUPP, .tests = {HAS(3, MSG_FASTOPEN)}},

    /* Processes. Each command has a Landlock domain of its own, so a signal to another command of
     * the jail needs the broker on every kernel. */
    {SYS_kill, 0, call_kill},
    {SYS_tkill, 0, call_tkill, .until_abi = ABI_SCOPES},
    {SYS_tgkill, 0, call_signal_thread, .until_abi = ABI_SCOPES},
    {SYS_rt_sigqueueinfo, 0, call_sigqueue, .until_abi = ABI_SCOPES},
    {SYS_rt_tgsigqueueinfo, 0, call_sigqueue, .until_abi = ABI_SCOPES},
    {SYS_pidfd_send_signal, ENOSYS},
    {SYS_fcntl, 0, call_set_owner, {IS(1, F_SETOWN)}, .until_abi = ABI_SCOPES},
    {SYS_fcntl, EPERM, .tests = {IS(1, F_SETOWN_EX)}, .until_abi = ABI_SCOPES},
    {SYS_setrlimit, EPERM, .tests = {IS(0, RLIMIT_LOCKS)}},
    {SYS_prlimit64, 0, call_prlimit, {IS(1, RLIMIT_LOCKS)}},
    {SYS_prlimit64, ALLOW, .tests = {IS(0, 0)}},
    {SYS_prlimit64, 0, call_prlimit},
    {SYS_setpriority, 0, call_on_second, {IS(0, PRIO_PROCESS)}},
    {SYS_setpriority, EPERM},
    {SYS_ioprio_set, 0, call_on_second, {IS(0, 1 /* IOPRIO_WHO_PROCESS */)}},
    {SYS_ioprio_set, EPERM},
    {SYS_sched_setaffinity, 0, call_on_first},
    {SYS_sched_setattr, 0, call_on_first},
    {SYS_sched_setparam, 0, call_on_first},
    {SYS_sched_setscheduler, 0, call_on_first},
    /* The broker could no longer read the caller's arguments. */
    {SYS_prctl, FEIGN_SUCCESS, .tests = {IS(0, PR_SET_DUMPABLE), IS(1, 0)}},

    /* The objects of System V and POSIX message queues are the whole machine's. */
    {SYS_shmget, 0, call_segment},
    {SYS_shmat, 0, call_segment},
    {SYS_shmctl, 0, call_segment},
    {SYS_semget, ENOSYS},
    {SYS_semop, ENOSYS},
    {SYS_semtimedop, ENOSYS},
    {SYS_semctl, ENOSYS},
    {SYS_msgget, ENOSYS},
    {SYS_msgsnd, ENOSYS},
    {SYS_msgrcv, ENOSYS},
    {SYS_msgctl, ENOSYS},
    {SYS_mq_open, ENOSYS},
    {SYS_mq_unlink, ENOSYS},
};

static void load(struct buf *program, size_t offset)
{
    filter_emit(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

static uint32_t action_of(const struct rule *rule)
{
    if (rule->handler)
        return SECCOMP_RET_USER_NOTIF;
    if (rule->outcome == ALLOW)
        return SECCOMP_RET_ALLOW;
    return SECCOMP_RET_ERRNO | (rule->outcome == FEIGN_SUCCESS ? 0 : (uint32_t)rule->outcome);
}

/* The call's number is loaded before and after. */
static void add_rule(struct buf *program, const struct rule *rule)
{
    enum { STEPS_PER_TEST = 3 };
    unsigned tests = (rule->tests[0].mask != 0) + (rule->tests[1].mask != 0);
    filter_emit(program, BPF_JMP | BPF_JEQ | BPF_K, rule->call, 0,
                tests * STEPS_PER_TEST + 1 + (tests > 0));
    for (unsigned i = 0; i < tests; i++) {
        const struct test *test = &rule->tests[i];
        load(program, offsetof(struct seccomp_data, args) + test->arg * sizeof(uint64_t));
        filter_emit(program, BPF_ALU | BPF_AND | BPF_K, test->mask, 0, 0);
        filter_emit(program, BPF_JMP | BPF_JEQ | BPF_K, test->value, 0,
                    (tests - 1 - i) * STEPS_PER_TEST + 1);
    }
    filter_emit(program, BPF_RET | BPF_K, action_of(rule), 0, 0);
    if (tests)
        load(program, offsetof(struct seccomp_data, nr));
}

void rules_compile(int abi, struct buf *program)
{
    load(program, offsetof(struct seccomp_data, nr));
    filter_emit(program, BPF_JMP | BPF_JGT | BPF_K, FILE_SETATTR, 0, 1);
    filter_emit(program, BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS, 0, 0);
    FOR_EACH(rule, rules, ARRAY_LEN(rules))
        if (!rule->until_abi || abi < rule->until_abi)
            add_rule(program, rule);
    filter_emit(program, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0);
}

static bool holds(const struct test *test, const struct call *call)
{
    return (call_arg(call, (int)test->arg) & test->mask) == test->value;
}

long rules_answer(struct call *call)
{
    FOR_EACH(rule, rules, ARRAY_LEN(rules))
        if (rule->call == (uint32_t)call->notice.data.nr && holds(&rule->tests[0], call) &&
            holds(&rule->tests[1], call))
            return rule->handler ? rule->handler(call) : -EPERM;
    return -EPERM;
}
