#include "host/jail/diagnose/diagnose.h"

#include "common/base/install.h"
#include "common/base/kernel.h"
#include "common/base/text.h"
#include "host/jail/diagnose/facts.h"

#include <errno.h>
#include <sys/xattr.h>

/* Holds the kernel version under which a folder passed the trial. */
#define TRIED_MARK "user.cordon.tried"

#define STEP(name) (1U << DIAGNOSE_##name)
/* The steps that need the capabilities of the new user namespace. */
#define PRIVILEGED_STEPS                                                                           \
    (STEP(NAMESPACES) | STEP(ID_MAP) | STEP(MOUNT) | STEP(OVERLAY) | STEP(PROC) | STEP(PIVOT) |    \
     STEP(NETWORK))
#define MOUNT_STEPS (STEP(MOUNT) | STEP(OVERLAY) | STEP(PROC) | STEP(PIVOT))

struct failure {
    enum diagnose_step step;
    int code;
    const char *store;
    const struct diagnose_facts *facts;
};

/* Adds the cause to the message and sets the fix. Returns true. */
static bool found(struct error *err, const char *cause, const char *fix)
{
    if (err) {
        AUTO_FREE char *what = err->message;
        err->message = xasprintf("%s; %s", what, cause);
    }
    error_hint(err, "%s", fix);
    return true;
}

static bool is_denial(const struct failure *failure)
{
    return failure->code == EPERM || failure->code == EACCES;
}

static bool old_kernel(const struct failure *failure, struct error *err)
{
    return failure->facts->kernel < KERNEL_VERSION_OF(5, 11) &&
           found(err, "this kernel is too old to mount an overlay without root",
                 "use Linux 5.11 or later");
}

static bool nested(const struct failure *failure, struct error *err)
{
    return failure->facts->in_jail &&
           found(err, "this is already a cordon jail, which allows no further namespaces",
                 "run the command as it is, or start cordon outside");
}

static bool not_built_in(const struct failure *failure, struct error *err)
{
    return !failure->facts->has_user_namespaces &&
           found(err, "this kernel was built without user namespaces",
                 "use a kernel with CONFIG_USER_NS=y");
}

static bool namespace_quota(const struct failure *failure, struct error *err)
{
    const char *setting = failure->facts->zero_quota;
    if (failure->code != ENOSPC && failure->code != EUSERS)
        return false;
    if (!setting)
        return found(err, "the namespaces allowed here are used up, or nested too deeply",
                     "end other sandboxes, or raise the limits that 'sysctl user' lists");
    AUTO_FREE char *cause = xasprintf("namespaces are switched off: user.%s is 0", setting);
    AUTO_FREE char *fix = xasprintf(
        "sudo sysctl -w user.%s=15000\nput that setting in /etc/sysctl.d to keep it", setting);
    return found(err, cause, fix);
}

static bool switched_off(const struct failure *failure, struct error *err)
{
    return is_denial(failure) && failure->facts->userns_clone_off &&
           found(err, "namespaces are switched off: kernel.unprivileged_userns_clone is 0",
                 "sudo sysctl -w kernel.unprivileged_userns_clone=1\n"
                 "put that setting in /etc/sysctl.d to keep it");
}

/* The filter is asked directly, since a machine can have several of these obstacles at once. */
static bool outer_filter(const struct failure *failure, struct error *err)
{
    if (!failure->facts->filtered_call || !(is_denial(failure) || failure->code == ENOSYS))
        return false;
    AUTO_FREE char *cause = xasprintf("the seccomp filter of an outer %s refuses %s",
                                      failure->facts->in_container ? "container" : "sandbox",
                                      failure->facts->filtered_call);
    return found(err, cause,
                 "in a container: start it with --security-opt seccomp=unconfined\n"
                 "in a systemd service: drop RestrictNamespaces= and SystemCallFilter=");
}

static bool apparmor_profile(const struct failure *failure, struct error *err)
{
    const char *profile = failure->facts->apparmor_profile;
    if (!is_denial(failure) || !profile)
        return false;
    AUTO_FREE char *cause = xasprintf("the AppArmor profile %s confines cordon", profile);
    return found(err, cause,
                 failure->facts->in_container
                     ? "start the container with --security-opt apparmor=unconfined"
                     : "start cordon from outside that profile; 'sudo dmesg' shows its refusals");
}

/* Ubuntu lets the namespace be made and withholds its capabilities, so any later step may fail. */
static bool apparmor_restriction(const struct failure *failure, struct error *err)
{
    if (!is_denial(failure) || !failure->facts->apparmor_restricts)
        return false;
    AUTO_FREE char *program = install_program("cordon");
    AUTO_BUF fix = {0};
    buf_add_str(&fix, "give cordon a profile, which needs root once:\n");
    text_add_shell_word(&fix, program);
    buf_add_str(&fix, " doctor --apparmor-profile | sudo tee /etc/apparmor.d/cordon >/dev/null\n"
                      "sudo apparmor_parser -r /etc/apparmor.d/cordon");
    return found(err,
                 "AppArmor restricts user namespaces "
                 "(kernel.apparmor_restrict_unprivileged_userns is 1)",
                 fix.data);
}

static bool masked_proc(const struct failure *failure, struct error *err)
{
    if (!is_denial(failure) || !failure->facts->masked_proc)
        return false;
    AUTO_FREE char *cause = xasprintf("%s is masked, and the kernel refuses a fresh /proc that "
                                      "would uncover it",
                                      failure->facts->masked_proc);
    return found(err, cause,
                 "Docker: start the container with --security-opt systempaths=unconfined\n"
                 "Podman: --security-opt 'unmask=/proc/*'\n"
                 "systemd: drop the settings that cover /proc, such as ProtectKernelTunables=");
}

static bool in_chroot(const struct failure *failure, struct error *err)
{
    return failure->code == EPERM && failure->facts->in_chroot &&
           found(err, "the kernel allows no user namespace inside a chroot",
                 "run cordon outside it, or enter it with pivot_root, as systemd-nspawn does");
}

static bool on_initramfs(const struct failure *failure, struct error *err)
{
    return failure->code == EINVAL && failure->facts->on_initramfs &&
           found(err, "the root is the initial RAM file system, which cannot be left",
                 "boot into a real root, or into a tmpfs with switch_root");
}

static bool no_overlay(const struct failure *failure, struct error *err)
{
    return failure->code == ENODEV &&
           found(err, "the kernel has no overlay file system loaded",
                 "sudo modprobe overlay, on the host if this is a container");
}

static bool bad_store(const struct failure *failure, struct error *err)
{
    const struct diagnose_filesystem *fs = failure->facts->store;
    if (!fs || !fs->flaw || failure->facts->kernel >= fs->mended_in)
        return false;
    AUTO_FREE char *cause = xasprintf("%s is on %s, which %s", failure->store, fs->name, fs->flaw);
    return found(err, cause, fs->fix);
}

static bool casefold(const struct failure *failure, struct error *err)
{
    if (failure->code != EINVAL || !failure->facts->store_has_casefold)
        return false;
    AUTO_FREE char *cause = xasprintf("%s is on a file system made with casefold, which this "
                                      "kernel's overlays refuse",
                                      failure->store);
    return found(err, cause, "set CORDON_STATE_DIR to a folder on a file system without it");
}

static bool old_kernel_for_selinux(const struct failure *failure, struct error *err)
{
    return failure->facts->selinux_enforces && failure->facts->kernel < KERNEL_VERSION_OF(5, 13) &&
           found(err, "under SELinux, this kernel is too old to mount an overlay without root",
                 "use Linux 5.13 or later");
}

static bool listener_taken(const struct failure *failure, struct error *err)
{
    if (failure->code != EBUSY)
        return false;
    if (failure->facts->in_wsl)
        return found(err, "WSL's mirrored networking holds the one seccomp listener",
                     "set networkingMode=nat in .wslconfig, then run 'wsl --shutdown'");
    return found(err, "an outer sandbox holds the one seccomp listener", "start cordon outside it");
}

static bool selinux(const struct failure *failure, struct error *err)
{
    return is_denial(failure) && failure->facts->selinux_confines &&
           found(err, "SELinux confines cordon",
                 failure->facts->in_container
                     ? "start the container with --security-opt label=disable"
                     : "'sudo ausearch -m avc -ts recent' shows the rule that is missing");
}

static bool no_seccomp(const struct failure *failure, struct error *err)
{
    return (failure->code == EINVAL || failure->code == ENOSYS) &&
           found(err, "seccomp filters are not available here",
                 "use a kernel with CONFIG_SECCOMP_FILTER=y, and no emulator such as qemu-user");
}

static bool too_many_processes(const struct failure *failure, struct error *err)
{
    return failure->code == EAGAIN &&
           found(err, "no more processes are allowed here",
                 "end some, or raise 'ulimit -u' or the enclosing cgroup's pids.max");
}

/* The first that fits is the answer, so what is certain comes before what is likely. */
static const struct {
    unsigned steps;
    bool (*explain)(const struct failure *failure, struct error *err);
} causes[] = {
    {PRIVILEGED_STEPS, nested},
    {STEP(NAMESPACES), not_built_in},
    {STEP(NAMESPACES), namespace_quota},
    {STEP(NAMESPACES), too_many_processes},
    {STEP(NAMESPACES), switched_off},
    {PRIVILEGED_STEPS | STEP(FILTER), outer_filter},
    {STEP(NAMESPACES), in_chroot},
    {MOUNT_STEPS, old_kernel},
    {STEP(PROC), masked_proc},
    {STEP(PIVOT), on_initramfs},
    {STEP(OVERLAY), no_overlay},
    {STEP(OVERLAY), bad_store},
    {STEP(OVERLAY), casefold},
    {STEP(OVERLAY), old_kernel_for_selinux},
    {PRIVILEGED_STEPS, apparmor_profile},
    {PRIVILEGED_STEPS & ~(STEP(OVERLAY) | STEP(PROC) | STEP(PIVOT)), apparmor_restriction},
    {PRIVILEGED_STEPS, selinux},
    {STEP(FILTER), no_seccomp},
    {STEP(FILTER), listener_taken},
};

bool diagnose_with_facts(enum diagnose_step step, const char *store,
                         const struct diagnose_facts *facts, struct error *err)
{
    struct failure failure = {step, err->code, store, facts};
    for (size_t i = 0; i < ARRAY_LEN(causes); i++)
        if (causes[i].steps >> step & 1 && causes[i].explain(&failure, err))
            return true;
    return false;
}

int diagnose_failure(enum diagnose_step step, const char *store, struct error *err)
{
    if (!err || step == DIAGNOSE_OTHER)
        return -1;
    AUTO_DIAGNOSE_FACTS facts = {0};
    diagnose_gather(step, store, &facts);
    if (!diagnose_with_facts(step, store, &facts, err) && !err->hint)
        error_hint(err, "'cordon doctor' tries each step on its own");
    return -1;
}

static int check_known_flaw(const char *store, const struct diagnose_filesystem *fs,
                            struct error *err)
{
    if (!fs || !fs->flaw || kernel_version() >= fs->mended_in)
        return 0;
    /* Another folder would not help. */
    if (diagnose_in_jail()) {
        error_set(err, "cannot start a jail");
        nested(&(struct failure){.facts = &(struct diagnose_facts){.in_jail = true}}, err);
        return -1;
    }
    error_set(err, "cannot keep boxes in %s: it is on %s, which %s", store, fs->name, fs->flaw);
    return error_hint(err, "%s", fs->fix);
}

int diagnose_store(const char *store, struct error *err)
{
    const struct diagnose_filesystem *fs = diagnose_filesystem_of(store);
    if (check_known_flaw(store, fs, err) < 0)
        return -1;
    unsigned kernel = kernel_version(), tried = 0;
    if ((fs && !fs->varies) ||
        (getxattr(store, TRIED_MARK, &tried, sizeof(tried)) > 0 && tried == kernel))
        return 0;

    AUTO_ERROR trial = {0};
    if (diagnose_try(DIAGNOSE_OVERLAY, store, &trial) == 0) {
        setxattr(store, TRIED_MARK, &kernel, sizeof(kernel), 0);
        return 0;
    }
    /* If something else is in the way, the jail's own start will name it. */
    return diagnose_try(DIAGNOSE_MOUNT, store, NULL) < 0 ? 0 : error_move(err, &trial);
}

int diagnose_foresee(enum diagnose_step step, const char *store, struct error *err)
{
    if (step == DIAGNOSE_OVERLAY && store)
        return check_known_flaw(store, diagnose_filesystem_of(store), err);
    if (step != DIAGNOSE_PROC)
        return 0;
    AUTO_DIAGNOSE_FACTS facts = {0};
    diagnose_gather(step, store, &facts);
    if (!facts.masked_proc || facts.in_jail)
        return 0;
    error_set(err, "this is likely to fail too");
    masked_proc(&(struct failure){step, EPERM, store, &facts}, err);
    return -1;
}
