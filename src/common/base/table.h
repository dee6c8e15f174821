/* A hash table from strings to pointers. It starts as {0} and copies its keys; the values stay the
 * caller's. */
#pragma once

#include "common/base/alloc.h"

#include <stdint.h>

struct table_slot {
    char *key; /* NULL in an empty slot */
    void *value;
    uint64_t hash;
};

/* To visit every entry, in no useful order, go through `slots` up to `cap`. */
struct table {
    struct table_slot *slots;
    size_t len;
    size_t cap;
};

#define AUTO_TABLE CLEANUP(table_free) struct table

/* Finds the key, adding it with a NULL value if need be. The slot is valid until the next addition;
 * its `key` for as long as the table. */
struct table_slot *table_slot(struct table *table, const char *key, size_t key_len);
/* NULL if the key is absent. */
struct table_slot *table_find(const struct table *table, const char *key, size_t key_len);

void table_put(struct table *table, const char *key, void *value);
void *table_get(const struct table *table, const char *key);
bool table_has(const struct table *table, const char *key);
void table_free(struct table *table);

/* 64-bit FNV-1a. Stored names depend on its values. It does not resist a chosen collision. */
uint64_t hash_bytes(const void *bytes, size_t len);
