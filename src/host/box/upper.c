#include "host/box/upper.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Past this, the state folder's clock is too coarse to wait for, and edits that were made just
 * before the start count as conflicts. */
enum { TICK_WAIT_MS = 25 };

struct box_upper {
    struct box *box;
    struct box_run run;
    struct box_upper_paths *paths;
    int64_t prepared_ns;
};

struct box_upper *box_upper_new(struct box *box, const struct box_upper_volume *volumes,
                                size_t count, const struct box_step *step)
{
    struct box_upper *upper = xmalloc(sizeof(*upper));
    *upper = (struct box_upper){
        .box = box,
        .run = {.pid = getpid(),
                .kind = xstrdup_or_null(step->kind),
                .label = step->label ? xstrndup(step->label, 200) : NULL,
                .group = xstrdup_or_null(step->group)},
        .paths = xcalloc(count, sizeof(*upper->paths)),
    };
    for (size_t i = 0; i < count; i++) {
        struct box_run_volume *volume = PUSH(upper->run.volumes, upper->run.volume_count);
        volume->key = box_volume_key(volumes[i].name);
        volume->source = xstrdup_or_null(volumes[i].source);
        volume->records_bases = volumes[i].records_bases;
        strv_extend(&volume->hidden, volumes[i].hidden);
    }
    return upper;
}

static void free_paths(struct box_upper_paths *paths)
{
    free(TAKE(paths->upper));
    free(TAKE(paths->work));
    strv_free(&paths->lowers);
}

void box_upper_free(struct box_upper *upper)
{
    if (!upper)
        return;
    if (upper->run.listing && !upper->box->is_throwaway)
        box_listing_save(upper->run.listing, upper->box->fd, upper->run.started_ns);
    for (size_t i = 0; i < upper->run.volume_count; i++)
        free_paths(&upper->paths[i]);
    free(upper->paths);
    box_run_free(&upper->run);
    free(upper);
}

void box_upper_hide(struct box_upper *upper, const char *volume, const char *path)
{
    AUTO_FREE char *key = box_volume_key(volume);
    for (size_t i = 0; i < upper->run.volume_count; i++)
        if (streq(upper->run.volumes[i].key, key))
            strv_add_unique(&upper->run.volumes[i].hidden, path);
}

const char *box_upper_store(const struct box_upper *upper)
{
    return upper->box->store.layers;
}

int box_upper_lock_fd(const struct box_upper *upper)
{
    return upper->box->lock_fd;
}

static int ensure_folder(int dir, const char *path, struct stat *st, struct error *err)
{
    if (fstatat(dir, path, st, 0) == 0)
        return 0;
    if (fs_make_folders(dir, path, 0700, err) < 0)
        return -1;
    return fstatat(dir, path, st, 0) < 0 ? error_sys(err, "cannot open %s", path) : 0;
}

static int prepare_volume(const struct box *box, struct box_run_volume *volume,
                          struct box_upper_paths *paths, struct error *err)
{
    int layers_fd = box->store.layers_fd;
    const struct strv *ids = box_state_layers(&box->state, volume->key);
    free_paths(paths);
    paths->upper = path_join(box->state.upper, volume->key);
    paths->work = xasprintf("../boxes/%s/work/%s", box->name, volume->key);
    for (size_t i = ids->len; i-- > 0;)
        strv_add_owned(&paths->lowers, path_join(ids->items[i], volume->key));

    struct stat source;
    volume->source_inode = volume->source && stat(volume->source, &source) == 0 ? source.st_ino : 0;

    /* The root of an overlay has the mode of its upper layer, so that is handed up. */
    const char *beneath = ids->len ? paths->lowers.items[0] : volume->source;
    struct stat st = {.st_mode = 0700};
    if (beneath && fstatat(layers_fd, beneath, &st, 0) < 0)
        return error_sys(err, "cannot open %s%s", ids->len ? "layer " : "", beneath);
    volume->root_mode = st.st_mode & 07777;
    if (ensure_folder(layers_fd, paths->work, &st, err) < 0 ||
        ensure_folder(layers_fd, paths->upper, &st, err) < 0)
        return -1;
    if ((st.st_mode & 07777) != volume->root_mode &&
        (fchmodat(layers_fd, paths->upper, volume->root_mode, 0) < 0 ||
         fstatat(layers_fd, paths->upper, &st, 0) < 0))
        return error_sys(err, "cannot set the mode of %s", paths->upper);
    volume->root_mode = st.st_mode & 07777;
    return 0;
}

/* The time that a file changed now gets. The clock for that moves in ticks of some milliseconds. */
static int64_t file_time(const struct box *box)
{
    struct stat st;
    if (futimens(box->lock_fd, NULL) < 0 || fstat(box->lock_fd, &st) < 0)
        return 0;
    return clock_ns_of(st.st_ctim);
}

int64_t box_await_file_time(const struct box *box, int64_t ns)
{
    /* From Linux 6.13 on, a time that has been read is not given twice, and nothing waits here. */
    int64_t deadline = clock_deadline(TICK_WAIT_MS), now;
    while ((now = file_time(box)) <= ns && clock_left(deadline))
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    return now;
}

int box_upper_prepare(struct box_upper *upper, const struct box_upper_paths **paths,
                      struct error *err)
{
    struct box *box = upper->box;
    upper->prepared_ns = file_time(box);
    for (size_t i = 0; i < upper->run.volume_count; i++)
        if (prepare_volume(box, &upper->run.volumes[i], &upper->paths[i], err) < 0)
            return error_wrap(err, "cannot use box '%s' in %s", box->name, box->store.folder);
    free(upper->run.upper);
    upper->run.upper = xstrdup(box->state.upper);
    *paths = upper->paths;
    return 0;
}

int box_upper_start(struct box_upper *upper, const char *cgroup, struct error *err)
{
    const struct workspace *workspace = &upper->box->workspace;
    /* An edit made just before cordon started must not share a tick with one made during the
     * command. */
    upper->run.started_ns = box_await_file_time(upper->box, upper->prepared_ns);
    box_listing_free(upper->run.listing);
    upper->run.listing = box_listing_take(workspace->root, workspace->git_dir);
    free(upper->run.cgroup);
    upper->run.cgroup = xstrdup_or_null(cgroup);
    return box_run_write(upper->box, &upper->run, err);
}

bool box_upper_is_touched(const struct box_upper *upper)
{
    AUTO_BOX_LOCK lock = {0};
    /* The snapshot that follows tells of a failure. */
    if (box_lock_journal(upper->box, &lock, NULL) < 0 ||
        box_update_upper(upper->box, true, NULL) < 0)
        return true;
    for (size_t i = 0; i < upper->run.volume_count; i++)
        if (box_seal_is_touched(upper->box, &upper->run.volumes[i]))
            return true;
    return upper->box->state.head != upper->box->state.mounted;
}

int box_upper_copy(struct box_upper *upper, const struct box_step *step, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    if (box_lock_journal(upper->box, &lock, err) < 0)
        return -1;
    return box_capture(upper->box, &upper->run, step, err);
}

int box_upper_seal(struct box_upper *upper, const struct box_step *step, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    if (box_lock_journal(upper->box, &lock, err) < 0)
        return -1;
    int made = box_seal(upper->box, &upper->run, step, err);
    if (made >= 0)
        box_listing_free(TAKE(upper->run.listing));
    return made;
}

uint64_t box_upper_copied_bytes(const struct box_upper *upper)
{
    return upper->box->copied_bytes;
}
