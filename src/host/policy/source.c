#include "host/policy/source.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <fcntl.h>

enum { SOURCE_MAX = 1 << 20 };

static int as_usage(struct error *err)
{
    if (err)
        err->usage = true;
    return -1;
}

int policy_source_parse(const char *file, enum policy_origin origin, struct buf *text,
                        struct policy_source *out, struct error *err)
{
    AUTO_POLICY_SOURCE source = {origin, path_parent(file), xstrdup(file), *text, NULL};
    *text = (struct buf){0};
    json_decode_file(&source.text);
    const char *content = buf_str(&source.text);
    if ((origin == POLICY_FROM_CONFIG || origin == POLICY_FROM_PROJECT) &&
        strspn(content, " \t\r\n") == source.text.len) {
        source.root = cJSON_CreateObject();
    } else if (json_parse(content, source.text.len, 0, &source.root, err) < 0) {
        error_wrap(err, "%s", file);
        return as_usage(err);
    }
    if (!cJSON_IsObject(source.root))
        return error_usage(err, "%s: the file must hold a JSON object", file);
    *out = source;
    source = (struct policy_source){0};
    return 0;
}

int policy_source_read(const char *file, enum policy_origin origin, struct policy_source *out,
                       struct error *err)
{
    AUTO_BUF text = {0};
    if (fs_read_file(AT_FDCWD, file, SOURCE_MAX, &text, err) < 0)
        return as_usage(err);
    return policy_source_parse(file, origin, &text, out, err);
}

void policy_source_free(struct policy_source *source)
{
    free(source->folder);
    free(source->file);
    buf_free(&source->text);
    json_free(&source->root);
}

/* Counts the keys up to that of `member`, in the order of the text. */
static bool count_keys(const cJSON *item, const cJSON *member, size_t *count)
{
    for (const cJSON *child = item->child; child; child = child->next) {
        *count += child->string != NULL;
        if (child == member || count_keys(child, member, count))
            return true;
    }
    return false;
}

/* cJSON keeps no positions. In valid JSON, each colon outside a string follows one key. */
static size_t line_of_key(const char *text, size_t ordinal)
{
    size_t line = 1;
    bool quoted = false;
    for (; *text && ordinal; text++) {
        if (*text == '\\')
            text++;
        else if (*text == '"')
            quoted = !quoted;
        else if (*text == '\n' || (*text == '\r' && text[1] != '\n'))
            line++;
        else if (*text == ':' && !quoted)
            ordinal--;
    }
    return line;
}

void policy_source_blame(const struct policy_source *source, const cJSON *member, struct error *err)
{
    size_t ordinal = 0;
    if (source->root && count_keys(source->root, member, &ordinal))
        error_wrap(err, "%s: line %zu", source->file, line_of_key(buf_str(&source->text), ordinal));
    as_usage(err);
}

char *policy_split_path(const char *path, const char **rest)
{
    size_t len = strcspn(path, "/");
    *rest = path + len + strspn(path + len, "/");
    if (*path == '/')
        return xstrdup("/");
    if (*path == '~' && len == 1)
        return path_home();
    if (*path == '$') {
        AUTO_FREE char *name = xstrndup(path + 1, len - 1);
        const char *value = text_env(name);
        return value && *value == '/' ? path_absolute("/", value) : NULL;
    }
    *rest = path;
    return xstrdup("");
}

char *policy_expand_path(const char *path)
{
    const char *rest = NULL;
    AUTO_FREE char *folder = policy_split_path(path, &rest);
    return folder ? path_absolute(folder, rest) : NULL;
}

int policy_locate_file(const char *folder, const char *name, char **out, struct error *err)
{
    const char *rest = NULL;
    AUTO_FREE char *start = policy_split_path(name, &rest);
    if (!start)
        return error_usage(err, "cannot find %s: %.*s names no folder", name,
                           (int)strcspn(name, "/"), name);
    *out = path_absolute(*start ? start : folder, rest);
    return 0;
}

char *policy_escape_glob(const char *path)
{
    struct buf glob = {0};
    for (; *path; path++) {
        if (strchr("*?[\\", *path))
            buf_add_char(&glob, '\\');
        buf_add_char(&glob, *path);
    }
    return buf_take(&glob);
}
