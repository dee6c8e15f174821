#include "box/workspace.h"

#include "base/fs.h"
#include "base/path.h"
#include "base/remark.h"
#include "base/text.h"

#include <fcntl.h>
#include <unistd.h>

enum { POINTER_MAX = 8192, CONFIG_MAX = 1 << 20 };

static int read_regular(const char *folder, const char *name, size_t max, struct buf *out)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
        return -1;
    return fd_read_all(fd, out, max);
}

static char *resolve(const char *folder, const char *path)
{
    AUTO_FREE char *joined = *path == '/' ? xstrdup(path) : path_join(folder, path);
    return realpath(joined, NULL);
}

/* Resolves the path that one of git's pointer files holds after `prefix`. */
static char *read_pointer(const char *folder, const char *name, const char *prefix)
{
    AUTO_BUF text = {0};
    if (read_regular(folder, name, POINTER_MAX, &text) < 0)
        return NULL;
    while (text.len && strchr("\r\n", text.data[text.len - 1]))
        buf_truncate(&text, text.len - 1);
    const char *path = text_after(buf_str(&text), prefix);
    return path ? resolve(folder, path) : NULL;
}

/* The value of a "worktree = ..." line in git's configuration, without its quoting. */
static char *worktree_setting(const char *line)
{
    line = text_after(line + strspn(line, " \t"), "worktree");
    line = line ? text_after(line + strspn(line, " \t"), "=") : NULL;
    if (!line)
        return NULL;
    struct buf value = {0};
    for (line += strspn(line, " \t"); *line && *line != '\r'; line++) {
        if (*line == '\\' && line[1])
            buf_add_char(&value, *++line);
        else if (*line != '"')
            buf_add_char(&value, *line);
    }
    return buf_take(&value);
}

static bool is_submodule_of(const char *git_dir, const char *root)
{
    AUTO_BUF config = {0};
    AUTO_STRV lines = {0};
    read_regular(git_dir, "config", CONFIG_MAX, &config);
    read_regular(git_dir, "config.worktree", CONFIG_MAX, &config);
    strv_split(&lines, config.data, config.len, '\n');
    for (size_t i = 0; i < lines.len; i++) {
        AUTO_FREE char *value = worktree_setting(lines.items[i]);
        AUTO_FREE char *tree = value ? resolve(git_dir, value) : NULL;
        if (tree && streq(tree, root))
            return true;
    }
    return false;
}

/* The repository that a linked worktree belongs to, if it lists this worktree as its own. */
static char *worktree_owner(const char *git_dir, const char *dot_git)
{
    AUTO_FREE char *back = read_pointer(git_dir, "gitdir", "");
    AUTO_FREE char *common = read_pointer(git_dir, "commondir", "");
    if (!back || !common || !streq(back, dot_git))
        return NULL;
    AUTO_FREE char *expected = xasprintf("%s/worktrees/%s", common, path_name(git_dir));
    return streq(expected, git_dir) ? TAKE(common) : NULL;
}

/* Anyone who can write to the project can write its .git file, so a folder elsewhere counts only if
 * it points back. Otherwise the file would choose what the jail gets to see. */
static void follow_pointer(struct workspace *workspace, const char *dot_git)
{
    AUTO_FREE char *git_dir = read_pointer(workspace->root, ".git", "gitdir: ");
    if (!git_dir)
        git_dir = realpath(dot_git, NULL);
    if (!git_dir || streq(git_dir, dot_git))
        return;
    workspace->common_dir = worktree_owner(git_dir, dot_git);
    if (!workspace->common_dir &&
        (path_below(git_dir, workspace->root) || is_submodule_of(git_dir, workspace->root)))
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

static bool try_root(struct workspace *workspace, const char *folder)
{
    AUTO_FREE char *dot_git = path_join(folder, ".git");
    AUTO_FREE char *head = path_join(dot_git, "HEAD");
    struct stat st;
    if (lstat(dot_git, &st) < 0 || is_public(folder) ||
        (S_ISDIR(st.st_mode) && access(head, F_OK) < 0))
        return false;
    workspace->root = xstrdup(folder);
    if (S_ISDIR(st.st_mode)) {
        workspace->git_dir = xstrdup(dot_git);
        workspace->common_dir = xstrdup(dot_git);
    } else {
        follow_pointer(workspace, dot_git);
    }
    return true;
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
    while (!holds_home(at, home) && !try_root(&found, at)) {
        char *parent = path_parent(at);
        free(at);
        at = parent;
    }
    if (!found.root)
        found.root = xstrdup(found.cwd);
    *out = found;
    found = (struct workspace){0};
    return 0;
}

static char *copy_or_null(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

struct workspace workspace_copy(const struct workspace *workspace)
{
    return (struct workspace){
        .root = xstrdup(workspace->root),
        .cwd = xstrdup(workspace->cwd),
        .git_dir = copy_or_null(workspace->git_dir),
        .common_dir = copy_or_null(workspace->common_dir),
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
