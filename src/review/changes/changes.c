#include "review/changes/changes.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "host/box/layers/access.h"
#include "review/changes/merge.h"

#include <fcntl.h>
#include <string.h>

static const struct {
    const char *name;
    const char *text;
} conflicts[] = {
    [REVIEW_BOTH_CHANGED] = {"both_changed", "the host changed it too"},
    [REVIEW_BOTH_ADDED] = {"both_added", "the host added it too"},
    [REVIEW_HOST_DELETED] = {"host_deleted", "the host deleted it"},
    [REVIEW_HOST_CHANGED] = {"host_changed", "the host changed what would be removed"},
    [REVIEW_HOST_ADDED] = {"host_added", "the host added it to a folder that would be removed"},
    [REVIEW_CHANGED_DURING] = {"changed_during", "the host changed it while the command ran"},
    [REVIEW_WAS_HIDDEN] = {"hidden", "the host's version was hidden from the jail"},
    [REVIEW_CONFLICT_BELOW] = {"conflict_below", "it replaces a folder with a conflict in it"},
    [REVIEW_UNCOMMITTED] = {"uncommitted", "your uncommitted work in it would be lost"},
    [REVIEW_UNCHECKED] = {"unchecked", "the machine went down while it was written"},
    [REVIEW_TORN] = {"torn", "a power cut damaged it in the box"},
};

const char *review_conflict_name(enum review_conflict conflict)
{
    return conflicts[conflict].name;
}

const char *review_conflict_text(enum review_conflict conflict)
{
    return conflicts[conflict].text;
}

const char *review_kind(const struct review_change *change)
{
    /* A folder is only the place of its content, so a file that takes its name is a new file. */
    enum box_type before = change->before.node.type, after = change->after.node.type;
    if (before == BOX_ABSENT || (before == BOX_FOLDER && review_version_is_blob(&change->after)))
        return "added";
    if (after == BOX_ABSENT || (after == BOX_FOLDER && before != BOX_FOLDER))
        return "deleted";
    return "modified";
}

static int compare_changes(const void *a, const void *b)
{
    return path_compare(((const struct review_change *)a)->path,
                        ((const struct review_change *)b)->path);
}

static int compare_with_path(const void *path, const void *change)
{
    return path_compare(path, ((const struct review_change *)change)->path);
}

static struct review_change *find_among(const struct review *review, size_t count, const char *path)
{
    return count
               ? bsearch(path, review->changes, count, sizeof(*review->changes), compare_with_path)
               : NULL;
}

struct review_change *review_find(const struct review *review, const char *path)
{
    return find_among(review, review->count, path);
}

static void sort_changes(struct review *review)
{
    if (review->count)
        qsort(review->changes, review->count, sizeof(*review->changes), compare_changes);
}

static void link_parents(struct review *review)
{
    struct review_change *above = NULL;
    for (size_t i = 0; i < review->count; i++) {
        struct review_change *change = &review->changes[i];
        while (above && !path_below(change->path, above->path))
            above = above->parent;
        change->parent = above;
        above = change;
    }
}

static void free_change(struct review_change *change)
{
    free(change->path);
    free(change->text);
    free(change->ignored_by);
    buf_free(&change->committed);
}

int review_start(const char *root, struct review *out, struct error *err)
{
    *out = (struct review){.from = REVIEW_HOST, .to = BOX_PRESENT};
    out->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return out->root < 0 ? error_sys(err, "cannot open %s", root) : 0;
}

struct review_change *review_add(struct review *review, const char *path, struct stat *st,
                                 struct error *err)
{
    struct review_change *change = PUSH(review->changes, review->count);
    change->path = xstrdup(path);
    if (review_version_on_disk(review->root, change->path, &change->before, st, err) < 0)
        return NULL;
    change->stamp = (struct review_stamp){st->st_ino, clock_ns_of(st->st_mtim),
                                          st->st_nlink == 1 ? clock_ns_of(st->st_ctim) : 0};
    return change;
}

static bool removes_host_folder(const struct review_change *change)
{
    if (change->before.node.type != BOX_FOLDER)
        return false;
    if (change->after.node.type == BOX_FOLDER)
        return change->covers;
    return !change->unchanged;
}

/* The list grows as it is walked, which takes in the newcomers' own content. */
static int add_newcomers(struct review *review, struct error *err)
{
    size_t known = review->count;
    for (size_t i = 0; i < review->count; i++) {
        if (!removes_host_folder(&review->changes[i]))
            continue;
        const char *folder = review->changes[i].path;
        AUTO_STRV names = {0};
        AUTO_FD fd = box_access_open(review->root, folder, O_RDONLY | O_DIRECTORY);
        if (fd < 0 || (fs_list(fd, "", &names, NULL) < 0 &&
                       (!box_access_gained() || fs_list(fd, "", &names, NULL) < 0)))
            return error_sys(err, "cannot list %s", folder);
        for (size_t j = 0; j < names.len; j++) {
            AUTO_FREE char *path = path_join(folder, names.items[j]);
            struct review_change *change = find_among(review, known, path);
            if (change && (!change->unchanged || change->after.node.type != BOX_ABSENT))
                continue;
            struct stat st;
            if (!change && !(change = review_add(review, path, &st, err)))
                return -1;
            change->conflict = REVIEW_HOST_ADDED;
            change->unchanged = change->before.node.type == BOX_ABSENT;
        }
    }
    return 0;
}

/* What each change means for the folders above it. */
static void judge_folders(struct review *review)
{
    link_parents(review);
    for (size_t i = review->count; i-- > 0;) {
        struct review_change *change = &review->changes[i], *parent = change->parent;
        change->unchanged = change->unchanged || change->only_parent;
        if (!parent || change->unchanged)
            continue;
        if (change->after.node.type != BOX_ABSENT)
            parent->only_parent = false;
        parent->implied =
            (parent->before.node.type == BOX_ABSENT && parent->after.node.type == BOX_FOLDER) ||
            (parent->before.node.type == BOX_FOLDER && parent->after.node.type == BOX_ABSENT);
        if (!change->conflict || parent->conflict || parent->before.node.type != BOX_FOLDER ||
            parent->after.node.type == BOX_FOLDER)
            continue;
        parent->conflict = REVIEW_CONFLICT_BELOW;
    }
}

static void set_unchanged_apart(struct review *review)
{
    size_t kept = 0;
    for (size_t i = 0; i < review->count; i++) {
        struct review_change *change = &review->changes[i];
        if (change->unchanged) {
            strv_add_owned(&review->unchanged, TAKE(change->path));
            free_change(change);
            continue;
        }
        /* The conflicts in a deleted folder speak for it. */
        if (change->implied && change->before.node.type == BOX_FOLDER)
            change->conflict = REVIEW_NO_CONFLICT;
        change->implied = change->implied && !change->conflict;
        review->changes[kept++] = *change;
    }
    review->count = kept;
    link_parents(review);
}

int review_finish(struct review *review, struct error *err)
{
    sort_changes(review);
    size_t known = review->count;
    if (review->from == REVIEW_HOST && add_newcomers(review, err) < 0)
        return -1;
    if (review->count > known)
        sort_changes(review);
    judge_folders(review);
    set_unchanged_apart(review);
    return 0;
}

static int judge(struct review_change *change, enum box_base_state state, bool untouched,
                 struct error *err)
{
    enum box_content_state content =
        change->after.origin == REVIEW_IN_BOX ? change->after.entry->content.state : BOX_INTACT;
    if (content != BOX_TORN && review_merge(change, state, untouched, err) < 0)
        return -1;
    if (content == BOX_TORN || (content == BOX_UNCHECKED && !change->conflict))
        change->conflict = content == BOX_TORN ? REVIEW_TORN : REVIEW_UNCHECKED;
    return 0;
}

static int list_against_host(struct review *review, struct error *err)
{
    for (size_t i = 0; i < review->view.count; i++) {
        const struct box_entry *entry = &review->view.entries[i];
        if (path_below(entry->path, ".git"))
            continue;
        struct stat st;
        struct review_change *change = review_add(review, entry->path, &st, err);
        if (!change)
            return -1;
        change->after = review_version_in_box(&review->view, entry);
        change->base = review_version_in_base(&review->view, entry);
        change->covers = entry->covers && (entry->base.node.type == BOX_FOLDER ||
                                           entry->base.state == BOX_BASE_UNKNOWN);
        bool untouched = st.st_mode && box_base_is_current(&entry->base, &st);
        if (untouched && change->base.origin == REVIEW_LOST) {
            change->base.origin = REVIEW_ON_DISK;
            change->base.dir = review->root;
            change->base.text = change->path;
        }
        if (judge(change, entry->base.state, untouched, err) < 0)
            return -1;
    }
    return 0;
}

/* One state's version of a path. Where it has none, the jail saw the host's; but what was hidden
 * from the jail must not reach a model through a diff either. */
static struct review_version version_in(const struct box_view *view, const struct box_view *other,
                                        const struct review_change *change, bool earlier)
{
    const struct box_entry *entry = box_view_find(view, change->path);
    if (entry)
        return review_version_in_box(view, entry);
    entry = box_view_find(other, change->path);
    if (entry->base.state == BOX_BASE_HIDDEN || box_view_covers(view, change->path))
        return (struct review_version){0};
    struct review_version base = review_version_in_base(other, entry);
    if (earlier && (base.origin != REVIEW_LOST || !review_version_is_blob(&base)))
        return base;
    struct review_version host = change->before;
    host.node.mode &= host.node.type == BOX_FOLDER ? 01777 : 0777;
    return host;
}

/* Whether a state has the path only as the host had it at some time. */
static bool is_hosts(const struct box_view *view, const char *path)
{
    const struct box_entry *entry = box_view_find(view, path);
    return entry ? entry->base.is_common && entry->now.mode == entry->base.node.mode &&
                       box_view_same_as_base(view, entry, NULL) == 1
                 : !box_view_covers(view, path);
}

static int add_between(struct review *review, const char *path, struct error *err)
{
    if (path_below(path, ".git") ||
        (is_hosts(&review->view, path) && is_hosts(&review->from_view, path)))
        return 0;
    struct stat st;
    struct review_change *change = review_add(review, path, &st, err);
    if (!change)
        return -1;
    change->after = version_in(&review->view, &review->from_view, change, false);
    change->base = version_in(&review->from_view, &review->view, change, true);
    change->before = change->base;
    return judge(change, BOX_BASE_KNOWN, true, err);
}

static int list_between(struct review *review, struct box *from_box, struct error *err)
{
    if (box_view_open(from_box, review->from, BOX_WORKSPACE, &review->from_view, err) < 0)
        return -1;
    for (size_t i = 0; i < review->view.count; i++)
        if (add_between(review, review->view.entries[i].path, err) < 0)
            return -1;
    for (size_t i = 0; i < review->from_view.count; i++) {
        const char *path = review->from_view.entries[i].path;
        if (!box_view_find(&review->view, path) && add_between(review, path, err) < 0)
            return -1;
    }
    return 0;
}

static void set_special_apart(struct review *review)
{
    size_t kept = 0;
    for (size_t i = 0; i < review->count; i++) {
        struct review_change *change = &review->changes[i];
        if (change->after.node.type != BOX_SPECIAL || change->unchanged) {
            review->changes[kept++] = *change;
            continue;
        }
        strv_add(&review->skipped, change->path);
        free_change(change);
    }
    review->count = kept;
}

int review_list(struct box *box, struct box *from_box, int from, int to, struct review *out,
                struct error *err)
{
    if (review_start(box_workspace(box)->root, out, err) < 0)
        return -1;
    out->box = box;
    out->from = from;
    out->to = to;
    if (box_view_open(box, to, BOX_WORKSPACE, &out->view, err) < 0 ||
        (from == REVIEW_HOST ? list_against_host(out, err)
                             : list_between(out, from_box ? from_box : box, err)) < 0)
        return -1;
    set_special_apart(out);
    return review_finish(out, err);
}

void review_close(struct review *review)
{
    for (size_t i = 0; i < review->count; i++)
        free_change(&review->changes[i]);
    free(review->changes);
    strv_free(&review->unchanged);
    strv_free(&review->skipped);
    strv_free(&review->paths);
    strv_free(&review->globs);
    strv_free(&review->excluded);
    strv_free(&review->strings);
    box_view_close(&review->view);
    box_view_close(&review->from_view);
    fd_close(&review->root);
    *review = (struct review)REVIEW_INIT;
}
