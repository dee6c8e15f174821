#include "host/box/sweep.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/internal.h"

#include <errno.h>
#include <fcntl.h>

static bool is_throwaway(const char *name)
{
    return text_after(name, BOX_THROWAWAY_PREFIX);
}

int box_list(const struct box_store *store, struct strv *names, struct error *err)
{
    AUTO_STRV all = {0};
    if (fs_list(store->fd, "boxes", &all, err) < 0)
        return -1;
    for (size_t i = 0; i < all.len; i++)
        if (box_check_name("box", all.items[i], NULL) == 0)
            strv_add(names, all.items[i]);
    return 0;
}

/* Takes every quoted word that looks like a layer's id, so that a damaged line still protects its
 * layers. */
static int add_layers_of(const struct box_store *store, const char *name, struct table *layers,
                         struct error *err)
{
    AUTO_FREE char *folder = path_join("boxes", name);
    AUTO_FD fd = openat(store->fd, folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_BUF text = {0};
    if (fd < 0 || box_journal_read(fd, &text, NULL) < 0)
        return errno == ENOENT || errno == ENOTDIR
                   ? 0
                   : error_sys(err, "cannot read the journal of box '%s'", name);
    for (size_t at = 0; at + BOX_ID_DIGITS + 1 < text.len; at++)
        if (text.data[at] == '"' && text.data[at + BOX_ID_DIGITS + 1] == '"' &&
            box_is_layer_id(text.data + at + 1, BOX_ID_DIGITS))
            table_slot(layers, text.data + at + 1, BOX_ID_DIGITS);
    return 0;
}

static void measure_layer(const struct box_store *store, const char *id, const struct table *used,
                          struct box_usage *usages, size_t count)
{
    size_t users = 0;
    for (size_t i = 0; i < count; i++)
        users += table_has(&used[i], id);
    uint64_t bytes = users ? fs_measure_tree(store->layers_fd, id, 0) : 0;
    for (size_t i = 0; i < count; i++) {
        if (table_has(&used[i], id)) {
            usages[i].total += bytes;
            usages[i].own += users == 1 ? bytes : 0;
        }
    }
}

int box_measure(const struct box_store *store, const struct strv *names, struct box_usage *usages,
                struct error *err)
{
    AUTO_FREE struct table *used = xcalloc(names->len, sizeof(*used));
    AUTO_STRV layers = {0};
    int result = fs_list(store->layers_fd, "", &layers, err);
    for (size_t i = 0; result == 0 && i < names->len; i++) {
        AUTO_FREE char *folder = path_join("boxes", names->items[i]);
        usages[i].total = usages[i].own = fs_measure_tree(store->fd, folder, 0);
        result = add_layers_of(store, names->items[i], &used[i], err);
    }
    for (size_t i = 0; result == 0 && i < layers.len; i++)
        measure_layer(store, layers.items[i], used, usages, names->len);
    for (size_t i = 0; i < names->len; i++)
        table_free(&used[i]);
    return result;
}

static bool is_abandoned(const struct box_store *store, const char *name)
{
    AUTO_FREE char *lock = xasprintf("boxes/%s/lock", name);
    AUTO_FD fd = openat(store->fd, lock, O_RDWR | O_CLOEXEC);
    return is_throwaway(name) && (fd < 0 ? errno == ENOENT : !box_lock_is_owned(fd));
}

/* Adds what can go, relative to the store's folder. */
static int find_unused(const struct box_store *store, struct strv *doomed, struct error *err)
{
    AUTO_FD hold = box_store_hold(store, true, err);
    AUTO_STRV boxes = {0};
    AUTO_STRV layers = {0};
    AUTO_TABLE used = {0};
    if (hold < 0 || fs_list(store->fd, "boxes", &boxes, err) < 0 ||
        fs_list(store->layers_fd, "", &layers, err) < 0)
        return -1;
    for (size_t i = 0; i < boxes.len; i++) {
        if (is_abandoned(store, boxes.items[i]))
            strv_printf(doomed, "boxes/%s", boxes.items[i]);
        else if (add_layers_of(store, boxes.items[i], &used, err) < 0)
            return -1;
    }
    /* Ids are random and only ever copied from a journal, so one that none names stays unused. */
    for (size_t i = 0; i < layers.len; i++)
        if (!table_has(&used, layers.items[i]))
            strv_printf(doomed, "layers/%s", layers.items[i]);
    return 0;
}

int box_sweep(const struct box_store *store, struct error *err)
{
    AUTO_STRV doomed = {0};
    if (find_unused(store, &doomed, err) < 0)
        return -1;
    for (size_t i = 0; i < doomed.len; i++) {
        if (fs_remove_tree(store->fd, doomed.items[i], err) < 0)
            return error_wrap(err, "%s", store->folder);
    }
    return 0;
}
