#include "agent/batch/tasks.h"

#include "agent/checks/criteria.h"
#include "agent/tools/runner.h"
#include "common/base/json_check.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/policy/image_key.h"

#include <ctype.h>
#include <inttypes.h>

enum key { ID, REPOSITORY, COMMIT, PROMPT, SETUP, VERIFY, IMAGE, KEY_COUNT };

static const char *const own_keys[KEY_COUNT + 1] = {"id",    "repository", "commit", "prompt",
                                                    "setup", "verify",     "image"};
static const char *const instance_keys[KEY_COUNT + 1] = {
    "instance_id", "repo", "base_commit", "problem_statement", "setup", "verify", "image"};
static const char *const answer_keys[] = {"patch",   "test_patch",  "FAIL_TO_PASS", "PASS_TO_PASS",
                                          "version", "eval_script", "log_parser",   "eval_type"};

static bool is_blank(const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (!isspace((unsigned char)text[i]))
            return false;
    return true;
}

static int read_text(const cJSON *item, const char *key, bool required, char **out,
                     struct error *err)
{
    const cJSON *value = json_get(item, key);
    const char *text = cJSON_GetStringValue(value);
    if (text && !is_blank(text, strlen(text)))
        *out = xstrdup(text);
    else if (value && !text && !cJSON_IsNull(value))
        return error_set(err, "\"%s\" must be a string", key);
    else if (required)
        return error_set(err, "\"%s\" is %s", key, text ? "empty" : "missing");
    return 0;
}

static int read_commands(const cJSON *item, const char *key, struct strv *out, struct error *err)
{
    const cJSON *value = json_get(item, key);
    if (!value || cJSON_IsNull(value))
        return 0;
    for (const cJSON *one = cJSON_IsArray(value) ? value->child : value; one;
         one = one == value ? NULL : one->next) {
        if (!cJSON_IsString(one))
            return error_set(err, "\"%s\" must be a command or a list of them", key);
        if (strlen(one->valuestring) > RUNNER_MAX_COMMAND)
            return error_set(err, "\"%s\" has a command of over %d KiB", key,
                             RUNNER_MAX_COMMAND >> 10);
        if (!is_blank(one->valuestring, strlen(one->valuestring)))
            strv_add(out, one->valuestring);
    }
    return 0;
}

static int read_task(const cJSON *item, struct batch_task *task, struct error *err)
{
    if (!cJSON_IsObject(item))
        return error_set(err, "a task must be a JSON object");
    task->is_instance = json_get(item, instance_keys[ID]);
    const char *const *keys = task->is_instance ? instance_keys : own_keys;
    int64_t number = json_get_int(item, keys[ID], -1);
    if (number >= 0)
        task->id = xasprintf("%" PRId64, number);
    if ((!task->is_instance && json_check_keys(item, own_keys, err) < 0) ||
        (!task->id && read_text(item, keys[ID], true, &task->id, err) < 0) ||
        read_text(item, keys[REPOSITORY], true, &task->repository, err) < 0 ||
        read_text(item, keys[COMMIT], task->is_instance, &task->commit, err) < 0 ||
        read_text(item, keys[PROMPT], true, &task->prompt, err) < 0 ||
        read_text(item, keys[IMAGE], false, &task->image, err) < 0 ||
        read_commands(item, keys[SETUP], &task->setup, err) < 0 ||
        read_commands(item, keys[VERIFY], &task->verify, err) < 0)
        return -1;
    if (strlen(task->id) > BATCH_MAX_ID)
        return error_set(err, "\"%s\" is longer than %d bytes", keys[ID], BATCH_MAX_ID);
    if (strlen(task->prompt) > CRITERIA_MAX_TASK)
        return error_set(err, "\"%s\" is longer than %d MiB", keys[PROMPT],
                         CRITERIA_MAX_TASK >> 20);
    if (task->commit && (*task->commit == '-' || strpbrk(task->commit, ": \n")))
        return error_set(err, "\"%s\" must be a commit, a branch or a tag", keys[COMMIT]);
    if (task->is_instance && !path_is_plain(task->repository))
        return error_set(err, "\"%s\" must be OWNER/NAME", keys[REPOSITORY]);
    task->answers = task->is_instance ? cJSON_CreateObject() : NULL;
    FOR_EACH(key, answer_keys, task->is_instance ? ARRAY_LEN(answer_keys) : 0)
        if (json_get(item, *key))
            json_add_copy(task->answers, *key, json_get(item, *key));
    return 0;
}

static void free_task(struct batch_task *task)
{
    free(task->id);
    free(task->repository);
    free(task->commit);
    free(task->prompt);
    free(task->image);
    free(task->prediction);
    json_free(&task->answers);
    strv_free(&task->setup);
    strv_free(&task->verify);
}

static void add_task(struct batch_tasks *tasks, struct table *ids, const cJSON *item,
                     const char *unit, size_t number)
{
    struct batch_task task = {0};
    AUTO_ERROR why = {0};
    if (read_task(item, &task, &why) == 0 && table_has(ids, task.id))
        error_set(&why, "the id \"%s\" was used before", task.id);
    if (why.message) {
        strv_printf(&tasks->problems, "%s %zu: %s", unit, number, why.message);
        free_task(&task);
        return;
    }
    table_put(ids, task.id, NULL);
    *PUSH(tasks->items, tasks->count) = task;
}

static size_t line_length(const char *text, size_t len)
{
    size_t end = 0;
    while (end < len && text[end] != '\n' && text[end] != '\r')
        end++;
    return end;
}

static bool is_hopeless(const struct batch_tasks *tasks)
{
    return tasks->problems.len > BATCH_MAX_PROBLEMS;
}

static void parse_lines(const char *text, size_t len, struct batch_tasks *tasks, struct table *ids)
{
    for (size_t at = 0, number = 1; at < len && !is_hopeless(tasks); number++) {
        size_t line_len = line_length(text + at, len - at);
        AUTO_JSON *item = NULL;
        AUTO_ERROR why = {0};
        if (!is_blank(text + at, line_len) && json_parse(text + at, line_len, 0, &item, &why) < 0) {
            const char *place = text_after(why.message, "line 1, ");
            strv_printf(&tasks->problems, "line %zu, %s", number, place ? place : why.message);
        } else if (item) {
            add_task(tasks, ids, item, "line", number);
        }
        at += line_len;
        at += at + 1 < len && text[at] == '\r' && text[at + 1] == '\n' ? 2 : 1;
    }
}

static int parse_whole(const char *text, size_t len, struct batch_tasks *tasks, struct table *ids,
                       struct error *err)
{
    AUTO_JSON *whole = NULL;
    if (json_parse(text, len, 0, &whole, err) < 0)
        return error_hint(err, "write one task on each line, or all of them in one array");
    size_t number = 0;
    for (const cJSON *item = cJSON_IsArray(whole) ? whole->child : whole;
         item && !is_hopeless(tasks); item = item->next)
        add_task(tasks, ids, item, "item", ++number);
    return 0;
}

/* An array, or one task that is spread over lines and so starts with a brace on its own. */
static bool is_one_value(const char *text, size_t len)
{
    size_t at = 0;
    while (at < len && isspace((unsigned char)text[at]))
        at++;
    if (at == len || text[at] != '{')
        return at < len && text[at] == '[';
    at++;
    return is_blank(text + at, line_length(text + at, len - at));
}

int batch_tasks_parse(const char *text, size_t len, struct batch_tasks *out, struct error *err)
{
    *out = (struct batch_tasks){0};
    AUTO_TABLE ids = {0};
    if (!is_one_value(text, len))
        parse_lines(text, len, out, &ids);
    else if (parse_whole(text, len, out, &ids, err) < 0)
        return -1;
    if (is_hopeless(out))
        return error_set(err, "more than %d entries are no tasks, starting with %s",
                         BATCH_MAX_PROBLEMS, out->problems.items[0]);
    return 0;
}

int batch_task_spell_image(struct batch_task *task, const char *pattern, const char *folder,
                           struct error *err)
{
    static const char mark[] = "{instance}";
    AUTO_FREE char *own = TAKE(task->image);
    AUTO_BUF text = {0};
    const char *at = pattern ? strstr(pattern, mark) : NULL;
    buf_add(&text, pattern ?: own ?: "", at ? (size_t)(at - pattern) : strlen(pattern ?: own ?: ""));
    /* As in the names of SWE-bench's images, since Docker Hub takes no doubled underscore. */
    for (const char *id = task->id; at && *id; id++) {
        if (text_after(id, "__") && id++)
            buf_add_str(&text, "_1776_");
        else
            buf_add_char(&text, (char)tolower((unsigned char)*id));
    }
    buf_add_str(&text, at ? at + strlen(mark) : "");
    return text.len ? policy_spell_image(text.data, folder, &task->image, err) : 0;
}

static int predict(struct batch_tasks *tasks, const cJSON *item, struct error *err)
{
    const char *id = json_get_string(item, "instance_id") ?: item->string;
    const cJSON *patch = json_get(item, "model_patch");
    if (!id || !(cJSON_IsString(patch) || cJSON_IsNull(patch)))
        return error_set(err, "a prediction needs \"instance_id\" and \"model_patch\"");
    FOR_EACH(task, tasks->items, tasks->count) {
        if (streq(task->id, id)) {
            free(task->prediction);
            task->prediction = xstrdup(cJSON_GetStringValue(patch) ?: "");
        }
    }
    return 0;
}

/* One prediction, an array of them, or an object that has each under its id. */
static int predict_all(struct batch_tasks *tasks, const char *text, size_t len, struct error *err)
{
    AUTO_JSON *value = NULL;
    if (json_parse(text, len, 0, &value, err) < 0)
        return -1;
    if (!value->child || json_get(value, "model_patch") || json_get(value, "instance_id"))
        return cJSON_IsArray(value) ? 0 : predict(tasks, value, err);
    for (const cJSON *item = value->child; item; item = item->next)
        if (predict(tasks, item, err) < 0)
            return -1;
    return 0;
}

int batch_tasks_predict(struct batch_tasks *tasks, const char *text, size_t len, struct error *err)
{
    FOR_EACH(task, tasks->items, tasks->count)
        task->prediction = xstrdup("");
    if (is_one_value(text, len))
        return predict_all(tasks, text, len, err);
    for (size_t at = 0, number = 1; at < len; number += text[at - 1] == '\n') {
        size_t line_len = line_length(text + at, len - at);
        if (!is_blank(text + at, line_len) && predict_all(tasks, text + at, line_len, err) < 0)
            return error_wrap(err, "line %zu", number);
        at += line_len + 1;
    }
    return 0;
}

void batch_tasks_free(struct batch_tasks *tasks)
{
    for (size_t i = 0; i < tasks->count; i++)
        free_task(&tasks->items[i]);
    free(tasks->items);
    strv_free(&tasks->problems);
    *tasks = (struct batch_tasks){0};
}

char *batch_task_folder(const char *id)
{
    AUTO_FREE char *name = xstrndup(id, 64);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == name || !strchr("._-", *at)))
            *at = '_';
    if (streq(name, id))
        return TAKE(name);
    return xasprintf("%s+%016" PRIx64, name, hash_bytes(id, strlen(id)));
}

char *batch_task_digest(const struct batch_task *task)
{
    AUTO_FREE char *setup = strv_join(&task->setup, "\n");
    AUTO_FREE char *verify = strv_join(&task->verify, "\n");
    const char *const parts[] = {task->repository, task->commit ? task->commit : "", task->prompt,
                                 setup, verify};
    AUTO_BUF all = {0};
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        buf_add(&all, parts[i], strlen(parts[i]) + 1);
    if (task->image && !streq(task->image, IMAGE_NONE))
        buf_printf(&all, "image %s", task->image);
    if (task->prediction)
        buf_printf(&all, "%cpatch %s", '\0', task->prediction);
    return xasprintf("%016" PRIx64, hash_bytes(all.data, all.len));
}

char *batch_answers_digest(const struct batch_task *task)
{
    AUTO_BUF text = {0};
    if (task->answers)
        json_print(&text, task->answers);
    return xasprintf("%016" PRIx64, hash_bytes(buf_str(&text), text.len));
}
