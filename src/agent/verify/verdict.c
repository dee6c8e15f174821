#include "agent/verify/verdict.h"

#include "agent/events/report.h"
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/tier/tier.h"

#include <fcntl.h>

#define FOLDER "agent"
#define RECORD FOLDER "/verdict.json"

enum { FORMAT = 1, MAX_RECORD = 16 << 20 };

void tally_extend(struct tally *tally, const struct tally *more)
{
    tally->passed += more->passed;
    strv_extend(&tally->fixed, &more->fixed);
    strv_extend(&tally->broken, &more->broken);
    strv_extend(&tally->still_failing, &more->still_failing);
    strv_extend(&tally->missing, &more->missing);
    strv_extend(&tally->flaky, &more->flaky);
    strv_extend(&tally->rewritten, &more->rewritten);
}

void tally_free(struct tally *tally)
{
    strv_free(&tally->fixed);
    strv_free(&tally->broken);
    strv_free(&tally->still_failing);
    strv_free(&tally->missing);
    strv_free(&tally->flaky);
    strv_free(&tally->rewritten);
    tally->passed = 0;
}

void verdict_free(struct verdict *verdict)
{
    free(verdict->reason);
    runner_free_run(&verdict->failure);
    tally_free(&verdict->tests);
    *verdict = (struct verdict){0};
}

char *verdict_contest(const struct listing *shown)
{
    return shown->contested ? xasprintf("the checks passed, but without your own changes to %s",
                                        shown->contested)
                            : NULL;
}

static void add_list(cJSON *object, const char *key, const struct strv *items,
                     void (*add)(cJSON *, const char *, const char *))
{
    cJSON *array = json_add(object, key, cJSON_CreateArray());
    for (size_t i = 0; i < items->len; i++)
        add(array, NULL, items->items[i]);
}

cJSON *verdict_new_result(enum outcome outcome, const char *reason, const struct verdict *verdict,
                          const struct listing *shown)
{
    static const char *const usage[] = {"input_tokens", "cached_tokens", "output_tokens",
                                        "cost_usd"};
    static const struct tally none;
    const struct tally *tally = verdict ? &verdict->tests : &none;
    cJSON *result = report_new("result");
    json_add_string(result, "outcome", outcome_name(outcome));
    json_add_string(result, "summary", reason);
    json_add_string(result, "reason", reason);
    json_add_bool(result, "proof", tally->fixed.len > 0);
    json_add_string(result, "tier", tier_in_use());
    cJSON *tests = json_add(result, "tests", cJSON_CreateObject());
    json_add_int(tests, "passed", (int64_t)tally->passed);
    add_list(tests, "fixed", &tally->fixed, json_add_string);
    add_list(tests, "broken", &tally->broken, json_add_string);
    add_list(tests, "still_failing", &tally->still_failing, json_add_string);
    add_list(tests, "missing", &tally->missing, json_add_string);
    add_list(tests, "flaky", &tally->flaky, json_add_string);
    add_list(result, "expectations_changed", &tally->rewritten, json_add_string);
    add_list(result, "files", shown ? &shown->paths : &none.fixed, json_add_path);
    add_list(result, "held", shown ? &shown->held : &none.fixed, json_add_path);
    json_add_string(result, "patch_digest", shown ? shown->digest : NULL);
    report_add_count(result, "files_changed", shown ? (int64_t)shown->paths.len : -1);
    report_add_count(result, "lines_added", shown ? shown->lines_added : -1);
    report_add_count(result, "lines_removed", shown ? shown->lines_removed : -1);
    json_add(result, "model", cJSON_CreateNull());
    json_add_int(result, "steps", 0);
    json_add_int(result, "repair_rounds", 0);
    for (size_t i = 0; i < ARRAY_LEN(usage); i++)
        json_add(result, usage[i], cJSON_CreateNull());
    json_add(result, "next", cJSON_CreateArray());
    return result;
}

void verdict_suggest(cJSON *result, const struct box *box, const char *command, const char *purpose)
{
    AUTO_BUF line = {0};
    buf_printf(&line, "cordon %s", command);
    if (!streq(box_name(box), text_env("CORDON_BOX") ?: "default")) {
        buf_add_str(&line, " -b ");
        text_add_shell_word(&line, box_name(box));
    }
    cJSON *list = cJSON_GetObjectItemCaseSensitive(result, "next");
    cJSON *item = json_add(list, NULL, cJSON_CreateObject());
    json_add_string(item, "command", line.data);
    json_add_string(item, "purpose", purpose);
}

int verdict_record(const struct box *box, const cJSON *result, const struct criteria *criteria,
                   const struct policy *policy, struct error *err)
{
    static const char *const kept[] = {"outcome", "proof"};
    AUTO_JSON *record = cJSON_CreateObject();
    json_add_int(record, "format", FORMAT);
    json_add_int(record, "time_ms", clock_wall_ns() / 1000000);
    for (size_t i = 0; i < ARRAY_LEN(kept); i++)
        json_add(record, kept[i], cJSON_Duplicate(json_get(result, kept[i]), false));
    const char *reason = json_get_string(result, "reason") ?: "";
    json_add_bytes(record, "reason", reason, strcspn(reason, "\n"));
    json_add_string(record, "digest", json_get_string(result, "patch_digest"));
    json_add_bool(record, "partial", json_get(result, "unjudged"));
    json_add_bool(record, "as_root", policy->as_root);
    AUTO_STRV given = {0};
    for (size_t i = 0; i < criteria->check_count && criteria->checks_given; i++)
        strv_add(&given, criteria->checks[i].command);
    add_list(record, "verify", &given, json_add_path);
    add_list(record, "setup", &criteria->setup, json_add_path);
    add_list(record, "service", &criteria->services.commands, json_add_path);
    add_list(record, "ready", &criteria->services.ready, json_add_path);
    add_list(record, "protect", &criteria->protect, json_add_path);
    const struct imported *imported = &criteria->imported;
    const char *keys[] = {imported->checks ? "verify" : NULL, imported->setup ? "setup" : NULL,
                          imported->services ? "service" : NULL,
                          imported->services ? "ready" : NULL};
    cJSON *marked = json_add_array(record, "imported");
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (keys[i])
            json_add_string(marked, NULL, keys[i]);
    AUTO_BUF text = {0};
    json_print(&text, record);
    buf_add_char(&text, '\n');
    AUTO_FREE char *folder = path_join(box_folder(box), FOLDER);
    AUTO_FREE char *path = path_join(box_folder(box), RECORD);
    if (fs_make_folders(AT_FDCWD, folder, 0700, err) < 0)
        return -1;
    return fs_replace_file(AT_FDCWD, path, text.data, text.len, 0600, false, err);
}

bool verdict_is_imported(const struct box *box)
{
    AUTO_FREE char *path = path_join(box_folder(box), RECORD);
    AUTO_JSON *record = NULL;
    json_read_file(AT_FDCWD, path, MAX_RECORD, &record, NULL);
    return json_is(record, "outcome", "imported");
}

/* Returns whether the list now holds commands that came with an imported box. */
static bool recall_list(const cJSON *record, const char *key, struct strv *list)
{
    const cJSON *items = list->len ? NULL : json_get(record, key), *item;
    cJSON_ArrayForEach(item, items)
        if (cJSON_IsString(item))
            strv_add_owned(list, text_unescape_path(item->valuestring));
    return items && list->len && json_lists(record, "imported", key);
}

int verdict_recall(const struct box *box, struct criteria_options *options, struct error *err)
{
    AUTO_FREE char *path = path_join(box_folder(box), RECORD);
    AUTO_JSON *record = NULL;
    if (json_read_file(AT_FDCWD, path, MAX_RECORD, &record, err) < 0)
        return -1;
    struct imported *imported = &options->imported;
    options->as_root =
        !(options->verify.len && options->setup.len) && json_get_bool(record, "as_root", false);
    imported->checks = recall_list(record, "verify", &options->verify);
    imported->setup = recall_list(record, "setup", &options->setup);
    if (!options->services.commands.len)
        imported->services = recall_list(record, "ready", &options->services.ready);
    imported->services |= recall_list(record, "service", &options->services.commands);
    recall_list(record, "protect", &options->protect);
    if (!imported->setup || !options->setup_allow.len)
        return 0;
    AUTO_BUF flags = {0};
    FOR_EACH(command, options->setup.items, options->setup.len) {
        buf_add_str(&flags, " --setup ");
        text_add_shell_word(&flags, *command);
    }
    error_usage(err,
                "the set-up came with the imported file, so it cannot have --setup-allow's hosts");
    return error_hint(err, "if you trust it, give it yourself:%s", flags.data);
}
