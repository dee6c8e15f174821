#include "host/secrets/tracked.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/git/folder.h"
#include "common/git/index.h"

#include <fcntl.h>

enum { INDEX_MAX = 1 << 30 };

static struct git_index read_index(const char *git_dir, const char *name, struct buf *bytes)
{
    AUTO_FREE char *path = path_join(git_dir, name);
    AUTO_FREE char *common = git_common_folder(git_dir);
    struct stat st;
    if (stat(path, &st) == 0 && S_ISREG(st.st_mode))
        fs_read_file(AT_FDCWD, path, INDEX_MAX, bytes, NULL);
    return (struct git_index){(const unsigned char *)bytes->data, bytes->len,
                              git_hash_length(common)};
}

static void read_paths(struct tracked *tracked)
{
    if (tracked->is_read || !tracked->git_dir)
        return;
    tracked->is_read = true;
    AUTO_BUF own_bytes = {0};
    AUTO_BUF shared_bytes = {0};
    struct git_index own = read_index(tracked->git_dir, "index", &own_bytes), shared = {0};
    AUTO_FREE char *name = git_index_shared_name(&own);
    if (name)
        shared = read_index(tracked->git_dir, name, &shared_bytes);
    git_index_list(&own, name ? &shared : NULL, &tracked->paths);
    if (name)
        strv_sort(&tracked->paths);
}

/* The position of the first path that does not sort before `path`. */
static size_t seek(const struct strv *paths, const char *path)
{
    size_t low = 0, high = paths->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(paths->items[middle], path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const char *first_from(const struct strv *paths, const char *path)
{
    size_t at = seek(paths, path);
    return at < paths->len ? paths->items[at] : "";
}

bool tracked_has(struct tracked *tracked, const char *path)
{
    read_paths(tracked);
    if (streq(first_from(&tracked->paths, path), path))
        return true;
    AUTO_FREE char *folder = xasprintf("%s/", path);
    return text_after(first_from(&tracked->paths, folder), folder) != NULL;
}

uint64_t tracked_hash(struct tracked *tracked, const char *folder)
{
    const struct strv *paths = &tracked->paths;
    bool is_tracked = tracked_has(tracked, folder);
    if (!tracked->sums) {
        tracked->sums = xcalloc(paths->len + 1, sizeof(*tracked->sums));
        for (size_t i = 0; i < paths->len; i++) {
            uint64_t hash = hash_bytes(paths->items[i], strlen(paths->items[i]));
            /* Sums of plain hashes of similar names would cancel out. */
            tracked->sums[i + 1] = tracked->sums[i] + hash_bytes(&hash, sizeof(hash));
        }
    }
    if (streq(folder, "."))
        return tracked->sums[paths->len];
    AUTO_FREE char *first = xasprintf("%s/", folder);
    AUTO_FREE char *end = xasprintf("%s%c", folder, '/' + 1);
    return tracked->sums[seek(paths, end)] - tracked->sums[seek(paths, first)] + is_tracked;
}

bool tracked_has_original(struct tracked *tracked, const char *tree, const char *name,
                          const struct buf *content)
{
    read_paths(tracked);
    FOR_EACH(path, tracked->paths.items, tracked->paths.len) {
        AUTO_FREE char *file = streq(path_name(*path), name) ? path_join(tree, *path) : NULL;
        AUTO_BUF original = {0};
        struct stat st;
        if (file && lstat(file, &st) == 0 && S_ISREG(st.st_mode) &&
            fs_read_regular(file, &original, NULL) == 0 && buf_equal(&original, content))
            return true;
    }
    return false;
}

void tracked_free(struct tracked *tracked)
{
    free(TAKE(tracked->sums));
    free(TAKE(tracked->git_dir));
    strv_free(&tracked->paths);
}
