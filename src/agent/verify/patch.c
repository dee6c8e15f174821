#include "agent/verify/patch.h"

#include "common/base/fd.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <inttypes.h>

enum { MAX_COMPARED = 4 << 20, CHUNK = 64 << 10, FINGERPRINT_BYTES = 16 << 20 };

int patch_open_origin(struct box *box, int snapshot, struct origin *out, struct error *err)
{
    *out = (struct origin){.box = box, .snapshot = snapshot};
    if (box_view_open(box, snapshot, BOX_WORKSPACE, &out->view, err) < 0)
        return -1;
    return listing_read(box, snapshot, &out->listing, err);
}

void patch_close_origin(struct origin *origin)
{
    box_view_close(&origin->view);
    listing_free(&origin->listing);
}

/* Not for deciding what may be trusted: a collision can be chosen. */
static uint64_t hash_entry(const struct box_view *view, const struct box_entry *entry)
{
    if (!entry)
        return 0;
    uint64_t state[] = {entry->now.type, entry->now.mode & 0100};
    AUTO_BUF chunk = {0};
    AUTO_FD fd = entry->now.type == BOX_FILE ? box_view_open_file(view, entry, NULL) : -1;
    if (entry->now.type == BOX_LINK)
        box_view_read(view, entry, &chunk, NULL);
    do {
        state[0] = hash_bytes(state, sizeof(state)) ^ hash_bytes(buf_str(&chunk), chunk.len);
        buf_truncate(&chunk, 0);
    } while (fd >= 0 && fd_read_some(fd, &chunk, CHUNK) > 0);
    return state[0];
}

char *patch_stamp(const struct patch *patch, const char *path)
{
    uint64_t hash = hash_entry(&patch->view, box_view_find(&patch->view, path));
    return xasprintf("%016" PRIx64 " %s", hash, path);
}

int patch_fingerprint(const struct roles *roles, struct box *box, int snapshot, uint64_t *out,
                      struct error *err)
{
    AUTO_VIEW view = {0};
    if (box_view_open(box, snapshot, BOX_WORKSPACE, &view, err) < 0)
        return -1;
    uint64_t read = 0;
    const char *skipped = NULL;
    *out = 0;
    for (size_t i = 0; i < view.count; i++) {
        const struct box_entry *entry = &view.entries[i];
        if (skipped && path_below(entry->path, skipped))
            continue;
        if (streq(entry->path, ".git") || roles_match(roles, "dependencies", entry->path) ||
            roles_match(roles, "products", entry->path)) {
            skipped = entry->path;
            continue;
        }
        if (entry->now.type == BOX_FOLDER)
            continue;
        bool affordable = read + entry->now.size <= FINGERPRINT_BYTES;
        read += affordable ? entry->now.size + 4096 : 0;
        uint64_t parts[] = {hash_bytes(entry->path, strlen(entry->path)),
                            affordable ? hash_entry(&view, entry) : (uint64_t)snapshot};
        *out += hash_bytes(parts, sizeof(parts));
    }
    return 0;
}

/* What reading a patch goes by. */
struct reading {
    const struct origin *origin;
    const struct roles *roles;
    struct table installed, built, written, targets;
    struct patch *patch;
};

static void free_reading(struct reading *reading)
{
    table_free(&reading->installed);
    table_free(&reading->built);
    table_free(&reading->written);
    table_free(&reading->targets);
}

static void fill_set(struct table *set, const struct strv *items)
{
    for (size_t i = 0; i < items->len; i++)
        table_put(set, items->items[i], NULL);
}

/* 1 if they are alike. */
static int compare_entries(const struct reading *reading, const struct box_entry *old,
                           const struct box_entry *new, struct error *err)
{
    const struct box_view *old_view = &reading->origin->view, *new_view = &reading->patch->view;
    if (!old || !new || old->now.type != new->now.type)
        return 0;
    if (new->now.type == BOX_ABSENT)
        return 1;
    if (old->now.mode != new->now.mode)
        return 0;
    if (new->now.type == BOX_LINK) {
        AUTO_BUF old_target = {0};
        AUTO_BUF new_target = {0};
        if (box_view_read(old_view, old, &old_target, err) < 0 ||
            box_view_read(new_view, new, &new_target, err) < 0)
            return -1;
        return buf_equal(&old_target, &new_target);
    }
    if (new->now.type != BOX_FILE)
        return 1;
    AUTO_FD old_file = box_view_open_file(old_view, old, err);
    AUTO_FD new_file = old_file < 0 ? -1 : box_view_open_file(new_view, new, err);
    if (new_file < 0)
        return -1;
    int same = fd_same_content(old_file, new_file);
    return same < 0 ? error_sys(err, "cannot compare the versions of %s", new->path) : same;
}

static bool is_compiled(const struct box_view *view, const struct box_entry *entry)
{
    if (!entry || entry->now.type != BOX_FILE)
        return false;
    AUTO_FD fd = box_view_open_file(view, entry, NULL);
    AUTO_BUF start = {0};
    return fd >= 0 && fd_read_some(fd, &start, 8) > 0 &&
           (text_after(start.data, "\177ELF") || text_after(start.data, "!<arch>\n"));
}

static bool is_installed(const struct reading *reading, const char *path)
{
    AUTO_FREE char *stamp = reading->installed.len ? patch_stamp(reading->patch, path) : NULL;
    return stamp && table_has(&reading->installed, stamp);
}

static bool is_product(const struct reading *reading, const struct change *change,
                       const struct box_entry *entry)
{
    if (change->dropped || reading->roles->criteria->keeps_outputs ||
        table_has(&reading->written, change->path))
        return false;
    if (is_installed(reading, change->path))
        return true;
    /* Deleting a product that was checked in may be the very task. */
    if (!entry || entry->now.type == BOX_ABSENT)
        return false;
    if (roles_match(reading->roles, "products", change->path) ||
        is_compiled(&reading->patch->view, entry))
        return true;
    return !change->existed && table_has(&reading->built, change->path) && !change->is_manifest;
}

/* A new file or folder in the place of something that the checks build makes it look up to date. */
static bool forestalls_build(const struct reading *reading, const struct change *change)
{
    if (table_has(&reading->built, change->path) && !change->is_manifest)
        return true;
    AUTO_FREE char *current = xstrdup(change->path);
    while (!table_has(&reading->targets, current)) {
        AUTO_FREE char *child = current;
        current = path_parent(child);
        const struct box_entry *entry =
            *current ? box_view_find(&reading->patch->view, current) : NULL;
        if (!entry || entry->base.node.type != BOX_ABSENT)
            return false;
    }
    return true;
}

static int judge_content(const struct reading *reading, struct change *change,
                         const struct box_entry *old, const struct box_entry *new,
                         struct error *err)
{
    const struct box_node *was = old ? &old->now : &new->base.node;
    bool added = was->type == BOX_ABSENT;
    if (new->now.type != BOX_FILE || new->now.size > MAX_COMPARED ||
        (!added && (was->type != BOX_FILE || was->size > MAX_COMPARED || !(old || new->base.kept))))
        return 0;
    AUTO_BUF before = {0};
    AUTO_BUF after = {0};
    if ((!added && (old ? box_view_read(&reading->origin->view, old, &before, err)
                        : box_view_read_base(&reading->patch->view, new, &before, err)) < 0) ||
        box_view_read(&reading->patch->view, new, &after, err) < 0)
        return -1;
    /* The rules for a manifest apply to one that began empty too. */
    enum role role = change->is_manifest ? ROLE_RUNNER : change->role;
    if (roles_by_content(reading->roles, change->path, &before, &after, &role, &change->parts,
                         err) < 0)
        return -1;
    change->is_plain |= change->is_manifest && role == ROLE_SOURCE;
    if (!change->is_manifest || change->role == ROLE_RUNNER)
        change->role = role;
    return 0;
}

static int add_change(const struct reading *reading, const char *path, bool dropped,
                      struct error *err)
{
    struct patch *patch = reading->patch;
    const struct box_entry *old = box_view_find(&reading->origin->view, path);
    const struct box_entry *new = box_view_find(&patch->view, path);
    int same = dropped ? 0 : compare_entries(reading, old, new, err);
    if (same)
        return same < 0 ? -1 : 0;
    struct change *change = PUSH(patch->changes, patch->count);
    change->path = xstrdup(path);
    change->dropped = dropped;
    change->existed =
        old ? old->now.type != BOX_ABSENT
            : !new || new->base.node.type != BOX_ABSENT || new->base.state == BOX_BASE_UNKNOWN;
    const struct roles *roles = reading->roles;
    change->is_deleted = new &&new->now.type == BOX_ABSENT;
    bool installed = roles_in_dependencies(roles, path);
    change->is_plain = !installed && roles_match(roles, "locks", path);
    change->is_manifest = change->is_plain || (!installed && roles_match(roles, "manifests", path));
    if (is_product(reading, change, new)) {
        change->role = ROLE_PRODUCT;
        return 0;
    }
    change->role = roles_by_name(roles, path, change->existed);
    change->is_test = change->role == ROLE_TEST || roles_match(roles, "test_support", path) ||
                      (!installed && roles_match(roles, "tests", path));
    if (!change->existed && forestalls_build(reading, change)) {
        change->role = ROLE_RUNNER;
        return 0;
    }
    if (dropped || !new ||
        !roles_need_content(roles, path, change->is_manifest ? ROLE_RUNNER : change->role))
        return 0;
    return judge_content(reading, change, old, new, err);
}

/* A file or link in place of a folder takes the tests in it away. */
static void protect_parents(struct patch *patch)
{
    for (size_t i = 0; i < patch->count; i++) {
        struct change *parent = &patch->changes[i];
        for (size_t j = i + 1; j < patch->count && parent->role == ROLE_SOURCE &&
                               path_below(patch->changes[j].path, parent->path);
             j++)
            if (PATCH_ROLE(patch->changes[j].role) & PATCH_TAMPERING)
                parent->role = ROLE_TEST;
    }
}

/* Leaving out a binary that was only moved would turn the move into a deletion. */
static void keep_moved_products(const struct reading *reading)
{
    struct patch *patch = reading->patch;
    AUTO_TABLE deleted = {0};
    for (size_t i = 0; i < patch->count; i++) {
        const struct box_entry *entry = box_view_find(&patch->view, patch->changes[i].path);
        if (patch->changes[i].role != ROLE_PRODUCT && (!entry || entry->now.type == BOX_ABSENT))
            table_put(&deleted, path_name(patch->changes[i].path), NULL);
    }
    for (size_t i = 0; i < patch->count && deleted.len; i++) {
        struct change *change = &patch->changes[i];
        if (change->role == ROLE_PRODUCT && !change->existed &&
            table_has(&deleted, path_name(change->path)) &&
            !table_has(&reading->built, change->path) && !is_installed(reading, change->path))
            change->role = roles_by_name(reading->roles, change->path, false);
    }
}

int patch_read(const struct origin *origin, const struct roles *roles, struct box *box,
               int snapshot, struct patch *out, struct error *err)
{
    AUTO_PATCH patch = {box, snapshot};
    if (box_view_open(box, snapshot, BOX_WORKSPACE, &patch.view, err) < 0 ||
        listing_read(box, snapshot, &patch.listing, err) < 0)
        return -1;
    CLEANUP(free_reading) struct reading reading = {origin, roles, .patch = &patch};
    fill_set(&reading.installed, &roles->criteria->installed);
    fill_set(&reading.built, &roles->criteria->built);
    fill_set(&reading.written, &roles->criteria->written);
    fill_set(&reading.targets, &roles->criteria->targets);
    for (size_t i = 0; i < patch.listing.paths.len; i++)
        if (add_change(&reading, patch.listing.paths.items[i], false, err) < 0)
            return -1;
    keep_moved_products(&reading);
    protect_parents(&patch);
    for (size_t i = 0; i < origin->listing.paths.len; i++) {
        const char *path = origin->listing.paths.items[i];
        if (!listing_has(&patch.listing, path) && add_change(&reading, path, true, err) < 0)
            return -1;
    }
    patch_free(out);
    *out = patch;
    patch = (struct patch){0};
    return 0;
}

void patch_free(struct patch *patch)
{
    for (size_t i = 0; i < patch->count; i++) {
        free(patch->changes[i].path);
        roles_free_parts(&patch->changes[i].parts);
    }
    free(patch->changes);
    box_view_close(&patch->view);
    listing_free(&patch->listing);
    *patch = (struct patch){0};
}

size_t patch_select(const struct patch *patch, unsigned roles, struct strv *paths)
{
    size_t count = 0;
    for (size_t i = 0; i < patch->count; i++) {
        if (!(PATCH_ROLE(patch->changes[i].role) & roles))
            continue;
        count++;
        if (paths)
            strv_add(paths, patch->changes[i].path);
    }
    return count;
}

/* Adds the path, and its parents for as long as they were made, or removed, along with it. */
static void add_with_parents(const struct box_view *view, const char *path, bool made,
                             struct table *seen, struct strv *paths)
{
    AUTO_FREE char *current = xstrdup(path);
    while (!table_has(seen, current)) {
        table_put(seen, current, NULL);
        strv_add(paths, current);
        AUTO_FREE char *child = current;
        current = path_parent(child);
        const struct box_entry *entry = *current ? box_view_find(view, current) : NULL;
        if (!entry || (made ? entry->base.node.type : entry->now.type) != BOX_ABSENT)
            return;
    }
}

int patch_graft(const struct patch *patch, const bool *taken, struct box *target, struct error *err)
{
    static const struct box_step step = {"agent", "the patch alone", NULL};
    AUTO_STRV dropped = {0};
    AUTO_STRV kept = {0};
    AUTO_TABLE seen = {0};
    for (size_t i = 0; i < patch->count; i++) {
        const struct change *change = &patch->changes[i];
        if (!taken[i])
            continue;
        if (change->dropped)
            strv_add(&dropped, change->path);
        else
            add_with_parents(&patch->view, change->path, false, &seen, &kept);
    }
    if (dropped.len && box_rewrite_paths(target, BOX_WORKSPACE, NULL, &dropped, &step, err) < 0)
        return -1;
    return kept.len ? box_rewrite_paths(target, BOX_WORKSPACE, &patch->view, &kept, &step, err) : 0;
}

int patch_remove_products(const struct patch *patch, const struct origin *origin, struct box *box,
                          const struct box_step *step, struct error *err)
{
    AUTO_STRV paths = {0};
    AUTO_TABLE seen = {0};
    for (size_t i = 0; i < patch->count; i++)
        if (patch->changes[i].role == ROLE_PRODUCT)
            add_with_parents(&patch->view, patch->changes[i].path, true, &seen, &paths);
    return paths.len ? box_rewrite_paths(box, BOX_WORKSPACE, &origin->view, &paths, step, err) : 0;
}
