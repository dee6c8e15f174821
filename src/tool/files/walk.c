#include "tool/files/walk.h"

#include "common/base/parallel.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "tool/files/filter.h"
#include "tool/files/ignore.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SUGGESTIONS_MAX = 5 };

struct item {
    struct files_entry entry;
    struct folder *folder; /* set if it is one */
};

struct folder {
    const char *path;
    int depth;
    bool only_tracked;          /* it is ignored, but holds tracked files */
    struct files_ignore *rules; /* NULL: none apply */
    struct files_ignore *own_rules;
    struct item *items;
    size_t count;
    size_t ignored;
    bool unreadable;
    struct folder *next; /* among those that wait to be read */
};

struct queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct folder *waiting;
    size_t busy;
    size_t entries;
};

static unsigned char type_of(DIR *stream, const struct dirent *entry)
{
    struct stat st;
    if (entry->d_type != DT_UNKNOWN ||
        fstatat(dirfd(stream), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return entry->d_type;
    return IFTODT(st.st_mode);
}

static void read_items(struct folder *folder, DIR *stream)
{
    bool has_git = false, has_rules = false;
    size_t prefix_len = streq(folder->path, "/") ? 0 : strlen(folder->path);
    for (const struct dirent *entry; (entry = readdir(stream));) {
        const char *name = entry->d_name;
        if (*name == '.') {
            has_git |= streq(name, ".git");
            has_rules |= streq(name, ".gitignore");
            if (!name[1] || streq(name, "..") || streq(name, ".git"))
                continue;
        }
        char *path = xmalloc(prefix_len + strlen(name) + 2);
        stpcpy(stpcpy(mempcpy(path, folder->path, prefix_len), "/"), name);
        PUSH(folder->items, folder->count)->entry =
            (struct files_entry){path, type_of(stream, entry)};
    }
    if (folder->depth && folder->rules && (has_git || has_rules)) {
        folder->rules = files_ignore_load(has_git ? NULL : folder->rules, folder->path);
        folder->own_rules = folder->rules;
        folder->only_tracked &= !has_git;
    }
}

static int compare_items(const void *a, const void *b)
{
    return strcmp(((const struct item *)a)->entry.path, ((const struct item *)b)->entry.path);
}

static void read_folder(struct folder *folder)
{
    DIR *stream = folder->depth <= FILES_WALK_DEPTH_MAX ? opendir(folder->path) : NULL;
    folder->unreadable = !stream;
    if (!stream)
        return;
    read_items(folder, stream);
    closedir(stream);

    size_t kept = 0;
    for (size_t i = 0; i < folder->count; i++) {
        struct item item = folder->items[i];
        const char *path = item.entry.path;
        bool is_folder = item.entry.type == DT_DIR;
        bool ignored = folder->rules && (folder->only_tracked ||
                                         files_ignore_matches(folder->rules, path, is_folder));
        if (ignored && !files_ignore_is_tracked(folder->rules, path, is_folder)) {
            folder->ignored++;
            free(item.entry.path);
            continue;
        }
        if (is_folder) {
            item.folder = xmalloc(sizeof(*item.folder));
            *item.folder = (struct folder){path, folder->depth + 1, ignored, folder->rules};
        }
        folder->items[kept++] = item;
    }
    folder->count = kept;
    if (kept)
        qsort(folder->items, kept, sizeof(*folder->items), compare_items);
}

static void serve(void *data, size_t index, size_t worker)
{
    (void)index, (void)worker;
    struct queue *queue = data;
    pthread_mutex_lock(&queue->lock);
    while (queue->waiting || queue->busy) {
        struct folder *folder = queue->waiting;
        if (!folder) {
            pthread_cond_wait(&queue->changed, &queue->lock);
            continue;
        }
        queue->waiting = folder->next;
        folder->unreadable = queue->entries > FILES_WALK_ENTRIES_MAX;
        queue->busy++;
        pthread_mutex_unlock(&queue->lock);
        if (!folder->unreadable)
            read_folder(folder);
        pthread_mutex_lock(&queue->lock);
        queue->busy--;
        queue->entries += folder->count;
        for (size_t i = 0; i < folder->count; i++) {
            struct folder *child = folder->items[i].folder;
            if (child) {
                child->next = queue->waiting;
                queue->waiting = child;
            }
        }
        pthread_cond_broadcast(&queue->changed);
    }
    pthread_mutex_unlock(&queue->lock);
}

/* Moves the files to `out` and frees the rest. */
static void flatten(struct folder *folder, struct files_walk *out)
{
    out->ignored += folder->ignored;
    out->unreadable += folder->unreadable;
    for (size_t i = 0; i < folder->count; i++) {
        struct item *item = &folder->items[i];
        if (item->folder) {
            flatten(item->folder, out);
            free(item->folder);
            free(item->entry.path);
        } else {
            *PUSH(out->entries, out->count) = item->entry;
        }
    }
    free(folder->items);
    files_ignore_free(folder->own_rules);
}

static bool is_repository(const char *folder)
{
    AUTO_FREE char *git = path_join(folder, ".git");
    return access(git, F_OK) == 0;
}

void files_walk(const char *root, const char *start, struct files_walk *out)
{
    const char *below = path_below(start, root);
    AUTO_STRV steps = {0};
    if (below)
        strv_split(&steps, below, strlen(below), '/');
    AUTO_FREE struct files_ignore **chain = xcalloc(steps.len + 1, sizeof(*chain));
    AUTO_BUF at = {0};
    buf_add_str(&at, below ? root : start);
    chain[0] = files_ignore_load(NULL, at.data);
    for (size_t i = 0; i < steps.len; i++) {
        buf_printf(&at, "%s%s", at.len > 1 ? "/" : "", steps.items[i]);
        if (files_ignore_matches(chain[i], at.data, true))
            break;
        chain[i + 1] = files_ignore_load(is_repository(at.data) ? NULL : chain[i], at.data);
    }

    struct folder top = {.path = start, .rules = chain[steps.len]};
    struct queue queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, &top};
    parallel_for_each(parallel_worker_count(), serve, &queue);
    flatten(&top, out);
    for (size_t i = 0; i <= steps.len; i++)
        files_ignore_free(chain[i]);
}

void files_walk_free(struct files_walk *walk)
{
    for (size_t i = 0; i < walk->count; i++)
        free(walk->entries[i].path);
    free(walk->entries);
    *walk = (struct files_walk){0};
}

int files_select(const struct files_context *context, const char *path, const char *glob,
                 struct files_walk *out, char **start, struct error *err)
{
    AUTO_FILTER filter = {0};
    if (files_filter_parse(glob, &filter, err) < 0)
        return -1;
    if (!path || !*path)
        path = ".";
    struct stat st;
    *start = path_absolute(context->cwd, path);
    if (stat(*start, &st) < 0) {
        files_fail_on_path(context, path, err);
        return strchr(path, '*') ? error_hint(err, "wildcards go in \"glob\"") : -1;
    }
    if (!S_ISDIR(st.st_mode)) {
        *PUSH(out->entries, out->count) = (struct files_entry){xstrdup(*start), IFTODT(st.st_mode)};
        return 0;
    }
    files_walk(context->root, *start, out);
    if (!filter.globs.len)
        return 0;
    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++) {
        char *file = out->entries[i].path;
        if (files_filter_allows(&filter, path_below(file, *start), path_below(file, context->cwd)))
            out->entries[kept++] = out->entries[i];
        else
            free(file);
    }
    out->count = kept;
    return 0;
}

int files_fail_on_path(const struct files_context *context, const char *path, struct error *err)
{
    if (errno != ENOENT)
        return error_sys(err, "cannot read %s", path);
    error_code(err, ENOENT, "%s does not exist", path);
    AUTO_WALK walk = {0};
    files_walk(context->root, context->root, &walk);
    AUTO_STRV alike = {0};
    for (size_t i = 0; i < walk.count && alike.len < SUGGESTIONS_MAX; i++)
        if (strcasecmp(path_name(walk.entries[i].path), path_name(path)) == 0)
            strv_add_owned(&alike, files_shown_path(context, walk.entries[i].path));
    if (!alike.len)
        return error_hint(err, "paths are relative to %s; list_files shows what is there",
                          context->cwd);
    AUTO_FREE char *list = strv_join(&alike, ", ");
    return error_hint(err, "did you mean %s?", list);
}
