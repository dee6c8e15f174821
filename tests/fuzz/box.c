/* A box's metadata: a line of its journal, and the indexes of its layers with form feeds between
 * them. */
#include "common/base/path.h"
#include "common/git/diff.h"
#include "fuzz.h"
#include "host/box/journal.h"
#include "host/box/layers/merged_index.h"

/* Review goes by these: the order, and that no path can lead out or lacks its parent. */
static void check_view(const struct box_view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        const struct box_entry *entry = &view->entries[i];
        AUTO_FREE char *parent = path_parent(entry->path);
        assert(path_is_plain(entry->path) && (!*parent || box_view_find(view, parent)));
        assert(i == 0 || path_compare(entry[-1].path, entry->path) < 0);
        assert(entry->layer < (int)view->layers->count);
        assert(entry->base.layer >= 0 && entry->base.layer < (int)view->layers->count);
    }
}

static void read_indexes(const char *bytes, size_t len)
{
    AUTO_BOX_MERGED_INDEX merged = {0};
    for (size_t at = 0; at < len;) {
        const char *end = memchr(bytes + at, '\f', len - at);
        size_t size = end ? (size_t)(end - bytes) - at : len - at;
        AUTO_BOX_INDEX index = {0};
        struct box_layer layer = BOX_LAYER_CLOSED;
        box_index_parse(bytes + at, size, 0, &index, NULL);
        box_merged_index_add(&merged, &layer, &index);
        at += size + 1;
    }
    AUTO_VIEW view = {0};
    box_merged_index_finish(&merged, &view);
    check_view(&view);
}

static void fuzz(const char *bytes, size_t len)
{
    read_indexes(bytes, len);
    AUTO_JSON *line = NULL;
    AUTO_BOX_STATE state = {0};
    if (json_parse(bytes, len, 0, &line, NULL) == 0 && box_state_parse(line, &state, NULL) == 0)
        for (size_t i = 0; i < state.stack_count; i++)
            assert(!strpbrk(state.stacks[i].key, "/.,:") && !strpbrk(state.upper, "/.,:"));
    AUTO_BUF rows = {0};
    buf_add(&rows, bytes, len);
    struct git_diff_row row;
    for (size_t at = 0; git_diff_next(&rows, &at, &row);)
        assert(path_is_plain(row.path));
}
