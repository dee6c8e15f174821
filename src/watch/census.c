#include "watch/census.h"

#include "common/base/fs.h"
#include "common/base/kernel.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/wire/mark.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KILL_ROUNDS = 8 };

void census_free(struct census *census)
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

struct census census_take(struct census_scope scope)
{
    int proc = scope.proc;
    struct census census = {.proc = proc};
    AUTO_FREE char *init = scope.mark ? NULL : read_about(proc, "1", "status");
    int64_t init_filters = kernel_field(init, "Seccomp_filters");
    AUTO_STRV names = {0};
    if (scope.mark)
        mark_list(scope.mark, &names);
    else
        fs_list(proc, ".", &names, NULL);
    for (size_t i = 0; i < names.len; i++) {
        const char *pid = names.items[i];
        AUTO_FREE char *status =
            isdigit((unsigned char)*pid) ? read_about(proc, pid, "status") : NULL;
        int64_t threads = kernel_field(status, "Threads");
        census.tasks += threads > 0 && !streq(pid, "1") ? threads : 0;
        /* A command cannot shed its filter, so this tells it from cordon's own processes. */
        if (kernel_field(status, "Seccomp_filters") <= init_filters)
            continue;
        int64_t memory = resident_memory(status);
        if (memory < 0 && threads > 1)
            memory = memory_by_threads(proc, pid);
        if (memory < 0)
            continue;
        *PUSH(census.items, census.count) = (struct census_process){xstrdup(pid), memory};
        census.memory += memory;
    }
    return census;
}

void census_count_shared_once(struct census *census)
{
    int proc = census->proc;
    census->memory = 0;
    for (size_t i = 0; i < census->count; i++) {
        struct census_process *process = &census->items[i];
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

void census_visit_deleted(const struct census *census,
                          void (*visit)(void *context, const struct census_process *process,
                                        int file, const struct stat *st),
                          void *context)
{
    for (size_t i = 0; i < census->count; i++) {
        AUTO_FREE char *path = xasprintf("%s/fd", census->items[i].pid);
        AUTO_FD folder = openat(census->proc, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        AUTO_STRV names = {0};
        if (folder >= 0)
            fs_list(folder, ".", &names, NULL);
        for (size_t j = 0; j < names.len; j++) {
            AUTO_FD file = openat(folder, names.items[j], O_PATH | O_CLOEXEC);
            struct stat st;
            if (file >= 0 && fstat(file, &st) == 0 && S_ISREG(st.st_mode) && st.st_nlink == 0)
                visit(context, &census->items[i], file, &st);
        }
    }
}

/* The number is the jail's, so the process is reached through its folder in the jail's /proc. */
void census_signal(int proc, const char *pid, int signal)
{
    AUTO_FD process = openat(proc, pid, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (process >= 0)
        syscall(SYS_pidfd_send_signal, process, signal, NULL, 0);
}

/* Stopping comes first, since each death makes room for another fork. If new processes keep coming
 * all the same, the end of init takes them all at once. */
void census_kill_all(struct census_scope scope)
{
    int proc = scope.proc;
    if (scope.mark) {
        mark_kill_all(scope.mark);
        return;
    }
    AUTO_TABLE stopped = {0};
    for (int round = 0; round < KILL_ROUNDS; round++) {
        AUTO_CENSUS census = census_take(scope);
        size_t known = stopped.len;
        for (size_t i = 0; i < census.count; i++) {
            census_signal(proc, census.items[i].pid, SIGSTOP);
            table_put(&stopped, census.items[i].pid, NULL);
        }
        if (stopped.len > known)
            continue;
        for (size_t i = 0; i < census.count; i++)
            census_signal(proc, census.items[i].pid, SIGKILL);
        return;
    }
    census_signal(proc, "1", SIGKILL);
}
