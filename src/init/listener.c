#include "init/listener.h"

#include "common/base/fd.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "init/move.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MAX_JOBS = 32, LET_THROUGH = -1 };

struct listener_job {
    struct listener_job *next;
    struct listener *listener;
    pthread_t thread;
    atomic_bool finished;
    int fd;
    struct seccomp_notif call;
    struct move_place from;
    struct move_place to;
    unsigned flags;
    bool understood; /* else it only waits its turn, in case it is a restart */
};

/* Where each call has its arguments; -1 for one that it lacks. */
static const struct rename_call {
    int number;
    int from_folder, from_path, to_folder, to_path, flags;
} rename_calls[] = {
#ifdef SYS_rename
    {SYS_rename, -1, 0, -1, 1, -1},
#endif
#ifdef SYS_renameat
    {SYS_renameat, 0, 1, 2, 3, -1},
#endif
    {SYS_renameat2, 0, 1, 2, 3, 4},
};

static int answer(int fd, const struct seccomp_notif *call, int code)
{
    struct seccomp_notif_resp response = {.id = call->id};
    if (code == LET_THROUGH)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else
        response.error = -code;
    return ioctl(fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

/* Page by page, since the one after the path's end may not be there. */
static char *read_path(pid_t pid, uint64_t address)
{
    enum { SMALLEST_PAGE = 4096 };
    AUTO_BUF path = {0};
    while (path.len < PATH_MAX) {
        size_t len = SMALLEST_PAGE - (address + path.len) % SMALLEST_PAGE;
        struct iovec here = {buf_reserve(&path, len), len};
        struct iovec there = {(void *)(uintptr_t)(address + path.len), len};
        if (process_vm_readv(pid, &here, 1, &there, 1, 0) != (ssize_t)len)
            return NULL;
        buf_advance(&path, len);
        if (memchr(here.iov_base, '\0', len))
            return buf_take(&path);
    }
    return NULL;
}

/* Links of the /proc/self/fd kind are not followed: here they would be init's. */
static bool find_place(const struct seccomp_notif *call, int folder_at, int path_at,
                       struct move_place *out)
{
    AUTO_FREE char *path = read_path((pid_t)call->pid, call->data.args[path_at]);
    if (!path)
        return false;
    for (size_t len = strlen(path); len > 1 && path[len - 1] == '/'; len--)
        path[len - 1] = '\0';
    int folder = folder_at < 0 ? AT_FDCWD : (int)call->data.args[folder_at];
    AUTO_FREE char *link = *path == '/'         ? xasprintf("/proc/%u/root", call->pid)
                           : folder == AT_FDCWD ? xasprintf("/proc/%u/cwd", call->pid)
                                                : xasprintf("/proc/%u/fd/%d", call->pid, folder);
    AUTO_FD start = open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *parent = path_parent(path);
    struct open_how how = {
        .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
        .resolve = RESOLVE_NO_MAGICLINKS | (*path == '/' ? RESOLVE_IN_ROOT : 0),
    };
    out->name = xstrdup(path_name(path));
    out->parent = start < 0 || !*parent
                      ? fd_take(&start)
                      : (int)syscall(SYS_openat2, start, parent, &how, sizeof(how));
    return out->parent >= 0 && *out->name && !streq(out->name, ".") && !streq(out->name, "..");
}

static bool is_overlay_folder(const struct move_place *place)
{
    struct stat st;
    struct statfs fs;
    return place->name && fstatat(place->parent, place->name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(st.st_mode) && fstatfs(place->parent, &fs) == 0 &&
           fs.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* Whether the call renames a folder on an overlay. */
static bool understand(struct listener_job *job)
{
    const struct seccomp_notif *call = &job->call;
    for (size_t i = 0; i < ARRAY_LEN(rename_calls); i++) {
        const struct rename_call *form = &rename_calls[i];
        if (form->number != call->data.nr)
            continue;
        job->flags = form->flags < 0 ? 0 : (unsigned)call->data.args[form->flags];
        if (job->flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE) ||
            !find_place(call, form->from_folder, form->from_path, &job->from))
            return false;
        bool folder = is_overlay_folder(&job->from);
        return (folder || job->flags & RENAME_EXCHANGE) &&
               find_place(call, form->to_folder, form->to_path, &job->to) &&
               (folder || is_overlay_folder(&job->to));
    }
    return false;
}

static void free_job(struct listener_job *job)
{
    fd_close(&job->fd);
    fd_close(&job->from.parent);
    fd_close(&job->to.parent);
    free(job->from.name);
    free(job->to.name);
    free(job);
}

static bool is_repeat(const struct seccomp_notif *a, const struct seccomp_notif *b)
{
    return a->pid == b->pid && memcmp(&a->data, &b->data, sizeof(a->data)) == 0;
}

static void *run_job(void *argument)
{
    struct listener_job *job = argument;
    struct listener *listener = job->listener;
    pthread_mutex_lock(&listener->turn);
    if (is_repeat(&job->call, &listener->unanswered) && !is_overlay_folder(&job->from)) {
        if (answer(job->fd, &job->call, 0) == 0)
            listener->unanswered.pid = 0;
    } else if (!job->understood) {
        answer(job->fd, &job->call, LET_THROUGH);
    } else if (ioctl(job->fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &job->call.id) == 0) {
        int code = move_folder(&job->from, &job->to, job->flags, &listener->cancelled);
        if (answer(job->fd, &job->call, code) < 0 && !code)
            listener->unanswered = job->call;
    }
    pthread_mutex_unlock(&listener->turn);
    job->finished = true;
    return NULL;
}

/* Ends the jobs that have finished, and waits for as many more as leaves no more than `keep`. */
static void collect_jobs(struct listener *listener, size_t keep)
{
    size_t kept = 0;
    for (struct listener_job **link = &listener->jobs; *link;) {
        struct listener_job *job = *link;
        if (!job->finished && kept < keep) {
            kept++;
            link = &job->next;
            continue;
        }
        pthread_join(job->thread, NULL);
        *link = job->next;
        free_job(job);
    }
}

/* A restarted call may find its folder gone, because the first attempt is moving it. */
static bool may_be_restarted(struct listener *listener, const struct seccomp_notif *call)
{
    collect_jobs(listener, MAX_JOBS);
    for (const struct listener_job *job = listener->jobs; job; job = job->next)
        if (is_repeat(call, &job->call))
            return true;
    return !listener->jobs && is_repeat(call, &listener->unanswered);
}

/* From Linux 6.6, init can run at once on the CPU that the caller has just given up. */
void listener_prepare(int fd)
{
    enum { SYNC_WAKE_UP = 1 };
    ioctl(fd, SECCOMP_IOW(4, uint64_t), (unsigned long)SYNC_WAKE_UP);
}

bool listener_serve(struct listener *listener, int fd, struct seccomp_data *refused)
{
    struct seccomp_notif call = {0};
    if (ioctl(fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return false;
    int refusal = filter_refusal(listener->filter, &call.data);
    if (refusal) {
        answer(fd, &call, refusal);
        *refused = call.data;
        return true;
    }
    struct listener_job *job = xmalloc(sizeof(*job));
    *job = (struct listener_job){
        .listener = listener, .fd = -1, .call = call, .from.parent = -1, .to.parent = -1};
    bool restarted = may_be_restarted(listener, &call);
    job->understood = understand(job);
    if ((job->understood || restarted) && (job->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0 &&
        pthread_create(&job->thread, NULL, run_job, job) == 0) {
        job->next = listener->jobs;
        listener->jobs = job;
        return false;
    }
    answer(fd, &call, LET_THROUGH);
    free_job(job);
    return false;
}

bool listener_is_busy(const struct listener *listener)
{
    for (const struct listener_job *job = listener->jobs; job; job = job->next)
        if (!job->finished)
            return true;
    return false;
}

void listener_settle(struct listener *listener)
{
    listener->cancelled = true;
    collect_jobs(listener, 0);
    listener->cancelled = false;
}
