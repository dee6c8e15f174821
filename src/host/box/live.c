#include "host/box/live.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/internal.h"
#include "host/box/layers/access.h"

#include <fcntl.h>

/* No file of the host's has this with times of 0. An inode of 0 marks a copy that is to stay. */
enum { APPLIED_INODE = 1 };

struct box_live {
    struct box *box;
    struct box_lock lock;
    /* These hold for one mount. */
    int64_t started_ns;
    char *upper_path;
    int upper;
    struct box_view sealed; /* read when first needed */
    struct box_bases bases;
    bool has_own_log;
    char *replica; /* the workspace in it, or NULL */
    int64_t filled_ns;
    int64_t captured_ns;
    struct strv common; /* paths that have come to be the host's too */
};

struct box_live *box_live_new(struct box *box)
{
    struct box_live *live = xmalloc(sizeof(*live));
    *live = (struct box_live){box, .upper = -1, .bases = BOX_BASES_NONE};
    return live;
}

static void forget_mount(struct box_live *live)
{
    free(TAKE(live->upper_path));
    free(TAKE(live->replica));
    fd_close(&live->upper);
    box_view_close(&live->sealed);
    box_bases_close(&live->bases);
    live->has_own_log = false;
}

void box_live_free(struct box_live **pointer)
{
    AUTO_FREE struct box_live *live = TAKE(*pointer);
    if (!live)
        return;
    box_live_end(live);
    forget_mount(live);
}

static int follow_mount(struct box_live *live, const struct box_run *run, struct error *err)
{
    struct box *box = live->box;
    if (run->started_ns != live->started_ns || live->upper < 0) {
        forget_mount(live);
        live->started_ns = run->started_ns;
        live->upper_path = xasprintf("%s/%s/" BOX_WORKSPACE_KEY, box->store.layers, run->upper);
        live->upper = box_layer_open_tree(box->store.layers_fd, run->upper, BOX_WORKSPACE_KEY);
        if (live->upper < 0)
            return error_sys(err, "cannot open layer %s", run->upper);
    }
    /* The record of a run is there before its replica has been filled. */
    AUTO_FREE char *root =
        live->replica ? NULL : replica_find(box->store.folder, run->upper, &live->filled_ns);
    if (root)
        live->replica = xasprintf("%s%s", root, box->workspace.root);
    if (!live->has_own_log)
        box_bases_close(&live->bases);
    int found = box_rebased_of_upper(box, &live->bases, err);
    live->has_own_log = found > 0;
    return found < 0 ? -1 : 1;
}

int box_live_glance(struct box_live *live, struct error *err)
{
    AUTO_BOX_RUN run = {0};
    int found =
        box_lock_journal(live->box, &live->lock, err) < 0 ? -1 : box_run_read(live->box, &run, err);
    if (found > 0)
        found = follow_mount(live, &run, err);
    if (found <= 0)
        box_live_end(live);
    return found;
}

int box_live_begin(struct box_live *live, struct error *err)
{
    int found = box_live_glance(live, err);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    live->captured_ns = clock_ns_of(now);
    if (found <= 0 || box_update_upper(live->box, true, err) == 0)
        return found;
    box_live_end(live);
    return -1;
}

bool box_live_may_have_missed(const struct box_live *live, const struct stat *st)
{
    return live->replica && !S_ISDIR(st->st_mode) && clock_ns_of(st->st_ctim) >= live->captured_ns;
}

const char *box_live_replica(const struct box_live *live, int64_t *filled_ns)
{
    *filled_ns = live->filled_ns;
    return live->replica;
}

static void note_common(struct box_live *live)
{
    const struct box *box = live->box;
    replica_note_beneath(box->store.folder, box->state.upper, box->workspace.root, &live->common,
                         NULL);
    strv_free(&live->common);
}

int box_live_refresh(struct box_live *live, const struct replica_view *view, const char *target,
                     struct error *err)
{
    note_common(live);
    return replica_refresh(live->box->store.folder, live->box->state.upper, view, target, err);
}

void box_live_end(struct box_live *live)
{
    note_common(live);
    box_unlock_journal(&live->lock);
}

int64_t box_live_started_ns(const struct box_live *live)
{
    return live->started_ns;
}

const char *box_live_upper(const struct box_live *live)
{
    return live->upper_path;
}

static int read_sealed(struct box_live *live, struct error *err)
{
    struct box *box = live->box;
    AUTO_BOX_STATE state = {0};
    if (live->sealed.layers)
        return 0;
    if (box_state_at(box, box->state.mounted, &state, err) < 0)
        return -1;
    const struct strv *ids = box_state_layers(&state, BOX_WORKSPACE_KEY);
    return box_view_of_layers(box->store.layers_fd, BOX_WORKSPACE_KEY, ids, 0, ids->len,
                              &live->sealed, err);
}

/* For a path that no layer lists: what the folders above it say. */
static enum box_say say_from_above(const struct box_live *live, const char *path)
{
    AUTO_FREE char *above = xstrdup(path);
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        const struct box_entry *entry = box_view_find(&live->sealed, above);
        if (entry && entry->covers)
            return BOX_SAY_KNOWN;
        struct stat st;
        if (fs_stat_beneath(live->upper, above, &st) < 0 ||
            (S_ISDIR(st.st_mode) && box_layer_is_opaque(live->upper, above) == 0))
            continue;
        /* Unless the folder has a base, the jail may have deleted the path together with it. */
        return box_bases_find(&live->bases, above) ? BOX_SAY_KNOWN : BOX_SAY_UNKNOWN;
    }
    return BOX_SAY_NONE;
}

int box_live_base(struct box_live *live, const char *path, size_t max, struct box_base *base,
                  struct buf *content, struct error *err)
{
    if (read_sealed(live, err) < 0)
        return -1;
    const struct box_entry *entry = box_view_find(&live->sealed, path);
    const struct box_base *logged = box_bases_find(&live->bases, path);
    struct stat st;
    bool is_in_upper = fs_stat_beneath(live->upper, path, &st) == 0;
    if (!is_in_upper && !box_access_found_nothing())
        return BOX_SAY_UNKNOWN;
    enum box_say above = entry ? BOX_SAY_KNOWN : say_from_above(live, path);
    if (!is_in_upper && above == BOX_SAY_NONE)
        return BOX_SAY_NONE;
    if (!logged && above != BOX_SAY_KNOWN)
        return BOX_SAY_UNKNOWN;
    *base = logged ? *logged : entry ? entry->base : (struct box_base){0};
    if (base->state != BOX_BASE_KNOWN)
        return BOX_SAY_UNKNOWN;
    base->kept = base->kept && base->node.size <= max;
    if (base->kept && content &&
        (logged ? box_bases_read_content(&live->bases, base, content, err)
                : box_view_read_base(&live->sealed, entry, content, err)) < 0)
        return -1;
    return BOX_SAY_KNOWN;
}

int box_live_set_base(struct box_live *live, const char *path, struct box_base base,
                      const struct buf *content, struct error *err)
{
    const struct box *box = live->box;
    if (live->replica && base.is_common && base.node.type != BOX_ABSENT)
        strv_add(&live->common, path);
    if (!live->has_own_log) {
        struct box_bases own;
        if (box_bases_create(box->store.layers_fd, box->state.upper, &live->bases,
                             &(struct table){0}, &own, err) < 0)
            return -1;
        box_bases_close(&live->bases);
        live->bases = own;
        live->has_own_log = true;
    }
    /* An opaque folder over a sealed one hides more than the host's files. */
    if (base.node.type == BOX_FOLDER) {
        if (read_sealed(live, err) < 0)
            return -1;
        base.is_common = base.is_common && !box_view_find(&live->sealed, path);
    }
    const struct box_state *head = &box->state;
    bool is_shared = head->rebased && streq(head->rebased, head->upper);
    live->bases.shared_size = is_shared ? head->rebased_size : 0;
    return box_bases_add(&live->bases, path, base, content, err);
}

bool box_live_lacks_base(struct box_live *live, const char *path)
{
    struct stat st;
    return !box_bases_find(&live->bases, path) &&
           (live->replica || fs_stat_beneath(live->upper, path, &st) == 0) &&
           read_sealed(live, NULL) == 0 && !box_view_find(&live->sealed, path) &&
           say_from_above(live, path) == BOX_SAY_NONE;
}

void box_live_list_sealed(struct box_live *live, struct strv *paths)
{
    if (read_sealed(live, NULL) < 0)
        return;
    FOR_EACH(entry, live->sealed.entries, live->sealed.count)
        if (entry->base.node.type == BOX_FILE && !path_below(entry->path, ".git"))
            strv_add(paths, entry->path);
}

void box_live_list_applied(const struct box_live *live, struct strv *paths)
{
    FOR_EACH(slot, live->bases.paths.slots, live->bases.paths.cap)
        if (slot->value && ((const struct box_base *)slot->value)->inode == APPLIED_INODE)
            strv_add(paths, slot->key);
}

static int note_applied(struct box_live *live, const struct box_view *view, const char *path,
                        struct error *err)
{
    const struct box_entry *entry = box_view_find(view, path);
    if (!entry)
        return 0;
    int is_same = entry->base.state == BOX_BASE_KNOWN && entry->now.mode == entry->base.node.mode
                      ? box_view_same_as_base(view, entry, err)
                      : 0;
    if (is_same)
        return is_same;
    bool is_blob = entry->now.type == BOX_FILE || entry->now.type == BOX_LINK;
    const struct box_base base = {
        .node = entry->now,
        .kept = is_blob && entry->now.size <= BOX_KEPT_FILE,
        .is_common = entry->now.type != BOX_FOLDER || entry->base.node.type != BOX_FOLDER,
        .inode = APPLIED_INODE,
    };
    AUTO_BUF content = {0};
    if (base.kept && box_view_read(view, entry, &content, err) < 0)
        return -1;
    return box_live_set_base(live, path, base, &content, err);
}

int box_live_note_applied(struct box *box, const struct box_view *view, const struct strv *paths,
                          const struct box_step *step, struct error *err)
{
    AUTO_BOX_LIVE *live = box_live_new(box);
    int is_mounted = box_live_begin(live, err);
    if (is_mounted <= 0)
        return is_mounted;
    FOR_EACH(path, paths->items, paths->len)
        if (note_applied(live, view, *path, err) < 0)
            return -1;
    AUTO_BOX_STATE next = box_state_copy(&box->state);
    if (live->has_own_log) {
        free(next.rebased);
        next.rebased = xstrdup(next.upper);
        next.rebased_size = live->bases.size;
    }
    if (!next.live)
        next.live = xstrdup("");
    return box_record_snapshot(box, &next, step, NULL, false, err) < 0 ? -1 : 1;
}
