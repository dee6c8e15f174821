#include "host/box/applied.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static int open_folder(const struct box *box, bool makes)
{
    AUTO_FREE char *folder = path_join(box_folder(box), "applied");
    if (makes)
        mkdir(folder, 0700);
    return open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static char *name_of(const char *path)
{
    return xasprintf("%016" PRIx64, hash_bytes(path, strlen(path)));
}

bool box_applied_read(const struct box *box, const char *path, struct buf *out)
{
    AUTO_FD folder = open_folder(box, false);
    AUTO_FREE char *name = name_of(path);
    return folder >= 0 && fs_read_file(folder, name, 2 * BOX_APPLIED_MAX, out, NULL) == 0;
}

void box_applied_write(const struct box *box, const char *path, const struct buf *content)
{
    AUTO_FD folder = open_folder(box, true);
    AUTO_FREE char *name = name_of(path);
    if (folder < 0)
        return;
    unlinkat(folder, name, 0);
    fs_replace_file(folder, name, buf_str(content), content->len, 0600, false, NULL);
}

void box_applied_pass_on(const struct box *box, const struct box *fork)
{
    AUTO_STRV names = {0};
    AUTO_FD from = open_folder(box, false);
    if (from < 0 || fs_list(from, "", &names, NULL) < 0)
        return;
    AUTO_FD to = open_folder(fork, true);
    FOR_EACH(name, names.items, names.len)
        if (linkat(from, *name, to, *name, 0) < 0)
            return;
}
