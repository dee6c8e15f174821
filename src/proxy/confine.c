#include "proxy/confine.h"

#include "common/base/fd.h"
#include "common/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Every right of Landlock's first version. The filter refuses the calls behind the later ones. */
#define HANDLED_RIGHTS ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)

/* Those that this architecture lacks are skipped. */
static const char allowed_calls[] =
    /* memory and threads */
    "brk mmap mmap2 munmap mremap mprotect madvise futex futex_time64 set_robust_list rseq "
    "sched_yield sched_getaffinity exit exit_group wait4 restart_syscall "
    "rt_sigaction rt_sigprocmask rt_sigreturn sigreturn sigaltstack "
    /* facts */
    "getpid gettid getuid getuid32 geteuid geteuid32 getgid getgid32 getegid getegid32 uname "
    "sysinfo getrandom clock_gettime clock_gettime64 gettimeofday time "
    /* descriptors that it has, and files to read */
    "read readv pread64 write writev lseek _llseek ftruncate ftruncate64 close fcntl fcntl64 dup "
    "fstat fstat64 stat stat64 newfstatat fstatat64 statx access faccessat getdents64 "
    "pipe pipe2 eventfd2 "
    /* waiting */
    "poll ppoll ppoll_time64 epoll_ctl epoll_wait epoll_pwait nanosleep clock_nanosleep "
    "clock_nanosleep_time64 "
    /* sockets */
    "bind listen accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
    "send sendto sendmsg sendmmsg recv recvfrom recvmsg "
#ifdef __SANITIZE_ADDRESS__
    /* The leak checker stops the threads from a process of its own. */
    "clone ptrace prctl getppid getrlimit prlimit64 readlink getdents "
#endif
    ;

#define OPEN_TO_CHANGE (O_ACCMODE | O_CREAT | O_TRUNC)
#define ALL_32_BITS UINT32_MAX

/* Each is allowed where the masked argument has the value. */
static const struct {
    int call;
    unsigned argument;
    uint64_t mask;
    uint64_t value;
} allowed_forms[] = {
    {SCMP_SYS(open), 1, OPEN_TO_CHANGE, O_RDONLY},
    {SCMP_SYS(openat), 2, OPEN_TO_CHANGE, O_RDONLY},
    {SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD},
    /* Not Unix sockets, since the user's session bus starts programs. */
    {SCMP_SYS(socket), 0, ALL_32_BITS, AF_INET},
    {SCMP_SYS(socket), 0, ALL_32_BITS, AF_INET6},
    {SCMP_SYS(socket), 0, ALL_32_BITS, AF_NETLINK},
    {SCMP_SYS(socketpair), 1, ALL_32_BITS & ~(SOCK_NONBLOCK | SOCK_CLOEXEC), SOCK_STREAM},
    {SCMP_SYS(ioctl), 1, ALL_32_BITS, FIONREAD},
    {SCMP_SYS(ioctl), 1, ALL_32_BITS, FIONBIO},
    {SCMP_SYS(ioctl), 1, ALL_32_BITS, SIOCSIFADDR},
    {SCMP_SYS(ioctl), 1, ALL_32_BITS, SIOCSIFNETMASK},
};

void net_confine_add_system(struct strv *readable)
{
    strv_add_all(readable,
                 (const char *[]){"/etc", "/usr", "/lib", "/lib64", "/nix/store", "/gnu/store",
                                  "/var/lib/ca-certificates", "/proc", "/dev/urandom", NULL});
    /* These may be links to files that are replaced when the network changes. */
    static const char *const settings[] = {"/etc/resolv.conf", "/etc/hosts"};
    for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
        AUTO_FREE char *real = realpath(settings[i], NULL);
        if (real)
            strv_add_owned(readable, path_parent(real));
    }
}

static int allow_reading(int ruleset, const char *path)
{
    AUTO_FD fd = open(path, O_PATH | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return 0;
    struct landlock_path_beneath_attr rule = {
        LANDLOCK_ACCESS_FS_READ_FILE | (S_ISDIR(st.st_mode) ? LANDLOCK_ACCESS_FS_READ_DIR : 0), fd};
    return (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

static int restrict_files(const struct strv *readable)
{
    struct landlock_ruleset_attr handled = {.handled_access_fs = HANDLED_RIGHTS};
    AUTO_FD ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    /* The kernel lacks it, has it switched off, or an outer filter hides it. */
    if (ruleset < 0)
        return errno == ENOSYS || errno == EOPNOTSUPP || errno == EPERM ? 0 : -1;
    for (size_t i = 0; i < readable->len; i++)
        if (allow_reading(ruleset, readable->items[i]) < 0)
            return -1;
    return (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}

/* Returns 0 or a negative errno, as libseccomp does. */
static int fill_filter(scmp_filter_ctx filter)
{
    AUTO_STRV names = {0};
    strv_split(&names, allowed_calls, sizeof(allowed_calls) - 1, ' ');
    int code = 0;
    for (size_t i = 0; !code && i < names.len; i++) {
        int call = seccomp_syscall_resolve_name(names.items[i]);
        code = call < 0 ? 0 : seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0);
    }
    for (size_t i = 0; !code && i < ARRAY_LEN(allowed_forms); i++)
        code = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_forms[i].call, 1,
                                SCMP_CMP(allowed_forms[i].argument, SCMP_CMP_MASKED_EQ,
                                         allowed_forms[i].mask, allowed_forms[i].value));
    return code;
}

int net_confine(const struct strv *readable, struct error *err)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || restrict_files(readable) < 0)
        return error_sys(err, "cannot confine cordon-net with Landlock");
    /* On ENOSYS, libraries fall back from a newer call, such as clone3, to an older one. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int code = filter ? fill_filter(filter) : -ENOMEM;
    code = code ? code : seccomp_load(filter);
    seccomp_release(filter);
    errno = -code;
    return code ? error_sys(err, "cannot confine cordon-net with seccomp") : 0;
}
