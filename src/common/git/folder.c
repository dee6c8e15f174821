#include "common/git/folder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/config.h"

#include <strings.h>

static char *locate(const char *folder, const char *path)
{
    return *path == '/' ? xstrdup(path) : path_join(folder, path);
}

char *git_read_pointer(const char *folder, const char *name, const char *prefix)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_BUF text = {0};
    if (fs_read_regular(path, &text, NULL) < 0)
        return NULL;
    while (text.len && strchr("\r\n", text.data[text.len - 1]))
        buf_truncate(&text, text.len - 1);
    const char *target = text_after(buf_str(&text), prefix);
    return target ? locate(folder, target) : NULL;
}

char *git_folder_of(const char *tree)
{
    char *target = git_read_pointer(tree, ".git", "gitdir: ");
    return target ? target : path_join(tree, ".git");
}

char *git_common_folder(const char *git_dir)
{
    char *target = git_read_pointer(git_dir, "commondir", "");
    return target ? target : xstrdup(git_dir);
}

static void read_settings(struct git_settings *settings, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    git_settings_read(settings, path);
}

char *git_work_tree(const char *git_dir)
{
    AUTO_GIT_SETTINGS settings = {0};
    read_settings(&settings, git_dir, "config");
    read_settings(&settings, git_dir, "config.worktree");
    const char *tree = git_settings_get(&settings, "core.worktree");
    return tree ? locate(git_dir, tree) : NULL;
}

size_t git_hash_length(const char *common_dir)
{
    AUTO_GIT_SETTINGS settings = {0};
    read_settings(&settings, common_dir, "config");
    const char *format = git_settings_get(&settings, "extensions.objectformat");
    return format && strcasecmp(format, "sha256") == 0 ? 32 : 20;
}
