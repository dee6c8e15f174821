#include "review/changes/applied.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "review/changes/lines.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define FOLDER "review/applied"

enum { LARGEST = 1 << 20, MOST = 2000 };

static char *file_of(const struct box *box, const char *path)
{
    return xasprintf("%s/" FOLDER "/%016" PRIx64, box_folder(box), hash_bytes(path, strlen(path)));
}

bool review_applied_read(const struct box *box, const char *path, struct buf *out)
{
    AUTO_FREE char *file = file_of(box, path);
    return fs_read_file(AT_FDCWD, file, 2 * LARGEST, out, NULL) == 0;
}

/* Makes the change's own edit to the version that lacks the user's. */
static bool leave_out_edits(const struct review *review, const struct review_change *change,
                            struct buf *after)
{
    AUTO_BUF earlier = {0};
    AUTO_BUF before = {0};
    AUTO_BUF merged = {0};
    bool is_known = review_applied_read(review->box, change->path, &earlier);
    if ((!is_known && !change->committed.data) || change->before.node.size > LARGEST ||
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
    AUTO_FREE char *folder = path_join(box_folder(review->box), FOLDER);
    if (!box_workspace(review->box)->git_dir || fs_make_folders(AT_FDCWD, folder, 0700, NULL) < 0)
        return;
    size_t count = 0;
    FOR_EACH(change, review->changes, review->count) {
        AUTO_BUF after = {0};
        if (!review_is_written(change) || change->after.node.type != BOX_FILE ||
            change->after.node.size > LARGEST || count++ >= MOST ||
            review_version_read(&change->after, &after, NULL) < 0 ||
            (!change->is_clean && !leave_out_edits(review, change, &after)))
            continue;
        AUTO_FREE char *file = file_of(review->box, change->path);
        unlink(file);
        fs_replace_file(AT_FDCWD, file, buf_str(&after), after.len, 0600, false, NULL);
    }
}
