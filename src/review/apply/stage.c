/* Writing content: the new into the workspace under temporary names, the old into the record. */
#include "review/apply/work.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "host/box/layers/access.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

/* An undo knows a larger file by its inode and time instead of its hash. */
enum { HASH_LIMIT = 256 * 1024 * 1024 };

/* A file that the user cannot read gives none. */
static int copy_attributes(const struct review_work *work, int dir, const char *path, int to)
{
    AUTO_FD from = fs_open_beneath(dir, path, O_RDONLY, 0);
    if (from >= 0)
        review_attributes_copy(work->attributes, from, to);
    return from < 0 && errno != EACCES && !box_access_found_nothing() ? -1 : 0;
}

/* An undo brings back what an apply deleted with the attributes that its record has kept. */
static int restore_attributes(const struct review_work *work, const struct review_step *step,
                              int to)
{
    const struct review_version *kept = &step->change->after;
    return work->record->is_undo && kept->origin == REVIEW_ON_DISK
               ? copy_attributes(work, kept->dir, kept->text, to)
               : 0;
}

static int keep_copy(struct review_work *work, size_t step, bool old,
                     const struct review_version *version, struct error *err)
{
    AUTO_FREE char *name = review_record_copy_name(step, old);
    AUTO_FD fd = fs_open_beneath(work->record->folder, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd >= 0 && review_version_copy(version, fd, err) < 0)
        return error_wrap(err, "cannot keep a copy of %s", work->record->steps[step].path);
    if (fd < 0 || (old && copy_attributes(work, version->dir, version->text, fd) < 0) ||
        box_flusher_add(&work->flusher, fd) < 0)
        return error_sys(err, "cannot keep a copy of %s", work->record->steps[step].path);
    return 0;
}

static int stage_file(struct review_work *work, size_t index, int parent, const char *name,
                      struct error *err)
{
    struct review_step *step = &work->record->steps[index];
    const struct review_version *content = &step->change->after;
    AUTO_FD fd = fs_open_beneath(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0)
        return error_sys(err, "cannot write %s", step->path);
    if (review_version_copy(content, fd, err) < 0)
        return error_wrap(err, "cannot write %s", step->path);
    bool replaces_file = step->old.node.type == BOX_FILE;
    if ((replaces_file ? copy_attributes(work, work->root, step->path, fd)
                       : restore_attributes(work, step, fd)) < 0 ||
        fchmod(fd, step->new.node.mode) < 0 || box_flusher_add(&work->flusher, fd) < 0)
        return error_sys(err, "cannot write %s", step->path);

    /* An undo merges against what was written, so that is kept wherever a merge is possible. */
    if (work->record->is_undo)
        return 0;
    step->new.kept = replaces_file &&review_version_fits(content);
    if (step->new.kept)
        return keep_copy(work, index, false, content, err);
    if (content->node.size > HASH_LIMIT)
        return 0;
    step->new.text = review_version_name(content, REVIEW_SHA1, err);
    return step->new.text ? 0 : -1;
}

static int stage_folder(const struct review_work *work, const struct review_step *step, int parent,
                        const char *path)
{
    AUTO_FD fd = mkdirat(parent, path_name(path), 0700) < 0
                     ? -1
                     : fs_open_beneath(parent, path_name(path), O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0 || restore_attributes(work, step, fd) < 0)
        return -1;
    return review_work_chmod(work, path, step->new.node.mode | S_IRWXU);
}

static char *target_of(const struct review_version *link, struct error *err)
{
    AUTO_BUF target = {0};
    return review_version_read(link, &target, err) < 0 ? NULL : buf_take(&target);
}

static int stage_step(struct review_work *work, const struct review_group *group, size_t index,
                      struct error *err)
{
    struct review_step *step = &work->record->steps[index];
    enum box_type type = step->new.node.type;
    if (step->old.node.type == BOX_LINK &&
        !(step->old.text = target_of(&step->change->before, err)))
        return -1;
    if (type == BOX_LINK && !(step->new.text = target_of(&step->change->after, err)))
        return -1;
    if (type == BOX_ABSENT)
        return 0;

    AUTO_FREE char *path = review_work_path(work, group, index, REVIEW_STAGED);
    const char *name = path_name(path);
    AUTO_FD parent = fs_open_parent(work->root, path);
    if (parent >= 0 && type == BOX_FILE && stage_file(work, index, parent, name, err) < 0)
        return -1;
    struct stat st;
    if (parent < 0 || (type == BOX_LINK && symlinkat(step->new.text, parent, name) < 0) ||
        (type == BOX_FOLDER && stage_folder(work, step, parent, path) < 0) ||
        fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return error_sys(err, "cannot write %s", step->path);
    step->new.node.size = (uint64_t)st.st_size;
    step->new.stamp = (struct review_stamp){st.st_ino, clock_ns_of(st.st_mtim)};
    return 0;
}

static int keep_folders(struct review_work *work, const struct review_group *group,
                        struct error *err)
{
    for (size_t i = group->top; i < group->end; i++) {
        if (work->record->steps[i].new.node.type != BOX_FOLDER)
            continue;
        AUTO_FREE char *path = review_work_path(work, group, i, REVIEW_STAGED);
        AUTO_FD fd = fs_open_beneath(work->root, path, O_RDONLY | O_DIRECTORY, 0);
        if (fd < 0 || box_flusher_add(&work->flusher, fd) < 0)
            return error_sys(err, "cannot flush %s to disk", work->record->steps[i].path);
    }
    return 0;
}

static bool is_interrupted(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
            sigismember(&pending, SIGHUP));
}

int review_work_stage(struct review_work *work, struct error *err)
{
    for (size_t i = 0; i < work->record->count; i++) {
        const struct review_step *step = &work->record->steps[i];
        bool stays = step->old.node.type == BOX_FOLDER && step->new.node.type == BOX_FOLDER;
        /* Another owner's folder may let the user in as it is. */
        if (stays && review_work_chmod(work, step->path, step->old.node.mode | S_IRWXU) < 0 &&
            errno != EPERM)
            return error_sys(err, "cannot make %s writable",
                             *step->path ? step->path : "the workspace");
    }
    for (struct review_group group = {0}; review_work_next(work, &group);) {
        for (size_t i = group.top; i < group.end; i++) {
            if (is_interrupted())
                return error_code(err, EINTR, "interrupted");
            if (stage_step(work, &group, i, err) < 0)
                return -1;
        }
        if (keep_folders(work, &group, err) < 0)
            return -1;
    }
    return review_work_flush(work, err);
}

/* A second name costs no space, and also catches what a program that has the file open still
 * writes. It will not do for a file with other names, through which the copy could be edited. */
static int back_up(struct review_work *work, size_t step, const char *path, struct error *err)
{
    struct review_version old;
    struct stat st;
    if (review_version_on_disk(work->root, path, &old, &st, err) < 0)
        return -1;
    AUTO_FREE char *name = review_record_copy_name(step, true);
    AUTO_FD parent = fs_open_parent(work->root, path);
    if (st.st_nlink != 1 || linkat(parent, path_name(path), work->record->folder, name, 0) < 0)
        return keep_copy(work, step, true, &old, err);
    return 0;
}

static int back_up_folder(struct review_work *work, size_t step, const char *path,
                          struct error *err)
{
    AUTO_FREE char *name = review_record_copy_name(step, true);
    int record = work->record->folder;
    AUTO_FD fd = mkdirat(record, name, 0700) < 0
                     ? -1
                     : fs_open_beneath(record, name, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0 || copy_attributes(work, work->root, path, fd) < 0 || fchmod(fd, 0700) < 0)
        return error_sys(err, "cannot keep a copy of %s", work->record->steps[step].path);
    return 0;
}

int review_work_back_up(struct review_work *work, struct error *err)
{
    for (struct review_group group = {0}; review_work_next(work, &group);) {
        for (size_t i = group.top; i < group.end; i++) {
            enum box_type type = work->record->steps[i].old.node.type;
            if (type != BOX_FILE && type != BOX_FOLDER)
                continue;
            AUTO_FREE char *path = review_work_path(work, &group, i, REVIEW_DISPLACED);
            if ((type == BOX_FILE ? back_up : back_up_folder)(work, i, path, err) < 0)
                return -1;
        }
    }
    return review_work_flush(work, err);
}
