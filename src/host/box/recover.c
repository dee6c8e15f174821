/* What opening a box does about a jail that was killed, and about a machine that was switched off.
 */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/box/internal.h"
#include "host/box/layers/access.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

/* A file system records a file's new length only once the data is on disk, so a power cut shows as
 * files that are short or missing. */
static bool matches_index(const struct box_layer *layer, const struct box_index *index)
{
    struct stat st;
    uint64_t bases = layer->bases >= 0 && fstat(layer->bases, &st) == 0 ? (uint64_t)st.st_size : 0;
    for (size_t i = 0; i < index->count; i++) {
        const struct box_entry *entry = &index->entries[i];
        if (entry->base.kept && entry->base.offset + entry->base.node.size > bases)
            return false;
        if (entry->layer == BOX_NO_LAYER)
            continue;
        AUTO_FD fd = box_access_open(layer->tree, entry->path, O_PATH);
        if (fd < 0 || fstat(fd, &st) < 0 || box_node_of(&st).size != entry->now.size)
            return false;
    }
    return true;
}

static bool is_whole(int layers_fd, const char *id, const char *key)
{
    AUTO_BOX_INDEX index = {0};
    AUTO_BOX_LAYER layer = BOX_LAYER_CLOSED;
    return box_index_read(layers_fd, id, key, 0, &index, NULL) == 0 &&
           box_layer_open(layers_fd, id, key, &layer, NULL) == 0 && matches_index(&layer, &index);
}

/* Indexes what is really there. With a start at 0 every base is unknown, so that apply takes
 * nothing from this layer over a host file without being told to. */
static int index_anew(struct box *box, const struct box_stack *stack, size_t position,
                      struct error *err)
{
    bool is_workspace = streq(stack->key, "w");
    const struct box_scan scan = {
        .layers_fd = box->store.layers_fd,
        .id = stack->layers.items[position],
        .key = stack->key,
        .lowers = &(struct strv){stack->layers.items, position, 0},
        .source = is_workspace ? box->workspace.root : NULL,
        .hidden = &(struct strv){0},
        .records_bases = is_workspace,
        .is_live = true,
    };
    AUTO_FREE char *tree = path_join(scan.id, scan.key);
    AUTO_BOX_SCAN found = BOX_SCAN_EMPTY;
    if (fs_make_folders(scan.layers_fd, tree, 0700, err) < 0 || box_scan(&scan, &found, err) < 0)
        return -1;
    return box_index_write(scan.layers_fd, scan.id, scan.key, &found.index, err);
}

int box_check_layers(struct box *box, struct box_state *state, struct error *err)
{
    int layers_fd = box->store.layers_fd;
    for (size_t i = 0; i < state->stack_count; i++) {
        const struct box_stack *stack = &state->stacks[i];
        for (size_t j = 0; j < stack->layers.len; j++) {
            /* The mark lets other snapshots and boxes that share the layer say so too. */
            AUTO_FREE char *mark = path_join(stack->layers.items[j], "torn");
            struct stat st;
            if (!is_whole(layers_fd, stack->layers.items[j], stack->key) &&
                (fs_make_folders(layers_fd, mark, 0700, err) < 0 ||
                 index_anew(box, stack, j, err) < 0))
                return error_wrap(err, "cannot mend box '%s' after a power cut", box->name);
            state->torn = state->torn || fstatat(layers_fd, mark, &st, 0) == 0;
        }
    }
    return 0;
}

/* A power cut can lose the record of a jail and keep what it wrote. */
static void guess_run(const struct box *box, struct box_run *run)
{
    AUTO_STRV names = {0};
    fs_list(box->store.layers_fd, box->state.upper, &names, NULL);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *tree = path_join(box->state.upper, names.items[i]);
        struct stat st;
        if (fstatat(box->store.layers_fd, tree, &st, 0) < 0 || !S_ISDIR(st.st_mode))
            continue;
        bool is_workspace = streq(names.items[i], "w");
        *PUSH(run->volumes, run->volume_count) = (struct box_run_volume){
            .key = xstrdup(names.items[i]),
            .source = is_workspace ? xstrdup(box->workspace.root) : NULL,
            .records_bases = is_workspace,
            .root_mode = st.st_mode & 07777,
        };
    }
}

static int seal_leftovers(struct box *box, const struct box_run *run, struct error *err)
{
    AUTO_FREE char *label = xasprintf("interrupted: %s", run->label ? run->label : "a command");
    return box_seal(box, run, &(struct box_step){run->kind, label, run->group}, err);
}

static int recover_after_boot(struct box *box, struct error *err)
{
    AUTO_BOX_RUN run = {0};
    if (!box_run_read(box, &run))
        guess_run(box, &run);
    AUTO_BOX_STATE next = box_state_copy(&box->state);
    if (box_check_layers(box, &next, err) < 0)
        return -1;
    bool was_torn = box->state.torn, is_torn = next.torn;
    for (size_t i = 0; i < run.volume_count; i++)
        is_torn = is_torn || box_seal_is_touched(box, &run.volumes[i]);
    box->state.torn = next.torn = is_torn;
    int sealed = seal_leftovers(box, &run, err);
    AUTO_JSON *facts = cJSON_CreateObject();
    if (sealed < 0 || (!sealed && box_record(box, facts, &next, false, err) < 0))
        return -1;
    if (is_torn && !was_torn)
        remark("the machine went down before all of box '%s' was on disk; its latest changes may "
               "be cut short\nhint: check them with 'cordon diff', or undo them with 'cordon "
               "rollback'",
               box->name);
    return 0;
}

static bool is_running(const struct box *box, const struct box_run *run)
{
    return box_is_busy(box) && (!run->pid || kill(run->pid, 0) == 0 || errno != ESRCH);
}

int box_recover(struct box *box, struct error *err)
{
    if (!box->is_owned) {
        AUTO_BOX_RUN run = {0};
        bool needs_work = box_run_read(box, &run) || !streq(box->state.boot, box->boot);
        if (!needs_work || is_running(box, &run) || box_lock_owner(box, NULL) < 0)
            return 0;
    }
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_RUN run = {0};
    if (box_lock_journal(box, &lock, err) < 0)
        return -1;
    if (!streq(box->state.boot, box->boot))
        return recover_after_boot(box, err);
    return box_run_read(box, &run) && seal_leftovers(box, &run, err) < 0 ? -1 : 0;
}
