#include "agent/loop/task.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <strings.h>
#include <unistd.h>

#define LATEST "agent/task.json"

enum { FORMAT = 1, MAX_STATE = 64 << 20 };

struct field {
    const char *key;
    enum { TEXT, LIST, NUMBER, FLAG, AMOUNT } type;
    bool optional; /* a release wrote none */
    size_t offset;
};

/* clang-format off */
#define TASK_FIELD(member, type) {#member, type, .offset = offsetof(struct task, member)}
#define CRITERIA_FIELD(member, type, ...) \
    {#member, type, .offset = offsetof(struct task, criteria.member), __VA_ARGS__}
#define CHECK_FIELD(member, type, ...) {#member, type, .offset = offsetof(struct check, member), __VA_ARGS__}
/* clang-format on */

static const struct field task_fields[] = {
    TASK_FIELD(id, TEXT),
    TASK_FIELD(instructions, LIST),
    {"conversation", FLAG, true, offsetof(struct task, conversation)},
    TASK_FIELD(cwd, TEXT),
    TASK_FIELD(provider, TEXT),
    TASK_FIELD(model, TEXT),
    TASK_FIELD(base_url, TEXT),
    TASK_FIELD(server, TEXT),
    {"options", LIST, true, offsetof(struct task, options)},
    CRITERIA_FIELD(setup, LIST),
    {"service", LIST, true, offsetof(struct task, criteria.services.commands)},
    {"ready_when", LIST, true, offsetof(struct task, criteria.services.ready)},
    CRITERIA_FIELD(imported.checks, FLAG, .optional = true),
    CRITERIA_FIELD(imported.setup, FLAG, .optional = true),
    CRITERIA_FIELD(imported.services, FLAG, .optional = true),
    CRITERIA_FIELD(checks_given, FLAG),
    CRITERIA_FIELD(allow_test_edits, FLAG),
    CRITERIA_FIELD(allow_unproven, FLAG, .optional = true),
    CRITERIA_FIELD(allow_old_failures, FLAG, .optional = true),
    TASK_FIELD(prepared, FLAG),
    CRITERIA_FIELD(began_empty, FLAG),
    CRITERIA_FIELD(had_tests, FLAG),
    CRITERIA_FIELD(protect, LIST),
    CRITERIA_FIELD(scripts, LIST),
    CRITERIA_FIELD(targets, LIST),
    CRITERIA_FIELD(named, LIST),
    TASK_FIELD(origin, NUMBER),
    TASK_FIELD(inherited, FLAG),
    CRITERIA_FIELD(built, LIST),
    TASK_FIELD(attempts, NUMBER),
    TASK_FIELD(outcome, TEXT),
    {0},
};

/* What each attempt has of its own. */
static const struct field work_fields[] = {
    TASK_FIELD(ready, NUMBER),
    TASK_FIELD(head, NUMBER),
    CRITERIA_FIELD(installed, LIST),
    CRITERIA_FIELD(written, LIST),
    TASK_FIELD(tried, LIST),
    TASK_FIELD(recent, LIST),
    TASK_FIELD(last_verdict, TEXT),
    TASK_FIELD(last_words, TEXT),
    TASK_FIELD(steps, NUMBER),
    TASK_FIELD(repair_rounds, NUMBER),
    {"estimated_tokens", NUMBER, true, offsetof(struct task, estimated_tokens)},
    {"estimated_usd", AMOUNT, true, offsetof(struct task, estimated_usd)},
    TASK_FIELD(usage.input_tokens, NUMBER),
    TASK_FIELD(usage.cached_tokens, NUMBER),
    TASK_FIELD(usage.output_tokens, NUMBER),
    TASK_FIELD(usage.cost_usd, AMOUNT),
    TASK_FIELD(summary, TEXT),
    {0},
};

static const struct field check_fields[] = {
    CHECK_FIELD(kind, TEXT),
    CHECK_FIELD(command, TEXT),
    CHECK_FIELD(failed_before, FLAG),
    CHECK_FIELD(folder, TEXT),
    CHECK_FIELD(manifest, TEXT),
    CHECK_FIELD(runners, TEXT),
    CHECK_FIELD(sources, TEXT),
    CHECK_FIELD(install, TEXT),
    CHECK_FIELD(hosts, TEXT),
    CHECK_FIELD(needs, TEXT),
    CHECK_FIELD(dormant, FLAG, .optional = true),
    {0},
};

static void free_fields(const struct field *field, void *record)
{
    for (; field->key; field++) {
        void *member = (char *)record + field->offset;
        if (field->type == TEXT)
            task_set(member, NULL);
        else if (field->type == LIST)
            strv_free(member);
    }
}

/* Commands and instructions, like paths, must come back byte for byte. */
static void write_fields(const struct field *field, const void *record, cJSON *object)
{
    for (; field->key; field++) {
        const void *member = (const char *)record + field->offset;
        if (field->type == TEXT && *(char *const *)member) {
            json_add_path(object, field->key, *(char *const *)member);
        } else if (field->type == LIST) {
            const struct strv *list = member;
            cJSON *array = json_add(object, field->key, cJSON_CreateArray());
            for (size_t i = 0; i < list->len; i++)
                json_add_path(array, NULL, list->items[i]);
        } else if (field->type == NUMBER) {
            json_add_int(object, field->key, *(const int64_t *)member);
        } else if (field->type == FLAG) {
            json_add_bool(object, field->key, *(const bool *)member);
        } else if (field->type == AMOUNT) {
            json_add(object, field->key, cJSON_CreateNumber(*(const double *)member));
        }
    }
}

static bool read_field(const struct field *field, const cJSON *object, void *member)
{
    const cJSON *value = json_get(object, field->key), *item;
    if (!value)
        return field->optional || field->type == TEXT || json_get_bool(object, "imported", false);
    switch (field->type) {
    case TEXT:
        if (cJSON_IsString(value))
            *(char **)member = text_unescape_path(value->valuestring);
        return cJSON_IsString(value);
    case LIST:
        cJSON_ArrayForEach(item, value) {
            if (!cJSON_IsString(item))
                return false;
            strv_add_owned(member, text_unescape_path(item->valuestring));
        }
        return cJSON_IsArray(value);
    case NUMBER:
        *(int64_t *)member = json_get_int(object, field->key, 0);
        return cJSON_IsNumber(value);
    case FLAG:
        *(bool *)member = cJSON_IsTrue(value);
        return cJSON_IsBool(value);
    case AMOUNT:
        *(double *)member = cJSON_GetNumberValue(value);
        return cJSON_IsNumber(value);
    }
    return false;
}

static bool read_fields(const struct field *field, const cJSON *object, void *record)
{
    for (; field->key; field++)
        if (!read_field(field, object, (char *)record + field->offset))
            return false;
    return true;
}

void task_init(struct task *task)
{
    *task = (struct task){.id = fs_random_name(8), .usage = LLM_NO_USAGE};
}

void task_free(struct task *task)
{
    free_fields(task_fields, task);
    free_fields(work_fields, task);
    criteria_free(&task->criteria);
    *task = (struct task){0};
}

bool task_is_question(const struct task *task)
{
    static const char *const asking[] = {"explain ", "describe ", "summarise ", "summarize ",
                                         "tell me "};
    static const char *const requesting[] = {"can you",  "could you", "would you",
                                             "will you", "please",    "fix "};
    const char *text = task->instructions.items[task->instructions.len - 1];
    text += strspn(text, " \t\r\n");
    for (size_t i = 0; i < ARRAY_LEN(asking); i++)
        if (strncasecmp(text, asking[i], strlen(asking[i])) == 0)
            return true;
    for (size_t i = 0; i < ARRAY_LEN(requesting); i++)
        if (strncasecmp(text, requesting[i], strlen(requesting[i])) == 0)
            return false;
    /* A report of a bug often ends with a question, but not in its first paragraph. */
    const char *mark = strrchr(text, '?'), *gap = strstr(text, "\n\n");
    return mark && !mark[1 + strspn(mark + 1, " \t\r\n")] && (!gap || gap > mark);
}

static bool has_snapshot(struct box *box, int64_t snapshot)
{
    AUTO_FREE char *name = xasprintf("%d", (int)snapshot);
    int id;
    return snapshot == BOX_BASE || box_find_snapshot(box, name, &id, NULL) == 0;
}

bool task_has_snapshots(const struct task *task, struct box *box)
{
    return has_snapshot(box, task->origin) && has_snapshot(box, task->ready);
}

void task_set(char **field, const char *text)
{
    char *copy = text ? xstrdup(text) : NULL;
    free(*field);
    *field = copy;
}

void task_remember(struct strv *list, size_t max, const char *line)
{
    strv_add(list, line);
    while (list->len > max)
        strv_remove(list, 0);
}

char *task_folder(const struct box *box, const char *id)
{
    return xasprintf("%s/agent/%s", box_folder(box), id);
}

int task_save(const struct task *task, const char *folder, const struct llm *llm, struct error *err)
{
    AUTO_JSON *state = cJSON_CreateObject();
    json_add_int(state, "format", FORMAT);
    write_fields(task_fields, task, state);
    write_fields(work_fields, task, state);
    cJSON *checks = json_add(state, "checks", cJSON_CreateArray());
    for (size_t i = 0; i < task->criteria.check_count; i++)
        write_fields(check_fields, &task->criteria.checks[i],
                     json_add(checks, NULL, cJSON_CreateObject()));
    AUTO_BUF text = {0};
    AUTO_BUF safe = {0};
    json_print(&text, state);
    text_add_blanked(&safe, text.data, text.len, llm_unstored(llm), TEXT_SECRET_MIN);
    buf_add_char(&safe, '\n');
    AUTO_FREE char *path = path_join(folder, TASK_STATE_NAME);
    return fs_replace_file(AT_FDCWD, path, safe.data, safe.len, 0600, false, err);
}

static bool read_task(const cJSON *state, struct task *task)
{
    task->imported = json_get_bool(state, "imported", false);
    if (!read_fields(task_fields, state, task) || !read_fields(work_fields, state, task) ||
        !task->id || !task->cwd || task->attempts < 0 || task->attempts > TASK_MAX_ATTEMPTS ||
        (!task->instructions.len && !task->conversation) ||
        (!cJSON_IsArray(json_get(state, "checks")) && !task->imported))
        return false;
    const cJSON *item;
    cJSON_ArrayForEach(item, json_get(state, "checks")) {
        struct check *check = criteria_add_check(&task->criteria, NULL, NULL);
        if (!read_fields(check_fields, item, check) || !check->kind || !check->command)
            return false;
    }
    return true;
}

static bool read_work(const cJSON *state, struct task *task)
{
    free_fields(work_fields, task);
    return read_fields(work_fields, state, task);
}

static int load(const char *folder, bool (*read)(const cJSON *, struct task *), struct task *task,
                struct error *err)
{
    AUTO_FREE char *path = path_join(folder, TASK_STATE_NAME);
    AUTO_JSON *state = NULL;
    if (json_read_file(AT_FDCWD, path, MAX_STATE, &state, err) < 0)
        return -1;
    if (json_get_int(state, "format", 0) != FORMAT)
        return error_set(err, "%s has a format that this version of cordon does not know", path);
    return read(state, task) ? 0 : error_set(err, "%s is damaged", path);
}

int task_load_work(const char *folder, struct task *task, struct error *err)
{
    return load(folder, read_work, task, err);
}

int task_load(const char *folder, struct task *out, struct error *err)
{
    AUTO_TASK task = {0};
    if (load(folder, read_task, &task, err) < 0)
        return -1;
    *out = task;
    task = (struct task){0};
    return 0;
}

int task_publish(const struct task *task, const struct box *box, struct error *err)
{
    AUTO_JSON *latest = cJSON_CreateObject();
    json_add_string(latest, "id", task->id);
    json_add_string(latest, "summary",
                    task->summary
                        ?: task->instructions.len ? task->instructions.items[0]
                                                  : "");
    AUTO_BUF text = {0};
    json_print(&text, latest);
    buf_add_char(&text, '\n');
    AUTO_FREE char *path = path_join(box_folder(box), LATEST);
    return fs_replace_file(AT_FDCWD, path, text.data, text.len, 0600, false, err);
}

int task_load_by_id(const struct box *box, const char *id, struct task *out, struct error *err)
{
    AUTO_FREE char *folder = task_folder(box, id);
    if (!path_is_plain(id) || strchr(id, '/') || access(folder, F_OK) < 0)
        return error_code(err, ENOENT, "the box '%s' has no task '%s'", box_name(box), id);
    return task_load(folder, out, err);
}

int task_load_latest(const struct box *box, struct task *out, struct error *err)
{
    AUTO_FREE char *path = path_join(box_folder(box), LATEST);
    AUTO_JSON *latest = NULL;
    if (json_read_file(AT_FDCWD, path, MAX_STATE, &latest, err) < 0)
        return -1;
    const char *id = json_get_string(latest, "id");
    if (!id || !path_is_plain(id))
        return error_set(err, "%s is damaged", path);
    AUTO_FREE char *folder = task_folder(box, id);
    return task_load(folder, out, err);
}
