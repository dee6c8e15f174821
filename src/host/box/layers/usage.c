#include "host/box/layers/usage.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

struct layer {
    char *id;
    char *key;
    struct box_index index;
    struct table covered; /* the paths at which a lookup goes no further down */
    bool *is_shown;       /* for each entry */
    bool is_kept;
};

static int load(struct box_usage_map *map, const char *id, const char *key, struct layer **out,
                struct error *err)
{
    AUTO_FREE char *name = path_join(id, key);
    struct layer *layer = *out = table_get(&map->layers, name);
    if (layer)
        return 0;
    *out = layer = xmalloc(sizeof(*layer));
    *layer = (struct layer){xstrdup(id), xstrdup(key)};
    table_put(&map->layers, name, layer);
    if (box_index_read(map->layers_fd, id, key, 0, &layer->index, err) < 0)
        return -1;
    layer->is_shown = xcalloc(layer->index.count, sizeof(*layer->is_shown));
    for (size_t i = 0; i < layer->index.count; i++)
        if (layer->index.entries[i].covers)
            table_put(&layer->covered, layer->index.entries[i].path, NULL);
    return 0;
}

static bool is_covered(struct layer *const *above, size_t count, const char *path)
{
    for (size_t len = 0; path[len];) {
        len += 1 + strcspn(path + len + 1, "/");
        for (size_t i = 0; i < count; i++)
            if (table_find(&above[i]->covered, path, len))
                return true;
    }
    return false;
}

static bool counts(const struct box_usage_map *map, const struct box_entry *entry)
{
    return entry->now.type == BOX_FILE && entry->now.size >= map->smallest;
}

/* Layers share some files by hard links. */
static uint64_t cost_of_file(struct box_usage_map *map, const struct layer *layer, const char *path,
                             bool keeps)
{
    AUTO_FREE char *name = xasprintf("%s/%s/%s", layer->id, layer->key, path);
    struct stat st;
    if (fs_stat_beneath(map->layers_fd, name, &st) < 0)
        return 0;
    AUTO_FREE char *inode = xasprintf("%" PRIu64, (uint64_t)st.st_ino);
    if (table_has(&map->inodes, inode))
        return 0;
    if (keeps)
        table_put(&map->inodes, inode, NULL);
    return (uint64_t)st.st_blocks * S_BLKSIZE;
}

int box_usage_add(struct box_usage_map *map, const char *key, const struct strv *ids, bool keeps,
                  struct box_cost *cost, struct error *err)
{
    AUTO_FREE struct layer **stack = xcalloc(ids->len, sizeof(struct layer *));
    for (size_t i = ids->len; i-- > 0;) {
        if (load(map, ids->items[i], key, &stack[i], err) < 0)
            return -1;
        struct layer *layer = stack[i];
        for (size_t j = 0; j < layer->index.count; j++) {
            const struct box_entry *entry = &layer->index.entries[j];
            if (cost && !layer->is_kept && entry->base.kept &&
                entry->base.node.size >= map->smallest)
                cost->bases += entry->base.node.size;
            if (!counts(map, entry) || layer->is_shown[j] ||
                is_covered(stack + i + 1, ids->len - i - 1, entry->path))
                continue;
            layer->is_shown[j] = keeps;
            if (cost)
                cost->files += cost_of_file(map, layer, entry->path, keeps);
        }
        layer->is_kept = layer->is_kept || keeps;
    }
    return 0;
}

static int remove_file(int tree, const char *path)
{
    AUTO_FD parent = fs_open_parent(tree, path);
    return parent < 0 || (unlinkat(parent, path_name(path), 0) < 0 && errno != ENOENT) ? -1 : 0;
}

/* Where there are no user namespaces, a read-only folder has to be writable for a moment. */
static int remove_by_chmod(int tree, const char *path)
{
    AUTO_FREE char *above = path_parent(path);
    AUTO_FD parent = errno == EACCES ? fs_open_beneath(tree, above, O_RDONLY | O_DIRECTORY, 0) : -1;
    struct stat st;
    if (parent < 0 || fstat(parent, &st) < 0 || fchmod(parent, st.st_mode | S_IWUSR) < 0)
        return -1;
    int result = remove_file(tree, path);
    return fchmod(parent, st.st_mode) < 0 ? -1 : result;
}

/* The entry stays for the sake of its base. The index goes first, so that it never names a file
 * that is gone. */
static int reclaim_layer(const struct box_usage_map *map, struct layer *layer, struct error *err)
{
    bool any = false;
    for (size_t i = 0; i < layer->index.count; i++) {
        struct box_entry *entry = &layer->index.entries[i];
        if (!counts(map, entry) || layer->is_shown[i])
            continue;
        entry->now = (struct box_node){BOX_ABSENT};
        entry->content = (struct box_content){BOX_FREED};
        any = true;
    }
    if (any && box_index_replace(map->layers_fd, layer->id, layer->key, &layer->index, err) < 0)
        return -1;
    AUTO_FD tree = box_layer_open_tree(map->layers_fd, layer->id, layer->key);
    for (size_t i = 0; i < layer->index.count; i++) {
        const struct box_entry *entry = &layer->index.entries[i];
        if (entry->content.state == BOX_FREED && remove_file(tree, entry->path) < 0 &&
            (box_access_gained() ? remove_file : remove_by_chmod)(tree, entry->path) < 0)
            return error_sys(err, "cannot remove %s from layer %s", entry->path, layer->id);
    }
    return 0;
}

int box_usage_reclaim(struct box_usage_map *map, struct error *err)
{
    for (size_t i = 0; i < map->layers.cap; i++)
        if (map->layers.slots[i].value && reclaim_layer(map, map->layers.slots[i].value, err) < 0)
            return -1;
    return 0;
}

void box_usage_free(struct box_usage_map *map)
{
    for (size_t i = 0; i < map->layers.cap; i++) {
        AUTO_FREE struct layer *layer = map->layers.slots[i].value;
        if (!layer)
            continue;
        free(layer->id);
        free(layer->key);
        free(layer->is_shown);
        box_index_free(&layer->index);
        table_free(&layer->covered);
    }
    table_free(&map->layers);
    table_free(&map->inodes);
}
