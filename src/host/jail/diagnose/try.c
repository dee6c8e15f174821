/* The steps of a jail's start, each on its own. */
#include "host/jail/diagnose/facts.h"

#include "common/base/fs.h"
#include "common/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NAMESPACES                                                                                 \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)

/* A folder that every machine has, to mount things on. */
#define SPOT "/dev"

enum { CHILD_STACK = 256 << 10 };

/* Shared with the child, which allocates nothing: its parent may have threads. */
struct trial {
    enum diagnose_step last;
    uid_t user;
    gid_t group;
    char *scratch;

    enum diagnose_step step;
    const char *doing;
    int code;
};

#define ATTEMPT(what, succeeded)                                                                   \
    do {                                                                                           \
        trial->doing = (what);                                                                     \
        if (!(succeeded))                                                                          \
            return -1;                                                                             \
    } while (0)

static bool write_file(const char *path, int flags, const char *text)
{
    AUTO_FD file = open(path, O_WRONLY | O_CLOEXEC | flags, 0600);
    return file >= 0 && fd_write_all(file, text, strlen(text)) == 0;
}

static int try_id_map(struct trial *trial)
{
    ATTEMPT("map your user into a namespace", process_map_ids(trial->user, trial->group) == 0);
    return 0;
}

static int try_mount(struct trial *trial)
{
    /* The scratch folder may lie below the spot. */
    ATTEMPT("enter the state folder", !trial->scratch || chdir(trial->scratch) == 0);
    ATTEMPT("make the mounts private", mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    ATTEMPT("mount a tmpfs",
            mount("tmpfs", SPOT, "tmpfs", 0, NULL) == 0 && mkdir(SPOT "/a", 0700) == 0);
    ATTEMPT("bind a folder", mount(SPOT "/a", SPOT "/a", NULL, MS_BIND, NULL) == 0);
    ATTEMPT("mount devpts", mount("devpts", SPOT "/a", "devpts", 0, "newinstance") == 0);
    return 0;
}

static bool is_missing(const char *path)
{
    bool there = access(path, F_OK) == 0;
    if (there)
        errno = EEXIST;
    return !there;
}

static int try_overlay(struct trial *trial)
{
    static const char *const folders[] = {"host", "host/folder", "first", "second",
                                          "work", "work2",       "view"};
    static const char *const files[] = {"host/changed", "host/deleted", "host/renamed",
                                        "host/folder/old"};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        ATTEMPT("make a folder there", mkdir(folders[i], 0700) == 0);
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        ATTEMPT("write a file there", write_file(files[i], O_CREAT, "old"));

    ATTEMPT("mount an overlay", mount("overlay", "view", "overlay", 0,
                                      "userxattr,lowerdir=host,upperdir=first,workdir=work") == 0);
    ATTEMPT("change a file in an overlay", write_file("view/changed", O_APPEND, "new"));
    ATTEMPT("delete a file in an overlay", unlink("view/deleted") == 0);
    ATTEMPT("rename a file in an overlay", rename("view/renamed", "view/moved") == 0);
    ATTEMPT("replace a folder in an overlay", unlink("view/folder/old") == 0 &&
                                                  rmdir("view/folder") == 0 &&
                                                  mkdir("view/folder", 0700) == 0);
    ATTEMPT("stack overlays",
            umount("view") == 0 &&
                mount("overlay", "view", "overlay", 0,
                      "userxattr,lowerdir=first:host,upperdir=second,workdir=work2") == 0);
    ATTEMPT("keep changes from one mount to the next",
            access("view/moved", F_OK) == 0 && is_missing("view/deleted") &&
                is_missing("view/renamed") && is_missing("view/folder/old"));
    return 0;
}

static int try_proc(struct trial *trial)
{
    ATTEMPT("mount a fresh /proc",
            mount("proc", SPOT "/a", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0);
    return 0;
}

static int try_pivot(struct trial *trial)
{
    ATTEMPT("change the root", chdir(SPOT) == 0 && syscall(SYS_pivot_root, ".", ".") == 0 &&
                                   umount2(".", MNT_DETACH) == 0);
    return 0;
}

static int try_network(struct trial *trial)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    AUTO_FD handle = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    ATTEMPT("bring up loopback", handle >= 0 && ioctl(handle, SIOCSIFFLAGS, &request) == 0);
    return 0;
}

static bool install_filter(unsigned long flags)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){1, &allow}) >=
               0;
}

static int try_filter(struct trial *trial)
{
    ATTEMPT("install a seccomp filter", install_filter(0));
    return 0;
}

int diagnose_listener(struct error *err)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(install_filter(SECCOMP_FILTER_FLAG_NEW_LISTENER) ? 0 : errno);
    if (pid < 0 || process_wait(pid) != EBUSY)
        return 0;
    error_code(err, EBUSY, "folders of the host cannot be renamed in a jail, only copied");
    return diagnose_failure(DIAGNOSE_FILTER, NULL, err);
}

static const struct {
    int (*take)(struct trial *trial);
    enum diagnose_step needs;
} steps[] = {
    [DIAGNOSE_ID_MAP] = {try_id_map, DIAGNOSE_NAMESPACES},
    [DIAGNOSE_MOUNT] = {try_mount, DIAGNOSE_ID_MAP},
    [DIAGNOSE_OVERLAY] = {try_overlay, DIAGNOSE_MOUNT},
    [DIAGNOSE_PROC] = {try_proc, DIAGNOSE_MOUNT},
    [DIAGNOSE_PIVOT] = {try_pivot, DIAGNOSE_MOUNT},
    [DIAGNOSE_NETWORK] = {try_network, DIAGNOSE_ID_MAP},
    [DIAGNOSE_FILTER] = {try_filter, DIAGNOSE_OTHER},
};

enum diagnose_step diagnose_needs(enum diagnose_step step)
{
    return steps[step].needs;
}

static int take(struct trial *trial, enum diagnose_step step)
{
    if (!steps[step].take)
        return 0;
    if (take(trial, steps[step].needs) < 0)
        return -1;
    trial->step = step;
    return steps[step].take(trial);
}

static int run_trial(void *argument)
{
    struct trial *trial = argument;
    prctl(PR_SET_DUMPABLE, 1);
    trial->code = take(trial, trial->last) < 0 ? errno : 0;
    return 0;
}

/* The clone is made by a child, so that an outer filter which answers by killing spares the caller.
 */
static void run_in_child(struct trial *trial)
{
    AUTO_FREE char *stack = xmalloc(CHILD_STACK);
    int flags = trial->last == DIAGNOSE_FILTER ? 0 : NAMESPACES;
    trial->step = DIAGNOSE_NAMESPACES;
    trial->doing = "make namespaces";
    trial->code = EPERM;
    pid_t pid = fork();
    if (pid == 0) {
        /* Starting in the middle suits a stack that grows either way. */
        pid_t inner = clone(run_trial, stack + CHILD_STACK / 2, flags | SIGCHLD, trial);
        if (inner < 0)
            trial->code = errno;
        else
            process_wait(inner);
        _exit(0);
    }
    if (pid < 0)
        trial->code = errno;
    else
        process_wait(pid);
}

static int explain(const struct trial *trial, const char *store, struct error *err)
{
    errno = trial->code;
    error_sys(err, "cannot %s", trial->doing);
    if (!err)
        return -1;
    AUTO_DIAGNOSE_FACTS facts = {0};
    diagnose_gather(trial->step, store, &facts);
    if (diagnose_with_facts(trial->step, store, &facts, err))
        return -1;
    if (trial->step != DIAGNOSE_OVERLAY)
        return error_hint(err, "cordon knows no cause for this; 'sudo dmesg' may show one");
    error_wrap(err, "cannot keep boxes in %s, on %s", store,
               facts.store ? facts.store->name : "this file system");
    return error_hint(err, DIAGNOSE_LOCAL_DISK);
}

int diagnose_try(enum diagnose_step step, const char *store, struct error *err)
{
    AUTO_FREE char *scratch =
        step == DIAGNOSE_OVERLAY ? xasprintf("%s/.cordon-trial-XXXXXX", store) : NULL;
    if (scratch && !mkdtemp(scratch)) {
        error_sys(err, "cannot keep boxes in %s", store);
        return error_hint(err, DIAGNOSE_LOCAL_DISK);
    }
    struct trial *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        alloc_exhausted();
    *shared = (struct trial){step, geteuid(), getegid(), scratch};
    run_in_child(shared);
    struct trial outcome = *shared;
    munmap(shared, sizeof(*shared));
    if (scratch)
        fs_remove_tree(AT_FDCWD, scratch, NULL);
    return outcome.code ? explain(&outcome, store, err) : 0;
}
