#include "host/jail/io/signals.h"

#include "common/base/fd.h"

#include <sys/signalfd.h>
#include <unistd.h>

static const struct {
    int number;
    enum signals_action action;
} actions[] = {
    {SIGHUP, SIGNALS_TO_JOB},
    {SIGINT, SIGNALS_TO_JOB},
    {SIGQUIT, SIGNALS_TO_JOB},
    {SIGTERM, SIGNALS_TO_COMMAND},
    {SIGUSR1, SIGNALS_TO_COMMAND},
    {SIGUSR2, SIGNALS_TO_COMMAND},
    {SIGALRM, SIGNALS_TO_COMMAND},
    {SIGTSTP, SIGNALS_SUSPEND},
    {SIGWINCH, SIGNALS_RESIZE},
    {SIGCONT, SIGNALS_RESIZE},
    /* With these blocked, the call that would have raised them returns instead. */
    {SIGPIPE, SIGNALS_NONE},
    {SIGXFSZ, SIGNALS_NONE},
    {SIGTTIN, SIGNALS_NONE},
    {SIGTTOU, SIGNALS_NONE},
};

int signals_open(struct signals *signals)
{
    sigset_t taken;
    sigemptyset(&taken);
    for (size_t i = 0; i < ARRAY_LEN(actions); i++) {
        struct sigaction present;
        if (sigaction(actions[i].number, NULL, &present) == 0 && present.sa_handler != SIG_IGN)
            sigaddset(&taken, actions[i].number);
    }
    signals->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    return signals->fd < 0 ? -1 : sigprocmask(SIG_BLOCK, &taken, &signals->old_mask);
}

enum signals_action signals_take(struct signals *signals, int *number)
{
    struct signalfd_siginfo info;
    *number = read(signals->fd, &info, sizeof(info)) == sizeof(info) ? (int)info.ssi_signo : 0;
    for (size_t i = 0; i < ARRAY_LEN(actions); i++)
        if (actions[i].number == *number)
            return actions[i].action;
    return SIGNALS_NONE;
}

void signals_suspend(bool whole_job)
{
    sigset_t stop, old;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    kill(whole_job ? 0 : getpid(), SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, &old);
    sigprocmask(SIG_SETMASK, &old, NULL);
}

void signals_close(struct signals *signals)
{
    if (signals->fd < 0)
        return;
    /* Those that are left were meant for a command that has ended. */
    int number;
    do
        signals_take(signals, &number);
    while (number);
    fd_close(&signals->fd);
    sigprocmask(SIG_SETMASK, &signals->old_mask, NULL);
}
