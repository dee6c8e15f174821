#include "cli/detach.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "host/options/open_box.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { SHOWN_MAX = 64 << 10 };

static int open_log(const struct cli_args *args, char **path, struct error *err)
{
    AUTO_BOX *box = NULL;
    if (cli_open_box(args, BOX_CREATE, &box, err) < 0)
        return -1;
    AUTO_FREE char *folder = path_join(box_folder(box), "detached");
    AUTO_FREE char *name = fs_random_name(8);
    *path = xasprintf("%s/%s.log", folder, name);
    if (fs_make_folders(AT_FDCWD, folder, 0700, err) < 0)
        return -1;
    int log = open(*path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    return log < 0 ? error_sys(err, "cannot make %s", *path) : log;
}

/* Whoever reads the caller's output waits for every copy of its descriptors to close. */
static void leave_the_terminal(int log, int started)
{
    setsid();
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    close(STDIN_FILENO);
    fd_close_from(STDERR_FILENO + 1, (int[]){log, started}, 2);
    fd_fill_standard();
}

static void show_log(const char *path)
{
    AUTO_FD log = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUF text = {0};
    AUTO_BUF shown = {0};
    fd_read_some(log, &text, SHOWN_MAX);
    text_add_printable(&shown, buf_str(&text), text.len);
    fd_write_all(STDERR_FILENO, shown.data, shown.len);
}

int cli_detach(const struct cli_args *args, int *started, struct error *err)
{
    if (cli_flag(args, "rm"))
        return error_usage(err, "--detach needs a box that 'cordon stop' can name, so not --rm");
    AUTO_FREE char *path = NULL;
    AUTO_FD log = open_log(args, &path, err);
    int ends[2];
    if (log < 0)
        return -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "cannot make a pipe");
    pid_t pid = fork();
    if (pid == 0) {
        leave_the_terminal(log, *started = ends[1]);
        return 0;
    }
    AUTO_FD pipe_end = ends[0];
    fd_close(&ends[1]);
    if (pid < 0)
        return error_sys(err, "cannot go into the background");
    AUTO_BUF byte = {0};
    int status = fd_read_some(pipe_end, &byte, 1) > 0 ? 0 : process_wait(pid);
    if (status < 0)
        return error_sys(err, "cannot wait for the command");
    if (status)
        show_log(path);
    else
        printf("%s\n", path);
    return status;
}
