#include "host/box/view.h"

#include "common/base/text.h"
#include "host/box/internal.h"
#include "host/box/layers/rewrite.h"

int box_view_open(struct box *box, int snapshot, const char *volume, struct box_view *out,
                  struct error *err)
{
    AUTO_FREE char *key = box_volume_key(volume);
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_RUN run = {0};
    AUTO_BOX_STATE state = {0};
    if (box_lock_journal(box, &lock, err) < 0)
        return -1;
    int is_live = snapshot == BOX_PRESENT ? box_run_read(box, &run, err) : 0;
    if (is_live < 0)
        return -1;
    if (is_live)
        snapshot = box->state.mounted;
    if (box_state_at(box, snapshot, &state, err) < 0)
        return -1;
    const struct strv *ids = box_state_layers(&state, key);
    AUTO_BOX_MERGED_INDEX merged = {0};
    if (box_merged_index_add_sealed(&merged, box->store.layers_fd, key, ids, 0, ids->len, err) <
            0 ||
        (is_live && box_live_index(box, &run, key, ids, &merged, NULL, err) < 0))
        return -1;
    box_merged_index_finish(&merged, out);
    return 0;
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
    if (box_lock_journal(box, &lock, err) < 0)
        return -1;
    AUTO_FREE char *key = box_volume_key(volume);
    bool is_workspace = streq(volume, BOX_WORKSPACE);
    const char *source = is_workspace ? box->workspace.root : *volume == '/' ? volume : NULL;
    const struct box_rewrite job = {box->store.layers_fd, key, source, from, paths, rebased};
    AUTO_BOX_STATE next = box_state_copy(&box->state);
    struct strv *layers = box_state_edit_layers(&next, key);
    bool was_flushed =
        layers->len && box_layer_is_flushed(job.layers_fd, layers->items[layers->len - 1], key);
    if (box_rewrite_stack(&job, layers, err) < 0)
        return error_wrap(err, "cannot update box '%s'", box->name);
    if (is_workspace && !layers->len)
        next.torn = false;
    box_flatten(job.layers_fd, key, layers);
    if (was_flushed && !box->is_throwaway && box_flush_layers(box, &next, err) < 0)
        return -1;
    return box_record_snapshot(box, &next, step, NULL, !box->is_throwaway, err);
}
