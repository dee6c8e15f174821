#include "agent/tools/services.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/view.h"

#include <fcntl.h>
#include <stdio.h>

/* The first is there while the data is in the box's head. */
#define RECORD "agent/service-data.json"
#define LAST_RECORD "agent/last-service-data.json"

enum {
    READY_MS = 60 * 1000,
    GRACE_MS = 60 * 1000,
    MAX_ANSWER = 8 << 10,
    MAX_RECORD = 64 << 20,
    SNIFFED = 8 << 10
};

/* Redis writes such files into the current folder long after it has started. */
static const char *const late_data[] = {".rdb", ".aof"};

bool services_any(const struct services *services)
{
    return services && (services->commands.len || services->ready.len);
}

void services_free(struct services *services)
{
    strv_free(&services->commands);
    strv_free(&services->ready);
}

int services_keep_up(const struct services *services, const struct runner *runner,
                     struct error *err)
{
    if (!services_any(services))
        return 0;
    int64_t timeout_ms = services->timeout_ms ?: READY_MS;
    AUTO_JSON *request = cJSON_CreateObject();
    json_add_strings(request, "service", &services->commands);
    json_add_strings(request, "ready", &services->ready);
    json_add_int(request, "timeout_ms", timeout_ms);
    AUTO_BUF input = {0};
    json_print(&input, request);
    struct runner roomy = *runner;
    roomy.answer_bytes = MAX_ANSWER;
    struct runner_job job = {(const char *[]){SANDBOX_TOOL, "services", NULL}, .input = &input,
                             .timeout_ms = timeout_ms + GRACE_MS};
    AUTO_RUN run = {0};
    if (runner_job(&roomy, &job, &run, err) < 0)
        return -1;
    if (run.status == 0)
        return 0;
    if (!run.ending)
        return error_code(err, SERVICES_DOWN, "the services were stopped: %s", run.text);
    return error_code(err, SERVICES_DOWN, "%.*s", (int)run.ending - 1, run.text);
}

static bool is_same(const struct box_entry *a, const struct box_entry *b)
{
    return a && a->now.type == b->now.type && a->now.size == b->now.size &&
           a->content.checksum == b->content.checksum;
}

/* A new folder stands for all that will come into it, unless it only leads to other folders: the
 * home's .local may have been made for a database, and yet get the model's packages. */
static void list_written(const struct box_view *clean, const struct box_view *now, cJSON *paths)
{
    AUTO_FREE char *whole = NULL;
    FOR_EACH(entry, now->entries, now->count) {
        const struct box_entry *before = box_view_find(clean, entry->path);
        bool is_folder = entry->now.type == BOX_FOLDER;
        bool leads_on =
            entry + 1 < now->entries + now->count && path_below(entry[1].path, entry->path);
        if ((whole && path_below(entry->path, whole)) || path_below(entry->path, ".git") ||
            is_same(before, entry) ||
            (is_folder && (leads_on || before || entry->base.node.type != BOX_ABSENT)))
            continue;
        AUTO_FREE char *parent = path_parent(entry->path);
        const struct box_entry *above = box_view_find(now, parent);
        bool takes_parent = !is_folder && above && above->base.node.type == BOX_ABSENT &&
                            !box_view_find(clean, parent);
        free(whole);
        whole = xstrdup(takes_parent ? parent : entry->path);
        json_add_path(paths, NULL, whole);
    }
}

int services_note_data(struct box *box, const struct jail_plan *plan, int clean, struct strv *paths,
                       struct error *err)
{
    const char *repository = box_workspace(box)->common_dir;
    AUTO_JSON *record = cJSON_CreateObject();
    json_add_int(record, "clean", clean);
    json_add_int(record, "time_ms", clock_wall_ns() / 1000000);
    cJSON *volumes = json_add_object(record, "volumes");
    FOR_EACH(volume, plan->volumes, plan->volume_count) {
        AUTO_VIEW before = {0};
        AUTO_VIEW now = {0};
        if (repository && streq(volume->name, repository))
            continue;
        if (box_view_open(box, clean, volume->name, &before, err) < 0 ||
            box_view_open(box, box_head(box), volume->name, &now, err) < 0)
            return -1;
        list_written(&before, &now, json_add_array(volumes, volume->name));
    }
    for (const cJSON *item = json_first(volumes, BOX_WORKSPACE); item; item = item->next)
        strv_add_owned(paths, text_unescape_path(item->valuestring));
    AUTO_BUF text = {0};
    AUTO_FREE char *path = path_join(box_folder(box), RECORD);
    json_print(&text, record);
    return fs_replace_file(AT_FDCWD, path, text.data, text.len, 0600, false, err);
}

int services_hide_from_git(const struct runner *runner, const struct strv *paths, struct error *err)
{
    AUTO_BUF rules = {0};
    FOR_EACH(ending, late_data, ARRAY_LEN(late_data))
        buf_printf(&rules, "\n*%s", *ending);
    FOR_EACH(path, paths->items, paths->len) {
        buf_add_str(&rules, "\n/");
        for (const char *at = *path; *at; at++)
            buf_printf(&rules, "%s%c", strchr("\\*?[ ", *at) ? "\\" : "", *at == '\n' ? '?' : *at);
    }
    buf_add_char(&rules, '\n');
    const struct runner_script script = {"file=$(git config --path core.excludesFile) ||\n"
                                         "    file=${XDG_CONFIG_HOME:-$HOME/.config}/git/ignore\n"
                                         "mkdir -p \"$(dirname \"$file\")\" && cat >>\"$file\"",
                                         .input = &rules};
    return runner_script(runner, &script, err) < 0 ? -1 : 0;
}

static bool is_late_data(const char *path)
{
    FOR_EACH(ending, late_data, ARRAY_LEN(late_data))
        if (text_ends_with(path, *ending))
            return true;
    return false;
}

/* Such as a dump of the schema, which a migration writes both for --ready and for the model. */
static bool is_rewritten_text(const struct box_view *clean, const struct box_view *now,
                              const struct box_entry *entry, int64_t since_ms)
{
    const struct box_entry *before = box_view_find(clean, entry->path);
    bool was_there = (before ? before->now : entry->base.node).type == BOX_FILE;
    AUTO_FD fd =
        was_there && entry->now.type == BOX_FILE ? box_view_open_file(now, entry, NULL) : -1;
    AUTO_BUF start = {0};
    struct stat st;
    return fd >= 0 && fstat(fd, &st) == 0 && clock_ns_of(st.st_mtim) / 1000000 >= since_ms &&
           fd_read_some(fd, &start, SNIFFED) >= 0 && strlen(buf_str(&start)) == start.len;
}

static int drop_from(struct box *box, int clean, int64_t noted_ms, const cJSON *volume,
                     const struct strv *kept, const struct box_step *step, struct error *err)
{
    AUTO_VIEW before = {0};
    AUTO_VIEW now = {0};
    AUTO_TABLE data = {0};
    AUTO_STRV paths = {0};
    if (box_view_open(box, clean, volume->string, &before, err) < 0 ||
        box_view_open(box, box_head(box), volume->string, &now, err) < 0)
        return -1;
    for (const cJSON *item = volume->child; item; item = item->next) {
        AUTO_FREE char *path = text_unescape_path(cJSON_GetStringValue(item) ?: "");
        table_put(&data, path, NULL);
    }
    const char *whole = NULL;
    FOR_EACH(entry, now.entries, now.count) {
        if (!whole || !path_below(entry->path, whole))
            whole = table_has(&data, entry->path) ? entry->path : NULL;
        bool late =
            is_late_data(entry->path) && !is_same(box_view_find(&before, entry->path), entry);
        if ((whole || late) && !(kept && (strv_contains(kept, entry->path) ||
                                          is_rewritten_text(&before, &now, entry, noted_ms))))
            strv_add(&paths, entry->path);
    }
    return paths.len ? box_rewrite_paths(box, volume->string, &before, &paths, step, err) : 0;
}

int services_drop_data(struct box *box, bool again, const struct strv *kept,
                       const struct box_step *step, struct error *err)
{
    AUTO_FREE char *last = path_join(box_folder(box), LAST_RECORD);
    AUTO_FREE char *path = path_join(box_folder(box), again ? LAST_RECORD : RECORD);
    AUTO_JSON *record = NULL;
    if (json_read_file(AT_FDCWD, path, MAX_RECORD, &record, NULL) < 0)
        return 0;
    int clean = (int)json_get_int(record, "clean", BOX_BASE);
    AUTO_FREE char *name = xasprintf("%d", clean);
    if (box_find_snapshot(box, name, &clean, NULL) < 0)
        clean = BOX_BASE;
    const cJSON *volume;
    cJSON_ArrayForEach(volume, json_get(record, "volumes"))
        if (drop_from(box, clean, json_get_int(record, "time_ms", INT64_MAX), volume,
                      streq(volume->string, BOX_WORKSPACE) ? kept : NULL, step, err) < 0)
            return -1;
    return rename(path, last) < 0 ? error_sys(err, "cannot rename %s", path) : 0;
}
