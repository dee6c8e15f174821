#include "host/jail/ns/work.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define MARK_FOLDER "/incompat/volatile"

int work_set_aside(const char *folder, struct strv *spent, struct error *err)
{
    AUTO_FREE char *used = path_join(folder, "work");
    AUTO_FREE char *aside = path_join(folder, "spent");
    if (rename(used, aside) == 0) {
        strv_add(spent, aside);
        strv_printf(spent, "%s/incompat", aside);
        strv_printf(spent, "%s" MARK_FOLDER, aside);
        return 0;
    }
    if (errno == ENOENT)
        return 0;
    return fs_remove_tree(AT_FDCWD, aside, err) < 0 ? -1 : fs_remove_tree(AT_FDCWD, used, err);
}

/* The kernel makes these folders with mode 000. No command can reach them, so none is a link. */
static void unlock(const char *folder, int parents)
{
    AUTO_FREE char *parent = path_parent(folder);
    if (parents)
        unlock(parent, parents - 1);
    (void)!chmod(folder, S_IRWXU);
}

void work_remove_next(struct strv *spent)
{
    const char *folder = spent->items[spent->len - 1];
    /* Removing the mark by name is far cheaper than finding it. */
    if (text_ends_with(folder, MARK_FOLDER)) {
        AUTO_FREE char *mark = path_join(folder, "dirty");
        unlock(folder, 2);
        unlink(mark);
    }
    if (rmdir(folder) < 0)
        fs_remove_tree(AT_FDCWD, folder, NULL);
    strv_remove(spent, spent->len - 1);
}
