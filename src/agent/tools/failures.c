#include "agent/tools/failures.h"

#include "common/base/data.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/pattern/pattern.h"

#define RULES "data/failures.json"

struct failure_rules {
    struct pattern *errors;
    struct pattern *frames;
    struct pattern *counts;
    struct pattern *noise;
    cJSON *needs; /* compiled when asked for, which is rare */
};

/* Joins the lists of one kind that the tools have. */
static int compile_kind(const cJSON *data, const char *kind, struct pattern **out,
                        struct error *err)
{
    AUTO_JSON *all = cJSON_CreateArray();
    const cJSON *tool, *item;
    cJSON_ArrayForEach(tool, json_get(data, "tools")) {
        const cJSON *list = json_get(tool, kind);
        cJSON_ArrayForEach(item, list)
            json_add(all, NULL, cJSON_Duplicate(item, true));
    }
    return pattern_compile(all, true, out, err);
}

int failures_load(struct failure_rules **out, struct error *err)
{
    AUTO_JSON *data = NULL;
    return data_load(RULES, &data, err) < 0 ? -1 : failures_compile(data, out, err);
}

int failures_compile(const cJSON *data, struct failure_rules **out, struct error *err)
{
    struct failure_rules *rules = xcalloc(1, sizeof(*rules));
    if (compile_kind(data, "errors", &rules->errors, err) < 0 ||
        compile_kind(data, "frames", &rules->frames, err) < 0 ||
        compile_kind(data, "counts", &rules->counts, err) < 0 ||
        pattern_compile(json_get(data, "noise"), false, &rules->noise, err) < 0) {
        failures_free(rules);
        return error_wrap(err, RULES);
    }
    rules->needs = cJSON_Duplicate(json_get(data, "needs"), true);
    *out = rules;
    return 0;
}

void failures_free(struct failure_rules *rules)
{
    if (!rules)
        return;
    pattern_free(&rules->errors);
    pattern_free(&rules->frames);
    pattern_free(&rules->counts);
    pattern_free(&rules->noise);
    json_free(&rules->needs);
    free(rules);
}

/* A group that holds no number stands for one. */
static int64_t group_number(const struct pattern *pattern, const char *name)
{
    AUTO_FREE char *text = pattern_group(pattern, name);
    int64_t number;
    if (!text)
        return 0;
    return units_parse_int(text, 0, INT32_MAX, &number, NULL) == 0 ? number : 1;
}

struct failure_line failures_read_line(struct failure_rules *rules, const char *text, size_t len)
{
    bool is_error = pattern_find(rules->errors, text, len);
    if (!is_error && !pattern_find(rules->frames, text, len))
        return (struct failure_line){0};
    const struct pattern *found = is_error ? rules->errors : rules->frames;
    return (struct failure_line){is_error, pattern_group(found, "file"),
                                 group_number(found, "line")};
}

void failures_count_line(struct failure_rules *rules, const char *text, size_t len,
                         struct test_counts *counts)
{
    static const struct {
        const char *group;
        int ran, failed;
    } weights[] = {
        {"passed", 1, 0},   {"failed", 1, 1},   {"ran", 1, 0},
        {"skipped", -1, 0}, {"failures", 0, 1}, {"errors", 0, 1},
    };
    if (!pattern_find(rules->counts, text, len))
        return;
    counts->seen = true;
    for (size_t i = 0; i < ARRAY_LEN(weights); i++) {
        int64_t number = group_number(rules->counts, weights[i].group);
        counts->ran += weights[i].ran * number;
        counts->failed += weights[i].failed * number;
    }
}

char *failures_find_need(struct failure_rules *rules, const char *output, const char *kind)
{
    AUTO_PATTERN *pattern = NULL;
    if (!output || pattern_compile(json_get(rules->needs, kind), false, &pattern, NULL) < 0 ||
        !pattern_find(pattern, output, strlen(output)))
        return NULL;
    return pattern_group(pattern, "name") ?: xstrdup("");
}

uint64_t failures_signature(struct failure_rules *rules, const char *text, size_t len)
{
    AUTO_BUF steady = {0};
    pattern_strip(rules->noise, text, len, &steady);
    return hash_bytes(buf_str(&steady), steady.len);
}
