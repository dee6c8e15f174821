#include "host/box/history.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "host/box/internal.h"

#include <limits.h>

static int get_id(const cJSON *line, const char *key)
{
    int64_t id = json_get_int(line, key, -1);
    return id < 0 || id > INT_MAX ? -1 : (int)id;
}

static int compare_with_id(const void *id, const void *snapshot)
{
    return *(const int *)id - ((const struct box_snapshot *)snapshot)->id;
}

static struct box_snapshot *find(const struct box_history *history, int id)
{
    return id < 0 ? NULL
                  : bsearch(&id, history->snapshots, history->count, sizeof(*history->snapshots),
                            compare_with_id);
}

const struct box_snapshot *box_history_find(const struct box_history *history, int id)
{
    return find(history, id);
}

static void add_snapshot(struct box_history *history, const cJSON *line)
{
    const char *kind = json_get_string(line, "kind"), *label = json_get_string(line, "label");
    int parent = get_id(line, "parent");
    if (!find(history, parent))
        parent = BOX_BASE;
    *PUSH(history->snapshots, history->count) = (struct box_snapshot){
        .id = get_id(line, "snapshot"),
        .parent = parent,
        .time = json_get_int(line, "time", 0),
        .step = {kind ? kind : "", label ? label : "", json_get_string(line, "group")},
        .is_live = json_get(line, "live"),
        .follows_gap = json_get_bool(line, "gap", false),
        .added = json_get_int(line, "added", 0),
        .modified = json_get_int(line, "modified", 0),
        .deleted = json_get_int(line, "deleted", 0),
        .paths = json_get(line, "paths"),
    };
}

static int read_locked(struct box *box, struct box_history *out, struct error *err)
{
    struct box_history history = {.head = box->state.head};
    if (box_journal_lines(box->fd, &history.lines, err) < 0)
        return -1;
    *PUSH(history.snapshots, history.count) = (struct box_snapshot){
        .parent = -1,
        .time = json_get_int(history.lines->child, "time", 0),
        .step = {"base", "", NULL},
    };
    const cJSON *line = NULL;
    cJSON_ArrayForEach(line, history.lines) {
        const char *name = json_get_string(line, "name");
        struct box_snapshot *named = name ? find(&history, get_id(line, "head")) : NULL;
        if (named)
            strv_add_unique(&named->names, name);
        else if (get_id(line, "snapshot") > history.snapshots[history.count - 1].id)
            add_snapshot(&history, line);
    }
    *out = history;
    return 0;
}

int box_history_read(struct box *box, struct box_history *out, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    return box_lock_journal(box, &lock, err) < 0 ? -1 : read_locked(box, out, err);
}

static bool is_kind(const struct box_snapshot *snapshot, const char *kind)
{
    return streq(snapshot->step.kind, kind);
}

int box_history_undo(const struct box_history *history, const struct box_snapshot **undone)
{
    const struct box_snapshot *at = find(history, history->head);
    while (at && is_kind(at, "sync"))
        at = at->follows_gap ? NULL : find(history, at->parent);
    if (!at || at->id == BOX_BASE)
        return -1;
    *undone = at;
    const char *group = at->step.group;
    for (const struct box_snapshot *above = at; group && above->id != BOX_BASE;) {
        above = find(history, above->parent);
        if (above->step.group && streq(above->step.group, group))
            at = above;
        else if (!is_kind(above, "sync"))
            break;
    }
    return at->follows_gap ? -1 : at->parent;
}

void box_history_free(struct box_history *history)
{
    for (size_t i = 0; i < history->count; i++)
        strv_free(&history->snapshots[i].names);
    free(history->snapshots);
    json_free(&history->lines);
    *history = (struct box_history){0};
}

static bool *choose_kept(const struct box_history *history, int64_t before)
{
    bool *kept = xcalloc(history->count, sizeof(*kept));
    int applies = 0;
    for (size_t i = history->count; i-- > 0;) {
        const struct box_snapshot *snapshot = &history->snapshots[i];
        if (is_kind(snapshot, "apply") && applies++ < BOX_KEPT_APPLIES)
            kept[i] = kept[find(history, snapshot->parent) - history->snapshots] = true;
        kept[i] = kept[i] || snapshot->id == BOX_BASE || snapshot->id == history->head ||
                  snapshot->names.len || snapshot->time >= before;
    }
    return kept;
}

/* Names and moves of the head hold a snapshot's layers too, so they go with it. */
static void add_kept_line(const struct box_history *history, const bool *kept, cJSON *line,
                          const char *upper, struct buf *text)
{
    const struct box_snapshot *snapshot = find(history, get_id(line, "head"));
    if (!snapshot || !kept[snapshot - history->snapshots])
        return;
    if (json_get(line, "parent") && snapshot->id != BOX_BASE) {
        int parent = snapshot->parent;
        do
            snapshot = find(history, snapshot->parent);
        while (!kept[snapshot - history->snapshots]);
        cJSON_ReplaceItemInObjectCaseSensitive(line, "parent", cJSON_CreateNumber(snapshot->id));
        if (snapshot->id != parent && !json_get(line, "gap"))
            json_add_bool(line, "gap", true);
    }
    /* What was the upper layer then may since have become a layer of a snapshot that goes. */
    cJSON_ReplaceItemInObjectCaseSensitive(line, "top", cJSON_CreateString(upper));
    json_print(text, line);
    buf_add_char(text, '\n');
}

int box_history_prune(struct box *box, int64_t before, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_HISTORY history = {0};
    if (box_lock_journal(box, &lock, err) < 0 || read_locked(box, &history, err) < 0)
        return -1;
    AUTO_FREE bool *kept = choose_kept(&history, before);
    int dropped = 0;
    for (size_t i = 0; i < history.count; i++)
        dropped += !kept[i];
    if (!dropped)
        return 0;
    AUTO_BUF text = {0};
    cJSON *line = NULL;
    cJSON_ArrayForEach(line, history.lines)
        add_kept_line(&history, kept, line, box->state.upper, &text);
    if (fs_replace_file(box->fd, "journal", text.data, text.len, 0600, true, err) < 0)
        return error_wrap(err, "box '%s'", box->name);
    return dropped;
}
