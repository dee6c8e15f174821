/* Taking, naming and finding snapshots, and moving the head. */
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/box/internal.h"
#include "host/box/layers/access.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

static bool is_number(const char *name)
{
    return *name && !name[strspn(name, "0123456789")];
}

int box_find_snapshot(struct box *box, const char *name, int *id, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_STATE state = {0};
    int64_t number = BOX_BASE;
    if (box_lock_journal(box, &lock, err) < 0)
        return -1;
    if (streq(name, "base") || units_parse_int(name, 0, INT_MAX, &number, NULL) == 0) {
        if (box_state_at(box, (int)number, &state, err) < 0)
            return -1;
    } else if (box_journal_name(box->fd, name, &state, err) < 0) {
        return box_no_such_snapshot(box, name, err);
    }
    *id = state.head;
    return 0;
}

/* A name is all that keeps an old snapshot from `gc --older-than`, so one is never moved silently.
 */
static int check_snapshot_name(struct box *box, const char *name, struct error *err)
{
    if (box_check_name("snapshot", name, err) < 0)
        return -1;
    if (is_number(name) || streq(name, "base"))
        return error_usage(err, "'%s' cannot be given as a name: it already means a snapshot",
                           name);
    AUTO_BOX_STATE named = {0};
    AUTO_ERROR cause = {0};
    if (box_journal_name(box->fd, name, &named, &cause) < 0)
        return cause.code == ENOENT ? 0 : error_move(err, &cause);
    if (named.head == box->state.head)
        return 0;
    error_set(err, "'%s' already names snapshot %d", name, named.head);
    return error_hint(err, "choose another name");
}

static int take_present(struct box *box, const struct box_step *step, struct error *err)
{
    AUTO_BOX_RUN run = {0};
    int is_live = box_run_read(box, &run, err);
    const struct box_step own = {"snapshot", run.label, run.group};
    return is_live <= 0 ? is_live : box_capture(box, &run, step ? step : &own, err);
}

int box_take_present(struct box *box, const struct box_step *step, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    return box_lock_journal(box, &lock, err) < 0 ? -1 : take_present(box, step, err);
}

int box_pin(struct box *box, struct error *err)
{
    if (box_take_present(box, NULL, err) < 0)
        return -1;
    box->pinned = box->state.head;
    return 0;
}

int box_snapshot(struct box *box, const char *name, int *id, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    if (box_lock_journal(box, &lock, err) < 0 ||
        (box->pinned == BOX_PRESENT && take_present(box, NULL, err) < 0))
        return -1;
    if (name) {
        AUTO_JSON *facts = cJSON_CreateObject();
        AUTO_BOX_STATE next = box_state_copy(&box->state);
        json_add_string(facts, "name", name);
        if (check_snapshot_name(box, name, err) < 0 ||
            box_record(box, facts, &next, false, err) < 0)
            return -1;
    }
    *id = box_head(box);
    return 0;
}

int box_flush(struct box *box, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    if (box_lock_journal(box, &lock, err) < 0 || box_flush_layers(box, &box->state, err) < 0)
        return -1;
    /* The journal, and the way to it from the state folder. */
    static const char *const paths[] = {"journal", ".",        "..",         "../../path",
                                        "../..",   "../../..", "../../../.."};
    AUTO_BOX_FLUSHER flusher = {0};
    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        AUTO_FD fd = openat(box->fd, paths[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0 || box_flusher_add(&flusher, fd) < 0)
            return error_sys(err, "cannot flush box '%s' to disk", box->name);
    }
    return box_flusher_wait(&flusher) < 0
               ? error_sys(err, "cannot flush box '%s' to disk", box->name)
               : 0;
}

int box_rollback(struct box *box, int snapshot, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_STATE target = {0};
    if (box_lock_alone(box, &lock, err) < 0 || box_state_at(box, snapshot, &target, err) < 0)
        return -1;
    if (target.head == box->state.head)
        return 0;
    AUTO_JSON *facts = cJSON_CreateObject();
    AUTO_BOX_STATE next = box_state_copy(&box->state);
    json_add_int(facts, "left", box->state.head);
    json_add_int(facts, "time", clock_wall_ns() / 1000000000);
    box_state_take_content(&next, &target);
    next.head = next.mounted = target.head;
    return box_record(box, facts, &next, false, err);
}

int box_pass_on_image(const struct box *from, const struct box *to, struct error *err)
{
    AUTO_BUF text = {0};
    AUTO_ERROR cause = {0};
    if (fs_read_file(from->fd, BOX_IMAGE_FILE, FS_REGULAR_MAX, &text, &cause) < 0)
        return cause.code == ENOENT ? 0 : error_move(err, &cause);
    return fs_replace_file(to->fd, BOX_IMAGE_FILE, text.data, text.len, 0600, !to->is_throwaway,
                           err);
}

int box_adopt(struct box *box, struct box *other, const struct box_step *step, struct error *err)
{
    AUTO_BOX_LOCK other_lock = {0};
    AUTO_BOX_LOCK lock = {0};
    if (box_lock_journal(other, &other_lock, err) < 0 || box_lock_alone(box, &lock, err) < 0 ||
        box_pass_on_image(other, box, err) < 0)
        return -1;
    AUTO_BOX_STATE next = box_state_copy(&box->state);
    box_state_take_content(&next, &other->state);
    return box_record_snapshot(box, &next, step, NULL, false, err);
}

const char *box_git_state(const struct box *box)
{
    return box->state.git_state;
}

int box_set_git_state(struct box *box, const char *text, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    if (box_lock_journal(box, &lock, err) < 0)
        return -1;
    AUTO_JSON *facts = cJSON_CreateObject();
    AUTO_BOX_STATE next = box_state_copy(&box->state);
    free(next.git_state);
    next.git_state = xstrdup(text);
    return box_record(box, facts, &next, false, err);
}

bool box_has_path(const struct box *box, const char *volume, const char *path)
{
    AUTO_FREE char *key = box_volume_key(volume);
    const struct strv *ids = box_state_layers(&box->state, key);
    for (size_t i = 0; i < ids->len; i++) {
        AUTO_FD tree = box_layer_open_tree(box->store.layers_fd, ids->items[i], key);
        AUTO_FD found = tree < 0 ? -1 : box_access_open(tree, path, O_PATH);
        if (found >= 0 || !box_access_found_nothing())
            return true;
    }
    return false;
}
