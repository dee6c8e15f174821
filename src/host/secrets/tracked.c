#include "host/secrets/tracked.h"

#include "common/base/fs.h"
#include "common/base/path.h"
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

/* The first path that does not sort before `path`, or "". */
static const char *first_from(const struct strv *paths, const char *path)
{
    size_t low = 0, high = paths->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(paths->items[middle], path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < paths->len ? paths->items[low] : "";
}

bool tracked_has(struct tracked *tracked, const char *path)
{
    if (!tracked->is_read && tracked->git_dir)
        read_paths(tracked);
    tracked->is_read = true;
    if (streq(first_from(&tracked->paths, path), path))
        return true;
    AUTO_FREE char *folder = xasprintf("%s/", path);
    return text_after(first_from(&tracked->paths, folder), folder) != NULL;
}

void tracked_free(struct tracked *tracked)
{
    free(TAKE(tracked->git_dir));
    strv_free(&tracked->paths);
}
