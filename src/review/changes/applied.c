#include "review/changes/applied.h"

#include "host/box/applied.h"
#include "review/changes/lines.h"

enum { MOST = 2000 };

/* Makes the change's own edit to the version that lacks the user's. */
static bool leave_out_edits(const struct review *review, const struct review_change *change,
                            struct buf *after)
{
    AUTO_BUF earlier = {0};
    AUTO_BUF before = {0};
    AUTO_BUF merged = {0};
    bool is_known = box_applied_read(review->box, change->path, &earlier);
    if ((!is_known && !change->committed.data) || change->before.node.size > BOX_APPLIED_MAX ||
        review_version_read(&change->before, &before, NULL) < 0)
        return false;
    if (is_known && buf_equal(&earlier, &before))
        return true;
    if (review_lines_merge(&before, is_known ? &earlier : &change->committed, after, "", &merged,
                           NULL) != 1)
        return false;
    buf_truncate(after, 0);
    buf_add(after, buf_str(&merged), merged.len);
    return true;
}

void review_applied_note(const struct review *review)
{
    if (!box_workspace(review->box)->git_dir)
        return;
    size_t count = 0;
    FOR_EACH(change, review->changes, review->count) {
        AUTO_BUF after = {0};
        if (!review_is_written(change) || change->after.node.type != BOX_FILE ||
            change->after.node.size > BOX_APPLIED_MAX || count++ >= MOST ||
            review_version_read(&change->after, &after, NULL) < 0 ||
            (!change->is_clean && !leave_out_edits(review, change, &after)))
            continue;
        box_applied_write(review->box, change->path, &after);
    }
}
