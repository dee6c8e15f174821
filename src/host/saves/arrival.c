#include "host/saves/arrival.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "host/box/replica/relocate.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum box_say arrival_read_base(struct box_live *live, const char *path, struct box_base *base,
                               struct edit_version *out)
{
    int say = box_live_base(live, path, EDIT_MAX, base, &out->content, NULL);
    if (say != BOX_SAY_KNOWN)
        return say == BOX_SAY_NONE ? BOX_SAY_NONE : BOX_SAY_UNKNOWN;
    out->node = base->node;
    out->is_unread = !base->kept && base->node.type != BOX_ABSENT && base->node.type != BOX_FOLDER;
    return BOX_SAY_KNOWN;
}

int arrival_set_base(struct box_live *live, const char *path, const struct edit_version *version,
                     bool is_common)
{
    enum box_type type = version->node.type;
    const struct box_base base = {
        .node = version->node,
        .kept = (type == BOX_FILE || type == BOX_LINK) && !version->is_unread,
        .is_common = is_common,
        .inode = version->st.st_ino,
        .mtime_ns = clock_ns_of(version->st.st_mtim),
        .ctime_ns = clock_ns_of(version->st.st_ctim),
    };
    return box_live_set_base(live, path, base, &version->content, NULL);
}

/* As git_state_is_copy() knows them. */
static bool is_held(const struct box_base *base)
{
    return base->kept && !base->inode && base->node.type != BOX_FOLDER;
}

bool arrival_is_held(struct box_live *live, const char *path)
{
    struct box_base base;
    return box_live_base(live, path, EDIT_MAX, &base, NULL, NULL) == BOX_SAY_KNOWN &&
           is_held(&base);
}

void arrival_hold(struct box_live *live, const char *path)
{
    struct box_base base;
    AUTO_EDIT_VERSION version = {0};
    if (arrival_read_base(live, path, &base, &version) == BOX_SAY_KNOWN && !version.is_unread &&
        !is_held(&base) && base.node.type != BOX_FOLDER)
        box_live_set_base(live, path, (struct box_base){base.node, .kept = true}, &version.content,
                          NULL);
}

static enum arrival worse(enum arrival a, enum arrival b)
{
    return a > b ? a : b;
}

static enum arrival empty_folder(const struct arrival_site *site, const char *path)
{
    AUTO_STRV names = {0};
    AUTO_FD folder = fs_open_beneath(site->jail, path, O_PATH | O_DIRECTORY, 0);
    if (folder < 0 || fs_list(folder, "", &names, NULL) < 0)
        return ARRIVAL_STALE;
    enum arrival result = ARRIVAL_DONE;
    FOR_EACH(name, names.items, names.len) {
        AUTO_FREE char *child = path_join(path, *name);
        result = worse(result, arrival_bring(site, child, &(struct edit_version){0}, false));
    }
    return result;
}

/* Returns `version`, or `moved` if that must name a replica or, with `back`, the workspace again.
 */
static const struct edit_version *relocate(const struct arrival_site *site, const char *path,
                                           const struct edit_version *version, bool back,
                                           struct edit_version *moved)
{
    const struct jail_plan *plan = site->view->plan;
    const char *text = buf_str(&version->content);
    if (!plan->root || strlen(text) != version->content.len || !strstr(text, plan->volumes->source))
        return version;
    CLEANUP(relocate_rules_free) struct relocate_rules rules = {0};
    AUTO_FREE char *whole = path_join(plan->volumes->source, path);
    if ((version->node.type != BOX_LINK && relocate_is_listed(&rules, whole + 1) <= 0) ||
        (!back && site->view->is_tracked(site->view->context, whole)))
        return version;
    if (back) {
        buf_add_str(&moved->content, text);
        relocate_from_replica(plan->root, &moved->content);
    } else {
        relocate_to_replica(plan, &version->content, &moved->content);
    }
    moved->node = (struct box_node){version->node.type, version->node.mode, moved->content.len};
    return moved;
}

static enum arrival replace(const struct arrival_site *site, const char *path,
                            const struct edit_version *shown, const struct edit_version *new)
{
    enum arrival emptied = shown->node.type == BOX_FOLDER ? empty_folder(site, path) : ARRIVAL_DONE;
    if (emptied != ARRIVAL_DONE)
        return emptied;
    AUTO_EDIT_VERSION moved = {0};
    if (edit_replace(site->jail, path, shown, relocate(site, path, new, false, &moved)) == 0)
        return ARRIVAL_DONE;
    return errno == EAGAIN ? ARRIVAL_LATER : ARRIVAL_STALE;
}

/* A watcher begins to watch a folder when it hears that it has been made, and only a mkdir in the
 * jail tells it so. OverlayFS makes that folder opaque. */
static enum arrival bring_folder(const struct arrival_site *site, const char *path,
                                 const struct edit_version *shown, const struct edit_version *saved,
                                 bool is_whole)
{
    if (!is_whole)
        return shown->node.type == BOX_FOLDER ? ARRIVAL_DONE : ARRIVAL_STALE;
    enum arrival result = replace(site, path, shown, saved);
    if (result == ARRIVAL_DONE)
        arrival_set_base(site->live, path, saved, true);
    return result == ARRIVAL_DONE || shown->node.type != BOX_FOLDER ? result : ARRIVAL_STALE;
}

/* The jail may show the new version already, but only a write wakes its watchers. */
static enum arrival bring_unchanged(const struct arrival_site *site, const char *path,
                                    const struct edit_version *shown,
                                    const struct edit_version *saved)
{
    if (shown->node.type == BOX_ABSENT && saved->node.type == BOX_ABSENT) {
        edit_announce_deletion(site->jail, path);
        return ARRIVAL_DONE;
    }
    enum arrival result = replace(site, path, shown, saved);
    if (result == ARRIVAL_DONE)
        arrival_set_base(site->live, path, saved, true);
    else if (shown->node.type != BOX_FOLDER && box_live_lacks_base(site->live, path))
        arrival_set_base(site->live, path, shown, false);
    return result;
}

static enum arrival bring_changed(const struct arrival_site *site, const char *path,
                                  const struct edit_version *base, const struct edit_version *shown,
                                  const struct edit_version *saved)
{
    AUTO_EDIT_VERSION merged = {0};
    AUTO_EDIT_VERSION moved = {0};
    const struct edit_version *ours = relocate(site, path, shown, true, &moved);
    if (!edit_merge(base, ours, saved, &merged))
        return ARRIVAL_CONFLICT;
    enum arrival result = edit_is_same(&merged, ours) && merged.node.mode == shown->node.mode
                              ? ARRIVAL_DONE
                              : replace(site, path, shown, &merged);
    if (result == ARRIVAL_DONE)
        arrival_set_base(site->live, path, saved, true);
    return result == ARRIVAL_STALE && shown->node.type != BOX_FOLDER ? ARRIVAL_CONFLICT : result;
}

enum arrival arrival_bring(const struct arrival_site *site, const char *path,
                           const struct edit_version *saved, bool is_whole)
{
    /* In this order, so that what was read is the host's if the box still has no say. */
    AUTO_EDIT_VERSION shown = {0};
    AUTO_EDIT_VERSION then = {0};
    struct box_base base;
    edit_read(site->jail, path, &shown);
    enum box_say say = arrival_read_base(site->live, path, &base, &then);
    bool is_folder = saved->node.type == BOX_FOLDER, shows_folder = shown.node.type == BOX_FOLDER;
    if (say == BOX_SAY_NONE && box_live_may_have_missed(site->live, &shown.st))
        return ARRIVAL_LATER;
    if (say == BOX_SAY_NONE)
        return is_folder ? bring_folder(site, path, &shown, saved, is_whole)
                         : bring_unchanged(site, path, &shown, saved);
    if (is_folder && shows_folder)
        return ARRIVAL_DONE;
    /* A folder is only the place of its entries, and each of those has its own base. */
    if (shows_folder && (say == BOX_SAY_UNKNOWN || base.node.type == BOX_FOLDER)) {
        enum arrival result = replace(site, path, &shown, saved);
        if (result == ARRIVAL_DONE)
            arrival_set_base(site->live, path, saved, true);
        return result;
    }
    if (say == BOX_SAY_UNKNOWN)
        return !saved->node.type             ? ARRIVAL_DONE
               : edit_is_same(&shown, saved) ? bring_changed(site, path, &shown, &shown, saved)
                                             : ARRIVAL_CONFLICT;
    if (is_held(&base) || (saved->node.type && box_base_is_current(&base, &saved->st)))
        return ARRIVAL_DONE;
    /* Where both have deleted a file, the host may only have moved it away for a moment. */
    if (!saved->node.type && (!shown.node.type || !then.node.type))
        return ARRIVAL_DONE;
    if (is_folder && then.node.type == BOX_FOLDER)
        return ARRIVAL_DONE;
    return bring_changed(site, path, &then, &shown, saved);
}
