/* Choosing which changes to show and write, such that the choice can be carried out. */
#include "review/changes/changes.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "review/changes/held.h"
#include "review/changes/ignored.h"
#include "review/changes/merge.h"

bool review_is_stuck(const struct review_change *change)
{
    return change->selected && change->conflict && !change->resolved;
}

bool review_is_written(const struct review_change *change)
{
    return change->selected && !change->dropped && !review_is_stuck(change);
}

bool review_is_named(const struct strv *paths, const char *path)
{
    for (size_t i = 0; i < paths->len; i++) {
        const char *name = paths->items[i];
        if (path_below(path, name))
            return true;
        if (!strpbrk(name, "*?["))
            continue;
        AUTO_FREE char *glob = path_join(name, "**");
        if (path_matches(glob, path, false))
            return true;
    }
    return !paths->len;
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
    for (size_t i = 0; i < review->count; i++) {
        struct review_change *change = &review->changes[i];
        change->named = review_is_named(&request->paths, change->path);
        if (change->implied)
            change->selected = change->named && loses_folder(change);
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

static int classify(struct review *review, const struct review_request *request, struct error *err)
{
    AUTO_REVIEW_SCAN scan = {0};
    if (review_scan_take(review, &scan, err) < 0)
        return -1;
    review->hash = scan.repositories[0]->hash;
    review_mark_held(review, &scan, request->policy);
    AUTO_ERROR failure = {0};
    /* With --ignored the answer decides nothing, which gives a way round a failure here. */
    if (review_mark_ignored(review, &scan, request->policy, &failure) == 0 || request->ignored)
        return 0;
    error_wrap(&failure, "cannot tell which paths git ignores");
    error_hint(&failure, "with --ignored, every path is taken and git is not needed");
    return error_move(err, &failure);
}

int review_open(struct box *box, const struct review_request *request, struct review *out,
                struct error *err)
{
    if (review_list(box, request->from, request->to, out, err) < 0 ||
        (out->count && classify(out, request, err) < 0))
        return -1;
    return review_select(out, request, err);
}
