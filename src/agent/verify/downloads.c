/* cache/downloads holds a layer for each volume, and a list of the volumes that is written last. */
#include "agent/verify/downloads.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/layers/build.h"
#include "host/box/layers/flush.h"
#include "host/box/store.h"
#include "host/box/view.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define LIST "volumes"

enum { MAX_LIST = 1 << 20, MAX_VOLUME_GIB = 2 };

/* What one image's tools have built is of no use to another's. */
static int open_cache(const struct verifier *verifier, const struct box *box, int lock)
{
    const char *image = verifier->check_policy.image ?: "";
    AUTO_FREE char *path = xasprintf("%s/cache/downloads-%llx", box_workspace_folder(box),
                                     (unsigned long long)hash_bytes(image, strlen(image)));
    if (lock != LOCK_SH)
        fs_make_folders(AT_FDCWD, path, 0700, NULL);
    AUTO_FD cache = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return cache < 0 || flock(cache, lock) < 0 ? -1 : fd_take(&cache);
}

static void read_list(int cache, struct strv *volumes)
{
    AUTO_BUF text = {0};
    if (cache >= 0 && fs_read_file(cache, LIST, MAX_LIST, &text, NULL) == 0)
        strv_split(volumes, buf_str(&text), text.len, '\0');
}

static int open_layer(int cache, const char *volume, struct box_view *out)
{
    AUTO_FREE char *key = box_volume_key(volume);
    return box_view_of_layers(cache, key, &(struct strv){&key, 1}, 0, 1, out, NULL);
}

void downloads_give(const struct verifier *verifier, struct box *box, const struct box_step *step)
{
    AUTO_FD cache = verifier->setup_policy.allow.len ? open_cache(verifier, box, LOCK_SH) : -1;
    AUTO_STRV volumes = {0};
    read_list(cache, &volumes);
    FOR_EACH(volume, volumes.items, volumes.len) {
        AUTO_VIEW kept = {0};
        AUTO_VIEW own = {0};
        AUTO_STRV paths = {0};
        if (open_layer(cache, *volume, &kept) < 0 ||
            box_view_open(box, box_head(box), *volume, &own, NULL) < 0)
            continue;
        FOR_EACH(entry, kept.entries, kept.count)
            if (entry->now.type != BOX_FOLDER && !box_view_find(&own, entry->path))
                strv_add(&paths, entry->path);
        if (paths.len)
            box_rewrite_paths(box, *volume, &kept, &paths, step, NULL);
    }
}

struct choice {
    struct box_piece *pieces;
    size_t count;
    uint64_t bytes;
};

/* Takes the downloads in a view, and the folders above them. */
static void choose(const struct roles *roles, const char *volume, const struct box_view *view,
                   struct choice *out)
{
    AUTO_FREE bool *wanted = xcalloc(view->count + 1, sizeof(*wanted));
    for (size_t i = view->count; i-- > 0;) {
        const struct box_entry *entry = &view->entries[i];
        AUTO_FREE char *whole = path_join(volume + (*volume == '/'), entry->path);
        AUTO_FREE char *parent = path_parent(entry->path);
        wanted[i] |= (entry->now.type == BOX_FILE || entry->now.type == BOX_LINK) &&
                     roles_match(roles, "downloads", whole) &&
                     !roles_match(roles, "failed_downloads", whole);
        if (wanted[i] && box_view_find(view, parent))
            wanted[box_view_find(view, parent) - view->entries] = true;
    }
    for (size_t i = 0; i < view->count; i++) {
        const struct box_entry *entry = &view->entries[i];
        if (!wanted[i])
            continue;
        *PUSH(out->pieces, out->count) = (struct box_piece){
            {entry->path, entry->now, entry->content, .layer = entry->layer}, view};
        out->bytes += entry->now.size;
    }
}

static bool has_news(int cache, const char *volume, const struct choice *choice)
{
    AUTO_VIEW kept = {0};
    open_layer(cache, volume, &kept);
    FOR_EACH(piece, choice->pieces, choice->count)
        if (!box_view_find(&kept, piece->entry.path))
            return true;
    return false;
}

static int write_list(int cache, const struct strv *volumes)
{
    AUTO_BUF text = {0};
    FOR_EACH(volume, volumes->items, volumes->len)
        buf_add(&text, *volume, strlen(*volume) + 1);
    return fs_replace_file(cache, LIST, buf_str(&text), text.len, 0600, true, NULL);
}

/* Downloads that have outgrown the limit are dropped, and gather again from what is still used. */
static void replace_layer(int cache, const char *volume, const struct choice *choice)
{
    AUTO_FREE char *key = box_volume_key(volume);
    AUTO_STRV volumes = {0};
    read_list(cache, &volumes);
    if (strv_contains(&volumes, volume) && !has_news(cache, volume, choice))
        return;
    for (size_t i = volumes.len; i-- > 0;)
        if (streq(volumes.items[i], volume))
            strv_remove(&volumes, i);
    if (write_list(cache, &volumes) < 0 || fs_remove_tree(cache, key, NULL) < 0 ||
        choice->bytes > (uint64_t)MAX_VOLUME_GIB << 30)
        return;
    strv_add(&volumes, volume);
    if (box_build(&(struct box_build){cache, key, key, 0700}, choice->pieces, choice->count,
                  NULL) == 0 &&
        box_layer_flush(cache, key, key, NULL) == 0)
        write_list(cache, &volumes);
}

void downloads_keep(const struct verifier *verifier, struct box *box, const struct strv *volumes)
{
    const struct criteria *criteria = verifier->criteria;
    const struct imported *imported = &criteria->imported;
    /* In an empty folder, the commands follow from what the model wrote. */
    if (!verifier->setup_policy.allow.len || verifier->origin.snapshot != BOX_BASE ||
        criteria->began_empty || imported->checks || imported->setup || imported->services)
        return;
    AUTO_FD cache = open_cache(verifier, box, LOCK_EX | LOCK_NB);
    FOR_EACH(volume, volumes->items, cache < 0 ? 0 : volumes->len) {
        AUTO_VIEW view = {0};
        struct choice choice = {0};
        if (streq(*volume, BOX_WORKSPACE) ||
            box_view_open(box, box_head(box), *volume, &view, NULL) < 0)
            continue;
        choose(&verifier->roles, *volume, &view, &choice);
        if (choice.count)
            replace_layer(cache, *volume, &choice);
        free(choice.pieces);
    }
}
