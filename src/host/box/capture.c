/* A snapshot of a box whose jail goes on writing: a copy of what has changed in the upper layer
 * since the last such snapshot, as a layer on top of it. */
#include "common/base/clock.h"
#include "common/base/freezer.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/box/internal.h"
#include "host/box/layers/access.h"
#include "host/box/layers/build.h"
#include "host/box/layers/stamps.h"

#include <fcntl.h>
#include <inttypes.h>

#define STAMPS "stamps"

enum { ROUNDS = 4, FREEZE_WAIT_MS = 5000 };

struct capture {
    struct box *box;
    const struct box_run *run;
    struct strv keys;
    struct box_state next;
    struct box_stamps copied; /* as `next` has the upper layer */
    struct box_stamps now;
    struct table wanted; /* from the paths that differ, and their folders, to their stamps */
    const char *key;     /* of the volume at hand */
    char *id;            /* of the last layer that was made */
    struct box_tally tally;
    struct freezer freezer;
};

static void free_capture(struct capture *capture)
{
    freezer_thaw(&capture->freezer);
    strv_free(&capture->keys);
    box_state_free(&capture->next);
    box_stamps_free(&capture->copied);
    box_stamps_free(&capture->now);
    table_free(&capture->wanted);
    free(capture->id);
    strv_free(&capture->tally.paths);
}

/* A folder's stamp comes before those of its entries. */
static void list_wanted(struct capture *capture)
{
    table_free(&capture->wanted);
    capture->wanted = (struct table){0};
    FOR_EACH_STAMP(stamp, &capture->now) {
        size_t len = stamp->differs ? strlen(stamp->path) : 0;
        if (len)
            table_put(&capture->wanted, stamp->path, stamp);
        for (const char *slash; len && (slash = memrchr(stamp->path, '/', len));) {
            len = (size_t)(slash - stamp->path);
            if (table_find(&capture->wanted, stamp->path, len))
                break;
            table_slot(&capture->wanted, stamp->path, len);
        }
    }
}

static enum box_scan_choice choose(void *context, const char *path)
{
    struct capture *capture = context;
    AUTO_FREE char *whole = path_join(capture->key, path);
    const struct table_slot *slot = table_find(&capture->wanted, whole, strlen(whole));
    const struct box_stamp *stamp = slot ? slot->value : NULL;
    if (!slot)
        return BOX_SCAN_IF_GONE;
    return !stamp || stamp->covered_before ? BOX_SCAN_COVERED : BOX_SCAN_TAKE;
}

static bool is_in_layers(const struct capture *capture, const char *path)
{
    const struct strv *ids = box_state_layers(&capture->next, capture->key);
    for (size_t i = ids->len; i-- > 0;) {
        AUTO_FD tree =
            box_layer_open_tree(capture->box->store.layers_fd, ids->items[i], capture->key);
        AUTO_FD found = box_access_open(tree, path, O_PATH);
        struct stat st;
        if (found >= 0 && fstat(found, &st) == 0)
            return !box_layer_is_whiteout(&st);
    }
    return false;
}

/* What the jail both made and deleted leaves no whiteout, but an earlier copy may hold it. */
static void add_vanished(struct capture *capture, struct box_scan_result *found)
{
    FOR_EACH_STAMP(gone, &capture->copied) {
        const char *path = gone->differs ? path_below(gone->path, capture->key) : NULL;
        AUTO_FREE char *above = path ? path_parent(gone->path) : NULL;
        const struct box_stamp *folder = above ? table_get(&capture->wanted, above) : NULL;
        if (!folder || !folder->covered_before || !is_in_layers(capture, path))
            continue;
        *PUSH(found->index.entries, found->index.count) =
            (struct box_entry){xstrdup(path), .covers = true};
        found->changes = true;
        if (!path_below(path, ".git"))
            box_tally_add(&found->tally, &found->tally.deleted, path, S_ISDIR(gone->mode));
    }
}

static bool has_new_root_mode(struct capture *capture, const struct box_run_volume *volume)
{
    const struct box_stamp *now = table_get(&capture->wanted, volume->key), *then = NULL;
    while ((then = box_stamps_next(&capture->copied, then)) && !streq(then->path, volume->key))
        continue;
    return now && (now->mode & 07777) != (then ? then->mode & 07777 : volume->root_mode);
}

static int copy_volume(struct capture *capture, const struct box_run_volume *volume, const char *id,
                       struct error *err)
{
    struct box *box = capture->box;
    bool is_workspace = streq(volume->key, BOX_WORKSPACE_KEY);
    capture->key = volume->key;
    struct box_scan scan =
        box_seal_scan(box, capture->run, volume, box_state_layers(&capture->next, volume->key));
    scan.is_live = true;
    scan.rebased = is_workspace ? &box->logged : NULL;
    scan.choose = choose;
    scan.context = capture;
    AUTO_BOX_SCAN found = BOX_SCAN_EMPTY;
    if (box_scan(&scan, &found, err) < 0)
        return -1;
    add_vanished(capture, &found);
    if (!found.changes && !has_new_root_mode(capture, volume))
        return 0;
    if (is_workspace && !capture->tally.paths.len) {
        capture->tally = found.tally;
        found.tally = (struct box_tally){0};
    }
    AUTO_BOX_MERGED_INDEX merged = {0};
    AUTO_VIEW view = {0};
    if (box_merged_index_add_live(&merged, &scan, &found, err) < 0)
        return -1;
    box_merged_index_finish(&merged, &view);
    const struct box_build build = {scan.layers_fd, id, volume->key, 0, &box->copied_bytes};
    if (box_build_view(build, &view, err) < 0) {
        fs_remove_tree(scan.layers_fd, id, NULL);
        return -1;
    }
    strv_add(box_state_edit_layers(&capture->next, volume->key), id);
    free(capture->id);
    capture->id = xstrdup(id);
    return 0;
}

static int copy_changes(struct capture *capture, struct error *err)
{
    /* A write from now on must not leave a file with the time that it has. */
    int64_t now_ns = box_await_file_time(capture->box, capture->now.newest_ns);
    AUTO_FREE char *id = fs_random_name(BOX_ID_DIGITS);
    list_wanted(capture);
    FOR_EACH(volume, capture->run->volumes, capture->run->volume_count)
        if (table_has(&capture->wanted, volume->key) && copy_volume(capture, volume, id, err) < 0)
            return -1;
    FOR_EACH_STAMP(stamp, &capture->now)
        if (stamp->ctime_ns >= now_ns && !capture->freezer.release)
            stamp->ctime_ns = 0;
    box_stamps_free(&capture->copied);
    capture->copied = capture->now;
    capture->now = (struct box_stamps){0};
    return 0;
}

/* If all that differs is older than the look and unchanged after the copy, then that is the layer
 * at the start of the look. Otherwise each round copies what changed during the one before, and
 * where the commands can be frozen, one is enough. Returns whether anything differed. */
static int copy_until_still(struct capture *capture, struct error *err)
{
    const struct box *box = capture->box;
    const char *cgroup = capture->run->cgroup;
    for (int round = 0; round < ROUNDS; round++) {
        if (round == 1 && cgroup)
            freezer_freeze(cgroup, clock_deadline(FREEZE_WAIT_MS), &capture->freezer, NULL);
        if (box_update_upper(box, true, err) < 0)
            return -1;
        int64_t start_ns = box_await_file_time(box, box_await_file_time(box, 0));
        if (box_stamps_take(box->store.layers_fd, box->state.upper, &capture->keys,
                            &capture->copied, &capture->now, err) < 0)
            return -1;
        if (!capture->now.differing)
            return round > 0;
        if (copy_changes(capture, err) < 0)
            return -1;
        if (capture->freezer.release ||
            (capture->copied.newest_ns < start_ns &&
             box_stamps_hold(box->store.layers_fd, box->state.upper, &capture->copied)))
            return 1;
    }
    remark("files kept changing, so this snapshot may hold some from different moments");
    return 1;
}

static const char *last_copy(const struct box *box)
{
    return box->state.live ? box->state.live : "";
}

static char *stamps_label(const struct capture *capture)
{
    return xasprintf("%" PRId64 " %s", capture->run->started_ns, last_copy(capture->box));
}

/* Without the stamps of the last copy, a new one starts from what is mounted. */
static int start(struct capture *capture, struct error *err)
{
    struct box *box = capture->box;
    AUTO_FREE char *label = stamps_label(capture);
    AUTO_BOX_STATE mounted = {0};
    FOR_EACH(volume, capture->run->volumes, capture->run->volume_count)
        strv_add(&capture->keys, volume->key);
    capture->next = box_state_copy(&box->state);
    if (!box_stamps_load(box->fd, STAMPS, label, &capture->copied) && *last_copy(box)) {
        if (box_state_at(box, box->state.mounted, &mounted, err) < 0)
            return -1;
        free(mounted.git_state);
        mounted.git_state = xstrdup_or_null(box->state.git_state);
        box_state_take_content(&capture->next, &mounted);
        capture->id = fs_random_name(BOX_ID_DIGITS);
    }
    if (box->logged_ns != capture->run->started_ns)
        box_bases_close(&box->logged);
    int is_logged = box_rebased_of_upper(box, &box->logged, err);
    box->logged_ns = is_logged > 0 ? capture->run->started_ns : 0;
    if (is_logged > 0) {
        free(capture->next.rebased);
        capture->next.rebased = xstrdup(box->state.upper);
        capture->next.rebased_size = box->logged.size;
    }
    return is_logged;
}

static int record(struct capture *capture, const struct box_step *step, struct error *err)
{
    struct box *box = capture->box;
    struct box_state *next = &capture->next;
    if (!capture->id) {
        AUTO_JSON *facts = cJSON_CreateObject();
        bool has_new_bases = next->stack_count && next->rebased_size != box->state.rebased_size;
        return has_new_bases ? box_record(box, facts, next, false, err) : 0;
    }
    free(next->live);
    next->live = TAKE(capture->id);
    FOR_EACH(stack, next->stacks, next->stack_count)
        box_flatten(box->store.layers_fd, stack->key, &stack->layers);
    return box_record_snapshot(box, next, step, &capture->tally, false, err) < 0 ? -1 : 1;
}

int box_capture(struct box *box, const struct box_run *run, const struct box_step *step,
                struct error *err)
{
    CLEANUP(free_capture) struct capture capture = {box, run};
    int differed = start(&capture, err) < 0 ? -1 : copy_until_still(&capture, err);
    freezer_thaw(&capture.freezer);
    int made = differed < 0 ? -1 : record(&capture, step, err);
    if (made < 0)
        return error_wrap(err, "cannot take a snapshot of box '%s'", box->name);
    AUTO_FREE char *label = stamps_label(&capture);
    if (differed)
        box_stamps_save(&capture.copied, box->fd, STAMPS, label);
    return made;
}
