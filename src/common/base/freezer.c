#include "common/base/freezer.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TURN_POLL_MS = 5, MAX_EVENTS_SIZE = 4096 };

static int take_turn(int control, int64_t deadline)
{
    while (flock(control, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return -1;
        if (clock_left(deadline) == 0) {
            errno = ETIMEDOUT;
            return -1;
        }
        poll(NULL, 0, TURN_POLL_MS);
    }
    return 0;
}

/* A caller that is killed half-way must not leave someone else's jail frozen for good, so the thaw
 * belongs to a process that outlives it. That process shares the lock on `control`. */
static int start_keeper(int control, struct freezer *out)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    AUTO_FD held = ends[0];
    AUTO_FD release = ends[1];
    pid_t pid = process_fork_apart();
    if (pid == 0) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_SETMASK, &all, NULL);
        fd_close_from(0, (int[]){held, control}, 2);
        poll(&(struct pollfd){.fd = held, .events = POLLIN}, 1, -1);
        _exit(write(control, "0", 1) < 0);
    }
    if (pid < 0)
        return -1;
    *out = (struct freezer){.release = fd_take(&release), .keeper = pid};
    return 0;
}

static int wait_until_frozen(int folder, int64_t deadline)
{
    AUTO_FD events = openat(folder, "cgroup.events", O_RDONLY | O_CLOEXEC);
    if (events < 0)
        return -1;
    for (;;) {
        AUTO_BUF text = {0};
        if (lseek(events, 0, SEEK_SET) < 0 || fd_read_all(events, &text, MAX_EVENTS_SIZE) < 0)
            return -1;
        if (strstr(buf_str(&text), "frozen 1"))
            return 0;
        int left = clock_left(deadline);
        if (left == 0) {
            errno = ETIMEDOUT;
            return -1;
        }
        poll(&(struct pollfd){.fd = events, .events = POLLPRI}, 1, left);
    }
}

int freezer_freeze(const char *cgroup, int64_t deadline, struct freezer *out, struct error *err)
{
    AUTO_FD folder = open(cgroup, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD control = folder < 0 ? -1 : openat(folder, "cgroup.freeze", O_WRONLY | O_CLOEXEC);
    AUTO_FREEZER freezer = {0};
    if (control < 0 || take_turn(control, deadline) < 0 || start_keeper(control, &freezer) < 0 ||
        write(control, "1", 1) < 0 || wait_until_frozen(folder, deadline) < 0) {
        if (errno == ENODEV) /* how files that are open report a cgroup's removal */
            errno = ENOENT;
        return error_sys(err, "cannot freeze the cgroup %s", cgroup);
    }
    *out = freezer;
    freezer = (struct freezer){0};
    return 0;
}

void freezer_thaw(struct freezer *freezer)
{
    if (freezer->keeper <= 0)
        return;
    int saved = errno;
    /* Unlike a close, this gets through although a later child has inherited the descriptor. */
    shutdown(freezer->release, SHUT_RDWR);
    close(freezer->release);
    process_wait(freezer->keeper);
    *freezer = (struct freezer){0};
    errno = saved;
}
