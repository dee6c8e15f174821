#include "host/box/copy.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "host/box/internal.h"
#include "host/box/layers/access.h"
#include "host/box/layers/build.h"

#include <fcntl.h>
#include <unistd.h>

/* Adds the path, and the folders above it that are not yet there. */
static int add_entries(int root, const char *path, struct table *seen, struct box_index *index)
{
    if (!*path || table_has(seen, path))
        return 0;
    table_put(seen, path, NULL);
    struct box_entry *entry = PUSH(index->entries, index->count);
    entry->path = xstrdup(path);
    AUTO_FD fd = box_access_open(root, path, O_PATH);
    struct stat st;
    if (fd < 0 ? !box_access_found_nothing() : fstat(fd, &st) < 0)
        return -1;
    if (fd >= 0)
        entry->now = box_node_of(&st);
    AUTO_FREE char *parent = path_parent(path);
    return add_entries(root, parent, seen, index);
}

int box_copy_from_host(struct box *box, const struct strv *paths, const struct box_step *step,
                       struct error *err)
{
    char *root = box->workspace.root;
    /* As a live layer, the host's files are copied and never linked. */
    AUTO_BOX_LAYER host = {open(root, O_PATH | O_DIRECTORY | O_CLOEXEC), -1, true};
    AUTO_BOX_INDEX index = {0};
    AUTO_TABLE seen = {0};
    struct stat st;
    if (host.tree < 0 || fstat(host.tree, &st) < 0)
        return error_sys(err, "cannot open %s", root);
    for (size_t i = 0; i < paths->len; i++)
        if (add_entries(host.tree, paths->items[i], &seen, &index) < 0)
            return error_sys(err, "cannot look at %s", paths->items[i]);
    AUTO_BOX_MERGED_INDEX merged = {0};
    AUTO_VIEW view = {0};
    box_merged_index_add(&merged, &host, &index);
    box_merged_index_finish(&merged, &view);

    const struct box_build build = {box->store.layers_fd, box->state.upper, BOX_WORKSPACE_KEY};
    struct box_run_volume volume = {.key = (char *)build.key,
                                    .source = root,
                                    .records_bases = true,
                                    .root_mode = st.st_mode & 07777};
    /* With a start at 0, every base is unknown to whoever seals the layer after a kill. */
    const struct box_run run = {.pid = getpid(),
                                .upper = box->state.upper,
                                .kind = (char *)step->kind,
                                .label = (char *)step->label,
                                .volumes = &volume,
                                .volume_count = 1};
    if (box_build_view(build, &view, err) < 0 ||
        box_layer_flush(build.layers_fd, build.id, build.key, err) < 0 ||
        box_run_write(box, &run, err) < 0)
        return -1;
    /* Sealing will write to the layer again. */
    AUTO_FREE char *mark = box_layer_file(build.id, build.key, ".flushed");
    return fs_remove_tree(build.layers_fd, mark, err) < 0 ? -1 : box_flush(box, err);
}

static int seal(struct box *box, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_RUN run = {0};
    int found = box_lock_journal(box, &lock, err) < 0 ? -1 : box_run_read(box, &run, err);
    run.started_ns = INT64_MAX;
    if (found == 0)
        return error_set(err, "box '%s' has lost the record of its copy", box->name);
    return found < 0 ? -1 : box_seal(box, &run, &(struct box_step){run.kind, run.label}, err);
}

int box_seal_copy(struct box *box, struct error *err)
{
    return seal(box, err) < 0 ? -1 : box_flush(box, err);
}
