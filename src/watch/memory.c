#include "watch/memory.h"

#include "common/base/fs.h"
#include "common/base/kernel.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    BLOCK_SIZE = 512,
    NOTICED_KIB = 1024,
    /* What processes may still use when files fill the limit, so that they can remove them. */
    ROOM_TO_TIDY = 16 << 20,
    LARGE_PROCESS = 64 << 20,
};

static char *device_key(dev_t device)
{
    return xasprintf("%02x:%02x", major(device), minor(device));
}

static void add_memfd(void *context, const struct census_process *process, int file,
                      const struct stat *st)
{
    struct memory_files *files = context;
    struct statfs fs;
    AUTO_FREE char *device = device_key(st->st_dev);
    AUTO_FREE char *key = xasprintf("%s %ju", device, (uintmax_t)st->st_ino);
    if (fstatfs(file, &fs) < 0 || fs.f_type != TMPFS_MAGIC || table_has(&files->counted, device) ||
        table_has(&files->counted, key))
        return;
    table_put(&files->counted, key, NULL);
    struct memfd memfd = {xstrdup(process->pid), (uint64_t)st->st_blocks * BLOCK_SIZE};
    *PUSH(files->memfds, files->memfd_count) = memfd;
    files->total += memfd.bytes;
}

/* Through a command, since init is not always in the jail's tree. */
static void add_tmpfs(struct memory_files *files, const struct census *census, const char *path)
{
    AUTO_FD folder = -1;
    for (size_t i = 0; folder < 0 && i < census->count; i++) {
        AUTO_FREE char *link = xasprintf("%s/root", census->items[i].pid);
        AUTO_FD root = openat(census->proc, link, O_PATH | O_CLOEXEC);
        folder = root < 0 ? -1 : fs_open_beneath(root, path + 1, O_PATH | O_DIRECTORY, 0);
    }
    struct stat st;
    struct statfs fs;
    if (fstat(folder, &st) < 0 || fstatfs(folder, &fs) < 0 || fs.f_type != TMPFS_MAGIC)
        return;
    AUTO_FREE char *device = device_key(st.st_dev);
    table_put(&files->counted, device, NULL);
    files->unheld += (fs.f_blocks - fs.f_bfree) * (uint64_t)fs.f_bsize;
}

static uint64_t measure_segments(int segments)
{
    enum { RSS_FIELD = 14, SWAP_FIELD };
    AUTO_BUF text = {0};
    AUTO_STRV lines = {0};
    if (lseek(segments, 0, SEEK_SET) == 0)
        fd_read_all(segments, &text, SIZE_MAX);
    strv_split(&lines, buf_str(&text), text.len, '\n');
    uint64_t total = 0;
    for (size_t i = 1; i < lines.len; i++) {
        AUTO_STRV fields = {0};
        strv_split(&fields, lines.items[i], strlen(lines.items[i]), ' ');
        for (size_t at = RSS_FIELD; at <= SWAP_FIELD && at < fields.len; at++)
            total += strtoull(fields.items[at], NULL, 10);
    }
    return total;
}

static void measure_files(struct memory_watch *memory, const struct census *census)
{
    struct memory_files *files = &memory->files;
    for (size_t i = 0; i < files->memfd_count; i++)
        free(files->memfds[i].holder);
    free(files->memfds);
    table_free(&files->counted);
    *files = (struct memory_files){.unheld = measure_segments(memory->segments)};
    for (size_t i = 0; i < memory->tmpfs.len; i++)
        add_tmpfs(files, census, memory->tmpfs.items[i]);
    files->total = files->unheld;
    census_visit_deleted(census, add_memfd, files);
}

/* Going through every descriptor is slow, and the machine's total says when it is worth it. */
static bool files_have_changed(struct memory_watch *memory)
{
    AUTO_FREE char *facts = kernel_read(AT_FDCWD, "/proc/meminfo");
    int64_t shmem = kernel_field(facts, "Shmem");
    if (shmem >= 0 && llabs(shmem - memory->machine_shmem) < NOTICED_KIB)
        return false;
    memory->machine_shmem = shmem;
    return true;
}

/* `heading` is a line of smaps that starts a mapping. */
static bool maps_counted_file(const struct memory_files *files, const char *heading)
{
    enum { MODES = 1, DEVICE = 3, INODE, PATH };
    AUTO_STRV fields = {0};
    strv_split(&fields, heading, strlen(heading), ' ');
    if (fields.len <= PATH || !strchr(fields.items[MODES], 's'))
        return false;
    AUTO_FREE char *key = xasprintf("%s %s", fields.items[DEVICE], fields.items[INODE]);
    return table_has(&files->counted, fields.items[DEVICE]) || table_has(&files->counted, key) ||
           text_after(fields.items[PATH], "/SYSV");
}

/* The process's share of the pages that are already counted as files. */
static uint64_t mapped_from_files(const struct memory_files *files, int proc, const char *pid)
{
    AUTO_FREE char *path = xasprintf("%s/smaps", pid);
    AUTO_FD fd = openat(proc, path, O_RDONLY | O_CLOEXEC);
    FILE *smaps = fd < 0 ? NULL : fdopen(fd, "r");
    if (!smaps)
        return 0;
    fd_take(&fd);
    AUTO_FREE char *line = NULL;
    uint64_t total = 0;
    bool counted = false;
    for (size_t size = 0; getline(&line, &size, smaps) > 0;) {
        if (line[strcspn(line, "-:")] == '-')
            counted = maps_counted_file(files, line);
        else if (counted && text_after(line, "Pss:"))
            total += (uint64_t)kernel_field(line, "Pss") * 1024;
    }
    fclose(smaps);
    return total;
}

/* Counts each page once, and each memfd with its holder. */
static void count_exactly(const struct memory_files *files, struct census *census)
{
    census_count_shared_once(census);
    census->memory = 0;
    for (size_t i = 0; i < census->count; i++) {
        struct census_process *process = &census->items[i];
        uint64_t twice = files->total >= NOTICED_KIB * UINT64_C(1024)
                             ? mapped_from_files(files, census->proc, process->pid)
                             : 0;
        process->memory -= twice < process->memory ? twice : process->memory;
        for (size_t j = 0; j < files->memfd_count; j++)
            if (streq(files->memfds[j].holder, process->pid))
                process->memory += files->memfds[j].bytes;
        census->memory += process->memory;
    }
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct census_process *a = left, *b = right;
    return (a->memory < b->memory) - (a->memory > b->memory);
}

uint64_t memory_check(struct memory_watch *memory, struct census *census, struct watch_notes *notes)
{
    const struct memory_files *files = &memory->files;
    uint64_t unheld_before = files->unheld;
    if (!census->count)
        return 0;
    if (files_have_changed(memory) || census->memory + files->total > memory->limit)
        measure_files(memory, census);
    uint64_t used = census->memory + files->total;
    bool may_share = census->count > 1 || files->total;
    if (used > memory->limit || (may_share && used > notes->peak_memory)) {
        count_exactly(files, census);
        used = census->memory + files->unheld;
    }
    /* A file that is unmapped in the middle of a count is counted twice. */
    if (used > memory->limit && files->total) {
        measure_files(memory, census);
        count_exactly(files, census);
        used = census->memory + files->unheld;
    }
    if (used > notes->peak_memory)
        notes->peak_memory = used;

    qsort(census->items, census->count, sizeof(*census->items), compare_largest_first);
    uint64_t allowed = memory->limit;
    if (files->unheld && files->unheld <= unheld_before && files->unheld + ROOM_TO_TIDY > allowed)
        allowed = files->unheld + ROOM_TO_TIDY;
    for (size_t i = 0; i < census->count; i++) {
        const struct census_process *process = &census->items[i];
        if (used > allowed) {
            notes->memory_kills++;
            census_signal(census->proc, process->pid, SIGKILL);
            used -= process->memory;
        } else if (process->memory > LARGE_PROCESS) {
            /* If the machine runs out first, the kernel should take this and not the desktop. */
            AUTO_FREE char *path = xasprintf("%s/oom_score_adj", process->pid);
            kernel_write(census->proc, path, "1000");
        }
    }
    return used;
}
