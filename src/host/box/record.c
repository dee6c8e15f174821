/* Reading states from the journal, and recording new ones. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "host/box/internal.h"

#include <ctype.h>
#include <errno.h>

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

int box_no_such_snapshot(const struct box *box, const char *name, struct error *err)
{
    if (err && err->code != ENOENT)
        return -1;
    error_code(err, ENOENT, "box '%s' has no snapshot '%s'", box->name, name);
    return error_hint(err, "'cordon log' lists them");
}

int box_state_at(struct box *box, int snapshot, struct box_state *out, struct error *err)
{
    if (snapshot == BOX_PRESENT || snapshot == box->state.head) {
        *out = box_state_copy(&box->state);
    } else if (snapshot == BOX_BASE) {
        *out = (struct box_state){.upper = xstrdup(box->state.upper), .boot = xstrdup(box->boot)};
    } else if (box_journal_snapshot(box->fd, snapshot, out, err) < 0) {
        AUTO_FREE char *number = xasprintf("%d", snapshot);
        return box_no_such_snapshot(box, number, err);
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
