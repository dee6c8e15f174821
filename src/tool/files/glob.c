#include "tool/files/glob.h"

#include "common/base/text.h"

#include <fnmatch.h>

enum { FILTER_BYTES_MAX = 4096, ALTERNATIVES_MAX = 256 };

/* Returns what follows the bracket expression if it takes `byte`, else NULL. */
static const char *match_bracket(const char *glob, unsigned char byte)
{
    bool negated = *++glob == '!' || *glob == '^', found = false;
    glob += negated;
    for (const char *first = glob; *glob != ']' || glob == first; glob++) {
        const char *class_end = text_after(glob, "[:") ? strstr(glob, ":]") : NULL;
        if (class_end) {
            AUTO_FREE char *class = xasprintf("[%.*s]", (int)(class_end + 2 - glob), glob);
            found |= fnmatch(class, (const char[]){(char)byte, '\0'}, 0) == 0;
            glob = class_end + 1;
            continue;
        }
        glob += *glob == '\\';
        if (!*glob)
            return NULL;
        unsigned char low = (unsigned char)*glob, high = low;
        if (glob[1] == '-' && glob[2] && glob[2] != ']') {
            glob += glob[2] == '\\' && glob[3] ? 3 : 2;
            high = (unsigned char)*glob;
        }
        found |= byte == low || (byte >= low && byte <= high);
    }
    return found != negated ? glob + 1 : NULL;
}

static const char *match_byte(const char *glob, char byte)
{
    if (*glob == '[')
        return match_bracket(glob, (unsigned char)byte);
    if (*glob == '?')
        return glob + 1;
    glob += *glob == '\\';
    return *glob == byte ? glob + 1 : NULL;
}

static bool ends_component(char byte)
{
    return !byte || byte == '/';
}

/* Moves both past their first components, if those match. */
static bool match_component(const char **glob_at, const char **path_at)
{
    const char *glob = *glob_at, *path = *path_at, *retry_glob = NULL, *retry_path = NULL;
    while (!ends_component(*path)) {
        const char *next;
        if (*glob == '*') {
            retry_glob = ++glob;
            retry_path = path;
        } else if ((next = match_byte(glob, *path))) {
            glob = next;
            path++;
        } else if (retry_glob) {
            glob = retry_glob;
            path = ++retry_path;
        } else {
            return false;
        }
    }
    while (*glob == '*')
        glob++;
    *glob_at = glob;
    *path_at = path;
    return ends_component(*glob);
}

/* Only the latest star of each kind ever needs to take more, so no input makes this exponential. */
bool files_glob_matches(const char *glob, const char *path)
{
    const char *retry_glob = NULL, *retry_path = NULL;
    for (;;) {
        size_t stars = *glob == '*' ? strspn(glob, "*") : 0;
        if (stars >= 2 && ends_component(glob[stars])) {
            if (!glob[stars])
                return true;
            retry_glob = glob += stars + 1;
            retry_path = path;
        } else if (match_component(&glob, &path) && *glob == *path) {
            if (!*glob++)
                return true;
            path++;
        } else if (retry_glob && (retry_path = strchr(retry_path, '/'))) {
            glob = retry_glob;
            path = ++retry_path;
        } else {
            return false;
        }
    }
}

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
        if (files_glob_matches(filter->globs.items[i], path) ||
            (other && other != path && files_glob_matches(filter->globs.items[i], other)))
            return !filter->negated;
    return filter->negated || !filter->globs.len;
}

void files_filter_free(struct files_filter *filter)
{
    strv_free(&filter->globs);
}
