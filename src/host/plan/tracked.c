/* Whether git tracks a path, from the index of the nearest repository around it. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/config.h"
#include "common/git/index.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/mman.h>

struct plan_index {
    struct git_index own;
    struct git_index shared;
};

/* Mapped, since the entry that matters most often, ".env", is among the first. */
static void map_index(const char *folder, const char *name, struct git_index *index)
{
    AUTO_FREE char *path = path_join(folder, name);
    struct stat st;
    if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
        return;
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return;
    void *bytes = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes != MAP_FAILED) {
        index->bytes = bytes;
        index->len = (size_t)st.st_size;
    }
}

/* Where a file of one line points, else `otherwise`. A nested repository's pointer is not trusted,
 * but all that it can decide is whether that repository's own files are hidden. */
static char *follow(const char *folder, const char *name, const char *prefix, const char *otherwise)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_BUF text = {0};
    const char *rest =
        fs_read_regular(path, &text, NULL) < 0 ? NULL : text_after(buf_str(&text), prefix);
    if (!rest)
        return xstrdup(otherwise);
    AUTO_FREE char *target = xstrndup(rest, strcspn(rest, "\r\n"));
    return *target == '/' ? TAKE(target) : path_join(folder, target);
}

static size_t hash_length(const char *git_dir)
{
    AUTO_FREE char *common = follow(git_dir, "commondir", "", git_dir);
    AUTO_FREE char *file = path_join(common, "config");
    AUTO_GIT_SETTINGS settings = {0};
    git_settings_read(&settings, file);
    const char *format = git_settings_get(&settings, "extensions.objectformat");
    return format && strcasecmp(format, "sha256") == 0 ? 32 : 20;
}

/* Saves reading the whole index only to learn that it is not split. */
static bool may_be_split(const char *git_dir)
{
    AUTO_STRV names = {0};
    fs_list(AT_FDCWD, git_dir, &names, NULL);
    for (size_t i = 0; i < names.len; i++)
        if (text_after(names.items[i], "sharedindex."))
            return true;
    return false;
}

static struct plan_index *open_index(const struct plan_builder *builder, const char *tree,
                                     const char *dot_git)
{
    struct plan_index *index = xcalloc(1, sizeof(*index));
    bool top = streq(tree, builder->site->workspace);
    /* Without its folder, git inside sees nothing to miss. */
    if ((top && !builder->site->git_dir) || plan_is_secret(builder, dot_git, PLAN_HIDE))
        return index;
    AUTO_FREE char *git_dir =
        top ? xstrdup(builder->site->git_dir) : follow(tree, ".git", "gitdir: ", dot_git);
    index->own.hash_len = index->shared.hash_len = hash_length(git_dir);
    map_index(git_dir, "index", &index->own);
    AUTO_FREE char *shared = may_be_split(git_dir) ? git_index_shared_name(&index->own) : NULL;
    if (shared)
        map_index(git_dir, shared, &index->shared);
    return index;
}

bool plan_is_tracked(struct plan_builder *builder, const char *path)
{
    const char *workspace = builder->site->workspace;
    AUTO_FREE char *tree = xstrdup(path);
    while (path_below(tree, workspace) && !streq(tree, workspace)) {
        *strrchr(tree, '/') = '\0';
        AUTO_FREE char *dot_git = path_join(tree, ".git");
        struct stat st;
        if (lstat(dot_git, &st) < 0)
            continue;
        struct plan_index *index = table_get(&builder->indexes, tree);
        if (!index) {
            index = open_index(builder, tree, dot_git);
            table_put(&builder->indexes, tree, index);
        }
        if (git_index_tracks(&index->own, index->shared.bytes ? &index->shared : NULL,
                             path_below(path, tree)))
            return true;
    }
    return false;
}

static void unmap_index(const struct git_index *index)
{
    if (index->bytes)
        munmap((void *)index->bytes, index->len);
}

void plan_close_indexes(struct plan_builder *builder)
{
    for (size_t i = 0; i < builder->indexes.cap; i++) {
        struct plan_index *index =
            builder->indexes.slots[i].key ? builder->indexes.slots[i].value : NULL;
        if (index) {
            unmap_index(&index->own);
            unmap_index(&index->shared);
            free(index);
        }
    }
    table_free(&builder->indexes);
}
