#include "review/show/difftool.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "host/workspace/host_git.h"
#include "review/changes/pairs.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

/* A link becomes a file that holds its target, so that the program follows none. */
static int write_copy(const char *folder, const char *path, const struct review_version *version,
                      struct error *err)
{
    if (!review_version_is_blob(version))
        return 0;
    AUTO_FREE char *copy = path_join(folder, path);
    AUTO_FREE char *parent = path_parent(copy);
    if (fs_make_folders(AT_FDCWD, parent, 0700, err) < 0)
        return -1;
    AUTO_FD fd = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (fd < 0)
        return error_sys(err, "cannot copy %s", path);
    return review_version_copy(version, fd, err) < 0 ? error_wrap(err, "cannot copy %s", path) : 0;
}

static int show(const struct review *review, char *git, const char *folder, struct error *err)
{
    AUTO_FREE char *before = path_join(folder, "a");
    AUTO_FREE char *after = path_join(folder, "b");
    AUTO_REVIEW_PAIRS pairs = {0};
    if (fs_make_folders(AT_FDCWD, before, 0700, err) < 0 ||
        fs_make_folders(AT_FDCWD, after, 0700, err) < 0 ||
        review_pairs_make(review, false, &pairs, err) < 0)
        return -1;
    for (size_t i = 0; i < pairs.count; i++)
        if (write_copy(before, pairs.items[i].old_path, &pairs.items[i].old, err) < 0 ||
            write_copy(after, pairs.items[i].old_path, &pairs.items[i].new, err) < 0)
            return -1;
    const char *argv[] = {
        git, "-C", box_workspace(review->box)->root, "difftool", "--no-index", before, after, NULL};
    pid_t pid = 0;
    errno = posix_spawn(&pid, git, NULL, NULL, (char *const *)argv, environ);
    int status = errno ? -1 : process_wait(pid);
    if (status < 0)
        return error_sys(err, "cannot run %s", git);
    /* 1 says that the sides differ. */
    return status > 1 ? error_set(err, "git difftool failed with status %d", status) : 0;
}

int review_difftool_run(const struct review *review, struct error *err)
{
    AUTO_FREE char *git = NULL;
    if (host_git_find(box_workspace(review->box)->root, &git, err) < 0)
        return -1;
    if (!git)
        return error_set(err, "--tool needs git, which is not installed");
    AUTO_FREE char *unique = fs_random_name(8);
    AUTO_FREE char *folder = xasprintf("%s/review/tool-%s", box_folder(review->box), unique);
    int result = show(review, git, folder, err);
    fs_remove_tree(AT_FDCWD, folder, NULL);
    return result;
}
