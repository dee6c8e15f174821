/* path_matches(). It allocates nothing, since a walk tries each rule on each path. */
#include "common/base/path.h"
#include "common/base/text.h"

#include <ctype.h>
#include <fnmatch.h>

/* Returns what follows the bracket expression if it takes `byte` or `twin`, else NULL. One that is
 * never closed is a plain "[". */
static const char *match_bracket(const char *open, unsigned char byte, unsigned char twin)
{
    const char *glob = open + 1;
    bool negated = *glob == '!' || *glob == '^', found = false;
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
            return byte == '[' ? open + 1 : NULL;
        unsigned char low = (unsigned char)*glob, high = low;
        if (glob[1] == '-' && glob[2] && glob[2] != ']') {
            glob += glob[2] == '\\' && glob[3] ? 3 : 2;
            high = (unsigned char)*glob;
        }
        found |= byte == low || (byte >= low && byte <= high) || (twin >= low && twin <= high);
    }
    return found != negated ? glob + 1 : NULL;
}

static const char *match_byte(const char *glob, unsigned char byte, bool any_case)
{
    unsigned char twin = !any_case ? byte : islower(byte) ? toupper(byte) : tolower(byte);
    if (*glob == '[')
        return match_bracket(glob, byte, twin);
    if (*glob == '?')
        return glob + 1;
    glob += *glob == '\\';
    return (unsigned char)*glob == byte || (unsigned char)*glob == twin ? glob + 1 : NULL;
}

static bool ends_component(char byte)
{
    return !byte || byte == '/';
}

/* Moves both past their first components, if those match. */
static bool match_component(const char **glob_at, const char **path_at, bool any_case)
{
    const char *glob = *glob_at, *path = *path_at, *retry_glob = NULL, *retry_path = NULL;
    while (!ends_component(*path)) {
        const char *next;
        if (*glob == '*') {
            retry_glob = ++glob;
            retry_path = path;
        } else if ((next = match_byte(glob, (unsigned char)*path, any_case))) {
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

static const char *after_double_stars(const char *glob)
{
    while (text_after(glob, "/**") && ends_component(glob[strlen("/**")]))
        glob += strlen("/**");
    return glob;
}

/* Only the latest star of each kind ever needs to take more, so no input makes this exponential. */
bool path_matches(const char *glob, const char *path, bool any_case)
{
    const char *retry_glob = NULL, *retry_path = NULL;
    for (;;) {
        size_t stars = *glob == '*' ? strspn(glob, "*") : 0;
        if (stars >= 2 && ends_component(glob[stars])) {
            if (!glob[stars])
                return true;
            retry_glob = glob += stars + 1;
            retry_path = path;
        } else if (match_component(&glob, &path, any_case) &&
                   *(*path ? glob : after_double_stars(glob)) == *path) {
            if (!*path++)
                return true;
            glob++;
        } else if (retry_glob && (retry_path = strchr(retry_path, '/'))) {
            glob = retry_glob;
            path = ++retry_path;
        } else {
            return false;
        }
    }
}
