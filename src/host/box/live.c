/* Reading and copying an upper layer while a jail writes to it. */
#include "common/base/clock.h"
#include "common/base/freezer.h"
#include "common/base/fs.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/box/internal.h"
#include "host/box/layers/build.h"

#include <inttypes.h>

enum { COPY_TRIES = 4, FREEZE_WAIT_MS = 5000 };

static const struct box_run_volume *find_volume(const struct box_run *run, const char *key)
{
    for (size_t i = 0; i < run->volume_count; i++)
        if (streq(run->volumes[i].key, key))
            return &run->volumes[i];
    return NULL;
}

int box_live_index(struct box *box, const struct box_run *run, const char *key,
                   const struct strv *lowers, struct box_merged_index *merged,
                   struct box_tally *tally, struct error *err)
{
    const struct box_run_volume *volume = find_volume(run, key);
    if (!volume || !box_seal_is_touched(box, volume))
        return 0;
    struct box_scan scan = box_seal_scan(box, run, volume, lowers);
    scan.is_live = true;
    AUTO_BOX_SCAN found = BOX_SCAN_EMPTY;
    if (box_scan(&scan, &found, err) < 0)
        return -1;
    AUTO_BOX_LAYER layer = {box_layer_open_tree(scan.layers_fd, scan.id, key),
                            fd_take(&found.bases), true};
    if (layer.tree < 0)
        return error_sys(err, "cannot open layer %s", scan.id);
    box_merged_index_add(merged, &layer, &found.index);
    if (tally) {
        strv_free(&tally->paths);
        *tally = found.tally;
        found.tally = (struct box_tally){0};
    }
    return 0;
}

/* 0 stands for an upper layer that holds nothing. */
static int take_fingerprint(struct box *box, const struct box_run *run, uint64_t *out,
                            struct error *err)
{
    *out = 0;
    for (size_t i = 0; i < run->volume_count; i++) {
        if (!box_seal_is_touched(box, &run->volumes[i]))
            continue;
        struct box_scan scan = box_seal_scan(box, run, &run->volumes[i], &(struct strv){0});
        scan.is_live = true;
        scan.records_bases = false;
        scan.source = NULL;
        AUTO_BOX_SCAN found = BOX_SCAN_EMPTY;
        if (box_scan(&scan, &found, err) < 0)
            return -1;
        *out = (*out * 31 + found.fingerprint) | 1;
    }
    return 0;
}

struct copy {
    char *id;
    int64_t began_ns;
    uint64_t bytes;
    struct box_state state;
    struct box_tally tally;
};

static void free_copy(struct copy *copy)
{
    free(TAKE(copy->id));
    box_state_free(&copy->state);
    strv_free(&copy->tally.paths);
}

/* box_state.live is "FINGERPRINT NANOSECONDS LAYER": what was copied, when, and to where. */
struct earlier {
    uint64_t fingerprint;
    int64_t began_ns;
    const char *id;
};

static struct earlier earlier_copy(const struct box_state *state)
{
    struct earlier found = {0};
    char *rest = NULL;
    if (state->live) {
        found.fingerprint = strtoull(state->live, &rest, 16);
        found.began_ns = strtoll(rest, &rest, 10);
        rest += *rest == ' ';
        found.id = box_is_layer_id(rest, strlen(rest)) ? rest : NULL;
    }
    return found;
}

static int copy_volume(struct box *box, const struct box_run *run, const char *key,
                       struct copy *copy, struct error *err)
{
    AUTO_BOX_MERGED_INDEX merged = {0};
    AUTO_VIEW view = {0};
    if (box_live_index(box, run, key, box_state_layers(&copy->state, key), &merged,
                       streq(key, BOX_WORKSPACE_KEY) ? &copy->tally : NULL, err) < 0)
        return -1;
    if (!merged.layers.count)
        return 0;
    box_merged_index_finish(&merged, &view);
    int layers_fd = box->store.layers_fd;
    struct earlier earlier = earlier_copy(&box->state);
    AUTO_FD tree = earlier.id ? box_layer_open_tree(layers_fd, earlier.id, key) : -1;
    struct box_build build = {layers_fd,   copy->id, key, 0, tree, tree < 0 ? 0 : earlier.began_ns,
                              &copy->bytes};
    if (box_build_view(build, &view, err) < 0)
        return -1;
    strv_add(box_state_edit_layers(&copy->state, key), copy->id);
    return 0;
}

static int copy_upper(struct box *box, const struct box_run *run, struct copy *copy,
                      struct error *err)
{
    /* Files are stamped by the coarse clock, so a later write is never older than this. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    copy->began_ns = clock_ns_of(now);
    copy->bytes = 0;
    copy->id = fs_random_name(BOX_ID_DIGITS);
    if (box_state_at(box, box->state.mounted, &copy->state, err) < 0)
        return -1;
    for (size_t i = 0; i < run->volume_count; i++)
        if (copy_volume(box, run, run->volumes[i].key, copy, err) < 0)
            return -1;
    return 0;
}

/* Leaves in `fingerprint` that of the state from which the last copy began. */
static int copy_until_still(struct box *box, const struct box_run *run, struct copy *copy,
                            uint64_t *fingerprint, struct error *err)
{
    for (int tries = 1;; tries++) {
        uint64_t after = 0;
        int result =
            copy_upper(box, run, copy, err) < 0 ? -1 : take_fingerprint(box, run, &after, err);
        if (result == 0 && after == *fingerprint)
            return 0;
        if (result == 0 && tries == COPY_TRIES) {
            remark("files kept changing, so this snapshot may hold some from different moments");
            return 0;
        }
        fs_remove_tree(box->store.layers_fd, copy->id, NULL);
        free_copy(copy);
        if (result < 0)
            return -1;
        *fingerprint = after;
    }
}

/* If the commands cannot be frozen, the copy is made as it is without a cgroup. */
static int copy_frozen(struct box *box, const struct box_run *run, struct copy *copy,
                       uint64_t *fingerprint, struct error *err)
{
    AUTO_FREEZER freezer = {0};
    freezer_freeze(run->cgroup, clock_deadline(FREEZE_WAIT_MS), &freezer, NULL);
    if (take_fingerprint(box, run, fingerprint, err) < 0)
        return -1;
    return copy_until_still(box, run, copy, fingerprint, err);
}

int box_live_snapshot(struct box *box, const struct box_run *run, const struct box_step *step,
                      struct error *err)
{
    uint64_t fingerprint = 0;
    if (take_fingerprint(box, run, &fingerprint, err) < 0)
        return -1;
    if (fingerprint == earlier_copy(&box->state).fingerprint)
        return 0;
    CLEANUP(free_copy) struct copy copy = {0};
    if ((run->cgroup ? copy_frozen : copy_until_still)(box, run, &copy, &fingerprint, err) < 0)
        return error_wrap(err, "cannot take a snapshot of box '%s'", box->name);
    box->copied_bytes += copy.bytes;
    AUTO_BOX_STATE next = box_state_copy(&box->state);
    box_state_take_content(&next, &copy.state);
    free(next.git_state);
    next.git_state = xstrdup_or_null(box->state.git_state);
    free(next.live);
    next.live = xasprintf("%" PRIx64 " %" PRId64 " %s", fingerprint, copy.began_ns, copy.id);
    return box_record_snapshot(box, &next, step, &copy.tally, false, err) < 0 ? -1 : 1;
}
