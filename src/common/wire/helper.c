#include "common/wire/helper.h"

#include "common/base/fd.h"
#include "common/base/install.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void add_variables(const char *const *names, struct strv *env)
{
    for (; names && *names; names++)
        if (text_env(*names))
            strv_printf(env, "%s=%s", *names, text_env(*names));
}

void helper_environment(const char *const *names, struct strv *env)
{
    add_variables((const char *[]){"LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS", NULL}, env);
    add_variables(names, env);
}

/* Returns an errno. */
static int spawn(const struct helper *helper, char *program, const int own[2], pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    /* The copies lie above the numbers that they are to have, so none overwrites another. */
    int count = 2 + (int)helper->fd_count, code = 0;
    AUTO_FREE int *copies = xcalloc((size_t)count, sizeof(*copies));
    for (int i = 0; i < count; i++) {
        copies[i] =
            fcntl(i < 2 ? own[i] : helper->fds[i - 2], F_DUPFD_CLOEXEC, HELPER_CHANNEL_FD + count);
        code |= posix_spawn_file_actions_adddup2(&actions, copies[i], HELPER_CHANNEL_FD + i);
    }
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
    /* Only a sanitizer has anything to say there. */
    if (!text_env("ASAN_OPTIONS"))
        posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDERR_FILENO);
    AUTO_STRV env = {0};
    helper_environment(helper->variables, &env);
    code = code ? EMFILE
                : posix_spawn(pid, program, &actions, &attributes, (char *[]){program, NULL},
                              env.len ? env.items : (char *[]){NULL});
    for (int i = 0; i < count; i++)
        fd_close(&copies[i]);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return code;
}

int helper_start(const struct helper *helper, pid_t *pid, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, "cannot make a channel to %s", helper->name);
    AUTO_FD ours = ends[0];
    AUTO_FD theirs = ends[1];
    AUTO_FREE char *program = install_program(helper->name);
    AUTO_FD init = (int)syscall(SYS_pidfd_open, helper->init, 0);
    if (init >= 0)
        errno = spawn(helper, program, (int[]){theirs, init}, pid);
    return errno ? error_sys(err, "cannot run %s", program) : fd_take(&ours);
}

bool helper_begin(size_t fd_count)
{
    struct stat st;
    if (fstat(HELPER_CHANNEL_FD, &st) < 0 || !S_ISSOCK(st.st_mode)) {
        fprintf(stderr, "%s is started by cordon itself\n", program_invocation_short_name);
        return false;
    }
    fd_close_from(HELPER_MORE_FDS + (int)fd_count, NULL, 0);
    return true;
}
