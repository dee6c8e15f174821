#include "review/show/pager.h"

#include "common/base/fd.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static const char *choose_pager(void)
{
    const char *chosen = getenv("CORDON_PAGER");
    if (!chosen)
        chosen = getenv("PAGER");
    if (chosen)
        return *chosen && !streq(chosen, "cat") ? chosen : NULL;
    const char *term = text_env("TERM");
    if (!term || streq(term, "dumb"))
        return NULL;
    return "if command -v less >/dev/null; then exec less; else exec cat; fi";
}

struct review_pager review_pager_start(bool wanted)
{
    struct review_pager none = {stdout};
    const char *command = wanted && isatty(STDOUT_FILENO) ? choose_pager() : NULL;
    int ends[2];
    if (!command || fflush(stdout) != 0 || pipe2(ends, O_CLOEXEC) < 0)
        return none;
    AUTO_FD reader = ends[0];
    AUTO_FD writer = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return none;
    if (pid == 0) {
        /* Leave at once if it all fits, pass colours, and keep the text on the screen. */
        setenv("LESS", "FRX", 0);
        if (dup2(reader, STDIN_FILENO) >= 0)
            execl("/bin/sh", "sh", "-c", command, (char *)NULL);
        _exit(127);
    }
    /* Quitting the pager early is no failure, and Ctrl-C is the pager's to handle: the shell must
     * not get the terminal back while the pager still has it. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    FILE *out = fdopen(fd_take(&writer), "w");
    if (!out)
        alloc_exhausted();
    return (struct review_pager){out, pid};
}

void review_pager_finish(struct review_pager *pager)
{
    if (pager->pid <= 0)
        return;
    fclose(pager->out);
    process_wait(pager->pid);
    *pager = (struct review_pager){stdout};
}
