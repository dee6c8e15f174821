#include "agent/tools/picture.h"

#include "common/base/text.h"

#include <fnmatch.h>

#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="

/* Anthropic's limit is the lowest. */
enum { MAX_BASE64 = 5 << 20 };

/* Each format's first bytes, as they stand in base64. */
static const struct {
    const char *start;
    const char *type;
} FORMATS[] = {
    {"iVBORw0KGg*", "image/png"},
    {"/9j/*", "image/jpeg"},
    {"R0lGOD*", "image/gif"},
    {"UklGR??????XRUJQ*", "image/webp"},
};

static const char *type_of(const char *base64)
{
    AUTO_FREE char *start = xstrndup(base64, strnlen(base64, 32));
    for (size_t i = 0; i < ARRAY_LEN(FORMATS); i++)
        if (fnmatch(FORMATS[i].start, start, 0) == 0)
            return FORMATS[i].type;
    return NULL;
}

bool picture_take(const char *base64, struct picture *out)
{
    size_t len = strspn(base64, BASE64);
    if (base64[len] || len > MAX_BASE64 || !type_of(base64))
        return false;
    *out = (struct picture){type_of(base64), xstrdup(base64)};
    return true;
}

int picture_read(const struct runner *runner, const char *path, struct picture *out,
                 struct buf *problem, struct error *err)
{
    AUTO_BUF text = {0};
    const struct runner_script script = {
        .text = "[ -f \"$1\" ] && head -c 4000000 <\"$1\" | base64 | tr -d '\\n'",
        .arguments = (const char *const[]){path, NULL},
        .output = &text,
        .max = MAX_BASE64 + 1,
    };
    if (runner_script(runner, &script, err) < 0)
        return -1;
    if (!picture_take(buf_str(&text), out) && type_of(buf_str(&text)))
        buf_add_str(problem, "This picture is over 3.75 MiB. View a smaller copy of it.");
    return 0;
}
