/* An undo is an apply in reverse: what was written is the base, and what it replaced is the goal.
 */
#include "review/apply/apply.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/copy.h"
#include "review/changes/merge.h"

#include <errno.h>

int review_undo_find(struct review_journal *journal, const char *name, struct review_record *out,
                     struct error *err)
{
    AUTO_FREE int *ids = NULL;
    size_t count = 0;
    if (review_record_list(journal->folder, &ids, &count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        review_record_free(out);
        int found = review_record_open(journal->folder, ids[i], out, err);
        if (found == 0 || (found == 1 && out->phase != REVIEW_DONE))
            continue;
        if (found < 0 || review_record_read(out, err) < 0)
            return -1;
        if (!out->is_undo && (!name || streq(name, out->box)))
            return 0;
    }
    return error_set(err, "there is no apply%s%s to undo", name ? " of the box " : "",
                     name ? name : "");
}

/* `*name` is set to a string that the version borrows. */
static struct review_version version_of(const struct review_record *record, size_t step, bool old,
                                        char **name)
{
    const struct review_side *side = old ? &record->steps[step].old : &record->steps[step].new;
    struct review_version version = {side->node, .dir = record->folder, .text = side->text};
    struct stat st;
    if (side->node.type == BOX_SPECIAL)
        return (struct review_version){0};
    if (side->node.type == BOX_FILE && (old || side->kept)) {
        version.origin = REVIEW_ON_DISK;
        version.text = *name = review_record_copy_name(step, old);
        /* A program that had the old file open may have gone on writing to it. */
        if (fs_stat_beneath(record->folder, *name, &st) == 0)
            version.node.size = (uint64_t)st.st_size;
    } else if (side->node.type == BOX_FOLDER && old) {
        version.origin = REVIEW_ON_DISK;
        version.text = *name = review_record_copy_name(step, old);
    } else if (side->text) {
        version.origin = side->node.type == BOX_LINK ? REVIEW_IN_MEMORY : REVIEW_DIGESTED;
    }
    return version;
}

static bool is_as_written(const struct review_side *side, const struct stat *st)
{
    return S_ISREG(st->st_mode) && side->node.type == BOX_FILE && st->st_ino == side->stamp.inode &&
           (uint64_t)st->st_size == side->node.size &&
           clock_ns_of(st->st_mtim) == side->stamp.mtime_ns;
}

static int add_step(struct review *review, const struct review_record *record, size_t index,
                    struct error *err)
{
    const struct review_step *step = &record->steps[index];
    struct stat st;
    struct review_change *change = review_add(review, step->path, &st, err);
    if (!change)
        return -1;
    char *names[2] = {0};
    change->after = version_of(record, index, true, &names[0]);
    change->base = version_of(record, index, false, &names[1]);
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (names[i])
            strv_add_owned(&review->strings, names[i]);
    bool untouched = change->base.origin == REVIEW_LOST && is_as_written(&step->new, &st);
    if (step->old.node.type == BOX_SPECIAL)
        remark("%s was a FIFO, socket or device, which cannot be brought back", step->path);
    return review_merge(change, BOX_BASE_KNOWN, untouched, err);
}

/* The host may have removed a folder since, which a file that comes back will need. */
static int add_parents(struct review *review, struct table *known, const char *path,
                       struct error *err)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        if (table_find(known, path, (size_t)(slash - path)))
            continue;
        struct stat st;
        struct review_change *change =
            review_add(review, table_slot(known, path, (size_t)(slash - path))->key, &st, err);
        if (!change)
            return -1;
        change->base.node = change->after.node = (struct box_node){BOX_FOLDER, 0755};
        if (review_merge(change, BOX_BASE_KNOWN, false, err) < 0)
            return -1;
    }
    return 0;
}

/* A folder that the apply made can simply stay for the sake of what the user has put in it. */
static void spare_newcomers(struct review *review)
{
    for (size_t i = 0; i < review->count; i++) {
        struct review_change *change = &review->changes[i];
        bool spared = change->conflict == REVIEW_HOST_ADDED;
        for (const struct review_change *above = change->parent; spared && above;
             above = above->parent)
            spared = above->after.node.type == BOX_ABSENT || above->after.node.type == BOX_FOLDER;
        if (spared)
            change->dropped = change->resolved = true;
    }
}

int review_undo_list(const struct review_journal *journal, const struct review_record *applied,
                     const struct review_request *request, struct review *out, struct error *err)
{
    if (review_start(journal->workspace->root, out, err) < 0)
        return -1;
    AUTO_TABLE known = {0};
    for (size_t i = 0; i < applied->count; i++) {
        const char *path = applied->steps[i].path;
        table_put(&known, path, NULL);
        if (*path &&
            (add_parents(out, &known, path, err) < 0 || add_step(out, applied, i, err) < 0))
            return -1;
    }
    if (review_finish(out, err) < 0)
        return -1;
    spare_newcomers(out);
    return review_select(out, request, err);
}

/* Whether the box has changed the path, or replaced a folder above it, since the apply. */
static bool has_newer(const struct box_view *view, const struct box_entry *applied)
{
    const char *path = applied->path;
    const struct box_entry *entry = box_view_find(view, path);
    if (entry && entry->now.type != BOX_FOLDER)
        return box_view_same_as_base(view, entry, NULL) != 1 ||
               entry->now.mode != entry->base.node.mode;
    if (entry)
        return true;
    /* A deletion agrees with whatever has taken the place of its folder. */
    if (applied->now.type == BOX_ABSENT)
        return false;
    AUTO_FREE char *above = xstrdup(path);
    for (char *slash; !entry && (slash = strrchr(above, '/'));) {
        *slash = '\0';
        entry = box_view_find(view, above);
    }
    return entry && entry->now.type != BOX_FOLDER;
}

/* Returns 1, or 0 if the box no longer has the snapshot that was applied. */
static int plan_return(const struct review_record *applied, const struct review *review,
                       struct box *box, struct review_record *record, struct error *err)
{
    AUTO_VIEW now = {0};
    AUTO_VIEW then = {0};
    AUTO_ERROR gone = {0};
    if (box_view_open(box, BOX_PRESENT, BOX_WORKSPACE, &now, err) < 0)
        return -1;
    if (box_view_open(box, applied->head, BOX_WORKSPACE, &then, &gone) < 0)
        return gone.code == ENOENT ? 0 : error_move(err, &gone);
    if (review_journal_bind(box, record, err) < 0)
        return -1;
    record->source = applied->head;
    size_t newer = 0;
    for (size_t i = 0; i < applied->box_paths.len; i++) {
        const char *path = applied->box_paths.items[i];
        const struct box_entry *entry = box_view_find(&then, path);
        if (!entry || !review_is_named(review, path))
            continue;
        if (!has_newer(&now, entry))
            strv_add(&record->box_paths, path);
        else
            newer += entry->now.type != BOX_FOLDER && box_head(box) != applied->head;
    }
    /* A file that was applied in part has stayed, but it may have been dropped since, or those
     * hunks may be in its merge base now. */
    FOR_EACH(step, applied->steps, applied->count) {
        const struct box_entry *old = box_view_find(&then, step->path);
        const struct box_entry *entry = box_view_find(&now, step->path);
        if (!old || old->now.type != BOX_FILE || !review_is_named(review, step->path) ||
            strv_contains(&applied->box_paths, step->path))
            continue;
        bool is_same = entry && entry->now.size == old->now.size &&
                       entry->content.checksum == old->content.checksum;
        if (is_same ? old->base.ctime_ns != entry->base.ctime_ns : !has_newer(&now, old))
            strv_add(&record->box_paths, step->path);
        else
            newer += !is_same;
    }
    if (newer)
        remark("the box keeps its newer version of %zu path%s; snapshot %d has what was applied",
               newer, text_plural(newer), applied->head);
    return 1;
}

static int make_box(const struct workspace *workspace, const char *old_name, struct box **out,
                    struct error *err)
{
    for (int number = 0;; number++) {
        AUTO_FREE char *name =
            number ? xasprintf("%.80s-undone-%d", old_name, number) : xstrdup(old_name);
        AUTO_ERROR cause = {0};
        if (box_open(workspace, name, BOX_CREATE | BOX_NEW | BOX_OWN, out, &cause) == 0)
            return 0;
        if (cause.code != EEXIST)
            return error_move(err, &cause);
    }
}

/* The host has the only copy of the work, so a new box gets that before it is taken away. */
static int undo_into_new_box(struct review_journal *journal, const struct review_record *applied,
                             struct review_record *record, struct error *err)
{
    record->box = xstrdup(applied->box);
    record->box_token = xstrdup("");
    AUTO_STRV paths = {0};
    for (size_t i = 0; i < record->count; i++)
        if (*record->steps[i].path)
            strv_add(&paths, record->steps[i].path);
    if (!paths.len)
        return review_journal_run(journal, record, NULL, err);
    AUTO_BOX *box = NULL;
    const struct box_step step = {"command", "the work of an apply that was undone"};
    if (make_box(journal->workspace, applied->box, &box, err) < 0)
        return -1;
    int result = box_copy_from_host(box, &paths, &step, err) < 0
                     ? -1
                     : review_journal_run(journal, record, NULL, err);
    if (result < 0 && record->phase < REVIEW_COMMITTED) {
        box_discard(box, NULL);
        return -1;
    }
    remark("what was applied has been discarded from its box; the work is now in box '%s'",
           box_name(box));
    /* If this fails, the next command on the box seals the copy, with conflicts for bases. */
    AUTO_ERROR cause = {0};
    if (box_seal_copy(box, &cause) < 0)
        remark("warning: %s", cause.message);
    return result;
}

int review_undo(struct review_journal *journal, const struct review_record *applied,
                const struct review_request *request, const struct review *review, struct box *box,
                struct error *err)
{
    AUTO_REVIEW_RECORD record = REVIEW_RECORD_INIT;
    record.is_undo = true;
    if (!request->paths.len) {
        record.undoes = applied->id;
        record.commits = cJSON_Duplicate(applied->commits, true);
    }
    if (review_check_conflicts(review, err) < 0 || review_journal_plan(review, &record, err) < 0)
        return -1;
    int returns = review_journal_is_bound(box, applied, err);
    if (returns == 1)
        returns = plan_return(applied, review, box, &record, err);
    if (returns < 0)
        return -1;
    return returns ? review_journal_run(journal, &record, box, err)
                   : undo_into_new_box(journal, applied, &record, err);
}
