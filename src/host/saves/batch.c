#include "host/saves/batch.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/saves/folders.h"
#include "host/secrets/tracked.h"

#include <errno.h>
#include <fcntl.h>

/* A file that the box has no say in is copied only to wake watchers, so that has its limits. */
enum { LARGEST_COPY = 8 << 20, MOST_BYTES = 128 << 20, MOST_PATHS = 20000 };

static bool is_built(struct batch *batch, const char *path, size_t len)
{
    const struct table_slot *known = table_find(&batch->built, path, len);
    if (known)
        return known->value;
    AUTO_TRACKED tracked = {xstrdup_or_null(batch->config->workspace->git_dir)};
    struct table_slot *slot = table_slot(&batch->built, path, len);
    slot->value = tracked_has(&tracked, slot->key) ? NULL : batch;
    return slot->value;
}

static enum batch_kind kind_in_git(const char *rest)
{
    const char *name = path_name(rest);
    /* A branch may have any folder's name in its own. */
    if (text_ends_with(name, ".lock") || strstr(rest, "/logs/refs/") || strstr(rest, "/logs/HEAD"))
        return BATCH_GIT_OTHER;
    if (streq(name, "HEAD") || streq(name, "packed-refs") || strstr(rest, "/refs/") ||
        strstr(rest, "/reftable/"))
        return BATCH_GIT_REF;
    if (strstr(rest, "/objects/") || strstr(rest, "/lfs/"))
        return BATCH_OBJECT;
    return streq(name, "config") || strstr(rest, "/hooks/") || strstr(rest, "/info/")
               ? BATCH_GIT_SETTING
               : BATCH_GIT_OTHER;
}

enum batch_kind batch_kind_of(struct batch *batch, const char *path)
{
    const struct workspace *workspace = batch->config->workspace;
    if (workspace->common_dir && path_below(path, workspace->common_dir))
        return kind_in_git(path + strlen(workspace->common_dir));
    const char *rest = path_below(path, workspace->root);
    for (const char *at = rest, *end; at && (end = strchrnul(at, '/')) > at; at = end + !!*end) {
        AUTO_FREE char *name = xstrndup(at, (size_t)(end - at));
        const cJSON *folders = batch->rules.folders;
        if (streq(name, ".git") || (*end && (secret_is_listed(folders, "packages", name) ||
                                             (secret_is_listed(folders, "built", name) &&
                                              is_built(batch, rest, (size_t)(end - rest))))))
            return BATCH_BULK;
    }
    return BATCH_WORK;
}

void batch_add(struct batch *batch, const char *path, int marks)
{
    struct table_slot *slot = table_slot(&batch->paths, path, strlen(path));
    struct batch_path *item = slot->value;
    if (item)
        marks = (item->marks & ~FOLDERS_OPEN) | (marks & ~FOLDERS_MADE);
    else
        item = slot->value = xmalloc(sizeof(*item));
    *item = (struct batch_path){marks};
}

static uint64_t stamp_of(const struct stat *st)
{
    /* A folder's entries have stamps of their own. */
    const uint64_t facts[] = {st->st_ino, (uint64_t)st->st_size,
                              (uint64_t)clock_ns_of(st->st_ctim)};
    return !st->st_mode || S_ISDIR(st->st_mode) ? 1 : hash_bytes(facts, sizeof(facts)) | 2;
}

void batch_stamp(struct batch *batch)
{
    FOR_EACH(slot, batch->paths.slots, batch->paths.cap) {
        struct batch_path *item = slot->value;
        struct stat st;
        if (item && !item->stamp)
            item->stamp = lstat(slot->key, &st) == 0 ? stamp_of(&st) : 1;
    }
}

struct item {
    const char *path;
    const char *rest; /* in its volume; NULL if the jail is not to see it */
    struct batch_path *state;
    enum batch_kind kind;
    bool is_apart; /* in a repository outside the workspace */
    enum arrival result;
};

struct delivery {
    struct batch *batch;
    struct item *items; /* in the order of path_compare() */
    size_t count;
    struct arrival_site sites[2]; /* by `is_apart` */
    uint64_t bytes;
    bool is_renewed;
};

static void locate(const struct saves_config *config, struct item *item)
{
    const struct jail_mount *mount = jail_plan_mount_at(config->plan, item->path);
    if (!mount || mount->kind != JAIL_MOUNT_VOLUME)
        return;
    item->is_apart = !streq(mount->target, config->workspace->root);
    const char *common = config->workspace->common_dir;
    if (item->is_apart && !(common && streq(mount->target, common)))
        return;
    const char *rest = path_below(item->path, mount->target);
    const struct jail_volume *volume = &config->plan->volumes[mount->volume];
    FOR_EACH(generated, volume->generated, volume->generated_count)
        if (generated->kind != JAIL_GENERATED_OWN && generated->kind != JAIL_GENERATED_FOLDER &&
            path_below(rest, generated->path))
            return;
    item->rest = rest;
}

bool batch_is_hidden(const struct batch *batch, const char *path)
{
    AUTO_FREE char *whole = path_join(batch->config->workspace->root, path);
    struct item item = {whole};
    locate(batch->config, &item);
    return !item.rest;
}

static enum arrival check_shown(const struct arrival_site *site, const char *path)
{
    struct stat host = {0}, shown = {0};
    fs_stat_beneath(site->host, path, &host);
    fs_stat_beneath(site->jail, path, &shown);
    /* An overlay adds its own high bits. It holds on to an old file, so no new one has its number.
     */
    bool is_same = (host.st_mode & S_IFMT) == (shown.st_mode & S_IFMT) &&
                   (S_ISDIR(host.st_mode) || (uint32_t)host.st_ino == (uint32_t)shown.st_ino);
    return is_same ? ARRIVAL_DONE : ARRIVAL_STALE;
}

/* A folder of objects that git has made in the jail is opaque, so the host's do not show there. */
static enum arrival bring_object(const struct delivery *delivery, const struct item *item)
{
    const struct arrival_site *site = &delivery->sites[item->is_apart];
    struct stat st;
    if (fs_stat_beneath(site->jail, item->rest, &st) == 0 ||
        fs_stat_beneath(site->host, item->rest, &st) < 0)
        return ARRIVAL_DONE;
    if (!delivery->is_renewed && (S_ISDIR(st.st_mode) || st.st_size > LARGEST_COPY))
        return ARRIVAL_STALE;
    AUTO_EDIT_VERSION object = {0};
    edit_read(site->host, item->rest, &object);
    return edit_replace(site->jail, item->rest, &(struct edit_version){0}, &object) == 0
               ? ARRIVAL_DONE
               : ARRIVAL_STALE;
}

static bool is_worth_copying(const struct delivery *delivery, const struct item *item)
{
    struct stat st = {.st_mode = S_IFREG};
    if (!item->rest || item->kind != BATCH_WORK)
        return false;
    fs_stat_beneath(delivery->sites->host, item->rest, &st);
    return delivery->count <= MOST_PATHS && delivery->bytes <= MOST_BYTES &&
           box_node_of(&st).type != BOX_SPECIAL && st.st_size <= LARGEST_COPY;
}

static bool is_whole(const struct delivery *delivery, const struct item *folder)
{
    for (const struct item *item = folder;
         item < delivery->items + delivery->count && path_below(item->path, folder->path); item++)
        if (!is_worth_copying(delivery, item))
            return false;
    return folder->state->marks & FOLDERS_WHOLE;
}

/* Whether the box's version stands in for the host's, and so has to follow it. */
static bool stands_in(struct box_live *live, const char *path, enum box_say say,
                      const struct box_base *base)
{
    AUTO_FREE char *parent = path_parent(path);
    struct box_base above;
    return say == BOX_SAY_KNOWN && (base->is_common || (box_live_base(live, parent, 0, &above, NULL,
                                                                      NULL) == BOX_SAY_KNOWN &&
                                                        above.is_common));
}

/* No event names what went from a folder that was scanned, or that another has replaced. */
static enum arrival remove_leftovers(const struct arrival_site *site, const char *path, bool is_own)
{
    AUTO_STRV names = {0};
    AUTO_FD folder = fs_open_beneath(site->jail, path, O_PATH | O_DIRECTORY, 0);
    if (folder >= 0)
        fs_list(folder, "", &names, NULL);
    FOR_EACH(name, names.items, names.len) {
        AUTO_FREE char *child = path_join(path, *name);
        struct box_base base;
        struct stat st;
        if (fs_stat_beneath(site->host, child, &st) < 0 && errno == ENOENT &&
            !streq(*name, ".git") &&
            box_live_base(site->live, child, 0, &base, NULL, NULL) > BOX_SAY_NONE)
            arrival_bring(site, child, &(struct edit_version){0}, false);
    }
    return is_own ? ARRIVAL_DONE : ARRIVAL_STALE;
}

void batch_note_mode(struct batch *batch, const char *folder, mode_t mode)
{
    if (!table_has(&batch->modes, folder))
        table_put(&batch->modes, folder, (void *)(uintptr_t)(S_IFDIR | mode));
}

/* The box has its own copy of each folder that it has written in. */
static void bring_mode(struct batch *batch, const struct arrival_site *site, const char *path,
                       const struct box_base *base, const struct edit_version *saved)
{
    mode_t old = (mode_t)(uintptr_t)table_get(&batch->modes, path);
    if (!old && base && base->node.type == BOX_FOLDER)
        old = S_IFDIR | base->node.mode;
    AUTO_FD folder = old == saved->st.st_mode
                         ? -1
                         : fs_open_beneath(site->jail, path, O_RDONLY | O_DIRECTORY, 0);
    struct stat st;
    if (folder < 0 || fstat(folder, &st) < 0 || st.st_mode != old ||
        fchmod(folder, saved->node.mode) < 0)
        return;
    table_put(&batch->modes, path, (void *)(uintptr_t)saved->st.st_mode);
    if (base)
        arrival_set_base(site->live, path, saved, base->is_common);
}

static enum arrival bring_file(struct delivery *delivery, const struct item *item)
{
    const struct arrival_site *site = delivery->sites;
    int marks = item->state->marks;
    struct box_base base;
    int say = box_live_base(site->live, item->rest, 0, &base, NULL, NULL);
    if (!*item->rest)
        return marks & FOLDERS_SCANNED ? remove_leftovers(site, "", false) : ARRIVAL_DONE;
    /* What is written in place shows as it is, and a log may never be closed. */
    if (say == BOX_SAY_NONE && (marks & FOLDERS_OPEN || !is_worth_copying(delivery, item))) {
        enum arrival shown = check_shown(site, item->rest);
        /* A name that is in use stays cached, and only a copy takes its place. */
        if (shown == ARRIVAL_DONE || !delivery->is_renewed || delivery->batch->config->plan->root)
            return shown;
    }
    if (say != BOX_SAY_NONE && item->kind == BATCH_BULK &&
        !stands_in(site->live, item->rest, say, &base))
        return ARRIVAL_DONE;
    AUTO_EDIT_VERSION saved = {0};
    edit_read(site->host, item->rest, &saved);
    if (stamp_of(&saved.st) != item->state->stamp)
        return ARRIVAL_LATER;
    /* An editor's temporary file has come and gone. */
    if (say == BOX_SAY_NONE && (saved.is_unread || (!saved.node.type && marks & FOLDERS_MADE)))
        return check_shown(site, item->rest);
    delivery->bytes += saved.content.len;
    bool is_folder = saved.node.type == BOX_FOLDER;
    struct stat st;
    bool is_replaced = is_folder && say != BOX_SAY_NONE && marks & FOLDERS_WHOLE &&
                       fs_stat_beneath(site->jail, item->rest, &st) == 0;
    enum arrival result =
        arrival_bring(site, item->rest, &saved, is_folder && is_whole(delivery, item));
    if (is_folder && say != BOX_SAY_NONE)
        bring_mode(delivery->batch, site, item->rest, say == BOX_SAY_KNOWN ? &base : NULL, &saved);
    /* A replica's folder takes the host's mode in a refresh, whose capture may give the box a say.
     */
    if (is_folder && say == BOX_SAY_NONE && delivery->batch->config->plan->root &&
        !delivery->is_renewed && fs_stat_beneath(site->jail, item->rest, &st) == 0 &&
        S_ISDIR(st.st_mode) && st.st_mode != saved.st.st_mode) {
        batch_note_mode(delivery->batch, item->rest, st.st_mode);
        return ARRIVAL_STALE;
    }
    if (is_folder && result == ARRIVAL_DONE && (is_replaced || marks & FOLDERS_SCANNED))
        return remove_leftovers(site, item->rest, say == BOX_SAY_KNOWN && base.is_common);
    return result;
}

static enum arrival bring(struct delivery *delivery, const struct item *item)
{
    const struct arrival_site *site = &delivery->sites[item->is_apart];
    /* No cover takes a file that has become a secret out of a replica. */
    if (!item->rest && delivery->batch->config->plan->root && item->kind == BATCH_WORK)
        return ARRIVAL_STALE;
    if (!item->rest || item->kind >= BATCH_GIT_REF)
        return ARRIVAL_DONE;
    if (site->jail < 0)
        return ARRIVAL_LATER;
    /* A replica borrows the host's objects, but not the files of Git LFS. */
    if (item->kind == BATCH_OBJECT && delivery->batch->config->plan->root)
        return strstr(item->path, "/lfs/") ? ARRIVAL_STALE : ARRIVAL_DONE;
    if (item->kind == BATCH_OBJECT)
        return bring_object(delivery, item);
    return item->kind == BATCH_GIT_SETTING ? check_shown(site, item->rest)
                                           : bring_file(delivery, item);
}

void batch_refresh(const struct batch *batch)
{
    const struct saves_config *config = batch->config;
    const struct workspace *workspace = config->workspace;
    if (!config->plan->root)
        return;
    box_live_refresh(batch->live, &config->view, workspace->root, NULL);
    if (workspace->common_dir && !path_below(workspace->common_dir, workspace->root))
        box_live_refresh(batch->live, &config->view, workspace->common_dir, NULL);
}

static void open_sites(struct delivery *delivery, const bool needed[2], bool renew)
{
    const struct saves_config *config = delivery->batch->config;
    const char *const targets[] = {config->workspace->root, config->workspace->common_dir};
    for (size_t i = 0; i < ARRAY_LEN(targets); i++) {
        if (!needed[i])
            continue;
        fd_close(&delivery->sites[i].jail);
        delivery->sites[i].jail = config->open_volume(config->context, targets[i], renew);
    }
    if (renew && (needed[0] || needed[1]))
        batch_refresh(delivery->batch);
    delivery->is_renewed = renew;
}

static void note_result(struct batch *batch, const struct item *item)
{
    bool is_conflict = item->result == ARRIVAL_CONFLICT && item->kind == BATCH_WORK;
    if (is_conflict && !table_get(&batch->conflicts, item->rest)) {
        AUTO_FREE char *name = text_printable_name(item->rest);
        buf_printf(&batch->news,
                   "your save of %s conflicts with the box's change; each keeps its version\n",
                   name);
    }
    if (item->rest && (is_conflict || table_has(&batch->conflicts, item->rest)))
        table_put(&batch->conflicts, item->rest, is_conflict ? batch : NULL);
}

static int compare_items(const void *a, const void *b)
{
    return path_compare(((const struct item *)a)->path, ((const struct item *)b)->path);
}

/* Dropping cached names ends the watches that are on single files, and slows the next commands, so
 * it is done only if something is stale. */
static void deliver(struct delivery *delivery, bool only_git)
{
    bool used[2] = {0}, stale[2] = {0};
    FOR_EACH(item, delivery->items, delivery->count)
        used[item->is_apart] |= item->rest && item->kind < BATCH_GIT_REF;
    open_sites(delivery, used, false);
    FOR_EACH(item, delivery->items, delivery->count) {
        bool waits = !item->state->stamp || (only_git && item->kind < BATCH_OBJECT);
        item->result = waits ? ARRIVAL_LATER : bring(delivery, item);
        stale[item->is_apart] |= item->result == ARRIVAL_STALE;
    }
    open_sites(delivery, stale, true);
    FOR_EACH(item, delivery->items, delivery->count)
        if (item->result == ARRIVAL_STALE)
            item->result = bring(delivery, item);
}

void batch_deliver(struct batch *batch, bool only_git)
{
    const char *common = batch->config->workspace->common_dir;
    AUTO_FD repository = common ? open(common, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    struct delivery delivery = {
        batch,
        .sites = {{batch->live, batch->host, -1, &batch->config->view}, {NULL, repository, -1}}};
    AUTO_TABLE paths = batch->paths;
    batch->paths = (struct table){0};
    FOR_EACH(slot, paths.slots, paths.cap) {
        if (!slot->key)
            continue;
        struct item *item = PUSH(delivery.items, delivery.count);
        *item = (struct item){slot->key, NULL, slot->value, batch_kind_of(batch, slot->key)};
        locate(batch->config, item);
    }
    if (delivery.count)
        qsort(delivery.items, delivery.count, sizeof(*delivery.items), compare_items);
    deliver(&delivery, only_git);
    FOR_EACH(item, delivery.items, delivery.count) {
        if (item->result == ARRIVAL_LATER) {
            table_put(&batch->paths, item->path, item->state);
        } else {
            note_result(batch, item);
            free(item->state);
        }
    }
    FOR_EACH(site, delivery.sites, ARRAY_LEN(delivery.sites))
        fd_close(&site->jail);
    free(delivery.items);
}
