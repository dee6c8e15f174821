#include "common/base/path.h"

#include "common/base/strv.h"
#include "common/base/text.h"

#include <pwd.h>
#include <unistd.h>

char *path_join(const char *folder, const char *name)
{
    struct buf out = {0};
    buf_add_str(&out, folder);
    if (*folder && *name && !text_ends_with(folder, "/"))
        buf_add_char(&out, '/');
    buf_add_str(&out, name);
    return buf_take(&out);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return xstrdup("");
    return xstrndup(path, slash == path ? 1 : (size_t)(slash - path));
}

char *path_absolute(const char *folder, const char *path)
{
    AUTO_STRV parts = {0};
    if (*path != '/')
        strv_split(&parts, folder, strlen(folder), '/');
    strv_split(&parts, path, strlen(path), '/');
    struct buf out = {0};
    for (size_t i = 0; i < parts.len; i++) {
        if (streq(parts.items[i], "..")) {
            if (out.len)
                buf_truncate(&out, (size_t)(path_name(out.data) - out.data) - 1);
        } else if (!streq(parts.items[i], ".")) {
            buf_add_char(&out, '/');
            buf_add_str(&out, parts.items[i]);
        }
    }
    if (!out.len)
        buf_add_char(&out, '/');
    return buf_take(&out);
}

const char *path_below(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    if (!rest || !*rest || !*folder || text_ends_with(folder, "/"))
        return rest;
    return *rest == '/' ? rest + 1 : NULL;
}

bool path_is_plain(const char *path)
{
    for (;;) {
        size_t len = strcspn(path, "/");
        if (len <= 2 && strspn(path, ".") >= len)
            return false;
        if (!path[len])
            return true;
        path += len + 1;
    }
}

int path_compare(const char *a, const char *b)
{
    while (*a && *a == *b) {
        a++;
        b++;
    }
    int left = !*a ? 0 : *a == '/' ? 1 : (unsigned char)*a + 1;
    int right = !*b ? 0 : *b == '/' ? 1 : (unsigned char)*b + 1;
    return left - right;
}

char *path_home(void)
{
    const char *home = text_env("HOME");
    if (!home || *home != '/') {
        const struct passwd *user = getpwuid(getuid());
        home = user ? user->pw_dir : NULL;
    }
    return home && *home == '/' ? path_absolute("/", home) : NULL;
}

char *path_xdg(const char *variable, const char *fallback)
{
    const char *root = text_env(variable);
    if (root && *root == '/')
        return path_join(root, "cordon");
    AUTO_FREE char *home = path_home();
    return home ? xasprintf("%s/%s/cordon", home, fallback) : NULL;
}
