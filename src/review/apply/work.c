#include "review/apply/work.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "host/box/layers/access.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

bool review_work_next(const struct review_work *work, struct review_group *group)
{
    const struct review_step *steps = work->record->steps;
    size_t count = work->record->count, top = group->end;
    while (top < count && steps[top].old.node.type == BOX_FOLDER &&
           steps[top].new.node.type == BOX_FOLDER)
        top++;
    size_t end = top;
    while (end < count && path_below(steps[end].path, steps[top].path))
        end++;
    *group = (struct review_group){top, end};
    return top < count;
}

char *review_work_path(const struct review_work *work, const struct review_group *group,
                       size_t step, enum review_place place)
{
    const char *top = work->record->steps[group->top].path, *path = work->record->steps[step].path;
    if (place == REVIEW_IN_PLACE)
        return xstrdup(path);
    return xasprintf("%.*s.cordon-%s-%zu.%s%s", (int)(path_name(top) - top), top, work->record->tag,
                     group->top, place == REVIEW_STAGED ? "new" : "old", path + strlen(top));
}

int review_work_chmod(const struct review_work *work, const char *path, mode_t mode)
{
    AUTO_FD fd = fs_open_beneath(work->root, path, O_PATH | O_DIRECTORY, 0);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return -1;
    /* A folder has this bit from its parent on the host, not from the box. */
    mode |= st.st_mode & S_ISGID;
    /* fchmod needs the folder opened for reading, which its mode may forbid. */
    AUTO_FREE char *self = xasprintf("/proc/self/fd/%d", fd);
    return (st.st_mode & 07777) == mode ? 0 : chmod(self, mode);
}

int review_work_flush(struct review_work *work, struct error *err)
{
    AUTO_TABLE seen = {0};
    for (struct review_group group = {0}; review_work_next(work, &group);) {
        AUTO_FREE char *parent = path_parent(work->record->steps[group.top].path);
        if (table_has(&seen, parent))
            continue;
        table_put(&seen, parent, NULL);
        AUTO_FD fd = fs_open_beneath(work->root, parent, O_RDONLY | O_DIRECTORY, 0);
        if (fd < 0 ? !box_access_found_nothing() && errno != EACCES
                   : box_flusher_add(&work->flusher, fd) < 0)
            return error_sys(err, "cannot flush %s to disk", *parent ? parent : "the workspace");
    }
    if (box_flusher_add(&work->flusher, work->record->folder) < 0)
        return error_sys(err, "cannot flush the record of this apply to disk");
    if (box_flusher_wait(&work->flusher) < 0)
        return error_sys(err, "cannot flush the changes to disk");
    return 0;
}

void review_work_free(struct review_work *work)
{
    box_flusher_free(&work->flusher);
}
