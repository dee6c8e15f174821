#include "host/box/sweep.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/internal.h"
#include "host/box/layers/access.h"
#include "host/box/layers/usage.h"

#include <errno.h>
#include <fcntl.h>

#define GIT_LAYERS "git"

/* A layer of git's state is made a moment before a journal names it. */
enum { GIT_GRACE_SECONDS = 60 };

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

static int read_journal(const struct box_store *store, const char *name, struct buf *text,
                        struct error *err)
{
    AUTO_FREE char *folder = path_join("boxes", name);
    AUTO_FD fd = openat(store->fd, folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if ((fd < 0 || box_journal_read(fd, text, NULL) < 0) && !box_access_found_nothing())
        return error_sys(err, "cannot read the journal of box '%s'", name);
    return 0;
}

/* Takes every quoted word that looks like a layer's id, so that a damaged line still protects its
 * layers. */
static int add_layers_of(const struct box_store *store, const char *name, struct table *layers,
                         struct error *err)
{
    AUTO_BUF text = {0};
    if (read_journal(store, name, &text, err) < 0)
        return -1;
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

static bool is_owned(const struct box_store *store, const char *name)
{
    AUTO_FREE char *lock = xasprintf("boxes/%s/lock", name);
    AUTO_FD fd = openat(store->fd, lock, O_RDWR | O_CLOEXEC);
    return fd < 0 ? !box_access_found_nothing() : box_lock_is_owned(fd);
}

int box_any_is_busy(const struct box_store *store, struct error *err)
{
    AUTO_STRV boxes = {0};
    if (fs_list(store->fd, "boxes", &boxes, err) < 0)
        return -1;
    for (size_t i = 0; i < boxes.len; i++)
        if (is_owned(store, boxes.items[i]))
            return 1;
    return 0;
}

/* Adds each state that a box can come to have: those of its snapshots and names, and the last. */
static int read_states(const struct box_store *store, cJSON *states, struct error *err)
{
    AUTO_STRV boxes = {0};
    if (fs_list(store->fd, "boxes", &boxes, err) < 0)
        return -1;
    for (size_t i = 0; i < boxes.len; i++) {
        AUTO_BUF text = {0};
        if (read_journal(store, boxes.items[i], &text, err) < 0)
            return -1;
        AUTO_JSON *lines = box_journal_parse(&text);
        for (cJSON *line; (line = cJSON_DetachItemFromArray(lines, 0));) {
            if (json_get(line, "snapshot") || json_get(line, "name") || !lines->child)
                json_add(states, NULL, line);
            else
                json_free(&line);
        }
    }
    return 0;
}

static int sweep_git(const struct box_store *store, struct error *err)
{
    AUTO_STRV names = {0};
    AUTO_JSON *states = cJSON_CreateArray();
    if (fs_list(store->fd, GIT_LAYERS, &names, NULL) < 0 || !names.len)
        return 0;
    if (read_states(store, states, err) < 0)
        return -1;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(GIT_LAYERS, names.items[i]);
        struct stat st;
        bool stays = fstatat(store->fd, path, &st, 0) < 0 ||
                     st.st_mtime > clock_wall_ns() / 1000000000 - GIT_GRACE_SECONDS;
        for (const cJSON *line = states->child; line && !stays; line = line->next)
            stays = json_get_string(line, "note") &&
                    strstr(json_get_string(line, "note"), names.items[i]);
        if (!stays && fs_remove_tree(store->fd, path, err) < 0)
            return -1;
    }
    return 0;
}

void box_sweep_git(const struct box *box)
{
    sweep_git(&box->store, NULL);
}

int box_free_hidden_files(const struct box_store *store, uint64_t smallest, struct error *err)
{
    AUTO_FD hold = box_store_hold(store, true, err);
    AUTO_JSON *states = cJSON_CreateArray();
    AUTO_BOX_USAGE_MAP map = {store->layers_fd, smallest};
    if (hold < 0 || read_states(store, states, err) < 0)
        return -1;
    for (const cJSON *line = states->child; line; line = line->next) {
        AUTO_BOX_STATE state = {0};
        if (box_state_parse(line, &state, err) < 0)
            return -1;
        for (size_t i = 0; i < state.stack_count; i++)
            if (box_usage_add(&map, state.stacks[i].key, &state.stacks[i].layers, true, NULL, err) <
                0)
                return -1;
    }
    return box_usage_reclaim(&map, err);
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
        if (is_throwaway(boxes.items[i]) && !is_owned(store, boxes.items[i]))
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
    return sweep_git(store, err);
}
