#include "review/apply/attributes.h"

#include "common/base/fd.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Descriptors of the parent's. The answer is whether the child could reach them. */
struct request {
    int from;
    int to;
};

static void copy(int from, int to)
{
    struct stat st;
    if (fstat(from, &st) < 0)
        return;
    if (fchown(to, st.st_uid, st.st_gid) < 0)
        (void)!fchown(to, (uid_t)-1, st.st_gid);
    AUTO_FREE char *names = xmalloc(XATTR_LIST_MAX);
    AUTO_FREE char *value = xmalloc(XATTR_SIZE_MAX);
    ssize_t len = flistxattr(from, names, XATTR_LIST_MAX);
    for (const char *name = names; len > 0 && name < names + len; name += strlen(name) + 1) {
        ssize_t size = fgetxattr(from, name, value, XATTR_SIZE_MAX);
        if (size >= 0 && (!text_after(name, "security.") || streq(name, "security.selinux")))
            fsetxattr(to, name, value, (size_t)size, 0);
    }
}

static int reopen(int parents_fds, int number)
{
    AUTO_FREE char *name = xasprintf("%d", number);
    return openat(parents_fds, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static void serve(int socket, int parents_fds)
{
    /* Ctrl-C is the parent's to handle, and this ends with it. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    for (struct request request; recv(socket, &request, sizeof(request), 0) == sizeof(request);) {
        AUTO_FD from = reopen(parents_fds, request.from);
        AUTO_FD to = reopen(parents_fds, request.to);
        bool reached = from >= 0 && to >= 0;
        if (reached)
            copy(from, to);
        send(socket, &reached, sizeof(reached), MSG_NOSIGNAL);
    }
}

void review_attributes_start(struct review_attributes *attributes)
{
    int ends[2];
    AUTO_FD own_fds = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (own_fds < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    AUTO_FD parents_end = ends[0];
    AUTO_FD childs_end = ends[1];
    pid_t pid = fork();
    if (pid == 0) {
        fd_close(&parents_end);
        serve(childs_end, own_fds);
        _exit(0);
    }
    if (pid > 0)
        *attributes = (struct review_attributes){pid, fd_take(&parents_end)};
}

void review_attributes_copy(const struct review_attributes *attributes, int from, int to)
{
    const struct request request = {from, to};
    bool reached = false;
    if (attributes->pid && send(attributes->socket, &request, sizeof(request), MSG_NOSIGNAL) > 0)
        (void)TEMP_FAILURE_RETRY(recv(attributes->socket, &reached, sizeof(reached), 0));
    if (!reached)
        copy(from, to);
}

void review_attributes_stop(struct review_attributes *attributes)
{
    if (!attributes->pid)
        return;
    /* Other children may have a copy of the descriptor. */
    shutdown(attributes->socket, SHUT_RDWR);
    fd_close(&attributes->socket);
    process_wait(attributes->pid);
    attributes->pid = 0;
}
