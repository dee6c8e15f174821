/* A layer's archive, applied to a tree that has a file already. Nothing beside the tree may change.
 */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "fuzz.h"
#include "unpack/tree.h"

#include <fcntl.h>

struct input {
    const char *bytes;
    size_t len;
};

static la_ssize_t give(struct archive *tar, void *context, const void **bytes)
{
    (void)tar;
    struct input *input = context;
    size_t len = input->len;
    *bytes = input->bytes;
    input->len = 0;
    return (la_ssize_t)len;
}

static void fuzz(const char *bytes, size_t len)
{
    AUTO_FREE char *folder = path_join(text_env("TMPDIR") ?: "/tmp", "cordon-fuzz.XXXXXX");
    assert(mkdtemp(folder));
    AUTO_FD around = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    assert(fs_make_folders(around, "tree/old", 0700, NULL) == 0);
    AUTO_FD root = openat(around, "tree", O_PATH | O_DIRECTORY | O_CLOEXEC);
    uint64_t size = 0;
    tree_apply(root, give, &(struct input){bytes, len}, 1 << 20, &size, NULL);
    AUTO_STRV names = {0};
    assert(size <= 1 << 20 && fs_list(around, "", &names, NULL) == 0 && names.len == 1);
    assert(fs_remove_tree(AT_FDCWD, folder, NULL) == 0);
}
