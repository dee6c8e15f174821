/* Choosing which changes to show and write, such that the choice can be carried out. */
#include "review/changes/changes.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "review/changes/held.h"
#include "review/changes/ignored.h"
#include "review/changes/merge.h"
#include "review/changes/pairs.h"
#include "review/changes/uncommitted.h"

bool review_is_stuck(const struct review_change *change)
{
    return change->selected && change->conflict && !change->resolved;
}

bool review_is_written(const struct review_change *change)
{
    return change->selected && !change->dropped && !review_is_stuck(change);
}

static bool glob_takes(const char *glob, const char *path)
{
    AUTO_FREE char *with_content = path_join(glob, "**");
    return path_matches(with_content, path, false);
}

static bool is_excluded(const struct review *review, const char *path)
{
    for (size_t i = 0; i < review->excluded.len; i++)
        if (path_below(path, review->excluded.items[i]) ||
            glob_takes(review->excluded.items[i], path))
            return true;
    return false;
}

bool review_is_named(const struct review *review, const char *path)
{
    if (is_excluded(review, path))
        return false;
    for (size_t i = 0; i < review->paths.len; i++)
        if (path_below(path, review->paths.items[i]))
            return true;
    for (size_t i = 0; i < review->globs.len; i++)
        if (glob_takes(review->globs.items[i], path))
            return true;
    return !review->paths.len;
}

static bool exists(const struct review *review, const char *name)
{
    struct stat st;
    bool found =
        fs_stat_beneath(review->root, name, &st) == 0 || box_view_find(&review->view, name);
    for (size_t i = 0; !found && i < review->count; i++)
        found = path_below(review->changes[i].path, name);
    return found;
}

bool review_has_match(const struct review *review, const char *name)
{
    bool found = exists(review, name);
    for (size_t i = 0; !found && i < review->count; i++)
        found = glob_takes(name, review->changes[i].path);
    return found;
}

/* A name that exists means only itself, even if it has brackets in it. */
static void take_names(struct review *review, const struct review_request *request)
{
    const struct strv *names = &request->paths;
    strv_free(&review->excluded);
    strv_extend(&review->excluded, &request->excluded);
    strv_free(&review->paths);
    strv_free(&review->globs);
    strv_extend(&review->paths, names);
    for (size_t i = 0; i < names->len; i++)
        if (strpbrk(names->items[i], "*?[") && !exists(review, names->items[i]))
            strv_add(&review->globs, names->items[i]);
}

static bool loses_folder(const struct review_change *change)
{
    return change->before.node.type == BOX_FOLDER && change->after.node.type != BOX_FOLDER;
}

static bool gains_folder(const struct review_change *change)
{
    return change->before.node.type != BOX_FOLDER && change->after.node.type == BOX_FOLDER;
}

/* A folder goes only if all that is in it goes, and comes if anything in it comes. */
static void fit_folders(struct review *review)
{
    for (size_t i = review->count; i-- > 0;) {
        struct review_change *change = &review->changes[i], *parent = change->parent;
        if (parent && loses_folder(parent)) {
            parent->selected = parent->selected && change->selected;
            parent->held = parent->held || change->held;
            parent->dropped = parent->dropped || change->dropped;
        } else if (parent && gains_folder(parent) && change->after.node.type != BOX_ABSENT) {
            parent->selected = parent->selected || (change->selected && !change->dropped);
        }
    }
}

int review_select(struct review *review, const struct review_request *request, struct error *err)
{
    take_names(review, request);
    for (size_t i = 0; i < review->count; i++) {
        struct review_change *change = &review->changes[i];
        change->is_left_out = change->is_left_out || is_excluded(review, change->path);
        change->named = !change->is_left_out &&
                        (change->completes_move || review_is_named(review, change->path));
        if (change->implied)
            change->selected = change->named && (loses_folder(change) || change->dropped);
        else
            change->selected = change->named && (request->ignored || !change->ignored) &&
                               (request->held || !change->held);
    }
    fit_folders(review);
    for (size_t i = 0; i < review->count; i++) {
        struct review_change *change = &review->changes[i], *parent = change->parent;
        if (change->selected && change->conflict && !change->resolved &&
            review_merge_resolve(change, request->choice, review->box ? "box" : "before the apply",
                                 err) < 0)
            return -1;
        /* Where the host keeps its file, the content of the box's folder has no place. */
        if (parent && parent->dropped && gains_folder(parent) && change->selected)
            change->dropped = change->resolved = true;
    }
    fit_folders(review);
    return 0;
}

static bool may_be_half_of_move(const struct review_change *change)
{
    return !change->selected && !change->is_build_output &&
           review_version_is_blob(&change->before) != review_version_is_blob(&change->after);
}

/* Both halves go, unless one is held or the new path is excluded. Naming only the new path makes a
 * copy, which loses nothing.
 */
static void keep_together(struct review_change *gone, struct review_change *come,
                          const struct review_request *request)
{
    if (gone->selected == come->selected || !gone->named)
        return;
    gone->is_left_out = come->is_left_out;
    come->completes_move = true;
    gone->ignored = come->ignored = false;
    free(TAKE(gone->ignored_by));
    free(TAKE(come->ignored_by));
    if (!request->held && come->held)
        gone->held = true;
    come->held = come->held || (!request->held && gone->held);
}

static int keep_moves_whole(struct review *review, const struct review_request *request,
                            struct error *err)
{
    AUTO_REVIEW_PAIRS loose = {0};
    AUTO_REVIEW_PAIRS selected = {0};
    for (size_t i = 0; i < review->count; i++)
        if (may_be_half_of_move(&review->changes[i]))
            *PUSH(loose.items, loose.count) = review_pair_of(&review->changes[i]);
    if (!loose.count)
        return 0;
    if (review_pairs_make(review, true, &selected, err) < 0)
        return -1;
    for (size_t i = 0; i < selected.count; i++)
        if (!selected.items[i].similarity)
            *PUSH(loose.items, loose.count) = selected.items[i];
    if (review_pairs_find_renames(&loose, err) < 0)
        return -1;
    for (size_t i = 0; i < loose.count; i++)
        if (loose.items[i].similarity)
            keep_together(review_find(review, loose.items[i].old_path),
                          review_find(review, loose.items[i].change->path), request);
    return review_select(review, request, err);
}

/* An option under which the answer decides nothing gives a way round a failure. */
static int find_ignored(struct review *review, const struct review_scan *scan,
                        const struct review_request *request, struct error *err)
{
    AUTO_ERROR failure = {0};
    if (review_mark_ignored(review, scan, request->policy, &failure) == 0 || request->ignored)
        return review_mark_build_outputs(review, scan, err);
    error_wrap(&failure, "cannot tell which paths git ignores");
    error_hint(&failure, "with --ignored, every path is taken and git is not needed");
    return error_move(err, &failure);
}

/* A running command may delete a file while it is compared, and no apply follows then. */
static int find_uncommitted(struct review *review, const struct review_scan *scan,
                            const struct review_request *request, struct error *err)
{
    AUTO_ERROR failure = {0};
    if (review_mark_uncommitted(review, scan, request->policy, &failure) == 0 ||
        request->choice == REVIEW_TAKE_BOX || (failure.code == ENOENT && box_is_busy(review->box)))
        return review_select(review, request, err);
    error_wrap(&failure, "cannot tell whether uncommitted work would be lost");
    error_hint(&failure, "with --take-box, the box's versions are taken whatever they replace");
    return error_move(err, &failure);
}

int review_open(struct box *box, const struct review_request *request, struct review *out,
                struct error *err)
{
    if (review_list(box, request->from_box, request->from, request->to, out, err) < 0)
        return -1;
    if (!out->count)
        return review_select(out, request, err);
    AUTO_REVIEW_SCAN scan = {0};
    if (review_scan_take(out, &scan, err) < 0)
        return -1;
    out->hash = scan.repositories[0]->hash;
    if (review_mark_held(out, &scan, request->policy, err) < 0 ||
        find_ignored(out, &scan, request, err) < 0 || review_select(out, request, err) < 0)
        return -1;
    if (request->from != REVIEW_HOST)
        return 0;
    return keep_moves_whole(out, request, err) < 0 ? -1
                                                   : find_uncommitted(out, &scan, request, err);
}
