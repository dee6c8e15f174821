#include "host/box/changed.h"

#include "common/base/fd.h"
#include "common/base/parallel.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/view.h"

#include <fcntl.h>

enum { NAMED = 5, BATCH = 512 };

static bool is_blob(struct box_node node)
{
    return node.type == BOX_FILE || node.type == BOX_LINK;
}

static bool is_change(const struct box_view *view, const struct box_entry *entry)
{
    return entry && (is_blob(entry->now) || is_blob(entry->base.node)) &&
           (entry->now.mode != entry->base.node.mode ||
            box_view_same_as_base(view, entry, NULL) != 1);
}

static bool is_same(const struct box_entry *a, const struct box_entry *b)
{
    return a && b && a->now.type == b->now.type && a->now.mode == b->now.mode &&
           a->now.size == b->now.size && a->content.checksum == b->content.checksum;
}

int box_changed_files(struct box *box, int from, int to, struct strv *paths, struct error *err)
{
    AUTO_VIEW before = {0};
    AUTO_VIEW after = {0};
    AUTO_TABLE listed = {0};
    if (box_view_open(box, from, BOX_WORKSPACE, &before, err) < 0 ||
        box_view_open(box, to, BOX_WORKSPACE, &after, err) < 0)
        return -1;
    FOR_EACH(path, paths->items, paths->len)
        table_put(&listed, *path, NULL);
    const struct box_view *const views[] = {&after, &before};
    for (size_t i = 0; i < ARRAY_LEN(views); i++) {
        FOR_EACH(entry, views[i]->entries, views[i]->count) {
            if (path_below(entry->path, ".git") || table_has(&listed, entry->path) ||
                is_same(entry, box_view_find(views[!i], entry->path)) ||
                !is_change(views[i], entry))
                continue;
            table_put(&listed, entry->path, NULL);
            strv_add(paths, entry->path);
        }
    }
    return 0;
}

struct comparison {
    struct box_view view;
    int host;
    bool *is_saved; /* for each entry */
};

static void compare_batch(void *data, size_t batch, size_t worker)
{
    struct comparison *job = data;
    (void)worker;
    for (size_t i = batch * BATCH; i < (batch + 1) * BATCH && i < job->view.count; i++) {
        const struct box_entry *entry = &job->view.entries[i];
        struct stat st;
        job->is_saved[i] = entry->now.type == BOX_FILE && entry->base.node.type == BOX_FILE &&
                           entry->base.kept && !path_below(entry->path, ".git") &&
                           fstatat(job->host, entry->path, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
                           S_ISREG(st.st_mode) && !box_base_is_current(&entry->base, &st);
    }
}

int box_changed_by_both(struct box *box, struct strv *paths, struct error *err)
{
    AUTO_VIEW view = {0};
    AUTO_FD host = open(box_workspace(box)->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (box_view_open(box, box_head(box), BOX_WORKSPACE, &view, err) < 0)
        return -1;
    AUTO_FREE bool *is_saved = xcalloc(view.count + 1, sizeof(*is_saved));
    parallel_for_each((view.count + BATCH - 1) / BATCH, compare_batch,
                      &(struct comparison){view, host, is_saved});
    for (size_t i = 0; i < view.count; i++)
        if (is_saved[i])
            strv_add(paths, view.entries[i].path);
    return 0;
}

char *box_changed_names(const struct strv *paths)
{
    AUTO_BUF text = {0};
    for (size_t i = 0; i < paths->len && i < NAMED; i++)
        buf_printf(&text, "%s%s", i ? ", " : "", paths->items[i]);
    if (paths->len > NAMED)
        buf_printf(&text, " and %zu more", paths->len - NAMED);
    return text_printable_name(buf_str(&text));
}
