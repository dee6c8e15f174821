/* The refusals that come before every profile. */
#include "host/jail/seccomp/parts.h"

#include <endian.h>
#include <errno.h>
#include <linux/net.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#ifdef __s390__
enum { CLONE_FLAGS_ARG = 1 };
#else
enum { CLONE_FLAGS_ARG = 0 };
#endif

enum { ALWAYS = 0 };

static const struct refusal {
    uint32_t call;
    int error;
    uint16_t test; /* ALWAYS, BPF_JEQ or BPF_JSET */
    unsigned arg;
    uint32_t value;
    unsigned pointer_arg; /* if not 0, a NULL there lets the call pass */
} refusals[] = {
    /* A new user namespace would hand back the capabilities that open most of the kernel. The flags
     * of clone3 lie in memory, out of a filter's sight; after ENOSYS, libraries use clone. */
    {SYS_clone, EPERM, BPF_JSET, CLONE_FLAGS_ARG, CLONE_NEWUSER},
    {SYS_unshare, EPERM, BPF_JSET, 0, CLONE_NEWUSER},
    {SYS_clone3, ENOSYS},
    /* What goes through a ring passes no filter. */
    {SYS_io_uring_setup, ENOSYS},
    {SYS_io_uring_enter, ENOSYS},
    {SYS_io_uring_register, ENOSYS},
    /* The user's session keyring is inherited across every namespace. */
    {SYS_add_key, ENOSYS},
    {SYS_request_key, ENOSYS},
    {SYS_keyctl, ENOSYS},
    /* vsock reaches the hypervisor from any network namespace. */
    {SYS_socket, EAFNOSUPPORT, BPF_JEQ, 0, AF_VSOCK},
#ifdef SYS_socketcall
    {SYS_socketcall, ENOSYS, BPF_JEQ, 0, SYS_SOCKET},
#endif
    /* These type into a terminal. */
    {SYS_ioctl, EPERM, BPF_JEQ, 1, TIOCSTI},
    {SYS_ioctl, EPERM, BPF_JEQ, 1, TIOCLINUX},
    /* The same uid is all that it takes to give the jail's init a limit that ends it. */
    {SYS_prlimit64, EPERM, BPF_JEQ, 0, 1, .pointer_arg = 2},
};

/* What a package manager does as root, and what one mapped user without capabilities cannot. */
static const struct refusal feigned[] = {
#ifdef SYS_chown
    {SYS_chown},
    {SYS_lchown},
    {SYS_mknod, 0, BPF_JSET, 1, S_IFCHR},
#endif
#ifdef SYS_chown32
    {SYS_chown32},
    {SYS_lchown32},
    {SYS_fchown32},
    {SYS_setgroups32},
    {SYS_setuid32},
    {SYS_setgid32},
    {SYS_setreuid32},
    {SYS_setregid32},
    {SYS_setresuid32},
    {SYS_setresgid32},
#endif
    {SYS_fchown},
    {SYS_fchownat},
    {SYS_setgroups},
    {SYS_setuid},
    {SYS_setgid},
    {SYS_setreuid},
    {SYS_setregid},
    {SYS_setresuid},
    {SYS_setresgid},
    {SYS_capset},
    /* A block device has this bit too. */
    {SYS_mknodat, 0, BPF_JSET, 2, S_IFCHR},
};

/* The kernel drops the high half of each `arg` above, so a test of all 64 bits could be passed
 * by setting one of them. */
static uint32_t low_half(unsigned arg)
{
    return offsetof(struct seccomp_data, args) + arg * sizeof(uint64_t) +
           (BYTE_ORDER == BIG_ENDIAN ? sizeof(uint32_t) : 0);
}

static void load(struct buf *program, uint32_t offset)
{
    filter_emit(program, BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
}

static void add_refusal(struct buf *program, const struct refusal *refusal)
{
    enum { POINTER_STEPS = 4 };
    bool tests = refusal->test != ALWAYS;
    unsigned to_skip = 1 + (refusal->pointer_arg ? POINTER_STEPS : 0);
    filter_emit(program, BPF_JMP | BPF_JEQ | BPF_K, refusal->call, 0, to_skip + (tests ? 3 : 0));
    if (tests) {
        load(program, low_half(refusal->arg));
        filter_emit(program, BPF_JMP | refusal->test | BPF_K, refusal->value, 0, to_skip);
    }
    if (refusal->pointer_arg) {
        load(program, low_half(refusal->pointer_arg));
        filter_emit(program, BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 2);
        load(program, low_half(refusal->pointer_arg) ^ sizeof(uint32_t));
        filter_emit(program, BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0);
    }
    filter_emit(program, BPF_RET | BPF_K, SECCOMP_RET_ERRNO | refusal->error, 0, 0);
    if (tests)
        load(program, offsetof(struct seccomp_data, nr));
}

void filter_add_fixed(struct buf *program)
{
    /* Another entry, such as the 32-bit one, has other numbers for everything below. A program that
     * uses it could not even exit if its calls merely failed. The x32 entry shares its architecture
     * with x86-64, but its numbers lie where a compiled profile knows no call. */
    load(program, offsetof(struct seccomp_data, arch));
    filter_emit(program, BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 1, 0);
    filter_emit(program, BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS, 0, 0);

    load(program, offsetof(struct seccomp_data, nr));
    for (size_t i = 0; i < ARRAY_LEN(refusals); i++)
        add_refusal(program, &refusals[i]);
}

void filter_feign_root(struct filter *filter)
{
    AUTO_BUF rest = filter->program;
    struct buf *program = &filter->program;
    *program = (struct buf){0};
    filter_add_fixed(program);
    size_t fixed = program->len;
    for (size_t i = 0; i < ARRAY_LEN(feigned); i++)
        add_refusal(program, &feigned[i]);
    buf_add(program, rest.data + fixed, rest.len - fixed);
}
