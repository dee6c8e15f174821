/* A list of strings that owns them. It starts as {0}; once it has an item, `items` ends in NULL and
 * can serve as an argv. */
#pragma once

#include "common/base/alloc.h"

struct strv {
    char **items;
    size_t len;
    size_t cap;
};

#define AUTO_STRV CLEANUP(strv_free) struct strv

void strv_add(struct strv *list, const char *text);
void strv_add_owned(struct strv *list, char *text);
void strv_add_unique(struct strv *list, const char *text);
void strv_printf(struct strv *list, const char *format, ...) PRINTF(2, 3);
void strv_extend(struct strv *list, const struct strv *more);
/* Adds each string of an array that ends in NULL. */
void strv_add_all(struct strv *list, const char *const *array);
/* Adds the non-empty pieces of `len` bytes of text; the separator may be NUL. */
void strv_split(struct strv *list, const char *text, size_t len, char separator);

void strv_remove(struct strv *list, size_t index);
bool strv_contains(const struct strv *list, const char *text);
/* Sorts by bytes. */
void strv_sort(struct strv *list);
/* The caller frees the result. */
char *strv_join(const struct strv *list, const char *separator);
void strv_free(struct strv *list);
