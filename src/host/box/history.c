#include "host/box/history.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "host/box/internal.h"
#include "host/box/layers/usage.h"

#include <limits.h>
#include <sys/param.h>

/* Earlier versions of large files may take a multiple of the present ones' space, within bounds;
 * but never less than those take. */
enum { ALLOWANCE_FACTOR = 3, LEAST_ALLOWANCE = 16 << 20, MOST_ALLOWANCE = 48 << 20 };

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
        .line = line,
    };
}

static int read_locked(struct box *box, struct box_history *out, struct error *err)
{
    AUTO_BUF text = {0};
    if (box_journal_read(box->fd, &text, err) < 0)
        return -1;
    struct box_history history = {.head = box->state.head, .lines = box_journal_parse(&text)};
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

/* Returns how many snapshots are gone. The earlier states that they held are a way back from a
 * power cut, so the head is flushed first. */
static int forget(struct box *box, const struct box_history *history, const bool *kept,
                  struct error *err)
{
    int dropped = 0;
    for (size_t i = 0; i < history->count; i++)
        dropped += !kept[i];
    if (!dropped)
        return 0;
    AUTO_BUF text = {0};
    cJSON *line = NULL;
    cJSON_ArrayForEach(line, history->lines)
        add_kept_line(history, kept, line, box->state.upper, &text);
    if (box_flush_layers(box, &box->state, err) < 0)
        return -1;
    if (fs_replace_file(box->fd, "journal", text.data, text.len, 0600, true, err) < 0)
        return error_wrap(err, "box '%s'", box->name);
    return dropped;
}

int box_history_prune(struct box *box, int64_t before, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_HISTORY history = {0};
    if (box_lock_journal(box, &lock, err) < 0 || read_locked(box, &history, err) < 0)
        return -1;
    AUTO_FREE bool *kept = choose_kept(&history, before);
    return forget(box, &history, kept, err);
}

static void keep(const struct box_history *history, int id, bool *kept)
{
    const struct box_snapshot *snapshot = find(history, id);
    if (snapshot)
        kept[snapshot - history->snapshots] = true;
}

/* Resuming the latest task needs the states before it, after its set-up, and at its end. */
static void keep_task(const struct box_history *history, bool *kept)
{
    const struct box_snapshot *first = NULL;
    for (size_t i = history->count; i-- > 0;) {
        const struct box_snapshot *snapshot = &history->snapshots[i];
        if (!is_kind(snapshot, "agent") || !snapshot->step.group ||
            (first && !streq(first->step.group, snapshot->step.group)))
            continue;
        kept[i] = kept[i] || !first || streq(snapshot->step.label, "set-up");
        first = snapshot;
    }
    if (first) {
        keep(history, first->id, kept);
        keep(history, first->parent, kept);
    }
}

static int add_cost(struct box_usage_map *map, const cJSON *line, bool keeps, struct box_cost *cost,
                    struct error *err)
{
    AUTO_BOX_STATE state = {0};
    if (box_state_parse(line, &state, err) < 0)
        return -1;
    for (size_t i = 0; i < state.stack_count; i++)
        if (box_usage_add(map, state.stacks[i].key, &state.stacks[i].layers, keeps, cost, err) < 0)
            return -1;
    return 0;
}

/* Keeps, newest first, each snapshot whose large files still fit in the allowance. */
static int keep_affordable(const struct box *box, const struct box_history *history, bool *kept,
                           struct error *err)
{
    AUTO_BOX_USAGE_MAP map = {box->store.layers_fd, BOX_LARGE_FILE};
    struct box_cost present = {0}, named = {0}, earlier = {0};
    const struct box_snapshot *head = find(history, history->head);
    if (head && head->line && add_cost(&map, head->line, true, &present, err) < 0)
        return -1;
    for (size_t i = 1; i < history->count; i++) {
        const struct box_snapshot *snapshot = &history->snapshots[i];
        if (kept[i] &&
            add_cost(&map, snapshot->line, true, snapshot->names.len ? &named : &earlier, err) < 0)
            return -1;
    }
    uint64_t allowance = MAX(MIN(ALLOWANCE_FACTOR * present.files, MOST_ALLOWANCE),
                             MAX(present.files, LEAST_ALLOWANCE));
    for (size_t i = history->count; i-- > 1;) {
        struct box_cost more = {0};
        if (add_cost(&map, history->snapshots[i].line, false, &more, err) < 0)
            return -1;
        uint64_t added = more.files + more.bases;
        kept[i] = kept[i] || !added || earlier.files + earlier.bases + added <= allowance;
        if (kept[i] && add_cost(&map, history->snapshots[i].line, true, &earlier, err) < 0)
            return -1;
    }
    return 0;
}

int box_history_thin(struct box *box, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_HISTORY history = {0};
    if (box_lock_journal(box, &lock, err) < 0 || read_locked(box, &history, err) < 0)
        return -1;
    AUTO_FREE bool *kept = xcalloc(history.count, sizeof(*kept));
    for (size_t i = 0; i < history.count; i++)
        kept[i] = i == 0 || history.snapshots[i].names.len;
    const struct box_snapshot *undone = NULL;
    keep(&history, history.head, kept);
    keep(&history, box->state.mounted, kept);
    keep(&history, box_history_undo(&history, &undone), kept);
    keep_task(&history, kept);
    return keep_affordable(box, &history, kept, err) < 0 ? -1 : forget(box, &history, kept, err);
}
