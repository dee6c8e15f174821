/* The life of the merge bases that come while a jail runs: from the upper layer's log, to one that
 * a sealed state names, and into the layers before the next mount. */
#include "common/base/fs.h"
#include "common/base/text.h"
#include "host/box/internal.h"
#include "host/box/view.h"

int box_rebased_of_state(const struct box *box, const struct box_state *state,
                         struct box_bases *out, struct error *err)
{
    if (state->rebased &&
        box_bases_read(box->store.layers_fd, state->rebased, state->rebased_size, out, err) < 0)
        return -1;
    /* That says something of one upper layer alone. */
    FOR_EACH(slot, out->paths.slots, out->paths.cap) {
        struct box_base *base = slot->value;
        if (base && base->node.type == BOX_FOLDER)
            base->is_common = false;
    }
    return 0;
}

int box_rebased_of_upper(const struct box *box, struct box_bases *out, struct error *err)
{
    int found = box_bases_read(box->store.layers_fd, box->state.upper, BOX_BASES_WHOLE, out, err);
    return found ? found : box_rebased_of_state(box, &box->state, out, err);
}

static bool is_same_base(const struct box_base *a, const struct box_base *b)
{
    return a->state == b->state && a->node.type == b->node.type && a->node.mode == b->node.mode &&
           a->inode == b->inode && a->ctime_ns == b->ctime_ns;
}

int box_rebased_keep(const struct box *box, const struct box_bases *bases, struct table *spent,
                     struct box_state *state, struct error *err)
{
    const struct strv *ids = box_state_layers(state, BOX_WORKSPACE_KEY);
    AUTO_VIEW view = {0};
    size_t kept = 0;
    FOR_EACH(slot, bases->paths.slots, bases->paths.cap) {
        const struct box_base *base = slot->value;
        if (!base || table_has(spent, slot->key))
            continue;
        if (!view.layers && box_view_of_layers(box->store.layers_fd, BOX_WORKSPACE_KEY, ids, 0,
                                               ids->len, &view, err) < 0)
            return -1;
        const struct box_entry *entry = box_view_find(&view, slot->key);
        if (entry ? base->is_common || !is_same_base(base, &entry->base)
                  : base->node.type && box_view_covers(&view, slot->key))
            kept++;
        else
            table_put(spent, slot->key, NULL);
    }
    AUTO_FREE char *id = kept ? fs_random_name(BOX_ID_DIGITS) : NULL;
    AUTO_BOX_BASES own = BOX_BASES_NONE;
    if (id && box_bases_create(box->store.layers_fd, id, bases, spent, &own, err) < 0)
        return -1;
    free(state->rebased);
    state->rebased = TAKE(id);
    state->rebased_size = own.size;
    return 0;
}

int box_settle(struct box *box, struct error *err)
{
    if (!box->state.rebased)
        return 0;
    AUTO_BOX_BASES bases = BOX_BASES_NONE;
    AUTO_VIEW view = {0};
    AUTO_STRV paths = {0};
    AUTO_STRV rebased = {0};
    AUTO_FREE struct box_entry *kept = NULL;
    size_t kept_count = 0;
    if (box_view_open(box, box->state.head, BOX_WORKSPACE, &view, err) < 0 ||
        box_rebased_of_state(box, &box->state, &bases, err) < 0)
        return -1;
    FOR_EACH(entry, view.entries, view.count) {
        if (!box_bases_find(&bases, entry->path))
            continue;
        bool is_unchanged = (entry->base.is_common || entry->now.type == BOX_FOLDER) &&
                            entry->now.mode == entry->base.node.mode &&
                            box_view_same_as_base(&view, entry, NULL) == 1;
        /* The layers may lack a deletion, so that is written whole. */
        strv_add(is_unchanged || entry->layer == BOX_NO_LAYER ? &paths : &rebased, entry->path);
        if (!is_unchanged)
            *PUSH(kept, kept_count) = *entry;
    }
    const struct box_step step = {"sync", "let go of what the host has too", NULL};
    return box_rewrite_and_rebase(box, BOX_WORKSPACE,
                                  &(struct box_view){kept, kept_count, view.layers}, &paths,
                                  &rebased, &step, err);
}
