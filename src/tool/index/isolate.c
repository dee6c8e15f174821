#include "tool/index/isolate.h"

#include "common/base/fd.h"
#include "common/base/process.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

static pid_t start_child(void (*work)(void *data, int fd), void *data, int fd)
{
    pid_t pid = fork();
    if (pid)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPROF, SIG_DFL);
    /* A core file would land in the workspace. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    work(data, fd);
    _exit(0);
}

int index_isolate(size_t count, void (*work)(void *data, int fd), void *data, struct buf *out)
{
    AUTO_FD fd = memfd_create("parsed", MFD_CLOEXEC);
    if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND) < 0)
        return -1;
    AUTO_FREE pid_t *children = xcalloc(count, sizeof(*children));
    size_t started = 0;
    while (started < count && (children[started] = start_child(work, data, fd)) > 0)
        started++;
    if (!started)
        return -1;
    while (started)
        process_wait(children[--started]);
    return lseek(fd, 0, SEEK_SET) < 0 ? -1 : fd_read_all(fd, out, SIZE_MAX / 2);
}

void index_time_parser(bool running)
{
    struct itimerval timer = {.it_value.tv_sec = running ? INDEX_PARSE_SECONDS : 0};
    setitimer(ITIMER_PROF, &timer, NULL);
}

void *index_share(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        alloc_exhausted();
    return memory;
}

void index_unshare(void *memory, size_t size)
{
    munmap(memory, size);
}
