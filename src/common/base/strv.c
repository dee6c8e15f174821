#include "common/base/strv.h"

#include "common/base/buf.h"

#include <string.h>

void strv_add_owned(struct strv *list, char *text)
{
    if (list->len + 2 > list->cap) {
        list->cap = list->cap ? list->cap * 2 : 8;
        list->items = xreallocarray(list->items, list->cap, sizeof(char *));
    }
    list->items[list->len++] = text;
    list->items[list->len] = NULL;
}

void strv_add(struct strv *list, const char *text)
{
    strv_add_owned(list, xstrdup(text));
}

void strv_add_unique(struct strv *list, const char *text)
{
    if (!strv_contains(list, text))
        strv_add(list, text);
}

void strv_printf(struct strv *list, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    strv_add_owned(list, xvasprintf(format, args));
    va_end(args);
}

void strv_extend(struct strv *list, const struct strv *more)
{
    for (size_t i = 0; i < more->len; i++)
        strv_add(list, more->items[i]);
}

void strv_add_all(struct strv *list, const char *const *array)
{
    for (; *array; array++)
        strv_add(list, *array);
}

void strv_split(struct strv *list, const char *text, size_t len, char separator)
{
    for (size_t at = 0; at < len;) {
        const char *end = memchr(text + at, separator, len - at);
        size_t piece = end ? (size_t)(end - text) - at : len - at;
        if (piece)
            strv_add_owned(list, xstrndup(text + at, piece));
        at += piece + 1;
    }
}

void strv_remove(struct strv *list, size_t index)
{
    free(list->items[index]);
    memmove(&list->items[index], &list->items[index + 1], (list->len - index) * sizeof(char *));
    list->len--;
}

bool strv_contains(const struct strv *list, const char *text)
{
    for (size_t i = 0; i < list->len; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort(struct strv *list)
{
    if (list->len)
        qsort(list->items, list->len, sizeof(char *), compare);
}

char *strv_join(const struct strv *list, const char *separator)
{
    struct buf out = {0};
    for (size_t i = 0; i < list->len; i++) {
        if (i)
            buf_add_str(&out, separator);
        buf_add_str(&out, list->items[i]);
    }
    return buf_take(&out);
}

void strv_free(struct strv *list)
{
    for (size_t i = 0; i < list->len; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){0};
}
