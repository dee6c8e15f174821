#include "tool/files/names.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unictype.h>
#include <uninorm.h>
#include <unistr.h>

static ucs4_t usual_form(ucs4_t code)
{
    if (uc_is_property_space(code))
        return ' ';
    if (code == 0x2018 || code == 0x2019 || code == 0x2bc)
        return '\'';
    if (code == 0x201c || code == 0x201d)
        return '"';
    return (code >= 0x2010 && code <= 0x2013) || code == 0x2212 ? '-' : code;
}

/* What is left of a name once it has been shown and read. */
static char *appearance(const char *name)
{
    AUTO_FREE char *shown = text_printable_name(name);
    size_t len = 0;
    AUTO_FREE uint8_t *text =
        u8_normalize(UNINORM_NFD, (uint8_t *)shown, strlen(shown), NULL, &len);
    struct buf out = {0};
    for (size_t at = 0; text && at < len;) {
        ucs4_t code;
        at += (size_t)u8_mbtouc(&code, text + at, len - at);
        code = usual_form(code);
        if (!uc_is_property_default_ignorable_code_point(code) && (out.len || code != ' '))
            buf_advance(&out, (size_t)u8_uctomb((uint8_t *)buf_reserve(&out, 4), code, 4));
    }
    while (out.len && out.data[out.len - 1] == ' ')
        buf_truncate(&out, out.len - 1);
    return buf_take(&out);
}

/* As bash quotes it, so that the difference shows and a command can use it. */
static void add_spelled(struct buf *out, const char *name)
{
    buf_add_str(out, "$'");
    for (; *name; name++) {
        unsigned char byte = (unsigned char)*name;
        buf_printf(out, byte < ' ' || byte > '~' || strchr("'\\", byte) ? "\\x%02x" : "%c", byte);
    }
    buf_add_char(out, '\'');
}

static void find_alike(const char *folder, const char *name, struct strv *alike)
{
    AUTO_FREE char *path = path_join(folder, name);
    struct stat st;
    AUTO_STRV names = {0};
    if (lstat(path, &st) == 0 || errno != ENOENT || fs_list(AT_FDCWD, folder, &names, NULL) < 0)
        return;
    AUTO_FREE char *wanted = appearance(name);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *seen = appearance(names.items[i]);
        if (streq(seen, wanted))
            strv_add(alike, names.items[i]);
    }
}

int files_true_name(const struct files_context *context, const char *path, char **out,
                    struct buf *notes, struct error *err)
{
    AUTO_BUF found = {0};
    for (const char *at = path; *at && strlen(path) < PATH_MAX;) {
        size_t slashes = strspn(at, "/");
        buf_add(&found, at, slashes);
        AUTO_FREE char *name = xstrndup(at + slashes, strcspn(at + slashes, "/"));
        at += slashes + strlen(name);
        AUTO_FREE char *folder = path_join(*path == '/' ? "" : context->cwd, buf_str(&found));
        AUTO_STRV alike = {0};
        find_alike(folder, name, &alike);
        buf_add_str(&found, alike.len ? alike.items[0] : name);
        if (alike.len < 2)
            continue;
        AUTO_BUF list = {0};
        for (size_t i = 0; i < alike.len; i++) {
            buf_add_str(&list, i ? ", " : "");
            add_spelled(&list, alike.items[i]);
        }
        return error_set(err, "%s does not exist, but several names look like it: %s", name,
                         list.data);
    }
    *out = found.len ? buf_take(&found) : xstrdup(path);
    if (!streq(*out, path)) {
        buf_add_str(notes, "[the true name, which only looks the same, is ");
        add_spelled(notes, *out);
        buf_add_str(notes, "]\n");
    }
    return 0;
}
