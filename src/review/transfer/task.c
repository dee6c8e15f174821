#include "review/transfer/task.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/secrets/scrub.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

enum { MAX_STATE = 64 << 20 };

static const char *const logs[] = {"events.jsonl", "transcript.jsonl", NULL};
static const char *const story[] = {"instructions", "cwd", "summary", "tried", "steps", NULL};
static const char *const commands[] = {"verify", "setup", "service", "ready", "protect", NULL};

static void copy_members(const cJSON *from, const char *const *keys, cJSON *to)
{
    for (; *keys; keys++)
        if (json_get(from, *keys))
            json_add_copy(to, *keys, json_get(from, *keys));
}

static cJSON *read_file(const struct box *box, const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/agent/%s/%s", box_folder(box), folder, name);
    cJSON *content = NULL;
    json_read_file(AT_FDCWD, path, MAX_STATE, &content, NULL);
    return content;
}

static char *latest_task(const struct box *box)
{
    AUTO_JSON *latest = read_file(box, ".", "task.json");
    return xstrdup_or_null(json_get_string(latest, "id"));
}

void transfer_describe_task(const struct box *box, cJSON *manifest)
{
    AUTO_FREE char *id = latest_task(box);
    AUTO_JSON *state = id ? read_file(box, id, "state.json") : NULL;
    AUTO_JSON *verdict = read_file(box, ".", "verdict.json");
    if (state)
        copy_members(state, story, json_add_object(manifest, "task"));
    if (verdict)
        copy_members(verdict, (const char *[]){"outcome", "reason", "proof", NULL},
                     json_add_object(manifest, "verdict"));
    cJSON *checks = json_add_object(manifest, "checks");
    if (verdict) {
        copy_members(verdict, commands, checks);
        copy_members(verdict, (const char *[]){"as_root", NULL}, manifest);
        return;
    }
    copy_members(state, (const char *[]){"setup", "service", "protect", NULL}, checks);
    if (json_get(state, "ready_when"))
        json_add_copy(checks, "ready", json_get(state, "ready_when"));
    if (!json_get_bool(state, "checks_given", false))
        return;
    cJSON *given = json_add_array(checks, "verify");
    for (const cJSON *check = json_first(state, "checks"); check; check = check->next)
        json_add_string(given, NULL, json_get_string(check, "command"));
}

static void scrub(const void *rules, struct buf *text)
{
    scrub_text(rules, SECRET_SETTINGS_IN_CODE, text);
}

/* A log quotes what the model read, which may be a file that --show let it see. */
static int write_log(const char *folder, const char *name, const struct secret_rules *rules,
                     struct transfer_archive *archive, struct error *err)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_FREE char *member = path_join(TRANSFER_TASK, name);
    FILE *log = fopen(path, "re");
    if (!log)
        return errno == ENOENT ? 0 : error_sys(err, "cannot read %s", path);
    AUTO_BUF clean = {0};
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    for (ssize_t len; (len = getline(&line, &size, log)) > 0;) {
        AUTO_JSON *entry = NULL;
        if (json_parse(line, (size_t)len, JSON_LOSSY, &entry, NULL) < 0)
            continue;
        json_edit_strings(entry, scrub, rules);
        json_print(&clean, entry);
        buf_add_char(&clean, '\n');
    }
    int result = ferror(log) ? error_sys(err, "cannot read %s", path) : 0;
    fclose(log);
    return result ?: transfer_write_bytes(archive, member, &clean, err);
}

int transfer_write_task(const struct box *box, const struct policy *policy,
                        struct transfer_archive *archive, struct error *err)
{
    AUTO_FREE char *id = latest_task(box);
    AUTO_FREE char *folder = xasprintf("%s/agent/%s", box_folder(box), id ?: "");
    AUTO_SECRET_RULES rules = {0};
    if (secret_rules_load(policy, &rules, err) < 0)
        return -1;
    for (const char *const *name = logs; *name; name++)
        if (write_log(folder, *name, &rules, archive, err) < 0)
            return -1;
    return 0;
}

static int write_file(const char *folder, const char *name, const cJSON *content, struct error *err)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_BUF text = {0};
    json_print(&text, content);
    buf_add_char(&text, '\n');
    if (fs_make_folders(AT_FDCWD, folder, 0700, err) < 0)
        return -1;
    return fs_replace_file(AT_FDCWD, path, text.data, text.len, 0600, false, err);
}

static int read_logs(const char *folder, struct transfer_archive *archive, struct error *err)
{
    for (const char *name; archive->name && (name = path_below(archive->name, TRANSFER_TASK));) {
        if (!text_is_among(name, logs) || archive->node.type != BOX_FILE)
            return error_set(err, "it holds %.200s, which is no part of a box", archive->name);
        AUTO_FREE char *path = path_join(folder, name);
        AUTO_FD log = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (log < 0)
            return error_sys(err, "cannot store %s", archive->name);
        if (transfer_read_to(archive, log, err) < 0)
            return -1;
    }
    return 0;
}

int transfer_read_task(const struct box *box, const cJSON *manifest,
                       struct transfer_archive *archive, struct error *err)
{
    const cJSON *task = json_get(manifest, "task"), *verdict = json_get(manifest, "verdict");
    AUTO_FREE char *agent = path_join(box_folder(box), "agent");
    AUTO_JSON *record = cJSON_CreateObject();
    json_add_int(record, "format", 1);
    json_add_string(record, "outcome", "imported");
    json_add_string(record, "reason", json_get_string(verdict, "outcome"));
    cJSON *imported = json_add_array(record, "imported");
    for (const char *const *key = commands; *key; key++)
        json_add_string(imported, NULL, *key);
    copy_members(json_get(manifest, "checks"), commands, record);
    if (write_file(agent, "verdict.json", record, err) < 0)
        return -1;
    if (!cJSON_IsObject(task))
        return 0;
    AUTO_FREE char *id = fs_random_name(8);
    AUTO_FREE char *folder = path_join(agent, id);
    AUTO_JSON *latest = cJSON_CreateObject();
    json_add_string(latest, "id", id);
    json_add_string(latest, "summary", json_get_string(task, "summary"));
    AUTO_JSON *state = cJSON_CreateObject();
    json_add_int(state, "format", 1);
    json_add_string(state, "id", id);
    json_add_bool(state, "imported", true);
    json_add_int(state, "usage.cost_usd", -1);
    copy_members(task, story, state);
    if (write_file(agent, "task.json", latest, err) < 0 ||
        write_file(folder, "state.json", state, err) < 0)
        return -1;
    return read_logs(folder, archive, err);
}
