#include "tool/lsp/changes.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "tool/files/document.h"
#include "tool/files/walk.h"
#include "tool/index/cache.h"
#include "tool/index/language.h"
#include "tool/index/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <unistd.h>

/* Past these, a new fork is quicker. */
enum { FILES_MAX = 500, BYTES_MAX = 8 << 20 };
/* A stamp is the hash of a file's status, the hash of its content, and its path. */
enum { DIGITS = 16 };

static uint64_t hash_status(const char *path, bool with_ctime)
{
    struct stat st = {0};
    lstat(path, &st);
    int64_t facts[] = {st.st_mode, clock_ns_of(st.st_mtim), S_ISDIR(st.st_mode) ? 0 : st.st_size,
                       with_ctime ? clock_ns_of(st.st_ctim) : 0};
    return index_hash(0, facts, sizeof(facts));
}

/* A ctime alone says little: it changes with each mount for a file that the jail gets a copy of. */
static uint64_t hash_content(const char *path)
{
    AUTO_BUF bytes = {0};
    if (files_read_regular(path, INDEX_SOURCE_MAX, &bytes) < 0)
        return hash_status(path, false);
    return index_hash(0, buf_str(&bytes), bytes.len);
}

static char *stamp_file(const char *path, const char *name, const char *old)
{
    AUTO_FREE char *status = xasprintf("%016" PRIx64, hash_status(path, true));
    if (old && text_after(old, status))
        return xstrdup(old);
    return xasprintf("%s%016" PRIx64 "%s", status, hash_content(path), name);
}

/* Such as a generated header. `changed` has the files that the box has changed. */
static uint64_t stamp_ignored_code(const char *root, const struct files_walk *walk,
                                   const cJSON *changed)
{
    AUTO_TABLE listed = {0};
    FOR_EACH(at, walk->entries, walk->count)
        table_put(&listed, at->path, NULL);
    uint64_t stamp = 0;
    for (const cJSON *item = changed; item; item = item->next) {
        AUTO_FREE char *name = text_unescape_path(cJSON_GetStringValue(item) ?: "");
        AUTO_FREE char *path = path_join(root, name);
        if (index_is_code(name) && index_role_of(name) != INDEX_DATA && !table_has(&listed, path) &&
            access(path, F_OK) == 0)
            stamp += hash_status(path, false);
    }
    return stamp;
}

static char *stamp_setup(const char *root, const cJSON *table, uint64_t stamp)
{
    AUTO_BUF pattern = {0};
    for (const char *at = root; *at; at++)
        buf_printf(&pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    size_t root_len = pattern.len;
    const cJSON *item;
    cJSON_ArrayForEach(item, json_get(table, "restart_on")) {
        buf_truncate(&pattern, root_len);
        buf_printf(&pattern, "/%s", cJSON_GetStringValue(item) ?: "");
        glob_t found = {0};
        glob(pattern.data, 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++)
            stamp = index_hash(stamp, &(uint64_t){hash_content(found.gl_pathv[i])}, sizeof(stamp));
        globfree(&found);
    }
    return xasprintf("%" PRIx64, stamp);
}

/* A text is escaped as a path is, so that every byte survives. */
static void add_file(cJSON *files, const char *name, const char *text)
{
    cJSON *file = json_add(files, NULL, cJSON_CreateObject());
    json_add_path(file, "path", name);
    if (text)
        json_add_path(file, "text", text);
}

/* Returns false if the changes cannot be sent as text. */
static bool add_files(const char *root, const struct strv *names, cJSON *files)
{
    size_t bytes = 0;
    for (size_t i = 0; i < names->len; i++) {
        AUTO_FREE char *path = path_join(root, names->items[i]);
        AUTO_BUF text = {0};
        struct stat st;
        if (lstat(path, &st) < 0 || S_ISLNK(st.st_mode))
            return false;
        if (files_read_regular(path, INDEX_SOURCE_MAX, &text) == 0 &&
            strlen(buf_str(&text)) == text.len)
            add_file(files, names->items[i], buf_str(&text));
        else if (index_is_code(path))
            return false;
        if ((bytes += text.len) > BYTES_MAX || i == FILES_MAX)
            return false;
    }
    return true;
}

void lsp_find_changes(const char *root, const cJSON *table, const cJSON *call, cJSON *out)
{
    const cJSON *old = json_get(call, "stamps");
    AUTO_TABLE known = {0};
    const cJSON *item;
    cJSON_ArrayForEach(item, json_get(old, "files"))
        if (cJSON_IsString(item) && strlen(item->valuestring) > 2 * (size_t)DIGITS)
            table_put(&known, item->valuestring + 2 * (size_t)DIGITS, item->valuestring);

    AUTO_WALK walk = {0};
    files_walk(root, root, &walk);
    AUTO_FREE char *setup =
        stamp_setup(root, table, stamp_ignored_code(root, &walk, json_first(call, "changed")));
    cJSON *stamps = json_add(out, "stamps", cJSON_CreateObject());
    json_add_string(stamps, "setup", setup);
    cJSON *lines = json_add(stamps, "files", cJSON_CreateArray());
    AUTO_STRV changed = {0};
    FOR_EACH(at, walk.entries, walk.count) {
        AUTO_FREE char *name = text_escape_path(path_below(at->path, root));
        struct table_slot *slot = table_find(&known, name, strlen(name));
        const char *before = slot ? slot->value : NULL;
        AUTO_FREE char *line = stamp_file(at->path, name, before);
        if (!before || !streq(before + DIGITS, line + DIGITS))
            strv_add(&changed, path_below(at->path, root));
        if (slot)
            slot->value = NULL;
        json_add_string(lines, NULL, line);
    }

    AUTO_JSON *files = cJSON_CreateArray();
    for (size_t i = 0; i < known.cap; i++) {
        AUTO_FREE char *gone = known.slots[i].value ? text_unescape_path(known.slots[i].key) : NULL;
        if (gone)
            add_file(files, gone, NULL);
    }
    if (streq(setup, json_get_string(old, "setup") ?: "") && add_files(root, &changed, files))
        json_add(out, "files", TAKE(files));
    else
        json_add_bool(out, "restart", true);
}

static int write_file(const char *path, const char *text, struct error *err)
{
    AUTO_FREE char *folder = path_parent(path);
    struct stat st;
    bool is_file = lstat(path, &st) == 0 && S_ISREG(st.st_mode);
    if ((!is_file || !text) && fs_remove_tree(AT_FDCWD, path, err) < 0)
        return -1;
    if (!text)
        return 0;
    if (fs_make_folders(AT_FDCWD, folder, 0755, err) < 0)
        return -1;
    return fs_replace_file(AT_FDCWD, path, text, strlen(text), is_file ? st.st_mode & 0777 : 0644,
                           false, err);
}

int lsp_write_files(const char *root, const cJSON *files, cJSON *undo,
                    void (*changed)(void *data, const char *path, enum lsp_change how), void *data,
                    struct error *err)
{
    const cJSON *file;
    cJSON_ArrayForEach(file, files) {
        const char *escaped = json_get_string(file, "text");
        AUTO_FREE char *name = text_unescape_path(json_get_string(file, "path") ?: "");
        AUTO_FREE char *text = escaped ? text_unescape_path(escaped) : NULL;
        AUTO_FREE char *path = path_join(root, name);
        AUTO_BUF before = {0};
        bool existed = files_read_regular(path, FILES_DOCUMENT_MAX, &before) == 0;
        if (!path_is_plain(name) || (text ? existed && streq(text, buf_str(&before)) : !existed))
            continue;
        if (undo && strlen(buf_str(&before)) != before.len)
            return error_set(err, "%s is not UTF-8", name);
        if (undo)
            add_file(undo, name, existed ? buf_str(&before) : NULL);
        if (write_file(path, text, err) < 0)
            return -1;
        changed(data, path, !text ? LSP_DELETED : existed ? LSP_CHANGED : LSP_CREATED);
    }
    return 0;
}
