#include "host/jail/limits/watch.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/kernel.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SHORTEST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 200,
    /* Memory is assumed to fill no faster than this. */
    FASTEST_BYTES_PER_MS = 8 << 20,
    /* Other programs can free space as fast as the jail takes it, so the layers are walked now and
     * then even if the disk looks no fuller. */
    WALK_EVERY_MS = 1000,
    /* The watcher rests this many times as long as it worked. */
    REST_FACTOR = 4,
    DISK_SLACK = 1 << 20,
    KILL_ROUNDS = 8,
    LARGE_PROCESS = 64 << 20,
};

struct process {
    char *pid;
    uint64_t memory;
};

/* The commands' processes that are alive. */
struct census {
    struct process *items;
    size_t count;
    uint64_t memory;
    uint64_t tasks; /* as the kernel counts them: with threads and zombies */
};

#define AUTO_CENSUS CLEANUP(census_free) struct census

struct watcher {
    const struct watch_config *config;
    int64_t init_filters;
    int64_t disk_used; /* at the last walk */
    int64_t disk_free;
    int64_t next_walk;
};

static void census_free(struct census *census)
{
    for (size_t i = 0; i < census->count; i++)
        free(census->items[i].pid);
    free(census->items);
}

static char *read_about(int proc, const char *pid, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", pid, name);
    return kernel_read(proc, path);
}

/* File pages are left out: the kernel can drop them. Returns -1 if the text has no such fields. */
static int64_t sum_memory(const char *text, const char *anon, const char *shared, const char *swap)
{
    int64_t own = kernel_field(text, anon);
    return own < 0 ? -1 : (own + kernel_field(text, shared) + kernel_field(text, swap)) * 1024;
}

static int64_t resident_memory(const char *status)
{
    return sum_memory(status, "RssAnon", "RssShmem", "VmSwap");
}

/* Once a process's first thread has ended, only the others tell its memory. */
static int64_t memory_by_threads(int proc, const char *pid)
{
    AUTO_FREE char *folder = xasprintf("%s/task", pid);
    AUTO_STRV threads = {0};
    fs_list(proc, folder, &threads, NULL);
    int64_t memory = -1;
    for (size_t i = 0; memory < 0 && i < threads.len; i++) {
        AUTO_FREE char *name = xasprintf("%s/status", threads.items[i]);
        AUTO_FREE char *status = read_about(proc, folder, name);
        memory = resident_memory(status);
    }
    return memory;
}

static void take_census(const struct watcher *watcher, struct census *out)
{
    int proc = watcher->config->proc;
    AUTO_STRV names = {0};
    fs_list(proc, ".", &names, NULL);
    for (size_t i = 0; i < names.len; i++) {
        const char *pid = names.items[i];
        AUTO_FREE char *status =
            isdigit((unsigned char)*pid) ? read_about(proc, pid, "status") : NULL;
        int64_t threads = kernel_field(status, "Threads");
        out->tasks += threads > 0 && !streq(pid, "1") ? threads : 0;
        /* A command cannot shed its filter, so this tells it from cordon's own processes. */
        if (kernel_field(status, "Seccomp_filters") <= watcher->init_filters)
            continue;
        int64_t memory = resident_memory(status);
        if (memory < 0 && threads > 1)
            memory = memory_by_threads(proc, pid);
        if (memory < 0)
            continue;
        *PUSH(out->items, out->count) = (struct process){xstrdup(pid), memory};
        out->memory += memory;
    }
}

/* Forked workers share most of their pages. Dividing those among them is slow, so it is done only
 * when the plain sum would matter. */
static void count_shared_once(int proc, struct census *census)
{
    census->memory = 0;
    for (size_t i = 0; i < census->count; i++) {
        struct process *process = &census->items[i];
        AUTO_FREE char *sums = read_about(proc, process->pid, "smaps_rollup");
        int64_t share = sum_memory(sums, "Pss_Anon", "Pss_Shmem", "SwapPss");
        if (share < 0) {
            AUTO_FREE char *status = read_about(proc, process->pid, "status");
            share = resident_memory(status);
        }
        if (share < 0)
            share = memory_by_threads(proc, process->pid);
        process->memory = share < 0 ? 0 : share;
        census->memory += process->memory;
    }
}

/* The number is the jail's, so the process is reached through its folder in the jail's /proc. */
static void send_signal(int proc, const char *pid, int signal)
{
    AUTO_FD process = openat(proc, pid, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (process >= 0)
        syscall(SYS_pidfd_send_signal, process, signal, NULL, 0);
}

/* Stopping comes first, since each death makes room for another fork. If new processes keep coming
 * all the same, the end of init takes them all at once. */
static void kill_commands(const struct watcher *watcher)
{
    int proc = watcher->config->proc;
    AUTO_TABLE stopped = {0};
    for (int round = 0; round < KILL_ROUNDS; round++) {
        AUTO_CENSUS census = {0};
        take_census(watcher, &census);
        size_t known = stopped.len;
        for (size_t i = 0; i < census.count; i++) {
            send_signal(proc, census.items[i].pid, SIGSTOP);
            table_put(&stopped, census.items[i].pid, NULL);
        }
        if (stopped.len > known)
            continue;
        for (size_t i = 0; i < census.count; i++)
            send_signal(proc, census.items[i].pid, SIGKILL);
        return;
    }
    send_signal(proc, "1", SIGKILL);
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    return (a->memory < b->memory) - (a->memory > b->memory);
}

static void check_memory(const struct watch_config *config, struct census *census)
{
    if (census->memory > config->memory ||
        (census->count > 1 && census->memory > config->notes->peak_memory))
        count_shared_once(config->proc, census);
    if (census->memory > config->notes->peak_memory)
        config->notes->peak_memory = census->memory;
    if (census->count)
        qsort(census->items, census->count, sizeof(*census->items), compare_largest_first);

    for (size_t i = 0; i < census->count; i++) {
        const struct process *process = &census->items[i];
        if (census->memory > config->memory) {
            config->notes->memory_kills++;
            send_signal(config->proc, process->pid, SIGKILL);
            census->memory -= process->memory;
        } else if (process->memory > LARGE_PROCESS) {
            /* If the machine runs out first, the kernel should take this and not the desktop. */
            AUTO_FREE char *path = xasprintf("%s/oom_score_adj", process->pid);
            kernel_write(config->proc, path, "1000");
        }
    }
}

static void check_pids(const struct watcher *watcher, const struct census *census)
{
    const struct watch_config *config = watcher->config;
    if (census->tasks < config->pids + !config->pids_by_kernel)
        return;
    config->notes->pids_reached++;
    if (!config->pids_by_kernel)
        kill_commands(watcher);
}

bool watch_disk_exceeded(struct watch_notes *notes, int64_t used)
{
    if (used <= (int64_t)notes->disk_allowed)
        return false;
    notes->disk_allowed = used + DISK_SLACK;
    notes->disk_kills++;
    return true;
}

static int64_t measure_disk(const struct watcher *watcher)
{
    const struct watch_config *config = watcher->config;
    int64_t used = config->disk_offset + watch_measure_folders(config->uppers);
    AUTO_CENSUS census = {0};
    AUTO_TABLE seen = {0};
    take_census(watcher, &census);
    for (size_t i = 0; i < census.count; i++) {
        AUTO_FD process = openat(config->proc, census.items[i].pid, O_PATH | O_CLOEXEC);
        if (process >= 0)
            used += watch_measure_deleted(process, &seen);
    }
    return used;
}

/* The file system's free space costs nothing to ask, and says when a walk is worth it. */
static void check_disk(struct watcher *watcher)
{
    const struct watch_config *config = watcher->config;
    struct statvfs fs = {0};
    statvfs(config->uppers->items[0], &fs);
    int64_t free_now = (int64_t)fs.f_bfree * fs.f_frsize, started = clock_ms();
    int64_t at_most = watcher->disk_used + watcher->disk_free - free_now;
    if (at_most <= (int64_t)config->notes->disk_allowed && started < watcher->next_walk)
        return;
    watcher->disk_free = free_now;
    watcher->disk_used = measure_disk(watcher);
    watcher->next_walk = clock_ms() + WALK_EVERY_MS + (clock_ms() - started) * REST_FACTOR;
    if (watch_disk_exceeded(config->notes, watcher->disk_used))
        kill_commands(watcher);
    else if (watcher->disk_used + DISK_SLACK < (int64_t)config->notes->disk_allowed)
        config->notes->disk_allowed = watcher->disk_used + DISK_SLACK > (int64_t)config->disk
                                          ? (uint64_t)watcher->disk_used + DISK_SLACK
                                          : config->disk;
}

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : value > high ? high : value;
}

/* Returns how long to wait before the next look. */
static int64_t check_processes(const struct watcher *watcher)
{
    const struct watch_config *config = watcher->config;
    int64_t started = clock_ms(), pause = LONGEST_PAUSE_MS;
    AUTO_CENSUS census = {0};
    take_census(watcher, &census);
    if (config->pids)
        check_pids(watcher, &census);
    if (config->memory) {
        check_memory(config, &census);
        pause = (config->memory - census.memory) / FASTEST_BYTES_PER_MS;
    }
    if (config->pids && !config->pids_by_kernel)
        pause = 0;
    int64_t rest = clamp((clock_ms() - started) * REST_FACTOR, SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS);
    return clamp(pause, rest, LONGEST_PAUSE_MS);
}

__attribute__((noreturn)) static void watch(const struct watch_config *config, pid_t parent)
{
    /* Its own session keeps it from the terminal's signals, and gives it a share of the CPU that
     * the commands cannot crowd out. Only root gets the higher priority. */
    setsid();
    setpriority(PRIO_PROCESS, 0, -20);
    /* In there it can read a folder whose mode a command has set to 000. */
    if (config->disk)
        setns(config->user_ns, CLONE_NEWUSER);
    fd_close_from(0, &config->proc, 1);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_CORDON_FAILED);

    AUTO_FREE char *init = read_about(config->proc, "1", "status");
    struct watcher watcher = {config, .init_filters = kernel_field(init, "Seccomp_filters")};
    bool on_disk = config->disk && config->uppers->len;
    for (int64_t next_census = 0; watcher.init_filters >= 0;) {
        if (clock_ms() >= next_census) {
            int64_t pause = check_processes(&watcher);
            next_census = clock_ms() + pause;
        }
        if (on_disk)
            check_disk(&watcher);
        poll(NULL, 0, on_disk ? SHORTEST_PAUSE_MS : clock_left(next_census));
    }
    _exit(EXIT_CORDON_FAILED);
}

pid_t watch_start(const struct watch_config *config)
{
    sigset_t all, old;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &old);
    pid_t parent = getpid(), pid = fork();
    if (pid == 0)
        watch(config, parent);
    sigprocmask(SIG_SETMASK, &old, NULL);
    return pid;
}
