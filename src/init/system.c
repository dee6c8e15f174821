/* The jail's own /proc and /dev. */
#include "common/base/fs.h"
#include "common/base/mounts.h"
#include "common/base/path.h"
#include "init/build.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

static const char *const devices[] = {"null", "zero", "full", "random", "urandom", "tty"};

static const struct {
    const char *name;
    const char *target;
} device_links[] = {
    {"fd", "/proc/self/fd"},       {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"},
    {"stderr", "/proc/self/fd/2"}, {"ptmx", "pts/ptmx"},
};

/* They tell of the user's keys, or to root, of the whole machine's memory and timers. */
static const char *const secrets_of_users[] = {"keys", NULL};
static const char *const secrets_of_root[] = {
    "kcore",       "kmsg",     "kpagecgroup", "kpagecount",  "kpageflags", "latency_stats",
    "sched_debug", "slabinfo", "timer_list",  "vmallocinfo", NULL,
};

/* Read-only, a device can still be written to, but its owner cannot change the host's node. */
static int bind_read_only(const char *source, const char *path, struct error *err)
{
    if (mount(source, path, NULL, MS_BIND, NULL) < 0 ||
        mounts_restrict(path, MS_RDONLY | MS_NOSUID | MS_NOEXEC) < 0)
        return error_sys(err, "cannot mount %s", path + sizeof(BUILD_ROOT) - 1);
    return 0;
}

int build_device(struct build *build, const struct jail_mount *device, const char *path,
                 struct error *err)
{
    build->step = DIAGNOSE_OTHER;
    return bind_read_only(device->source, path, err);
}

static int cover(const char *proc, const char *const *names, struct error *err)
{
    for (; *names; names++) {
        AUTO_FREE char *path = path_join(proc, *names);
        if (access(path, F_OK) == 0 && bind_read_only("/dev/null", path, err) < 0)
            return -1;
    }
    return 0;
}

/* The machine's root needs no capability to set a sysctl or to change a mode in /proc, so all that
 * is not about a process becomes read-only. */
static int disarm_root(const char *proc, struct error *err)
{
    AUTO_STRV names = {0};
    if (fs_list(AT_FDCWD, proc, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(proc, names.items[i]);
        struct stat st;
        if (isdigit((unsigned char)*names.items[i]) ||
            (lstat(path, &st) == 0 && S_ISLNK(st.st_mode)))
            continue;
        if (bind_read_only(path, path, err) < 0)
            return -1;
    }
    return cover(proc, secrets_of_root, err);
}

int build_proc(enum diagnose_step *step, struct error *err)
{
    const char *path = BUILD_ROOT "/proc";
    *step = DIAGNOSE_PROC;
    struct stat st;
    if (mount("proc", path, "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ||
        stat(path, &st) < 0)
        return error_sys(err, "cannot mount /proc");
    *step = DIAGNOSE_MOUNT;
    if (st.st_uid == geteuid() && disarm_root(path, err) < 0)
        return -1;
    /* The root of a namespace may raise its limits on IPC, also without a capability. */
    if (st.st_uid != geteuid() && geteuid() == 0 &&
        bind_read_only(BUILD_ROOT "/proc/sys", BUILD_ROOT "/proc/sys", err) < 0)
        return -1;
    return cover(path, secrets_of_users, err);
}

int build_dev(struct error *err)
{
    const char *path = BUILD_ROOT "/dev";
    AUTO_FD folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || mkdirat(folder, "pts", 0755) < 0)
        return error_sys(err, "cannot make /dev");
    for (size_t i = 0; i < ARRAY_LEN(devices); i++) {
        AUTO_FREE char *source = path_join("/dev", devices[i]);
        AUTO_FREE char *point = path_join(path, devices[i]);
        if (mknodat(folder, devices[i], S_IFREG | 0666, 0) < 0)
            return error_sys(err, "cannot make %s", source);
        if (bind_read_only(source, point, err) < 0 && errno != ENOENT)
            return -1;
    }
    for (size_t i = 0; i < ARRAY_LEN(device_links); i++)
        if (symlinkat(device_links[i].target, folder, device_links[i].name) < 0)
            return error_sys(err, "cannot make /dev/%s", device_links[i].name);
    AUTO_FREE char *pts = path_join(path, "pts");
    /* The machine's ptys are few, and one jail must not use them up. */
    if (mount("devpts", pts, "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,mode=0620,max=1024") <
        0)
        return error_sys(err, "cannot mount /dev/pts");
    return 0;
}
