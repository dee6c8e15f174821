#include "host/workspace/workspace.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/workspace/repo.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* The repository that a linked worktree belongs to, if it lists this worktree as its own. */
static char *worktree_owner(const char *git_dir, const char *dot_git)
{
    AUTO_FREE char *back = box_repo_pointer(git_dir, "gitdir", "");
    AUTO_FREE char *common = box_repo_pointer(git_dir, "commondir", "");
    if (!back || !common || !streq(back, dot_git))
        return NULL;
    AUTO_FREE char *expected = xasprintf("%s/worktrees/%s", common, path_name(git_dir));
    return streq(expected, git_dir) ? TAKE(common) : NULL;
}

/* Anyone who can write to the project can write its .git file, so a folder elsewhere counts only if
 * it points back. Otherwise the file would choose what the jail gets to see. */
static void follow_pointer(struct workspace *workspace, const char *dot_git)
{
    AUTO_FREE char *git_dir = box_repo_pointer(workspace->root, ".git", "gitdir: ");
    if (!git_dir)
        git_dir = realpath(dot_git, NULL);
    if (!git_dir || streq(git_dir, dot_git))
        return;
    workspace->common_dir = worktree_owner(git_dir, dot_git);
    AUTO_FREE char *tree = workspace->common_dir ? NULL : box_repo_work_tree(git_dir);
    if (!workspace->common_dir &&
        (path_below(git_dir, workspace->root) || (tree && streq(tree, workspace->root))))
        workspace->common_dir = xstrdup(git_dir);
    if (workspace->common_dir)
        workspace->git_dir = TAKE(git_dir);
    else
        remark("%s points to %s, which does not point back, so the jail has no repository\n"
               "hint: if it is this project's, run: git config core.worktree \"$PWD\"",
               dot_git, git_dir);
}

static bool holds_home(const char *folder, const char *home)
{
    return streq(folder, "/") || (home && path_below(home, folder));
}

/* In a folder such as /tmp, anyone could plant a .git to make it everyone's workspace. */
static bool is_public(const char *folder)
{
    struct stat st;
    return stat(folder, &st) == 0 && (st.st_mode & S_ISVTX) && (st.st_mode & S_IWOTH);
}

/* Returns 1 if the folder is the root. A repository that cannot be read must not pass for none. */
static int try_root(struct workspace *workspace, const char *folder, struct error *err)
{
    AUTO_FREE char *dot_git = path_join(folder, ".git");
    AUTO_FREE char *head = path_join(dot_git, "HEAD");
    struct stat st;
    if (lstat(dot_git, &st) < 0 || (S_ISDIR(st.st_mode) && access(head, F_OK) < 0))
        return errno == ENOENT || errno == EACCES ? 0 : error_sys(err, "cannot read %s", dot_git);
    if (is_public(folder))
        return 0;
    workspace->root = xstrdup(folder);
    if (S_ISDIR(st.st_mode)) {
        workspace->git_dir = xstrdup(dot_git);
        workspace->common_dir = xstrdup(dot_git);
    } else {
        follow_pointer(workspace, dot_git);
    }
    return 1;
}

int workspace_find(const char *folder, struct workspace *out, struct error *err)
{
    AUTO_WORKSPACE found = {.cwd = realpath(folder ? folder : ".", NULL)};
    AUTO_FD probe = found.cwd ? open(found.cwd, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (probe < 0)
        return error_sys(err, "cannot work in %s", folder ? folder : "the current folder");

    AUTO_FREE char *named_home = path_home();
    AUTO_FREE char *home = named_home ? realpath(named_home, NULL) : NULL;
    if (holds_home(found.cwd, home)) {
        error_set(err, "%s cannot be a workspace: the jail would see all of your home folder",
                  found.cwd);
        return error_hint(err, "change to a project's folder, or name one with -C");
    }
    AUTO_FREE char *at = xstrdup(found.cwd);
    int is_root = 0;
    while (!holds_home(at, home) && !(is_root = try_root(&found, at, err))) {
        char *parent = path_parent(at);
        free(at);
        at = parent;
    }
    if (is_root < 0)
        return -1;
    if (!found.root)
        found.root = xstrdup(found.cwd);
    *out = found;
    found = (struct workspace){0};
    return 0;
}

struct workspace workspace_copy(const struct workspace *workspace)
{
    return (struct workspace){
        .root = xstrdup(workspace->root),
        .cwd = xstrdup(workspace->cwd),
        .git_dir = xstrdup_or_null(workspace->git_dir),
        .common_dir = xstrdup_or_null(workspace->common_dir),
    };
}

void workspace_free(struct workspace *workspace)
{
    free(workspace->root);
    free(workspace->cwd);
    free(workspace->git_dir);
    free(workspace->common_dir);
    *workspace = (struct workspace){0};
}
