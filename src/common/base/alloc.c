#include "common/base/alloc.h"

#include "common/base/error.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

void alloc_exhausted(void)
{
    fputs("cordon: out of memory\n", stderr);
    _exit(EXIT_CORDON_FAILED);
}

static void *checked(void *memory)
{
    if (!memory)
        alloc_exhausted();
    return memory;
}

void *xmalloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size ? size : 1));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrdup_or_null(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

char *xstrndup(const char *text, size_t len)
{
    return checked(strndup(text, len));
}

char *xvasprintf(const char *format, va_list args)
{
    char *text = NULL;
    return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    return text;
}

void *alloc_grow(void *items, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0;
    if (full)
        items = xreallocarray(items, count ? count * 2 : 1, size);
    memset((char *)items + count * size, 0, size);
    return items;
}
