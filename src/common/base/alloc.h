/* Allocation that cannot fail, and scope-bound cleanup. Running out of memory ends the process with
 * status 125; every stored format is written so that this loses nothing. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(text, first) __attribute__((format(printf, text, first)))
#define CLEANUP(function) __attribute__((cleanup(function)))

/* `AUTO_FREE char *name = NULL;` is freed when it goes out of scope. */
#define AUTO_FREE CLEANUP(alloc_free_pointer)

/* Yields a pointer and leaves NULL in its place, to move it out of a cleanup scope. */
#define TAKE(pointer)                                                                              \
    __extension__({                                                                                \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

/* Appends one zeroed element to a heap array and yields its address. The capacity follows from
 * `count`, so the array must only ever be grown this way. */
#define PUSH(items, count)                                                                         \
    ((items) = alloc_grow((items), (count), sizeof(*(items))), &(items)[(count)++])

/* Points `item` at each element in turn. An empty array may be NULL, to which not even 0 may be
 * added. */
#define FOR_EACH(item, items, count)                                                               \
    for (__typeof__(*(items)) *item = (items); (count) > 0 && item < (items) + (count); item++)

void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrdup_or_null(const char *text);
char *xstrndup(const char *text, size_t len) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));
char *xvasprintf(const char *format, va_list args) PRINTF(1, 0) __attribute__((returns_nonnull));

/* For when a library reports that it has no memory. */
void alloc_exhausted(void) __attribute__((noreturn));

void *alloc_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

static inline void alloc_free_pointer(void *pointer)
{
    free(*(void **)pointer);
}
