#include "host/box/view.h"

#include "common/base/text.h"
#include "host/box/internal.h"
#include "host/box/layers/rewrite.h"

static int add_upper(struct box *box, const struct box_run *run, const char *key,
                     const struct strv *lowers, const struct box_bases *bases,
                     struct box_merged_index *merged, struct error *err)
{
    FOR_EACH(volume, run->volumes, run->volume_count) {
        if (!streq(volume->key, key) || !box_seal_is_touched(box, volume))
            continue;
        struct box_scan scan = box_seal_scan(box, run, volume, lowers);
        scan.is_live = true;
        scan.rebased = bases;
        AUTO_BOX_SCAN found = BOX_SCAN_EMPTY;
        if (box_scan(&scan, &found, err) < 0 ||
            box_merged_index_add_live(merged, &scan, &found, err) < 0)
            return -1;
    }
    return 0;
}

int box_view_open(struct box *box, int snapshot, const char *volume, struct box_view *out,
                  struct error *err)
{
    AUTO_FREE char *key = box_volume_key(volume);
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_RUN run = {0};
    AUTO_BOX_STATE state = {0};
    if (box_lock_journal(box, &lock, err) < 0)
        return -1;
    snapshot = snapshot == BOX_PRESENT ? box->pinned : snapshot;
    int is_live = snapshot == BOX_PRESENT ? box_run_read(box, &run, err) : 0;
    if (is_live < 0 || (is_live && box_update_upper(box, true, err) < 0))
        return -1;
    if (is_live)
        snapshot = box->state.mounted;
    if (box_state_at(box, snapshot, &state, err) < 0)
        return -1;
    const struct strv *ids = box_state_layers(&state, key);
    AUTO_BOX_MERGED_INDEX merged = {0};
    AUTO_BOX_BASES bases = BOX_BASES_NONE;
    if (streq(key, BOX_WORKSPACE_KEY) &&
        (is_live ? box_rebased_of_upper(box, &bases, err)
                 : box_rebased_of_state(box, &state, &bases, err)) < 0)
        return -1;
    if (box_merged_index_add_sealed(&merged, box->store.layers_fd, key, ids, 0, ids->len, err) <
            0 ||
        (is_live && add_upper(box, &run, key, ids, &bases, &merged, err) < 0))
        return -1;
    box_merged_index_finish(&merged, out);
    return box_bases_lay_over(&bases, out, err);
}

/* A path that has been rewritten has the base that it was given. */
static int drop_new_bases(const struct box *box, const struct box_rewrite *job,
                          struct box_state *next, struct error *err)
{
    AUTO_BOX_BASES bases = BOX_BASES_NONE;
    AUTO_TABLE spent = {0};
    FOR_EACH(path, job->paths->items, job->paths->len)
        table_put(&spent, *path, NULL);
    FOR_EACH(path, job->rebased->items, job->rebased->len)
        table_put(&spent, *path, NULL);
    return box_rebased_of_state(box, next, &bases, err) < 0
               ? -1
               : box_rebased_keep(box, &bases, &spent, next, err);
}

int box_rewrite_paths(struct box *box, const char *volume, const struct box_view *from,
                      const struct strv *paths, const struct box_step *step, struct error *err)
{
    return box_rewrite_and_rebase(box, volume, from, paths, &(struct strv){0}, step, err);
}

int box_rewrite_and_rebase(struct box *box, const char *volume, const struct box_view *from,
                           const struct strv *paths, const struct strv *rebased,
                           const struct box_step *step, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    if (box_lock_alone(box, &lock, err) < 0)
        return -1;
    AUTO_FREE char *key = box_volume_key(volume);
    bool is_workspace = streq(volume, BOX_WORKSPACE);
    const char *source = is_workspace ? box->workspace.root : *volume == '/' ? volume : NULL;
    const struct box_rewrite job = {box->store.layers_fd, key, source, from, paths, rebased};
    AUTO_BOX_STATE next = box_state_copy(&box->state);
    struct strv *layers = box_state_edit_layers(&next, key);
    bool was_flushed =
        layers->len && box_layer_is_flushed(job.layers_fd, layers->items[layers->len - 1], key);
    if (box_rewrite_stack(&job, layers, err) < 0 ||
        (is_workspace && next.rebased && drop_new_bases(box, &job, &next, err) < 0))
        return error_wrap(err, "cannot update box '%s'", box->name);
    if (is_workspace && !layers->len)
        next.torn = false;
    box_flatten(job.layers_fd, key, layers);
    if (was_flushed && !box->is_throwaway && box_flush_layers(box, &next, err) < 0)
        return -1;
    return box_record_snapshot(box, &next, step, NULL, !box->is_throwaway, err);
}
