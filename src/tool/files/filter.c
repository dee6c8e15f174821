#include "tool/files/filter.h"

#include "common/base/path.h"
#include "common/base/text.h"

enum { FILTER_BYTES_MAX = 4096, ALTERNATIVES_MAX = 256 };

static void expand_braces(const char *glob, struct strv *out)
{
    const char *close = strchr(glob, '}');
    const char *open = close ? memrchr(glob, '{', (size_t)(close - glob)) : NULL;
    if (!open) {
        strv_add(out, glob);
        return;
    }
    for (const char *at = open + 1; at <= close && out->len <= ALTERNATIVES_MAX;) {
        int len = (int)strcspn(at, ",}");
        AUTO_FREE char *one = xasprintf("%.*s%.*s%s", (int)(open - glob), glob, len, at, close + 1);
        expand_braces(one, out);
        at += len + 1;
    }
}

int files_filter_parse(const char *text, struct files_filter *out, struct error *err)
{
    if (!text || !*text)
        return 0;
    if (strlen(text) > FILTER_BYTES_MAX)
        return error_set(err, "the glob is longer than %d bytes", FILTER_BYTES_MAX);
    out->negated = *text == '!';
    AUTO_STRV globs = {0};
    expand_braces(text + out->negated, &globs);
    if (globs.len > ALTERNATIVES_MAX)
        return error_set(err, "the glob has more than %d alternatives", ALTERNATIVES_MAX);
    for (size_t i = 0; i < globs.len; i++) {
        const char *glob = globs.items[i], *slash = strchr(glob, '/');
        const char *depth = slash && slash[1] ? "" : "**/";
        glob += text_after(glob, "./") ? 2 : *glob == '/';
        strv_printf(&out->globs, "%s%s%s", depth, glob, text_ends_with(glob, "/") ? "**" : "");
    }
    return 0;
}

bool files_filter_allows(const struct files_filter *filter, const char *path, const char *other)
{
    for (size_t i = 0; i < filter->globs.len; i++)
        if (path_matches(filter->globs.items[i], path, false) ||
            (other && other != path && path_matches(filter->globs.items[i], other, false)))
            return !filter->negated;
    return filter->negated || !filter->globs.len;
}

void files_filter_free(struct files_filter *filter)
{
    strv_free(&filter->globs);
}
