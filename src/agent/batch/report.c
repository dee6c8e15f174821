#include "agent/batch/report.h"

#include "agent/batch/batch.h"
#include "agent/verify/outcome.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <fcntl.h>

enum { PLAN_FORMAT = 1 };

/* Each is summed over all tasks, and over the resolved ones alone. */
static const char *const measures[] = {"steps",         "repair_rounds", "files_changed",
                                       "lines_added",   "lines_removed", "input_tokens",
                                       "cached_tokens", "output_tokens", "cost_usd"};

/* What a fix looks like is averaged over the fixes; what it took counts the failures in too. */
static bool is_spending(const char *measure)
{
    return text_ends_with(measure, "_tokens") || streq(measure, "cost_usd");
}

struct sum {
    double all;
    double resolved;
    bool is_unknown;
};

struct totals {
    size_t tasks;
    size_t outcomes[OUTCOME_VERIFIED + 1];
    size_t predicted, resolved;
    size_t graded, not_graded, with_reference, localised;
    size_t verdicts[2][2]; /* by whether it was verified, and whether it was resolved */
    struct sum sums[ARRAY_LEN(measures)];
};

static int write_file(const char *output, const char *stem, struct batch_shard shard,
                      const char *ending, const struct buf *text, struct error *err)
{
    AUTO_FREE char *path = shard.count > 1 ? xasprintf("%s/%s-%d-of-%d.%s", output, stem,
                                                       shard.number, shard.count, ending)
                                           : xasprintf("%s/%s.%s", output, stem, ending);
    return fs_replace_file(AT_FDCWD, path, text->data, text->len, 0644, true, err);
}

static void add_line(struct buf *text, const cJSON *item)
{
    json_print(text, item);
    buf_add_char(text, '\n');
}

int batch_plan_write(const char *output, struct batch_shard shard, const struct strv *ids,
                     struct error *err)
{
    AUTO_JSON *plan = cJSON_CreateObject();
    json_add_int(plan, "format", PLAN_FORMAT);
    json_add_int(plan, "shard", shard.number);
    json_add_int(plan, "shards", shard.count);
    cJSON *list = json_add(plan, "tasks", cJSON_CreateArray());
    for (size_t i = 0; i < ids->len; i++)
        json_add_string(list, NULL, ids->items[i]);
    AUTO_BUF text = {0};
    add_line(&text, plan);
    return write_file(output, "plan", shard, "json", &text, err);
}

struct gathering {
    struct batch_roll *roll;
    struct table ids;
    struct table shards; /* "I/N" */
    int64_t shard_count; /* 0 before the first plan */
};

static int add_plan(struct gathering *gathering, const char *folder, const char *name,
                    struct error *err)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_JSON *plan = NULL;
    if (json_read_file(AT_FDCWD, path, BATCH_MAX_FILE, &plan, err) < 0)
        return -1;
    int64_t count = json_get_int(plan, "shards", 0);
    if (json_get_int(plan, "format", 0) != PLAN_FORMAT || count < 1 || count > BATCH_MAX_SHARDS)
        return error_set(err, "%s is not a plan that this cordon can read", path);
    if (gathering->shard_count && gathering->shard_count != count) {
        error_set(err, "%s is from a batch with another number of shards", path);
        return error_hint(err, "remove the plans of the run that you do not want");
    }
    gathering->shard_count = count;
    AUTO_FREE char *shard = xasprintf("%d/%d", (int)json_get_int(plan, "shard", 0), (int)count);
    table_put(&gathering->shards, shard, NULL);
    const cJSON *id = NULL;
    cJSON_ArrayForEach(id, json_get(plan, "tasks")) {
        if (!cJSON_IsString(id) || table_has(&gathering->ids, id->valuestring))
            continue;
        table_put(&gathering->ids, id->valuestring, NULL);
        strv_add(&gathering->roll->ids, id->valuestring);
        strv_add(&gathering->roll->folders, folder);
    }
    return 0;
}

static int add_folder(struct gathering *gathering, const char *folder, struct error *err)
{
    AUTO_STRV names = {0};
    bool found = false;
    if (fs_list(AT_FDCWD, folder, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.len; i++) {
        if (!streq(names.items[i], "plan.json") &&
            !path_matches("plan-*-of-*.json", names.items[i], false))
            continue;
        found = true;
        if (add_plan(gathering, folder, names.items[i], err) < 0)
            return -1;
    }
    return found ? 0 : error_set(err, "%s is not the output folder of a batch", folder);
}

int batch_roll_read(const struct strv *folders, struct batch_roll *out, struct error *err)
{
    struct gathering gathering = {.roll = out};
    int result = 0;
    for (size_t i = 0; result == 0 && i < folders->len; i++)
        result = add_folder(&gathering, folders->items[i], err);
    for (int number = 1; result == 0 && number <= gathering.shard_count; number++) {
        AUTO_FREE char *shard = xasprintf("%d/%d", number, (int)gathering.shard_count);
        if (!table_has(&gathering.shards, shard))
            strv_add(&out->missing_shards, shard);
    }
    table_free(&gathering.ids);
    table_free(&gathering.shards);
    return result;
}

void batch_roll_free(struct batch_roll *roll)
{
    strv_free(&roll->ids);
    strv_free(&roll->folders);
    strv_free(&roll->missing_shards);
}

static void count_grade(struct totals *totals, const cJSON *result, const cJSON *grade)
{
    if (json_get(grade, "error")) {
        totals->not_graded++;
        return;
    }
    totals->graded++;
    totals->with_reference += cJSON_IsBool(json_get(grade, "localised"));
    totals->localised += json_get_bool(grade, "localised", false);
    if (!json_is(result, "outcome", BATCH_PREDICTED))
        totals->verdicts[json_is(result, "outcome", outcome_name(OUTCOME_VERIFIED))]
                        [json_get_bool(grade, "resolved", false)]++;
}

static void count_result(struct totals *totals, const cJSON *result)
{
    enum outcome outcome = outcome_find(json_get_string(result, "outcome"));
    const cJSON *grade = json_get(result, "grade");
    bool is_resolved = json_get_bool(grade, "resolved", outcome == OUTCOME_VERIFIED);
    ++*(json_is(result, "outcome", BATCH_PREDICTED) ? &totals->predicted
                                                    : &totals->outcomes[outcome]);
    totals->resolved += is_resolved;
    if (grade)
        count_grade(totals, result, grade);
    for (size_t i = 0; i < ARRAY_LEN(measures); i++) {
        const cJSON *value = json_get(result, measures[i]);
        struct sum *sum = &totals->sums[i];
        if (value && cJSON_IsNumber(value)) {
            sum->all += value->valuedouble;
            sum->resolved += is_resolved ? value->valuedouble : 0;
        } else if (json_get_int(result, "steps", 0) > 0) {
            sum->is_unknown = true;
        }
    }
}

static int add_prediction(struct buf *text, const char *folder, const char *id, const cJSON *result,
                          struct error *err)
{
    AUTO_FREE char *path = batch_job_file(folder, id, "patch.diff");
    AUTO_BUF patch = {0};
    if (!json_is(result, "outcome", outcome_name(OUTCOME_ERROR)) &&
        fs_read_file(AT_FDCWD, path, BATCH_MAX_FILE, &patch, err) < 0)
        return -1;
    if (!text_is_utf8(buf_str(&patch), patch.len))
        remark("warning: JSON cannot hold every byte of %s, so its prediction may not apply", path);
    const char *model = json_get_string(result, "model");
    AUTO_FREE char *name = model ? xasprintf("cordon+%s", model) : xstrdup("cordon");
    AUTO_JSON *prediction = cJSON_CreateObject();
    json_add_string(prediction, "instance_id", id);
    json_add_string(prediction, "model_name_or_path", name);
    json_add_bytes(prediction, "model_patch", buf_str(&patch), patch.len);
    add_line(text, prediction);
    return 0;
}

static void add_ratio(cJSON *parent, const char *key, double value, size_t count, bool is_unknown)
{
    json_add(parent, key,
             is_unknown || !count ? cJSON_CreateNull() : cJSON_CreateNumber(value / (double)count));
}

static void add_grading(cJSON *report, const struct totals *totals)
{
    const size_t(*verdicts)[2] = totals->verdicts;
    size_t agreed = verdicts[0][0] + verdicts[1][1];
    cJSON *grading = json_add_object(report, "grading");
    json_add_int(grading, "graded", (int64_t)totals->graded);
    json_add_int(grading, "errors", (int64_t)totals->not_graded);
    json_add_int(grading, "localised", (int64_t)totals->localised);
    add_ratio(grading, "localisation_rate", (double)totals->localised, totals->with_reference,
              false);
    json_add_int(grading, "agreed", (int64_t)agreed);
    add_ratio(grading, "agreement_rate", (double)agreed, agreed + verdicts[0][1] + verdicts[1][0],
              false);
    json_add_int(grading, "verified_not_resolved", (int64_t)verdicts[1][0]);
    json_add_int(grading, "resolved_not_verified", (int64_t)verdicts[0][1]);
}

static void add_totals(cJSON *report, const struct totals *totals)
{
    size_t resolved = totals->resolved;
    json_add_int(report, "tasks", (int64_t)totals->tasks);
    json_add_int(report, "resolved", (int64_t)resolved);
    add_ratio(report, "resolution_rate", (double)resolved, totals->tasks, false);
    cJSON *outcomes = json_add(report, "outcomes", cJSON_CreateObject());
    for (size_t i = ARRAY_LEN(totals->outcomes); i-- > 0;)
        if (totals->outcomes[i])
            json_add_int(outcomes, outcome_name((enum outcome)i), (int64_t)totals->outcomes[i]);
    if (totals->predicted)
        json_add_int(outcomes, BATCH_PREDICTED, (int64_t)totals->predicted);
    if (totals->graded || totals->not_graded)
        add_grading(report, totals);
    cJSON *total = json_add(report, "total", cJSON_CreateObject());
    cJSON *each = json_add(report, "per_resolved", cJSON_CreateObject());
    for (size_t i = 0; i < ARRAY_LEN(measures); i++) {
        const struct sum *sum = &totals->sums[i];
        add_ratio(total, measures[i], sum->all, 1, sum->is_unknown);
        add_ratio(each, measures[i], is_spending(measures[i]) ? sum->all : sum->resolved, resolved,
                  sum->is_unknown && is_spending(measures[i]));
    }
}

int batch_report_write(const char *output, struct batch_shard shard, const struct batch_roll *roll,
                       cJSON **report, struct error *err)
{
    AUTO_BUF results = {0};
    AUTO_BUF predictions = {0};
    AUTO_JSON *missing = cJSON_CreateArray();
    struct totals totals = {.tasks = roll->ids.len};
    for (size_t i = 0; i < roll->ids.len; i++) {
        const char *folder = roll->folders.items[i], *id = roll->ids.items[i];
        AUTO_JSON *result = batch_job_result(folder, id, NULL);
        if (!result) {
            json_add_string(missing, NULL, id);
            continue;
        }
        count_result(&totals, result);
        add_line(&results, result);
        if (add_prediction(&predictions, folder, id, result, err) < 0)
            return -1;
    }
    AUTO_JSON *made = cJSON_CreateObject();
    add_totals(made, &totals);
    json_add(made, "missing_tasks", TAKE(missing));
    cJSON *shards = json_add(made, "missing_shards", cJSON_CreateArray());
    for (size_t i = 0; i < roll->missing_shards.len; i++)
        json_add_string(shards, NULL, roll->missing_shards.items[i]);
    AUTO_BUF text = {0};
    add_line(&text, made);
    if (write_file(output, "results", shard, "jsonl", &results, err) < 0 ||
        write_file(output, "predictions", shard, "jsonl", &predictions, err) < 0 ||
        write_file(output, "report", shard, "json", &text, err) < 0)
        return -1;
    *report = TAKE(made);
    return 0;
}

bool batch_report_is_whole(const cJSON *report)
{
    return !json_get(report, "missing_tasks")->child &&
           !json_get(report, "missing_shards")->child &&
           !json_get_int(json_get(report, "grading"), "errors", 0) &&
           !json_get(json_get(report, "outcomes"), outcome_name(OUTCOME_ERROR));
}

static char *format_measure(const cJSON *value, bool is_mean)
{
    if (!cJSON_IsNumber(value))
        return xstrdup("-");
    int places = streq(value->string, "cost_usd") ? 4 : is_mean && !is_spending(value->string);
    return xasprintf("%.*f", places, value->valuedouble);
}

static void print_grading(const cJSON *grading, FILE *out)
{
    const cJSON *localisation = json_get(grading, "localisation_rate");
    const cJSON *agreement = json_get(grading, "agreement_rate");
    fprintf(out, "\ngraded %d by the hidden tests", (int)json_get_int(grading, "graded", 0));
    if (json_get_int(grading, "errors", 0))
        fprintf(out, ", and %d could not be", (int)json_get_int(grading, "errors", 0));
    fputc('\n', out);
    if (cJSON_IsNumber(localisation))
        fprintf(out, "  %-14s %d (%.1f%%)\n", "localised",
                (int)json_get_int(grading, "localised", 0), 100 * localisation->valuedouble);
    if (cJSON_IsNumber(agreement))
        fprintf(out, "  %-14s %d (%.1f%%); %d only verified, %d only resolved\n", "verdict agreed",
                (int)json_get_int(grading, "agreed", 0), 100 * agreement->valuedouble,
                (int)json_get_int(grading, "verified_not_resolved", 0),
                (int)json_get_int(grading, "resolved_not_verified", 0));
}

void batch_report_print(const cJSON *report, FILE *out)
{
    int tasks = (int)json_get_int(report, "tasks", 0);
    int resolved = (int)json_get_int(report, "resolved", 0);
    fprintf(out, "resolved %d of %d (%.1f%%)\n", resolved, tasks,
            tasks ? 100.0 * resolved / tasks : 0);
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(report, "outcomes"))
        fprintf(out, "  %-14s %d\n", item->string, item->valueint);
    if (json_get(report, "missing_tasks")->child)
        fprintf(out, "  %-14s %d\n", "not run",
                cJSON_GetArraySize(json_get(report, "missing_tasks")));
    cJSON_ArrayForEach(item, json_get(report, "missing_shards"))
        fprintf(out, "shard %s is missing, and its tasks are not counted\n", item->valuestring);
    if (json_get(report, "grading"))
        print_grading(json_get(report, "grading"), out);
    fprintf(out, "\n%-16s %12s %14s\n", "", "total", "per resolved");
    cJSON_ArrayForEach(item, json_get(report, "total")) {
        AUTO_FREE char *total = format_measure(item, false);
        AUTO_FREE char *each =
            format_measure(json_get(json_get(report, "per_resolved"), item->string), true);
        fprintf(out, "%-16s %12s %14s\n", item->string, total, each);
    }
}
