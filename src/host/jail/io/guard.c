#include "host/jail/io/guard.h"

#include "common/base/fd.h"
#include "common/base/process.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

void guard_start(struct guard *guard, int terminal, const struct termios *saved,
                 const struct termios *raw, const char *reset)
{
    int ends[2];
    if (guard->pid || pipe2(ends, O_CLOEXEC) < 0)
        return;
    *guard = (struct guard){fork(), ends[1]};
    if (guard->pid == 0) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_SETMASK, &all, NULL);
        setpgid(0, 0);
        fd_close_from(0, (int[]){ends[0], terminal}, 2);
        char byte;
        struct termios now;
        if (read(ends[0], &byte, 1) == 0 && tcgetattr(terminal, &now) == 0 &&
            now.c_lflag == raw->c_lflag && now.c_oflag == raw->c_oflag) {
            tcsetattr(terminal, TCSANOW, saved);
            fd_write_all(terminal, reset, strlen(reset));
        }
        _exit(0);
    }
    close(ends[0]);
}

void guard_stop(struct guard *guard)
{
    if (guard->pid > 0) {
        kill(guard->pid, SIGKILL);
        process_wait(guard->pid);
    }
    if (guard->pid)
        fd_close(&guard->lifeline);
    guard->pid = 0;
}
