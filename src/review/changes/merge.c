#include "review/changes/merge.h"

#include "review/changes/lines.h"

#include <errno.h>

static bool same_mode(const struct review_version *a, const struct review_version *b)
{
    enum box_type type = a->node.type;
    return (type != BOX_FILE && type != BOX_FOLDER) || a->node.mode == b->node.mode;
}

/* The bits that the box changed are the box's, and the rest the host's. */
static mode_t merge_modes(const struct review_change *change)
{
    mode_t changed = change->base.node.mode ^ change->after.node.mode;
    mode_t host = change->before.node.mode;
    /* New content does not inherit the old content's privileges. */
    if (change->before.node.type == BOX_FILE)
        host &= 0777;
    return (host & ~changed) | (change->after.node.mode & changed);
}

/* A host file that cannot be read is not known to equal anything. */
static int equals_host(const struct review_change *change, const struct review_version *other,
                       struct error *err)
{
    AUTO_ERROR failure = {0};
    int same = review_version_equal(&change->before, other, &failure);
    return same >= 0 ? same : failure.code == EACCES ? 0 : error_move(err, &failure);
}

static int conclude(struct review_change *change, enum review_conflict conflict)
{
    change->conflict = conflict;
    return 0;
}

static int set_unchanged(struct review_change *change, bool unchanged)
{
    change->unchanged = unchanged;
    return 0;
}

/* Returns 1 once `after` is the merged text, or 0 if there is none to be had. */
static int merge_text(struct review_change *change, bool with_base, const char *marker_label,
                      struct error *err)
{
    const struct review_version *versions[] = {&change->base, &change->before, &change->after};
    AUTO_BUF base = {0};
    AUTO_BUF ours = {0};
    AUTO_BUF theirs = {0};
    struct buf *texts[] = {&base, &ours, &theirs};
    for (size_t i = !with_base; i < ARRAY_LEN(texts); i++)
        if (!review_version_fits(versions[i]))
            return 0;
    for (size_t i = !with_base; i < ARRAY_LEN(texts); i++) {
        AUTO_ERROR failure = {0};
        if (review_version_read(versions[i], texts[i], &failure) < 0)
            return failure.code == EACCES ? 0 : error_move(err, &failure);
        if (review_lines_is_binary(texts[i]))
            return 0;
    }
    AUTO_BUF merged = {0};
    int clean =
        review_lines_merge(&base, &ours, &theirs, marker_label ? marker_label : "", &merged, err);
    if (clean < 0)
        return error_wrap(err, "cannot merge %s", change->path);
    if (!clean && !marker_label)
        return 0;
    struct box_node node = {BOX_FILE, change->after.node.mode, merged.len};
    free(change->text);
    change->text = buf_take(&merged);
    change->after = (struct review_version){node, REVIEW_IN_MEMORY, .text = change->text};
    change->merged = true;
    return 1;
}

/* All three are files, and the box changed its own. */
static int merge_files(struct review_change *change, bool box_edited, bool host_edited,
                       struct error *err)
{
    mode_t mode = merge_modes(change);
    if (host_edited && !box_edited) {
        change->after = change->before;
    } else if (host_edited) {
        int same = equals_host(change, &change->after, err);
        int merged = same ? same : merge_text(change, true, NULL, err);
        if (merged <= 0)
            return merged < 0 ? -1 : conclude(change, REVIEW_BOTH_CHANGED);
    }
    change->after.node.mode = mode;
    if (mode != change->before.node.mode || (box_edited && !host_edited))
        return 0;
    int same = equals_host(change, &change->after, err);
    return same < 0 ? -1 : set_unchanged(change, same);
}

/* The box has a folder here. A folder's times move with its content, so they prove nothing. */
static bool merge_folder(struct review_change *change, enum box_base_state state)
{
    enum box_type host = change->before.node.type;
    bool was_folder = change->base.node.type == BOX_FOLDER && state != BOX_BASE_HIDDEN;
    if (host == BOX_FOLDER) {
        change->after.node.mode = was_folder ? merge_modes(change) : change->before.node.mode;
        change->unchanged = same_mode(&change->before, &change->after);
        if (!change->unchanged && state == BOX_BASE_UNKNOWN)
            change->conflict = REVIEW_CHANGED_DURING;
    } else if (was_folder) {
        change->only_parent = same_mode(&change->base, &change->after);
        if (host != BOX_ABSENT)
            change->conflict = REVIEW_HOST_CHANGED;
        else if (!change->only_parent)
            change->conflict = REVIEW_HOST_DELETED;
    }
    return host == BOX_FOLDER || host == BOX_ABSENT || was_folder;
}

static enum review_conflict conflict_between(const struct review_change *change)
{
    enum box_type base = change->base.node.type;
    if (base == BOX_ABSENT)
        return REVIEW_BOTH_ADDED;
    if (change->before.node.type == BOX_ABSENT)
        return base == change->after.node.type ? REVIEW_HOST_DELETED : REVIEW_NO_CONFLICT;
    return base == change->after.node.type ? REVIEW_BOTH_CHANGED : REVIEW_HOST_CHANGED;
}

int review_merge(struct review_change *change, enum box_base_state state, bool untouched,
                 struct error *err)
{
    const struct review_version *host = &change->before, *box = &change->after;
    const struct review_version *base = &change->base;
    if (box->node.type == BOX_FOLDER && merge_folder(change, state))
        return 0;
    if (state == BOX_BASE_UNKNOWN && base->node.type == BOX_FOLDER && host->node.type == BOX_FOLDER)
        state = BOX_BASE_KNOWN;

    enum review_conflict conflict = REVIEW_CHANGED_DURING;
    if (state == BOX_BASE_HIDDEN) {
        conflict = host->node.type == BOX_ABSENT ? REVIEW_NO_CONFLICT : REVIEW_WAS_HIDDEN;
    } else if (state == BOX_BASE_KNOWN) {
        int box_same = review_version_equal(box, base, err);
        if (box_same < 0 || (box_same && same_mode(box, base)))
            return box_same < 0 ? -1 : set_unchanged(change, true);
        int host_same = untouched ? 1 : equals_host(change, base, err);
        if (host_same < 0)
            return -1;
        if (host->node.type == BOX_FILE && box->node.type == BOX_FILE &&
            base->node.type == BOX_FILE)
            return merge_files(change, !box_same, !host_same, err);
        if (host_same &&
            (host->node.type != BOX_FILE || !((host->node.mode ^ base->node.mode) & 0777)))
            return 0;
        conflict = conflict_between(change);
    }
    int same = equals_host(change, box, err);
    if (same < 0)
        return -1;
    return same && same_mode(host, box) ? set_unchanged(change, true) : conclude(change, conflict);
}

int review_merge_resolve(struct review_change *change, enum review_choice choice, const char *label,
                         struct error *err)
{
    change->dropped = choice == REVIEW_KEEP_HOST;
    change->resolved = choice == REVIEW_KEEP_HOST ||
                       (choice == REVIEW_TAKE_BOX && change->conflict != REVIEW_TORN);
    if (choice != REVIEW_MARKERS || change->conflict == REVIEW_TORN)
        return 0;
    bool with_base = change->conflict == REVIEW_BOTH_CHANGED && review_version_fits(&change->base);
    int merged = merge_text(change, with_base, label, err);
    if (merged <= 0)
        return merged;
    change->after.node.mode = with_base ? merge_modes(change) : change->before.node.mode & 0777;
    change->resolved = true;
    return 0;
}
