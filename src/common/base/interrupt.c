#include "common/base/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

static int alarm_pipe[2] = {-1, -1};

void interrupt_raise(void)
{
    int saved = errno;
    /* A full pipe is readable already. */
    (void)!write(alarm_pipe[1], "", 1);
    errno = saved;
}

static void on_signal(int number)
{
    if (number != SIGPIPE)
        interrupt_raise();
}

int interrupt_watch(struct error *err)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    if (pipe2(alarm_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_sys(err, "cannot make a pipe");
    for (size_t i = 0; i < ARRAY_LEN(signals); i++) {
        struct sigaction before;
        struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
        if (signals[i] == SIGINT)
            action.sa_flags |= SA_RESETHAND;
        /* What nohup or a shell chose to ignore stays ignored. */
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    }
    return alarm_pipe[0];
}

void interrupt_forget(void)
{
    alarm_pipe[0] = alarm_pipe[1] = -1;
}

int interrupt_fd(void)
{
    return alarm_pipe[0] < 0 ? 0 : alarm_pipe[0];
}

bool interrupt_seen(int fd)
{
    struct pollfd watched = {.fd = fd, .events = POLLIN};
    return fd > 0 && poll(&watched, 1, 0) > 0;
}
