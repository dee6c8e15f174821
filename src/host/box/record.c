/* Reading states from the journal, and recording new ones. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "host/box/internal.h"
#include "host/box/layers/repair.h"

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

int box_flush_layers(const struct box *box, const struct box_state *state, struct error *err)
{
    const char *const volumes[] = {BOX_WORKSPACE, box->workspace.common_dir};
    for (size_t i = 0; i < ARRAY_LEN(volumes) && volumes[i]; i++) {
        AUTO_FREE char *key = box_volume_key(volumes[i]);
        const struct strv *ids = box_state_layers(state, key);
        for (size_t j = 0; j < ids->len; j++)
            if (box_layer_flush(box->store.layers_fd, ids->items[j], key, err) < 0)
                return error_wrap(err, "box '%s'", box->name);
    }
    return state->rebased ? box_bases_flush(box->store.layers_fd, state->rebased, err) : 0;
}

int box_check_layers(const struct box *box, struct box_state *state, struct error *err)
{
    for (size_t i = 0; i < state->stack_count; i++) {
        const struct box_stack *stack = &state->stacks[i];
        bool is_workspace = streq(stack->key, BOX_WORKSPACE_KEY);
        for (size_t j = 0; j < stack->layers.len; j++) {
            /* If the index is lost, a start at 0 makes every base unknown. */
            const struct box_scan scan = {
                .layers_fd = box->store.layers_fd,
                .id = stack->layers.items[j],
                .key = stack->key,
                .lowers = &(struct strv){stack->layers.items, j, 0},
                .source = is_workspace ? box->workspace.root : NULL,
                .hidden = &(struct strv){0},
                .records_bases = is_workspace,
                .was_cut_short = true,
                .is_live = true,
            };
            int is_torn = box_layer_repair(&scan, err);
            if (is_torn < 0)
                return error_wrap(err, "cannot check box '%s' after a restart", box->name);
            state->torn = state->torn || is_torn;
        }
    }
    return 0;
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
    } else if (!streq(out->boot, box->boot)) {
        return box_check_layers(box, out, err);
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
