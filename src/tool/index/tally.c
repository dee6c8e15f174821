#include "tool/index/tally.h"

/* Most look-ups are for absent hashes, and a sparse table answers those at the first slot. */
enum { FIRST_CAP = 1024, SLOTS_PER_ENTRY = 4 };

uint32_t *index_tally_at(struct index_tally *tally, uint32_t hash)
{
    if (tally->len * SLOTS_PER_ENTRY >= tally->cap) {
        struct index_tally old = *tally;
        tally->cap = old.cap ? old.cap * 2 : FIRST_CAP;
        tally->slots = xcalloc(tally->cap, sizeof(*tally->slots));
        for (size_t i = 0; i < old.cap; i++)
            if (old.slots[i].hash)
                *index_tally_probe(tally, old.slots[i].hash) = old.slots[i];
        free(old.slots);
    }
    struct index_count *slot = index_tally_probe(tally, hash);
    tally->len += !slot->hash;
    slot->hash = hash;
    return &slot->value;
}

void index_tally_free(struct index_tally *tally)
{
    free(tally->slots);
    *tally = (struct index_tally){0};
}
