/* Snapshots: recording, naming and finding them, and moving the head. */
#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/box/access.h"
#include "host/box/internal.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

enum { LONGEST_NAME = 100, LONGEST_LABEL = 200 };

int box_check_name(const char *what, const char *name, struct error *err)
{
    bool good = *name && *name != '.' && *name != '-' && strlen(name) <= LONGEST_NAME;
    for (const char *at = name; *at; at++)
        good = good && (isalnum((unsigned char)*at) || strchr("._-+@", *at));
    if (good)
        return 0;
    error_usage(err, "'%s' cannot be the name of a %s", name, what);
    return error_hint(err, "use up to %d letters, digits and ._-+@, not starting with . or -",
                      LONGEST_NAME);
}

static int no_such_snapshot(const struct box *box, const char *name, struct error *err)
{
    if (err && err->code != ENOENT)
        return -1;
    error_set(err, "box '%s' has no snapshot '%s'", box->name, name);
    return error_hint(err, "'cordon log' lists them");
}

int box_state_at(struct box *box, int snapshot, struct box_state *out, struct error *err)
{
    if (snapshot == BOX_PRESENT || snapshot == box->state.head) {
        *out = box_state_copy(&box->state);
    } else if (snapshot == BOX_BASE) {
        *out = (struct box_state){.top = xstrdup(box->state.top), .boot = xstrdup(box->boot)};
    } else if (box_journal_snapshot(box->fd, snapshot, out, err) < 0) {
        AUTO_FREE char *number = xasprintf("%d", snapshot);
        return no_such_snapshot(box, number, err);
    }
    return 0;
}

int box_record(struct box *box, cJSON *facts, struct box_state *next, bool durable,
               struct error *err)
{
    free(next->boot);
    next->boot = xstrdup(box->boot);
    if (box_journal_append(box->fd, facts, next, durable, err) < 0)
        return error_wrap(err, "box '%s'", box->name);
    box_state_free(&box->state);
    box->state = *next;
    *next = (struct box_state){0};
    return 0;
}

static void add_tally(cJSON *facts, const struct box_tally *tally)
{
    json_add_int(facts, "added", (int64_t)tally->added);
    json_add_int(facts, "modified", (int64_t)tally->modified);
    json_add_int(facts, "deleted", (int64_t)tally->deleted);
    cJSON *paths = json_add(facts, "paths", cJSON_CreateArray());
    for (size_t i = 0; i < tally->paths.len; i++)
        if (strlen(tally->paths.items[i]) <= LONGEST_LABEL)
            json_add_path(paths, NULL, tally->paths.items[i]);
}

int box_record_snapshot(struct box *box, struct box_state *next, const struct box_step *step,
                        const struct box_tally *tally, bool durable, struct error *err)
{
    next->head = next->last = box->state.last + 1;
    if (!next->live)
        next->mounted = next->head;
    AUTO_JSON *facts = cJSON_CreateObject();
    json_add_int(facts, "snapshot", next->head);
    json_add_int(facts, "parent", box->state.head);
    json_add_int(facts, "time", clock_wall_ns() / 1000000000);
    json_add_string(facts, "kind", step->kind ? step->kind : "command");
    const char *label = step->label ? step->label : "";
    json_add_bytes(facts, "label", label, text_utf8_cut(label, strlen(label), LONGEST_LABEL));
    if (step->group)
        json_add_string(facts, "group", step->group);
    if (tally)
        add_tally(facts, tally);
    return box_record(box, facts, next, durable, err);
}

static bool is_number(const char *name)
{
    return *name && !name[strspn(name, "0123456789")];
}

int box_find_snapshot(struct box *box, const char *name, int *id, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_STATE state = {0};
    int64_t number = BOX_BASE;
    if (box_lock_journal(box, &lock, err) < 0)
        return -1;
    if (streq(name, "base") || units_parse_int(name, 0, INT_MAX, &number, NULL) == 0) {
        if (box_state_at(box, (int)number, &state, err) < 0)
            return -1;
    } else if (box_journal_name(box->fd, name, &state, err) < 0) {
        return no_such_snapshot(box, name, err);
    }
    *id = state.head;
    return 0;
}

/* A name is all that keeps an old snapshot from `gc --older-than`, so one is never moved silently.
 */
static int check_snapshot_name(struct box *box, const char *name, struct error *err)
{
    if (box_check_name("snapshot", name, err) < 0)
        return -1;
    if (is_number(name) || streq(name, "base"))
        return error_usage(err, "'%s' cannot be given as a name: it already means a snapshot",
                           name);
    AUTO_BOX_STATE named = {0};
    if (box_journal_name(box->fd, name, &named, NULL) < 0 || named.head == box->state.head)
        return 0;
    error_set(err, "'%s' already names snapshot %d", name, named.head);
    return error_hint(err, "choose another name");
}

int box_snapshot(struct box *box, const char *name, int *id, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_RUN run = {0};
    if (box_lock_journal(box, &lock, err) < 0)
        return -1;
    if (box_run_read(box, &run)) {
        const struct box_step step = {"snapshot", run.label, run.group};
        if (box_live_snapshot(box, &run, &step, err) < 0)
            return -1;
    }
    if (name) {
        AUTO_JSON *facts = cJSON_CreateObject();
        AUTO_BOX_STATE next = box_state_copy(&box->state);
        json_add_string(facts, "name", name);
        if (check_snapshot_name(box, name, err) < 0 ||
            box_record(box, facts, &next, false, err) < 0)
            return -1;
    }
    *id = box->state.head;
    return 0;
}

int box_rollback(struct box *box, int snapshot, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_STATE target = {0};
    if (box_lock_journal(box, &lock, err) < 0 || box_state_at(box, snapshot, &target, err) < 0 ||
        (!streq(target.boot, box->boot) && box_check_layers(box, &target, err) < 0))
        return -1;
    if (target.head == box->state.head)
        return 0;
    AUTO_JSON *facts = cJSON_CreateObject();
    AUTO_BOX_STATE next = box_state_copy(&box->state);
    json_add_int(facts, "left", box->state.head);
    json_add_int(facts, "time", clock_wall_ns() / 1000000000);
    box_state_take_content(&next, &target);
    next.head = next.mounted = target.head;
    return box_record(box, facts, &next, false, err);
}

int box_adopt(struct box *box, struct box *other, const struct box_step *step, struct error *err)
{
    AUTO_BOX_LOCK other_lock = {0};
    AUTO_BOX_LOCK lock = {0};
    if (box_lock_journal(other, &other_lock, err) < 0 || box_lock_journal(box, &lock, err) < 0)
        return -1;
    AUTO_BOX_STATE next = box_state_copy(&box->state);
    box_state_take_content(&next, &other->state);
    return box_record_snapshot(box, &next, step, NULL, false, err);
}

const char *box_note(const struct box *box)
{
    return box->state.note;
}

int box_set_note(struct box *box, const char *note, struct error *err)
{
    AUTO_BOX_LOCK lock = {0};
    if (box_lock_journal(box, &lock, err) < 0)
        return -1;
    AUTO_JSON *facts = cJSON_CreateObject();
    AUTO_BOX_STATE next = box_state_copy(&box->state);
    free(next.note);
    next.note = xstrdup(note);
    return box_record(box, facts, &next, false, err);
}

bool box_has_path(const struct box *box, const char *volume, const char *path)
{
    AUTO_FREE char *key = box_volume_key(volume);
    const struct strv *ids = box_state_layers(&box->state, key);
    for (size_t i = 0; i < ids->len; i++) {
        AUTO_FD tree = box_layer_open_tree(box->store.layers_fd, ids->items[i], key);
        AUTO_FD found = tree < 0 ? -1 : box_access_open(tree, path, O_PATH);
        if (found >= 0)
            return true;
    }
    return false;
}
