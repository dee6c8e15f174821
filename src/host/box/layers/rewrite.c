#include "host/box/layers/rewrite.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"
#include "host/box/layers/build.h"

#include <errno.h>
#include <fcntl.h>

struct rewriter {
    const struct box_view *from;  /* or NULL */
    const struct box_view *whole; /* all layers of the head */
    struct box_view head;         /* the layers that are written anew */
    struct table chosen;          /* the paths to rewrite */
    struct table pieces;          /* from a path to its struct box_piece, or to NULL once dropped */
    size_t first;                 /* the position of the oldest layer that is written anew */
    int host;
    int host_error; /* of a look at the host that failed */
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

/* The oldest layer that has a say in the chosen paths; entries are met children first. */
static size_t first_affected(const struct rewriter *rewriter, const struct box_view *whole,
                             const struct strv *paths)
{
    size_t first = whole->layers->count;
    AUTO_TABLE staying = {0};
    for (size_t i = whole->count; i-- > 0;) {
        const struct box_entry *entry = &whole->entries[i];
        const struct box_entry *replacement = find_in(rewriter->from, entry->path);
        bool stays = !table_has(&rewriter->chosen, entry->path) ||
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

static struct box_piece *put(struct rewriter *rewriter, const char *path, struct box_piece piece)
{
    struct table_slot *slot = table_slot(&rewriter->pieces, path, strlen(path));
    if (!slot->value)
        slot->value = xmalloc(sizeof(piece));
    piece.entry.path = slot->key;
    *(struct box_piece *)slot->value = piece;
    return slot->value;
}

static void drop(struct rewriter *rewriter, const char *path)
{
    struct table_slot *slot = table_find(&rewriter->pieces, path, strlen(path));
    if (slot)
        free(TAKE(slot->value));
}

static bool host_has(struct rewriter *rewriter, const char *path, struct stat *st)
{
    if (rewriter->host < 0)
        return false;
    if (fs_stat_beneath(rewriter->host, path, st) == 0)
        return true;
    if (!box_access_found_nothing() && errno != EACCES)
        rewriter->host_error = errno;
    return false;
}

/* Makes the path a folder that merges with the host's, for the sake of something below it. */
static void make_parent(struct rewriter *rewriter, const char *path)
{
    struct box_piece *piece = table_get(&rewriter->pieces, path);
    if (piece && piece->entry.now.type == BOX_FOLDER)
        return;
    /* A folder in the layers that stay keeps the mode that the box gave it. */
    const struct box_entry *model = box_view_find(rewriter->whole, path);
    if (!piece && model && model->now.type == BOX_FOLDER && !table_has(&rewriter->chosen, path)) {
        put(rewriter, path,
            (struct box_piece){.entry = {.now = model->now, .layer = model->layer},
                               .view = rewriter->whole});
        return;
    }
    const struct box_view *view = &rewriter->head;
    model = find_in(view, path);
    if (!model || model->now.type != BOX_FOLDER)
        model = find_in(view = rewriter->from, path);
    struct box_piece folder = {.entry = {.now = {BOX_FOLDER, 0755, 0}, .layer = BOX_MADE_UP}};
    if (model && model->now.type == BOX_FOLDER)
        folder =
            (struct box_piece){.entry = {.now = model->now, .layer = model->layer}, .view = view};
    struct stat st;
    if (host_has(rewriter, path, &st) && S_ISDIR(st.st_mode))
        folder.entry.now = folder.entry.base.node = box_node_of(&st);
    if (piece) {
        folder.entry.base = piece->entry.base;
        folder.entry.covers = piece->entry.covers;
        folder.base_view = piece->base_view;
    }
    put(rewriter, path, folder);
}

static void make_parents(struct rewriter *rewriter, const char *path)
{
    AUTO_FREE char *parent = xstrdup(path);
    for (char *slash; (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        make_parent(rewriter, parent);
    }
}

/* The host can show through only where nothing above covers it. What else a covering folder hid is
 * listed entry by entry, and those become whiteouts. */
static void uncover(struct rewriter *rewriter, const char *path)
{
    struct stat st;
    bool is_on_host = host_has(rewriter, path, &st);
    AUTO_FREE char *parent = xstrdup(path);
    for (char *slash; (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        struct box_piece *piece = table_get(&rewriter->pieces, parent);
        if (piece && piece->entry.now.type == BOX_ABSENT && is_on_host) {
            make_parent(rewriter, parent);
            piece = table_get(&rewriter->pieces, parent);
        }
        if (piece && piece->entry.now.type == BOX_FOLDER)
            piece->entry.covers = false;
    }
}

/* A deletion means something only over a layer that stays, or in a folder: the box's, or the host's
 * where the box has no say. */
static bool deletion_has_place(struct rewriter *rewriter, const struct box_entry *entry)
{
    AUTO_FREE char *parent = path_parent(entry->path);
    const struct box_entry *known = box_view_find(rewriter->whole, entry->path);
    struct stat st;
    if (known && (size_t)known->base.layer < rewriter->first)
        return true;
    return !*parent || table_get(&rewriter->pieces, parent) ||
           (entry->base.node.type != BOX_ABSENT && host_has(rewriter, parent, &st) &&
            S_ISDIR(st.st_mode));
}

static int compare_pieces(const void *a, const void *b)
{
    return path_compare(((const struct box_piece *)a)->entry.path,
                        ((const struct box_piece *)b)->entry.path);
}

static struct box_piece *list_pieces(const struct rewriter *rewriter, size_t *count)
{
    struct box_piece *pieces = xcalloc(rewriter->pieces.len, sizeof(*pieces));
    *count = 0;
    for (size_t i = 0; i < rewriter->pieces.cap; i++)
        if (rewriter->pieces.slots[i].value)
            pieces[(*count)++] = *(struct box_piece *)rewriter->pieces.slots[i].value;
    qsort(pieces, *count, sizeof(*pieces), compare_pieces);
    return pieces;
}

static void mend_parents(struct rewriter *rewriter)
{
    size_t count = 0;
    AUTO_FREE struct box_piece *pieces = list_pieces(rewriter, &count);
    for (size_t i = 0; i < count; i++) {
        const struct box_entry *entry = &pieces[i].entry;
        AUTO_FREE char *parent = path_parent(entry->path);
        bool is_orphan = *parent && !table_get(&rewriter->pieces, parent);
        if (entry->now.type == BOX_ABSENT && !deletion_has_place(rewriter, entry))
            drop(rewriter, entry->path);
        else if (is_orphan ||
                 (entry->now.type != BOX_ABSENT && table_has(&rewriter->chosen, entry->path)))
            make_parents(rewriter, entry->path);
    }
}

static void gather_pieces(struct rewriter *rewriter, const struct strv *paths)
{
    const struct box_view *head = &rewriter->head;
    for (size_t i = 0; i < head->count; i++)
        put(rewriter, head->entries[i].path, (struct box_piece){head->entries[i], head, head});
    for (size_t i = 0; i < paths->len; i++) {
        const struct box_entry *entry = find_in(rewriter->from, paths->items[i]);
        if (entry)
            put(rewriter, entry->path, (struct box_piece){*entry, rewriter->from, rewriter->from});
        else
            drop(rewriter, paths->items[i]);
    }
    for (size_t i = 0; i < paths->len; i++)
        if (!find_in(rewriter->from, paths->items[i]))
            uncover(rewriter, paths->items[i]);
}

static void rebase(struct rewriter *rewriter, const char *path)
{
    struct box_piece *piece = table_get(&rewriter->pieces, path);
    const struct box_entry *entry = find_in(rewriter->from, path);
    if (piece && entry) {
        piece->entry.base = entry->base;
        piece->base_view = rewriter->from;
    }
}

static void free_rewriter(struct rewriter *rewriter)
{
    for (size_t i = 0; i < rewriter->pieces.cap; i++)
        free(rewriter->pieces.slots[i].value);
    table_free(&rewriter->pieces);
    table_free(&rewriter->chosen);
    box_view_close(&rewriter->head);
    fd_close(&rewriter->host);
}

static int build_layer(const struct box_rewrite *job, const struct rewriter *rewriter,
                       struct strv *layers, struct error *err)
{
    size_t count = 0;
    AUTO_FREE struct box_piece *pieces = list_pieces(rewriter, &count);
    if (!count)
        return 0;
    const struct box_view_layers *old = rewriter->whole->layers;
    int beneath = old->count ? old->items[old->count - 1].tree : rewriter->host;
    struct stat root = {.st_mode = 0700};
    if (beneath >= 0 && fstat(beneath, &root) < 0)
        return error_sys(err, "cannot read a layer");
    AUTO_FREE char *id = fs_random_name(BOX_ID_DIGITS);
    const struct box_build build = {job->layers_fd, id, job->key, root.st_mode & 07777};
    if (box_build(&build, pieces, count, err) < 0) {
        fs_remove_tree(build.layers_fd, id, NULL);
        return -1;
    }
    strv_add(layers, id);
    return 0;
}

int box_rewrite_stack(const struct box_rewrite *job, struct strv *layers, struct error *err)
{
    CLEANUP(free_rewriter)
    struct rewriter rewriter = {
        .from = job->from,
        .host = job->source ? open(job->source, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1,
    };
    if (job->source && rewriter.host < 0 && !box_access_found_nothing())
        return error_sys(err, "cannot open %s", job->source);
    for (size_t i = 0; i < job->paths->len; i++)
        table_put(&rewriter.chosen, job->paths->items[i], NULL);
    for (size_t i = 0; i < job->rebased->len; i++)
        table_put(&rewriter.chosen, job->rebased->items[i], NULL);
    AUTO_VIEW whole = {0};
    if (box_view_of_layers(job->layers_fd, job->key, layers, 0, layers->len, &whole, err) < 0)
        return -1;
    rewriter.whole = &whole;
    rewriter.first = first_affected(&rewriter, &whole, job->paths);
    if (box_view_of_layers(job->layers_fd, job->key, layers, rewriter.first, layers->len,
                           &rewriter.head, err) < 0)
        return -1;
    gather_pieces(&rewriter, job->paths);
    for (size_t i = 0; i < job->rebased->len; i++)
        rebase(&rewriter, job->rebased->items[i]);
    mend_parents(&rewriter);
    errno = rewriter.host_error;
    if (errno)
        return error_sys(err, "cannot read %s", job->source);
    while (layers->len > rewriter.first)
        strv_remove(layers, layers->len - 1);
    return build_layer(job, &rewriter, layers, err);
}
