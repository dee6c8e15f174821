#include "host/sandbox/git_gate.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/kernel.h"
#include "common/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { DRAIN_MS = 2000, PAUSE_MS = 2, LOCKS = 2 };

static char *lock_path(const struct box_repo *repo, size_t lock)
{
    return lock ? path_join(repo->common_path, "packed-refs.lock")
                : path_join(repo->git_path, "index.lock");
}

/* One that sleeps is at the gate, or waits on a pager, an editor or a pipe. */
static bool is_running_git(const char *pid, const struct stat *work_tree)
{
    AUTO_FREE char *cwd = xasprintf("/proc/%s/cwd", pid);
    AUTO_FREE char *path = xasprintf("/proc/%s/stat", pid);
    struct stat st;
    if (stat(cwd, &st) < 0 || st.st_dev != work_tree->st_dev || st.st_ino != work_tree->st_ino)
        return false;
    AUTO_FREE char *line = kernel_read(AT_FDCWD, path);
    return line && (strstr(line, " (git) R ") || strstr(line, " (git) D "));
}

/* Git goes to the top of the work tree before it reads the index. */
static bool has_running_git(int work_tree)
{
    AUTO_STRV names = {0};
    struct stat top;
    if (fstat(work_tree, &top) == 0)
        fs_list(AT_FDCWD, "/proc", &names, NULL);
    FOR_EACH(name, names.items, names.len)
        if (strtol(*name, NULL, 10) > 0 && is_running_git(*name, &top))
            return true;
    return false;
}

bool git_gate_is_locked(const struct box_repo *repo, int volume)
{
    for (size_t i = 0; i < LOCKS; i++) {
        AUTO_FREE char *path = lock_path(repo, i);
        struct stat st;
        if (fs_stat_beneath(volume, path, &st) == 0)
            return true;
    }
    return false;
}

int git_gate_close(struct git_gate *gate, const struct box_repo *repo, int volume, int work_tree,
                   struct error *err)
{
    /* Every git opens this file first. Where there is no lease to be had, the locks alone keep the
     * repository whole. */
    AUTO_FREE char *config = path_join(repo->common_path, "config");
    *gate = (struct git_gate){repo, volume, fs_open_beneath(volume, config, O_RDONLY, 0)};
    if (gate->lease >= 0)
        fcntl(gate->lease, F_SETLEASE, F_WRLCK);
    for (int64_t deadline = clock_deadline(DRAIN_MS); has_running_git(work_tree);
         poll(NULL, 0, PAUSE_MS))
        if (!clock_left(deadline))
            return 0;
    for (; gate->locks < LOCKS; gate->locks++) {
        AUTO_FREE char *path = lock_path(repo, gate->locks);
        AUTO_FD lock = fs_open_beneath(volume, path, O_WRONLY | O_CREAT | O_EXCL, 0644);
        if (lock < 0)
            return errno == EEXIST ? 0 : error_sys(err, "cannot make %s in the box", path);
    }
    return 1;
}

void git_gate_open(struct git_gate *gate)
{
    while (gate->locks) {
        AUTO_FREE char *path = lock_path(gate->repo, --gate->locks);
        AUTO_FD folder = fs_open_parent(gate->volume, path);
        if (folder >= 0)
            unlinkat(folder, path_name(path), 0);
    }
    fd_close(&gate->lease);
}
