/* Making, opening, forking and deleting boxes. */
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/box/applied.h"
#include "host/box/history.h"
#include "host/box/internal.h"
#include "host/box/replica/replica.h"
#include "host/box/sweep.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Some containers have none. */
static int read_boot_id(char **out, struct error *err)
{
    AUTO_BUF id = {0};
    AUTO_ERROR cause = {0};
    if (fs_read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 4096, &id, &cause) < 0 &&
        cause.code != ENOENT && cause.code != EACCES)
        return error_move(err, &cause);
    *out = xstrndup(buf_str(&id), 8);
    return 0;
}

static void set_name(struct box *box, const char *name)
{
    free(box->name);
    free(box->folder);
    box->name = xstrdup(name);
    box->folder = xasprintf("%s/boxes/%s", box->store.folder, name);
}

static int new_box(const struct workspace *workspace, bool create, struct box **out,
                   struct error *err)
{
    struct box *box = *out = xmalloc(sizeof(*box));
    *box = (struct box){
        .workspace = workspace_copy(workspace),
        .store = BOX_STORE_CLOSED,
        .fd = -1,
        .lock_fd = -1,
        .maker = getpid(),
        .pinned = BOX_PRESENT,
        .logged = BOX_BASES_NONE,
    };
    if (read_boot_id(&box->boot, err) < 0)
        return -1;
    return box_store_open(workspace->root, create, &box->store, err);
}

static int open_files(struct box *box, int lock_flags)
{
    fd_close(&box->fd);
    fd_close(&box->lock_fd);
    box->fd = open(box->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (box->fd >= 0)
        box->lock_fd = openat(box->fd, "lock", O_RDWR | O_CLOEXEC | lock_flags, 0600);
    return box->lock_fd < 0 ? -1 : 0;
}

static int write_first_line(struct box *box, const struct box_state *content, const char *origin,
                            struct error *err)
{
    AUTO_BOX_STATE next = {.upper = fs_random_name(BOX_ID_DIGITS)};
    if (content && content->stack_count) {
        box_state_take_content(&next, content);
        return box_record_snapshot(box, &next, &(struct box_step){"fork", origin, NULL}, NULL,
                                   false, err);
    }
    AUTO_JSON *facts = cJSON_CreateObject();
    json_add_int(facts, "time", clock_wall_ns() / 1000000000);
    return box_record(box, facts, &next, false, err);
}

/* Every box starts as a throwaway and gets its name once it is whole, so a kill leaves only what a
 * sweep removes. The caller holds the store, which keeps a sweep away until the box is owned. */
static int create(struct box *box, const char *name, const struct box_state *content,
                  const char *origin, struct error *err)
{
    AUTO_FREE char *unique = fs_random_name(BOX_ID_DIGITS);
    AUTO_FREE char *temporary = xasprintf(BOX_THROWAWAY_PREFIX "%s", unique);
    set_name(box, temporary);
    int result = 0;
    if (mkdir(box->folder, 0700) < 0 || open_files(box, O_CREAT) < 0)
        result = error_sys(err, "cannot make a box in %s", box->store.folder);
    else if (box_lock_owner(box, err) < 0 || write_first_line(box, content, origin, err) < 0)
        result = -1;
    AUTO_FREE char *folder = name ? xasprintf("%s/boxes/%s", box->store.folder, name) : NULL;
    if (result == 0 && name && rename(box->folder, folder) < 0)
        result = errno == ENOTEMPTY || errno == EEXIST
                     ? error_code(err, EEXIST, "there is already a box '%s'", name)
                     : error_sys(err, "cannot make box '%s'", name);
    if (result < 0)
        fs_remove_tree(AT_FDCWD, box->folder, NULL);
    else if (name)
        set_name(box, name);
    box->is_throwaway = result == 0 && !name;
    box->last_at_birth = box->state.last;
    return result;
}

static bool is_still_in_place(const struct box *box)
{
    struct stat opened, named;
    return fstat(box->fd, &opened) == 0 && stat(box->folder, &named) == 0 &&
           opened.st_ino == named.st_ino;
}

/* A power cut soon after a box was made can leave its journal empty. */
static int restart_journal(struct box *box, struct error *err)
{
    if (!box->is_owned && box_lock_owner(box, err) < 0)
        return -1;
    AUTO_JSON *facts = cJSON_CreateObject();
    AUTO_BOX_STATE next = {.upper = fs_random_name(BOX_ID_DIGITS), .torn = true};
    return box_record(box, facts, &next, false, err);
}

static int read_state(struct box *box, struct error *err)
{
    AUTO_ERROR cause = {0};
    box_state_free(&box->state);
    if (box_journal_last(box->fd, &box->state, &cause) == 0)
        return 0;
    if (cause.code == ENODATA)
        return restart_journal(box, err);
    error_move(err, &cause);
    return error_wrap(err, "box '%s'", box->name);
}

/* Returns 1 if another process made or deleted the box meanwhile, so that it is worth another try.
 */
static int try_open(struct box *box, const char *name, int flags, struct error *err)
{
    set_name(box, name);
    box->is_owned = false;
    if (open_files(box, 0) < 0) {
        if (errno != ENOENT)
            return error_sys(err, "cannot open box '%s'", name);
        if (!(flags & BOX_CREATE) || *name == '.')
            return error_code(err, ENOENT, "there is no box");
        AUTO_ERROR cause = {0};
        AUTO_FD hold = box_store_hold(&box->store, false, &cause);
        if (hold >= 0 && create(box, name, NULL, NULL, &cause) == 0)
            return 0;
        box_state_free(&box->state);
        bool raced = cause.code == EEXIST;
        error_move(err, &cause);
        return raced ? 1 : -1;
    }
    if (flags & BOX_NEW)
        return error_code(err, EEXIST, "there is already a box '%s'", name);
    if (read_state(box, err) < 0)
        return -1;
    if (flags & BOX_OWN) {
        if (box_lock_owner(box, err) < 0)
            return -1;
        if (!is_still_in_place(box)) {
            error_code(err, ENOENT, "there is no box");
            return 1;
        }
    }
    return box_recover(box, err);
}

static int open_box(const struct workspace *workspace, const char *name, int flags,
                    struct box **box, struct error *err)
{
    const char *unique = text_after(name, BOX_THROWAWAY_PREFIX);
    if ((!unique || !box_is_layer_id(unique, strlen(unique))) &&
        box_check_name("box", name, err) < 0)
        return -1;
    int result = new_box(workspace, flags & BOX_CREATE, box, err) < 0 ? -1 : 1;
    for (int tries = 0; result == 1 && tries < 5; tries++)
        result = try_open(*box, name, flags, err);
    if (result != 0)
        return -1;
    if (!(flags & BOX_OWN) && (*box)->is_owned)
        box_unlock_owner(*box);
    return 0;
}

int box_open(const struct workspace *workspace, const char *name, int flags, struct box **out,
             struct error *err)
{
    AUTO_BOX *box = NULL;
    AUTO_ERROR cause = {0};
    if (open_box(workspace, name, flags, &box, &cause) == 0) {
        *out = TAKE(box);
        return 0;
    }
    if (cause.code != ENOENT || flags & BOX_CREATE ||
        (box && box->lock_fd >= 0 && box->state.upper && is_still_in_place(box)))
        return error_move(err, &cause);
    error_code(err, ENOENT, "%s has no box '%s'", workspace->root, name);
    AUTO_STRV names = {0};
    const char *nearest =
        box && box->store.fd >= 0 && box_list(&box->store, &names, NULL) == 0 && names.len
            ? text_nearest(name, (const char *const *)names.items)
            : NULL;
    if (nearest)
        return error_hint(err, "did you mean '%s'?", nearest);
    return error_hint(err, "'cordon list' shows the boxes; 'cordon run' makes one");
}

int box_own(struct box *box, struct error *err)
{
    if (box->is_owned)
        return 0;
    if (box_lock_owner(box, err) < 0)
        return -1;
    if (is_still_in_place(box))
        return box_recover(box, err);
    box_unlock_owner(box);
    return error_code(err, ENOENT, "box '%s' has been discarded", box->name);
}

int box_leave_to_jail(struct box *box, struct error *err)
{
    box->is_owned = false;
    return open_files(box, 0) < 0 ? error_sys(err, "cannot open box '%s'", box->name) : 0;
}

bool box_is_owned(const struct box *box)
{
    return box->is_owned;
}

int box_open_empty(const struct workspace *workspace, struct box **out, struct error *err)
{
    AUTO_BOX *box = NULL;
    if (new_box(workspace, true, &box, err) < 0)
        return -1;
    AUTO_FD hold = box_store_hold(&box->store, false, err);
    if (hold < 0 || create(box, NULL, NULL, NULL, err) < 0)
        return -1;
    *out = TAKE(box);
    return 0;
}

int box_fork(struct box *box, int snapshot, const char *name, struct box **out, struct error *err)
{
    if ((name && box_check_name("box", name, err) < 0) ||
        (snapshot == BOX_PRESENT && box_snapshot(box, NULL, &snapshot, err) < 0))
        return -1;
    AUTO_BOX *fork = NULL;
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_STATE content = {0};
    AUTO_FREE char *origin = xasprintf("from %s at %d", box->name, snapshot);
    if (box_lock_journal(box, &lock, err) < 0 || box_state_at(box, snapshot, &content, err) < 0 ||
        new_box(&box->workspace, false, &fork, err) < 0 ||
        create(fork, name, &content, origin, err) < 0 || box_pass_on_image(box, fork, err) < 0)
        return -1;
    box_applied_pass_on(box, fork);
    *out = TAKE(fork);
    return 0;
}

/* Whether its upper layer is the only one that the box has made. */
static bool is_unchanged_fork(struct box *box)
{
    AUTO_BOX_STATE state = {0};
    return box_journal_last(box->fd, &state, NULL) == 0 && state.last == box->last_at_birth;
}

int box_discard(struct box *box, struct error *err)
{
    if (box->is_throwaway && is_unchanged_fork(box)) {
        box->is_throwaway = false;
        if (fs_remove_tree(box->store.layers_fd, box->state.upper, err) < 0)
            return -1;
        return fs_remove_tree(AT_FDCWD, box->folder, err);
    }
    box->is_throwaway = false;
    AUTO_FREE char *unique = fs_random_name(BOX_ID_DIGITS);
    AUTO_FREE char *gone =
        xasprintf("%s/boxes/" BOX_THROWAWAY_PREFIX "%s", box->store.folder, unique);
    /* On a full disk even a rename can fail, and this is the way to make room. */
    if (rename(box->folder, gone) < 0 && fs_remove_tree(AT_FDCWD, box->folder, err) < 0)
        return -1;
    box_unlock_owner(box);
    if (box_sweep(&box->store, err) < 0)
        return -1;
    /* The next throwaway starts sooner with the copy that this one leaves. */
    return text_after(box->name, BOX_THROWAWAY_PREFIX)
               ? 0
               : replica_remove(box->store.folder, box->name, err);
}

/* A failure costs only space, which `gc` can still free. */
static void thin_out(struct box *box)
{
    int forgotten = box_history_thin(box, NULL);
    if (forgotten <= 0)
        return;
    remark("forgot %d old snapshot%s with large files; 'cordon snapshot NAME' keeps one for good",
           forgotten, text_plural((uint64_t)forgotten));
    if (box_sweep(&box->store, NULL) == 0)
        box_free_hidden_files(&box->store, BOX_LARGE_FILE, NULL);
}

void box_close(struct box **box)
{
    struct box *closing = TAKE(*box);
    if (!closing)
        return;
    /* What cannot be removed now is left for the next sweep. */
    if (closing->is_throwaway && closing->maker == getpid())
        box_discard(closing, NULL);
    else if (closing->gained_large_file && closing->is_owned && closing->maker == getpid() &&
             *closing->name != '.')
        thin_out(closing);
    fd_close(&closing->lock_fd);
    fd_close(&closing->fd);
    box_state_free(&closing->state);
    box_bases_close(&closing->logged);
    box_store_close(&closing->store);
    workspace_free(&closing->workspace);
    free(closing->name);
    free(closing->folder);
    free(closing->boot);
    free(closing);
}

const char *box_name(const struct box *box)
{
    return box->name;
}

const struct workspace *box_workspace(const struct box *box)
{
    return &box->workspace;
}

const char *box_folder(const struct box *box)
{
    return box->folder;
}

const char *box_workspace_folder(const struct box *box)
{
    return box->store.folder;
}

int box_head(const struct box *box)
{
    return box->pinned == BOX_PRESENT ? box->state.head : box->pinned;
}

bool box_is_torn(const struct box *box)
{
    return box->state.torn;
}

bool box_is_throwaway(const struct box *box)
{
    return box->is_throwaway;
}

const char *box_state_path(const struct box *box)
{
    return box->store.state;
}
