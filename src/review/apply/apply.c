#include "review/apply/apply.h"

#include "common/base/text.h"
#include "review/changes/applied.h"

enum { MAX_NAMED_CONFLICTS = 50 };

int review_check_conflicts(const struct review *review, struct error *err)
{
    AUTO_BUF list = {0};
    size_t count = 0;
    for (size_t i = 0; i < review->count; i++) {
        const struct review_change *change = &review->changes[i];
        if (!review_is_stuck(change) || count++ >= MAX_NAMED_CONFLICTS)
            continue;
        AUTO_FREE char *name = text_printable_name(change->path);
        buf_printf(&list, "\n  %s: %s", name, review_conflict_text(change->conflict));
    }
    if (!count)
        return 0;
    if (count > MAX_NAMED_CONFLICTS)
        buf_printf(&list, "\n  and %zu more", count - MAX_NAMED_CONFLICTS);
    error_set(err, "%zu conflict%s with the host; nothing was written%s", count, text_plural(count),
              list.data);
    return error_hint(err,
                      "--keep-host keeps the host's version, and --take-box takes %s\n"
                      "--markers writes conflict markers, where both sides are text\n"
                      "name paths to settle them one at a time, or to leave them out",
                      review->box ? "the box's" : "the one from before the apply");
}

int review_check_content(const struct review *review, struct error *err)
{
    for (size_t i = 0; i < review->count; i++) {
        const struct review_change *change = &review->changes[i];
        const struct box_entry *entry =
            review_is_written(change) ? box_view_find(&review->view, change->path) : NULL;
        if (entry && box_view_check(&review->view, entry, err) < 0)
            return -1;
    }
    return 0;
}

/* Folders that are only there for the sake of other entries are no reason for a snapshot. */
static bool has_unchanged_content(const struct review *review)
{
    for (size_t i = 0; i < review->unchanged.len; i++) {
        const struct box_entry *entry = box_view_find(&review->view, review->unchanged.items[i]);
        if (entry && (entry->now.type != BOX_FOLDER || !review->count))
            return true;
    }
    return false;
}

int review_apply(struct review_journal *journal, const struct review *review, const cJSON *commits,
                 struct error *err)
{
    if (review_check_conflicts(review, err) < 0 || review_check_content(review, err) < 0)
        return -1;
    AUTO_REVIEW_RECORD record = REVIEW_RECORD_INIT;
    for (size_t i = 0; i < review->count; i++)
        if (review->changes[i].selected && !review->changes[i].is_partial)
            strv_add(&record.box_paths, review->changes[i].path);
    record.commits = cJSON_Duplicate(commits, true);
    if (review_journal_plan(review, &record, err) < 0)
        return -1;
    bool anything = record.box_paths.len || record.count || commits;
    strv_extend(&record.box_paths, &review->unchanged);
    if (!anything) {
        struct box_step step = {"apply", "apply"};
        return box_is_owned(review->box) && has_unchanged_content(review)
                   ? box_rewrite_paths(review->box, BOX_WORKSPACE, NULL, &record.box_paths, &step,
                                       err)
                   : 0;
    }
    if (review_journal_bind(review->box, &record, err) < 0)
        return -1;
    review_applied_note(review);
    return review_journal_run(journal, &record, review->box, err);
}
