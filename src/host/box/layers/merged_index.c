#include "host/box/layers/merged_index.h"

#include "common/base/fd.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <limits.h>

int box_merged_index_add_sealed(struct box_merged_index *merged, int layers_fd, const char *key,
                                const struct strv *ids, size_t first, size_t end, struct error *err)
{
    for (size_t i = first; i < end; i++) {
        int position = (int)merged->layers.count;
        struct box_layer layer;
        if (box_index_read(layers_fd, ids->items[i], key, position, &merged->index, err) < 0 ||
            box_layer_open(layers_fd, ids->items[i], key, &layer, err) < 0)
            return -1;
        *PUSH(merged->layers.items, merged->layers.count) = layer;
    }
    return 0;
}

void box_merged_index_add(struct box_merged_index *merged, struct box_layer *layer,
                          struct box_index *index)
{
    int position = (int)merged->layers.count;
    *PUSH(merged->layers.items, merged->layers.count) = *layer;
    *layer = BOX_LAYER_CLOSED;
    for (size_t i = 0; i < index->count; i++) {
        struct box_entry *entry = PUSH(merged->index.entries, merged->index.count);
        *entry = index->entries[i];
        entry->base.layer = position;
        if (entry->layer != BOX_NO_LAYER)
            entry->layer = position;
    }
    index->count = 0;
    box_index_free(index);
}

int box_merged_index_add_live(struct box_merged_index *merged, const struct box_scan *scan,
                              struct box_scan_result *found, struct error *err)
{
    AUTO_BOX_LAYER layer = {box_layer_open_tree(scan->layers_fd, scan->id, scan->key),
                            fd_take(&found->bases), true};
    if (layer.tree < 0)
        return error_sys(err, "cannot open layer %s", scan->id);
    box_merged_index_add(merged, &layer, &found->index);
    return 0;
}

static int compare_entries(const void *a, const void *b)
{
    const struct box_entry *left = a, *right = b;
    int order = path_compare(left->path, right->path);
    return order ? order : left->base.layer - right->base.layer;
}

/* The first and the last layer that cover a path or a folder above it. */
struct cover {
    const char *path;
    int first;
    int last;
};

/* Merges the records of one path, oldest first, into `out`; `cover` comes in as its parent's.
 * Returns false if nothing is left of them. */
static bool merge_path(const struct box_entry *records, size_t count, struct cover *cover,
                       struct box_entry *out)
{
    struct cover above = *cover;
    *out = (struct box_entry){.base = records[0].base, .layer = BOX_NO_LAYER};
    /* The jail never saw what the host put below a path that was already covered. */
    if (out->base.layer > above.first)
        out->base = (struct box_base){.layer = out->base.layer};
    for (size_t i = 0; i < count; i++) {
        const struct box_entry *record = &records[i];
        if (record->layer == BOX_NO_LAYER)
            continue;
        if (record->covers) {
            cover->first = record->layer < cover->first ? record->layer : cover->first;
            cover->last = record->layer > cover->last ? record->layer : cover->last;
        }
        if (record->layer >= above.last) {
            out->now = record->now;
            out->content = record->content;
            out->layer = record->layer;
        }
    }
    out->covers = cover->last >= 0;
    return out->layer != BOX_NO_LAYER || out->base.layer <= above.first;
}

void box_merged_index_finish(struct box_merged_index *merged, struct box_view *out)
{
    struct box_entry *entries = merged->index.entries;
    size_t count = merged->index.count, kept = 0;
    if (count)
        qsort(entries, count, sizeof(*entries), compare_entries);

    AUTO_FREE struct cover *chain = xcalloc(count + 1, sizeof(*chain));
    size_t depth = 0;
    chain[0] = (struct cover){"", INT_MAX, -1};
    for (size_t first = 0, end = 0; first < count; first = end) {
        char *path = entries[first].path;
        for (end = first + 1; end < count && streq(entries[end].path, path); end++)
            free(entries[end].path);
        while (!path_below(path, chain[depth].path))
            depth--;
        struct cover cover = chain[depth];
        struct box_entry entry;
        bool has_parent = !strchr(path_below(path, cover.path), '/');
        if (has_parent && merge_path(&entries[first], end - first, &cover, &entry)) {
            cover.path = entry.path = path;
            chain[++depth] = cover;
            entries[kept++] = entry;
        } else {
            free(path);
        }
    }
    *out = (struct box_view){entries, kept, xmalloc(sizeof(*out->layers))};
    *out->layers = merged->layers;
    *merged = (struct box_merged_index){0};
}

void box_merged_index_free(struct box_merged_index *merged)
{
    for (size_t i = 0; i < merged->layers.count; i++)
        box_layer_close(&merged->layers.items[i]);
    free(merged->layers.items);
    box_index_free(&merged->index);
    *merged = (struct box_merged_index){0};
}

int box_view_of_layers(int layers_fd, const char *key, const struct strv *ids, size_t first,
                       size_t end, struct box_view *out, struct error *err)
{
    AUTO_BOX_MERGED_INDEX merged = {0};
    if (box_merged_index_add_sealed(&merged, layers_fd, key, ids, first, end, err) < 0)
        return -1;
    box_merged_index_finish(&merged, out);
    return 0;
}
