#include "common/base/table.h"

#include <string.h>

uint64_t hash_bytes(const void *bytes, size_t len)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < len; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

static struct table_slot *probe(const struct table *table, const char *key, size_t key_len,
                                uint64_t hash)
{
    for (size_t at = (size_t)(hash ^ (hash >> 32));; at++) {
        struct table_slot *slot = &table->slots[at & (table->cap - 1)];
        if (!slot->key)
            return slot;
        if (slot->hash == hash && strncmp(slot->key, key, key_len) == 0 &&
            strlen(slot->key) == key_len)
            return slot;
    }
}

static void grow(struct table *table)
{
    struct table old = *table;
    table->cap = old.cap ? old.cap * 2 : 16;
    table->slots = xcalloc(table->cap, sizeof(*table->slots));
    for (size_t i = 0; i < old.cap; i++) {
        const struct table_slot *slot = &old.slots[i];
        if (slot->key)
            *probe(table, slot->key, strlen(slot->key), slot->hash) = *slot;
    }
    free(old.slots);
}

struct table_slot *table_slot(struct table *table, const char *key, size_t key_len)
{
    if (table->len * 2 >= table->cap)
        grow(table);
    uint64_t hash = hash_bytes(key, key_len);
    struct table_slot *slot = probe(table, key, key_len, hash);
    if (!slot->key) {
        *slot = (struct table_slot){.key = xstrndup(key, key_len), .hash = hash};
        table->len++;
    }
    return slot;
}

struct table_slot *table_find(const struct table *table, const char *key, size_t key_len)
{
    if (!table->len)
        return NULL;
    struct table_slot *slot = probe(table, key, key_len, hash_bytes(key, key_len));
    return slot->key ? slot : NULL;
}

void table_put(struct table *table, const char *key, void *value)
{
    table_slot(table, key, strlen(key))->value = value;
}

void *table_get(const struct table *table, const char *key)
{
    const struct table_slot *slot = table_find(table, key, strlen(key));
    return slot ? slot->value : NULL;
}

bool table_has(const struct table *table, const char *key)
{
    return table_find(table, key, strlen(key)) != NULL;
}

void table_free(struct table *table)
{
    for (size_t i = 0; i < table->cap; i++)
        free(table->slots[i].key);
    free(table->slots);
    *table = (struct table){0};
}
