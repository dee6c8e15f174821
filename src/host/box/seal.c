/* Sealing: once no jail writes to the upper layer, index it, and name it in a snapshot. Nothing
 * moves, so a kill at any point leaves the layer to be sealed by the next command. */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/internal.h"
#include "host/box/replica/replica.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool has_new_mode(const struct box *box, const struct box_run_volume *volume)
{
    AUTO_FREE char *tree = path_join(box->state.upper, volume->key);
    struct stat st;
    return fstatat(box->store.layers_fd, tree, &st, 0) < 0 ||
           (st.st_mode & 07777) != volume->root_mode;
}

int box_update_upper(const struct box *box, bool is_live, struct error *err)
{
    if (replica_capture(box->store.folder, box->state.upper, is_live, err) < 0)
        return error_wrap(err, "cannot take the changes of box '%s'", box->name);
    return 0;
}

bool box_seal_is_touched(const struct box *box, const struct box_run_volume *volume)
{
    AUTO_FREE char *tree = path_join(box->state.upper, volume->key);
    AUTO_STRV names = {0};
    if (fs_list(box->store.layers_fd, tree, &names, NULL) < 0)
        return errno != ENOENT;
    return names.len || has_new_mode(box, volume);
}

struct box_scan box_seal_scan(const struct box *box, const struct box_run *run,
                              const struct box_run_volume *volume, const struct strv *lowers)
{
    bool is_workspace = streq(volume->key, BOX_WORKSPACE_KEY);
    return (struct box_scan){
        .layers_fd = box->store.layers_fd,
        .id = box->state.upper,
        .key = volume->key,
        .lowers = lowers,
        .source = is_workspace && volume->source ? box->workspace.root : volume->source,
        .source_inode = volume->source_inode,
        .listing = is_workspace ? run->listing : NULL,
        .hidden = &volume->hidden,
        .started_ns = run->started_ns,
        .records_bases = volume->records_bases,
        .was_cut_short = run->was_cut_short,
    };
}

/* What is known of the workspace. */
struct sealing {
    struct box_bases bases;
    struct table spent;
    struct box_tally tally;
};

static void free_sealing(struct sealing *sealing)
{
    box_bases_close(&sealing->bases);
    table_free(&sealing->spent);
    strv_free(&sealing->tally.paths);
}

/* Returns 1 if the volume changed. If not, its tree is left empty. */
static int seal_volume(struct box *box, const struct box_run *run,
                       const struct box_run_volume *volume, struct box_state *next,
                       struct sealing *sealing, struct error *err)
{
    bool is_workspace = streq(volume->key, BOX_WORKSPACE_KEY);
    if (!box_seal_is_touched(box, volume))
        return 0;
    struct box_scan scan = box_seal_scan(box, run, volume, box_state_layers(next, volume->key));
    scan.rebased = is_workspace ? &sealing->bases : NULL;
    AUTO_BOX_SCAN found = BOX_SCAN_EMPTY;
    if (box_scan(&scan, &found, err) < 0)
        return -1;
    if (!found.changes && !has_new_mode(box, volume)) {
        AUTO_FREE char *tree = path_join(scan.id, scan.key);
        return fs_remove_tree(scan.layers_fd, tree, err);
    }
    if (box_index_write(scan.layers_fd, scan.id, scan.key, &found.index, err) < 0)
        return -1;
    strv_add(box_state_edit_layers(next, volume->key), scan.id);
    for (size_t i = 0; i < found.index.count; i++)
        if (found.index.entries[i].now.size >= BOX_LARGE_FILE)
            box->gained_large_file = true;
    if (is_workspace) {
        sealing->spent = found.spent;
        found.spent = (struct table){0};
        sealing->tally = found.tally;
        found.tally = (struct box_tally){0};
    }
    return 1;
}

/* Trees that nothing was written to serve the next upper layer, which is cheaper than making new
 * ones. */
static void pass_on_trees(const struct box *box, const struct box_run *run, const char *sealed,
                          const bool *changed)
{
    int layers = box->store.layers_fd;
    mkdirat(layers, box->state.upper, 0700);
    for (size_t i = 0; i < run->volume_count; i++) {
        AUTO_FREE char *from = path_join(sealed, run->volumes[i].key);
        AUTO_FREE char *to = path_join(box->state.upper, run->volumes[i].key);
        if (!changed[i])
            renameat(layers, from, layers, to);
    }
}

int box_seal(struct box *box, const struct box_run *run, const struct box_step *step,
             struct error *err)
{
    AUTO_BOX_STATE next = {0};
    CLEANUP(free_sealing) struct sealing sealing = {BOX_BASES_NONE};
    AUTO_FREE bool *changed = xcalloc(run->volume_count, sizeof(*changed));
    if (box_update_upper(box, false, err) < 0 ||
        box_state_at(box, box->state.mounted, &next, err) < 0)
        return -1;
    /* The log is not flushed, and a base that a power cut has damaged would spoil a merge. */
    int is_logged = run->was_cut_short ? box_rebased_of_state(box, &next, &sealing.bases, err)
                                       : box_rebased_of_upper(box, &sealing.bases, err);
    if (is_logged < 0)
        return -1;
    /* After a live snapshot, even an empty upper layer is a step back to the state beneath it. */
    bool any = box->state.head != box->state.mounted;
    for (size_t i = 0; i < run->volume_count; i++) {
        int result = seal_volume(box, run, &run->volumes[i], &next, &sealing, err);
        if (result < 0)
            return error_wrap(err, "cannot take a snapshot of box '%s'", box->name);
        changed[i] = result;
        any = any || result;
    }
    if (is_logged && box_rebased_keep(box, &sealing.bases, &sealing.spent, &next, err) < 0)
        return -1;
    any = any || (is_logged && next.rebased);
    if (any || is_logged) {
        AUTO_FREE char *sealed = xstrdup(box->state.upper);
        free(next.upper);
        free(TAKE(next.live));
        next.upper = fs_random_name(BOX_ID_DIGITS);
        free(next.git_state);
        next.git_state = xstrdup_or_null(box->state.git_state);
        next.torn = next.torn || box->state.torn;
        for (size_t i = 0; i < next.stack_count; i++)
            box_flatten(box->store.layers_fd, next.stacks[i].key, &next.stacks[i].layers);
        /* If all that happened is that the host saved files, only the upper layer is a new one. */
        AUTO_JSON *facts = cJSON_CreateObject();
        if ((any ? box_record_snapshot(box, &next, step, &sealing.tally, false, err)
                 : box_record(box, facts, &next, false, err)) < 0)
            return -1;
        pass_on_trees(box, run, sealed, changed);
        if (!any)
            fs_remove_tree(box->store.layers_fd, sealed, NULL);
    }
    box_run_clear(box);
    return any;
}
