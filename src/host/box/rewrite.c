/* box_rewrite_paths(): the layers that hold the grafted paths are written anew as one, and older
 * ones stay.
 */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/build.h"
#include "host/box/internal.h"

#include <fcntl.h>

struct graft {
    const struct box_view *from;  /* or NULL */
    const struct box_view *whole; /* all layers of the head */
    struct box_view head;         /* the layers that are written anew */
    struct table chosen;          /* the grafted paths */
    struct table pieces;          /* from a path to its struct box_piece, or to NULL once dropped */
    size_t first;                 /* the position of the oldest layer that is written anew */
    int host;
};

static const struct box_entry *find_in(const struct box_view *view, const char *path)
{
    return view ? box_view_find(view, path) : NULL;
}

static bool is_mere_parent(const struct box_entry *entry)
{
    return entry->now.type == BOX_FOLDER && !entry->covers && entry->base.node.type == BOX_FOLDER &&
           entry->now.mode == entry->base.node.mode;
}

/* The oldest layer that has a say in the graft; entries are met children first. */
static size_t first_affected(const struct graft *graft, const struct box_view *whole,
                             const struct strv *paths)
{
    size_t first = whole->layers->count;
    AUTO_TABLE staying = {0};
    for (size_t i = whole->count; i-- > 0;) {
        const struct box_entry *entry = &whole->entries[i];
        const struct box_entry *replacement = find_in(graft->from, entry->path);
        bool stays = !table_has(&graft->chosen, entry->path) ||
                     (table_has(&staying, entry->path) && is_mere_parent(entry) &&
                      (!replacement || is_mere_parent(replacement)));
        AUTO_FREE char *parent = path_parent(entry->path);
        if (stays)
            table_put(&staying, parent, NULL);
        else if ((size_t)entry->base.layer < first)
            first = (size_t)entry->base.layer;
    }
    for (size_t i = 0; i < paths->len; i++) {
        AUTO_FREE char *path = xstrdup(paths->items[i]);
        for (char *slash; (slash = strrchr(path, '/'));) {
            *slash = '\0';
            const struct box_entry *above = box_view_find(whole, path);
            if (above && above->covers && (size_t)above->base.layer < first)
                first = (size_t)above->base.layer;
        }
    }
    return first;
}

static struct box_piece *put(struct graft *graft, const char *path, struct box_piece piece)
{
    struct table_slot *slot = table_slot(&graft->pieces, path, strlen(path));
    if (!slot->value)
        slot->value = xmalloc(sizeof(piece));
    piece.entry.path = slot->key;
    *(struct box_piece *)slot->value = piece;
    return slot->value;
}

static void drop(struct graft *graft, const char *path)
{
    struct table_slot *slot = table_find(&graft->pieces, path, strlen(path));
    if (slot)
        free(TAKE(slot->value));
}

static bool host_has(const struct graft *graft, const char *path, struct stat *st)
{
    return graft->host >= 0 && fs_stat_beneath(graft->host, path, st) == 0;
}

/* Makes the path a folder that merges with the host's, for the sake of something below it. */
static void make_parent(struct graft *graft, const char *path)
{
    struct box_piece *piece = table_get(&graft->pieces, path);
    if (piece && piece->entry.now.type == BOX_FOLDER)
        return;
    /* A folder in the layers that stay keeps the mode that the box gave it. */
    const struct box_entry *model = box_view_find(graft->whole, path);
    if (!piece && model && model->now.type == BOX_FOLDER && !table_has(&graft->chosen, path)) {
        put(graft, path,
            (struct box_piece){.entry = {.now = model->now, .layer = model->layer},
                               .view = graft->whole});
        return;
    }
    const struct box_view *view = &graft->head;
    model = find_in(view, path);
    if (!model || model->now.type != BOX_FOLDER)
        model = find_in(view = graft->from, path);
    struct box_piece folder = {.entry = {.now = {BOX_FOLDER, 0755, 0}, .layer = BOX_MADE_UP}};
    if (model && model->now.type == BOX_FOLDER)
        folder =
            (struct box_piece){.entry = {.now = model->now, .layer = model->layer}, .view = view};
    struct stat st;
    if (host_has(graft, path, &st) && S_ISDIR(st.st_mode))
        folder.entry.now = folder.entry.base.node = box_node_of(&st);
    if (piece) {
        folder.entry.base = piece->entry.base;
        folder.entry.covers = piece->entry.covers;
        folder.base_view = piece->base_view;
    }
    put(graft, path, folder);
}

static void make_parents(struct graft *graft, const char *path)
{
    AUTO_FREE char *parent = xstrdup(path);
    for (char *slash; (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        make_parent(graft, parent);
    }
}

/* The host can show through only where nothing above covers it. What else a covering folder hid is
 * listed entry by entry, and those become whiteouts. */
static void uncover(struct graft *graft, const char *path)
{
    struct stat st;
    bool is_on_host = host_has(graft, path, &st);
    AUTO_FREE char *parent = xstrdup(path);
    for (char *slash; (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        struct box_piece *piece = table_get(&graft->pieces, parent);
        if (piece && piece->entry.now.type == BOX_ABSENT && is_on_host) {
            make_parent(graft, parent);
            piece = table_get(&graft->pieces, parent);
        }
        if (piece && piece->entry.now.type == BOX_FOLDER)
            piece->entry.covers = false;
    }
}

/* A deletion means something only over a layer that stays, or in a folder: the box's, or the host's
 * where the box has no say. */
static bool deletion_has_place(const struct graft *graft, const struct box_entry *entry)
{
    AUTO_FREE char *parent = path_parent(entry->path);
    const struct box_entry *known = box_view_find(graft->whole, entry->path);
    struct stat st;
    if (known && (size_t)known->base.layer < graft->first)
        return true;
    return !*parent || table_get(&graft->pieces, parent) ||
           (entry->base.node.type != BOX_ABSENT && host_has(graft, parent, &st) &&
            S_ISDIR(st.st_mode));
}

static int compare_pieces(const void *a, const void *b)
{
    return path_compare(((const struct box_piece *)a)->entry.path,
                        ((const struct box_piece *)b)->entry.path);
}

static struct box_piece *list_pieces(const struct graft *graft, size_t *count)
{
    struct box_piece *pieces = xcalloc(graft->pieces.len, sizeof(*pieces));
    *count = 0;
    for (size_t i = 0; i < graft->pieces.cap; i++)
        if (graft->pieces.slots[i].value)
            pieces[(*count)++] = *(struct box_piece *)graft->pieces.slots[i].value;
    qsort(pieces, *count, sizeof(*pieces), compare_pieces);
    return pieces;
}

static void mend_parents(struct graft *graft)
{
    size_t count = 0;
    AUTO_FREE struct box_piece *pieces = list_pieces(graft, &count);
    for (size_t i = 0; i < count; i++) {
        const struct box_entry *entry = &pieces[i].entry;
        AUTO_FREE char *parent = path_parent(entry->path);
        bool is_orphan = *parent && !table_get(&graft->pieces, parent);
        if (entry->now.type == BOX_ABSENT && !deletion_has_place(graft, entry))
            drop(graft, entry->path);
        else if (is_orphan ||
                 (entry->now.type != BOX_ABSENT && table_has(&graft->chosen, entry->path)))
            make_parents(graft, entry->path);
    }
}

static void gather_pieces(struct graft *graft, const struct strv *paths)
{
    const struct box_view *head = &graft->head;
    for (size_t i = 0; i < head->count; i++)
        put(graft, head->entries[i].path, (struct box_piece){head->entries[i], head, head});
    for (size_t i = 0; i < paths->len; i++) {
        const struct box_entry *entry = find_in(graft->from, paths->items[i]);
        if (entry)
            put(graft, entry->path, (struct box_piece){*entry, graft->from, graft->from});
        else
            drop(graft, paths->items[i]);
    }
    for (size_t i = 0; i < paths->len; i++)
        if (!find_in(graft->from, paths->items[i]))
            uncover(graft, paths->items[i]);
    mend_parents(graft);
}

static void rebase(struct graft *graft, const char *path)
{
    struct box_piece *piece = table_get(&graft->pieces, path);
    const struct box_entry *entry = find_in(graft->from, path);
    if (piece && entry) {
        piece->entry.base = entry->base;
        piece->base_view = graft->from;
    }
}

static void free_graft(struct graft *graft)
{
    for (size_t i = 0; i < graft->pieces.cap; i++)
        free(graft->pieces.slots[i].value);
    table_free(&graft->pieces);
    table_free(&graft->chosen);
    box_view_close(&graft->head);
    fd_close(&graft->host);
}

static int open_layers(const struct box *box, const char *key, size_t first, struct box_view *out,
                       struct error *err)
{
    const struct strv *ids = box_state_layers(&box->state, key);
    AUTO_BOX_MERGED_INDEX fold = {0};
    if (box_merged_index_add_sealed(&fold, box->store.layers_fd, key, ids, first, ids->len, err) <
        0)
        return -1;
    box_merged_index_finish(&fold, out);
    return 0;
}

static mode_t root_mode(const struct box_view *whole, int host)
{
    size_t count = whole->layers->count;
    struct stat st;
    return fstat(count ? whole->layers->items[count - 1].tree : host, &st) == 0 ? st.st_mode & 07777
                                                                                : 0700;
}

static int build_layer(struct box *box, const struct graft *graft, const char *key, mode_t mode,
                       struct strv *layers, struct error *err)
{
    size_t count = 0;
    AUTO_FREE struct box_piece *pieces = list_pieces(graft, &count);
    if (!count)
        return 0;
    AUTO_FREE char *id = fs_random_name(BOX_ID_DIGITS);
    const struct box_build build = {box->store.layers_fd, id, key, mode, -1, 0};
    if (box_build(&build, pieces, count, err) < 0) {
        fs_remove_tree(build.layers_fd, id, NULL);
        return error_wrap(err, "cannot update box '%s'", box->name);
    }
    strv_add(layers, id);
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
    AUTO_FREE char *key = box_volume_key(volume);
    const char *source = streq(volume, BOX_WORKSPACE) ? box->workspace.root : volume;
    CLEANUP(free_graft)
    struct graft graft = {
        .from = from,
        .host = *source == '/' ? open(source, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1,
    };
    for (size_t i = 0; i < paths->len; i++)
        table_put(&graft.chosen, paths->items[i], NULL);
    for (size_t i = 0; i < rebased->len; i++)
        table_put(&graft.chosen, rebased->items[i], NULL);
    AUTO_BOX_LOCK lock = {0};
    AUTO_VIEW whole = {0};
    if (box_lock_journal(box, &lock, err) < 0 || open_layers(box, key, 0, &whole, err) < 0)
        return -1;
    graft.whole = &whole;
    size_t first = graft.first = first_affected(&graft, &whole, paths);
    if (open_layers(box, key, first, &graft.head, err) < 0)
        return -1;
    gather_pieces(&graft, paths);
    for (size_t i = 0; i < rebased->len; i++)
        rebase(&graft, rebased->items[i]);

    AUTO_BOX_STATE next = box_state_copy(&box->state);
    struct strv *layers = box_state_edit_layers(&next, key);
    while (layers->len > first)
        strv_remove(layers, layers->len - 1);
    if (build_layer(box, &graft, key, root_mode(&whole, graft.host), layers, err) < 0)
        return -1;
    if (streq(volume, BOX_WORKSPACE) && !layers->len)
        next.torn = false;
    box_merge_layers(&box->store, &next);
    return box_record_snapshot(box, &next, step, NULL, !box->is_throwaway, err);
}
