#include "host/jail/diagnose/facts.h"

#include "common/base/fd.h"
#include "common/base/kernel.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/strv.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define NEVER UINT_MAX
#define NO_LAYERS "cannot hold an overlay's changes"

static const struct diagnose_filesystem filesystems[] = {
    {EXT4_SUPER_MAGIC, "ext4"},
    {XFS_SUPER_MAGIC, "XFS"},
    {BTRFS_SUPER_MAGIC, "Btrfs"},
    {F2FS_SUPER_MAGIC, "F2FS"},
    {0x2fc12fc1, "ZFS", .varies = true},
    {TMPFS_MAGIC, "tmpfs", "cannot record a replaced folder before Linux 6.6", DIAGNOSE_LOCAL_DISK,
     KERNEL_VERSION_OF(6, 6)},
    {RAMFS_MAGIC, "ramfs", NO_LAYERS, DIAGNOSE_LOCAL_DISK, NEVER},
    {OVERLAYFS_SUPER_MAGIC, "overlayfs", "cannot hold another overlay's changes",
     "set CORDON_STATE_DIR to a folder on a volume; for a container, add\n"
     "-v cordon-state:/var/lib/cordon -e CORDON_STATE_DIR=/var/lib/cordon",
     NEVER},
    {NFS_SUPER_MAGIC, "NFS", NO_LAYERS, DIAGNOSE_LOCAL_DISK, NEVER},
    {0xff534d42, "SMB", NO_LAYERS, DIAGNOSE_LOCAL_DISK, NEVER},
    {0xfe534d42, "SMB", NO_LAYERS, DIAGNOSE_LOCAL_DISK, NEVER},
    {V9FS_MAGIC, "9p", NO_LAYERS, DIAGNOSE_LOCAL_DISK, NEVER},
    {MSDOS_SUPER_MAGIC, "FAT", NO_LAYERS, DIAGNOSE_LOCAL_DISK, NEVER},
    {0x2011bab0, "exFAT", NO_LAYERS, DIAGNOSE_LOCAL_DISK, NEVER},
    {ECRYPTFS_SUPER_MAGIC, "eCryptfs", NO_LAYERS,
     DIAGNOSE_LOCAL_DISK "\nboxes hold copies of your files, so choose an encrypted one", NEVER},
    {0x65735546, "FUSE", .varies = true},
};

static const char *const quotas[] = {
    "max_user_namespaces", "max_mnt_namespaces", "max_pid_namespaces",    "max_net_namespaces",
    "max_ipc_namespaces",  "max_uts_namespaces", "max_cgroup_namespaces",
};

/* Each call has arguments on which the kernel fails, harmlessly, before it checks any privilege. So
 * another errno than `expected` comes from a filter. */
static const struct probe {
    unsigned long steps;
    const char *name;
    long call;
    unsigned long args[3];
    int expected;
} probes[] = {
    {1U << DIAGNOSE_NAMESPACES,
     "new namespaces",
     SYS_unshare,
     {CLONE_NEWUSER | CLONE_PTRACE},
     EINVAL},
    {1U << DIAGNOSE_NAMESPACES,
     "new namespaces",
     SYS_unshare,
     {CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP |
      CLONE_PTRACE},
     EINVAL},
    {1U << DIAGNOSE_NAMESPACES,
     "new namespaces",
     SYS_clone,
     {CLONE_NEWUSER | CLONE_FS, CLONE_NEWUSER | CLONE_FS},
     EINVAL},
    {1U << DIAGNOSE_MOUNT | 1U << DIAGNOSE_OVERLAY | 1U << DIAGNOSE_PROC,
     "mount",
     SYS_mount,
     {0},
     EFAULT},
    {1U << DIAGNOSE_FILTER, "seccomp", SYS_seccomp, {UINT_MAX}, EINVAL},
};

/* For a step whose calls check privilege first, a filter can only be suspected. */
static const char *const suspected_calls[] = {
    [DIAGNOSE_PIVOT] = "pivot_root",
    [DIAGNOSE_NETWORK] = "setting up loopback",
};

const struct diagnose_filesystem *diagnose_filesystem_of(const char *folder)
{
    struct statfs fs;
    if (!folder || statfs(folder, &fs) < 0)
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(filesystems); i++)
        if (filesystems[i].magic == (uint32_t)fs.f_type)
            return &filesystems[i];
    return NULL;
}

/* In a child, since a filter may answer by killing. */
static bool is_filtered(const struct probe *probe)
{
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        syscall(probe->call, probe->args[0], probe->args[1], probe->args[2], 0, 0);
        _exit(errno != probe->expected);
    }
    return pid > 0 && process_wait(pid) > 0;
}

static const char *find_filtered_call(enum diagnose_step step, const struct diagnose_facts *facts)
{
    AUTO_FREE char *status = kernel_read(AT_FDCWD, "/proc/self/status");
    if (kernel_field(status, "Seccomp") <= 0)
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(probes); i++)
        if (probes[i].steps >> step & 1 && is_filtered(&probes[i]))
            return probes[i].name;
    bool others = facts->apparmor_restricts || facts->apparmor_profile || facts->selinux_confines;
    return !others && step < ARRAY_LEN(suspected_calls) ? suspected_calls[step] : NULL;
}

static const char *find_zero_quota(void)
{
    for (size_t i = 0; i < ARRAY_LEN(quotas); i++) {
        AUTO_FREE char *path = path_join("/proc/sys/user", quotas[i]);
        if (kernel_read_number(AT_FDCWD, path) == 0)
            return quotas[i];
    }
    return NULL;
}

struct mounts {
    char *root; /* the device and folder that are mounted on "/", or NULL */
    bool root_is_initramfs;
    char *masked_proc;
};

static void mounts_free(struct mounts *mounts)
{
    free(mounts->root);
    free(mounts->masked_proc);
}

static bool read_mounts(const char *path, struct mounts *out)
{
    enum { DEVICE = 2, FOLDER, TARGET };
    AUTO_FREE char *text = kernel_read(AT_FDCWD, path);
    AUTO_STRV lines = {0};
    if (text)
        strv_split(&lines, text, strlen(text), '\n');
    for (size_t i = 0; i < lines.len; i++) {
        AUTO_STRV fields = {0};
        strv_split(&fields, lines.items[i], strlen(lines.items[i]), ' ');
        const char *target = fields.len > TARGET ? fields.items[TARGET] : "";
        if (streq(target, "/")) {
            free(out->root);
            out->root = xasprintf("%s %s", fields.items[DEVICE], fields.items[FOLDER]);
            out->root_is_initramfs = strstr(lines.items[i], " - rootfs ");
        }
        /* A mount on a folder that is always empty hides nothing. */
        if (text_after(target, "/proc/") && !path_below(target, "/proc/sys/fs/binfmt_misc") &&
            !path_below(target, "/proc/fs/nfsd") && !out->masked_proc)
            out->masked_proc = xstrdup(target);
    }
    return text != NULL;
}

static void read_roots(struct diagnose_facts *out)
{
    CLEANUP(mounts_free) struct mounts own = {0};
    CLEANUP(mounts_free) struct mounts first = {0};
    if (!read_mounts("/proc/self/mountinfo", &own))
        return;
    read_mounts("/proc/1/mountinfo", &first);
    out->in_chroot = !own.root || (first.root && !streq(own.root, first.root));
    out->on_initramfs = own.root_is_initramfs;
    out->masked_proc = TAKE(own.masked_proc);
}

static void read_security_modules(struct diagnose_facts *out)
{
    AUTO_FREE char *label = kernel_read(AT_FDCWD, "/proc/self/attr/current");
    /* cordon's own profile lifts the restriction. */
    out->apparmor_restricts =
        kernel_read_number(AT_FDCWD, "/proc/sys/kernel/apparmor_restrict_unprivileged_userns") >
            0 &&
        !(label && text_ends_with(label, " (unconfined)"));
    out->selinux_enforces = kernel_read_number(AT_FDCWD, "/sys/fs/selinux/enforce") > 0;
    if (!label)
        return;
    if (text_ends_with(label, " (enforce)") && !text_after(label, "unprivileged_userns"))
        out->apparmor_profile = xstrndup(label, strlen(label) - strlen(" (enforce)"));
    out->selinux_confines =
        strstr(label, ":container_t:") || (out->selinux_enforces && !strstr(label, "unconfined_t"));
}

bool diagnose_in_jail(void)
{
    AUTO_FREE char *init = kernel_read(AT_FDCWD, "/proc/1/comm");
    return init && streq(init, "cordon-init");
}

/* Only root can read the file system's features, but anyone may ask for one in a new folder. */
static bool has_casefold(const char *store)
{
    AUTO_FREE char *trial = xasprintf("%s/.cordon-trial-XXXXXX", store);
    if (!mkdtemp(trial))
        return false;
    AUTO_FD folder = open(trial, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int flags = 0;
    bool has = ioctl(folder, FS_IOC_GETFLAGS, &flags) == 0 &&
               ioctl(folder, FS_IOC_SETFLAGS, &(int){flags | FS_CASEFOLD_FL}) == 0 &&
               ioctl(folder, FS_IOC_GETFLAGS, &flags) == 0 && flags & FS_CASEFOLD_FL;
    rmdir(trial);
    return has;
}

void diagnose_gather(enum diagnose_step step, const char *store, struct diagnose_facts *out)
{
    *out = (struct diagnose_facts){
        .kernel = kernel_version(),
        .has_user_namespaces =
            access("/proc/self/ns/user", F_OK) == 0 || access("/proc/self/ns", F_OK) < 0,
        .zero_quota = find_zero_quota(),
        .userns_clone_off =
            kernel_read_number(AT_FDCWD, "/proc/sys/kernel/unprivileged_userns_clone") == 0,
        .in_container = access("/.dockerenv", F_OK) == 0 ||
                        access("/run/.containerenv", F_OK) == 0 || text_env("container") ||
                        text_env("KUBERNETES_SERVICE_HOST"),
        .in_wsl = access("/run/WSL", F_OK) == 0 || text_env("WSL_DISTRO_NAME"),
        .store = diagnose_filesystem_of(store),
        .store_has_casefold = step == DIAGNOSE_OVERLAY && store && has_casefold(store),
    };
    read_roots(out);
    read_security_modules(out);
    out->filtered_call = find_filtered_call(step, out);
    out->in_jail = diagnose_in_jail();
}

void diagnose_facts_free(struct diagnose_facts *facts)
{
    free(facts->apparmor_profile);
    free(facts->masked_proc);
}
