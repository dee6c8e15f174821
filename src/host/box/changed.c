#include "host/box/changed.h"

#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/view.h"

enum { NAMED = 5 };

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

int box_changed_bases(struct box *box, int from, int to, struct strv *paths, struct error *err)
{
    AUTO_VIEW before = {0};
    AUTO_VIEW after = {0};
    if (box_view_open(box, from, BOX_WORKSPACE, &before, err) < 0 ||
        box_view_open(box, to, BOX_WORKSPACE, &after, err) < 0)
        return -1;
    FOR_EACH(entry, before.entries, before.count) {
        const struct box_entry *older = box_view_find(&after, entry->path);
        if (!older || entry->base.node.type != BOX_FILE || path_below(entry->path, ".git") ||
            older->base.ctime_ns == entry->base.ctime_ns || !is_change(&after, older))
            continue;
        AUTO_FREE char *path = path_join(box_workspace(box)->root, entry->path);
        struct stat st;
        if (lstat(path, &st) == 0 && box_base_is_current(&entry->base, &st))
            strv_add(paths, entry->path);
    }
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
