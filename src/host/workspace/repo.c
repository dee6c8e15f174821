#include "host/workspace/repo.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/folder.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

enum { DEEPEST_MODULE = 16, LOCK_WAIT_MS = 300 };

const struct box_repo_operation box_repo_operations[] = {
    {"rebase-merge", "rebase"},
    {"rebase-apply/applying", "git am"},
    {"rebase-apply", "rebase"},
    {"MERGE_HEAD", "merge"},
    {"CHERRY_PICK_HEAD", "cherry-pick"},
    {"REVERT_HEAD", "revert"},
    {0},
};

static char *resolve(char *path)
{
    char *real = path ? realpath(path, NULL) : NULL;
    free(path);
    return real;
}

char *box_repo_pointer(const char *folder, const char *name, const char *prefix)
{
    return resolve(git_read_pointer(folder, name, prefix));
}

char *box_repo_work_tree(const char *git_dir)
{
    return resolve(git_work_tree(git_dir));
}

static void add_repo(struct box_repos *repos, const struct workspace *workspace, const char *tree,
                     const char *git_dir, const char *common_dir)
{
    bool is_inside = path_below(workspace->common_dir, workspace->root);
    const char *volume_root = is_inside ? workspace->root : workspace->common_dir;
    *PUSH(repos->items, repos->count) = (struct box_repo){
        .workspace = xstrdup(workspace->root),
        .folder = xstrdup(path_below(tree, workspace->root)),
        .git_dir = xstrdup(git_dir),
        .common_dir = xstrdup(common_dir),
        .volume = xstrdup(is_inside ? BOX_WORKSPACE : volume_root),
        .git_path = xstrdup(path_below(git_dir, volume_root)),
        .common_path = xstrdup(path_below(common_dir, volume_root)),
    };
}

/* A submodule's name may have slashes, so a folder is either a repository or on the way to one. */
static void find_modules(struct box_repos *repos, const struct workspace *workspace,
                         const char *folder, int depth)
{
    AUTO_STRV names = {0};
    if (depth == DEEPEST_MODULE || fs_list(AT_FDCWD, folder, &names, NULL) < 0)
        return;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *git_dir = path_join(folder, names.items[i]);
        struct stat st;
        if (lstat(git_dir, &st) < 0 || !S_ISDIR(st.st_mode))
            continue;
        AUTO_FREE char *head = path_join(git_dir, "HEAD");
        bool is_repository = lstat(head, &st) == 0 && !S_ISDIR(st.st_mode);
        AUTO_FREE char *tree = is_repository ? box_repo_work_tree(git_dir) : NULL;
        AUTO_FREE char *below = path_join(git_dir, is_repository ? "modules" : "");
        AUTO_FREE char *pointer = tree ? path_join(tree, ".git") : NULL;
        if (tree && path_below(tree, workspace->root) && !streq(tree, workspace->root) &&
            lstat(pointer, &st) == 0)
            add_repo(repos, workspace, tree, git_dir, git_dir);
        find_modules(repos, workspace, below, depth + 1);
    }
}

struct box_repos box_repos_find(const struct workspace *workspace)
{
    struct box_repos repos = {0};
    if (workspace->git_dir) {
        AUTO_FREE char *modules = path_join(workspace->git_dir, "modules");
        add_repo(&repos, workspace, workspace->root, workspace->git_dir, workspace->common_dir);
        find_modules(&repos, workspace, modules, 0);
    }
    return repos;
}

void box_repos_free(struct box_repos *repos)
{
    for (size_t i = 0; i < repos->count; i++) {
        struct box_repo *repo = &repos->items[i];
        free(repo->workspace);
        free(repo->folder);
        free(repo->git_dir);
        free(repo->common_dir);
        free(repo->volume);
        free(repo->git_path);
        free(repo->common_path);
        strv_free(&repo->variables);
    }
    free(repos->items);
    *repos = (struct box_repos){0};
}

int box_repo_check_lock(const char *folder, const char *name, struct error *err)
{
    AUTO_FREE char *lock = xasprintf("%s/%s.lock", folder, name);
    for (int i = 0; access(lock, F_OK) == 0; i++) {
        if (i == LOCK_WAIT_MS) {
            error_set(err, "git's lock %s is taken", lock);
            return error_hint(err,
                              "let the git command that holds it finish, or remove the file if "
                              "none is running; then try again");
        }
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return 0;
}
