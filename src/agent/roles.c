#include "agent/roles.h"

#include "agent/data.h"
#include "agent/pattern.h"
#include "base/text.h"

#define RULES "data/roles.json"

int roles_load(struct roles *out, struct error *err)
{
    static const char *const needed[] = {"tests", "runners", "impostors"};
    if (data_load(RULES, &out->rules, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(needed); i++)
        if (!cJSON_IsArray(json_get(out->rules, needed[i])))
            return error_set(err, RULES " has no list '%s'", needed[i]);
    return 0;
}

void roles_free(struct roles *roles)
{
    json_free(&roles->rules);
}

bool roles_match(const struct roles *roles, const char *key, const char *path)
{
    return data_matches(json_get(roles->rules, key), path);
}

static bool is_protected(const struct task *task, const char *path)
{
    for (size_t i = 0; i < task->protect.len; i++) {
        const char *glob = text_after(task->protect.items[i], "./") ?: task->protect.items[i];
        AUTO_FREE char *below = xasprintf("%s%s**", glob, text_ends_with(glob, "/") ? "" : "/");
        if (data_glob_matches(glob, path) || data_glob_matches(below, path))
            return true;
    }
    return false;
}

enum role roles_by_name(const struct roles *roles, const struct task *task, const char *path,
                        bool existed)
{
    if (task->allow_test_edits)
        return ROLE_SOURCE;
    if (is_protected(task, path))
        return ROLE_TEST;
    /* The user named a file that was still to be written. */
    if (!existed && strv_contains(&task->named, path) && !roles_match(roles, "impostors", path))
        return ROLE_SOURCE;
    if (!existed && roles_match(roles, "impostors", path))
        return ROLE_RUNNER;
    if (roles_match(roles, "runners", path))
        return task->began_empty && !existed ? ROLE_SOURCE : ROLE_RUNNER;
    if (existed)
        return roles_match(roles, "tests", path) || strv_contains(&task->scripts, path)
                   ? ROLE_TEST
                   : ROLE_SOURCE;
    return task->had_tests && roles_match(roles, "tests", path) ? ROLE_NEW_TEST : ROLE_SOURCE;
}

static bool same_outside(struct pattern *pattern, const struct buf *before, const struct buf *after,
                         struct buf *repaired)
{
    (void)repaired;
    AUTO_BUF old_rest = {0};
    AUTO_BUF new_rest = {0};
    pattern_strip(pattern, buf_str(before), before->len, &old_rest);
    pattern_strip(pattern, buf_str(after), after->len, &new_rest);
    return buf_equal(&old_rest, &new_rest);
}

static bool restore_tests(struct pattern *pattern, const struct buf *before,
                          const struct buf *after, struct buf *repaired)
{
    size_t old_start, old_end, start = after->len, end = after->len;
    if (!pattern_find(pattern, buf_str(before), before->len))
        return false;
    pattern_span(pattern, &old_start, &old_end);
    if (pattern_find(pattern, buf_str(after), after->len))
        pattern_span(pattern, &start, &end);
    buf_add(repaired, buf_str(after), start);
    buf_add(repaired, before->data + old_start, old_end - old_start);
    buf_add(repaired, buf_str(after) + end, after->len - end);
    return !buf_equal(repaired, after);
}

static bool drop_new_matches(struct pattern *pattern, const struct buf *before,
                             const struct buf *after, struct buf *repaired)
{
    if (pattern_find(pattern, buf_str(before), before->len))
        return false;
    pattern_strip(pattern, buf_str(after), after->len, repaired);
    return !buf_equal(repaired, after);
}

static const struct content_test {
    const char *key;
    enum role from, to;
    bool (*applies)(struct pattern *pattern, const struct buf *before, const struct buf *after,
                    struct buf *repaired);
} content_tests[] = {
    {"free", ROLE_RUNNER, ROLE_SOURCE, same_outside},
    {"inline", ROLE_SOURCE, ROLE_INLINE_TEST, restore_tests},
    {"meddling", ROLE_SOURCE, ROLE_INLINE_TEST, drop_new_matches},
};

static const struct content_test *find_test(const struct roles *roles, const char *path,
                                            enum role role, const cJSON **pattern)
{
    for (size_t i = 0; i < ARRAY_LEN(content_tests); i++) {
        const cJSON *rule;
        cJSON_ArrayForEach(rule, json_get(roles->rules, content_tests[i].key))
            if (content_tests[i].from == role && data_matches(json_get(rule, "files"), path)) {
                *pattern = json_get(rule, "pattern");
                return &content_tests[i];
            }
    }
    return NULL;
}

bool roles_need_content(const struct roles *roles, const char *path, enum role role)
{
    const cJSON *pattern;
    return find_test(roles, path, role, &pattern) != NULL;
}

int roles_by_content(const struct roles *roles, const char *path, const struct buf *before,
                     const struct buf *after, enum role *role, struct buf *repaired,
                     struct error *err)
{
    const cJSON *source;
    const struct content_test *test = find_test(roles, path, *role, &source);
    AUTO_PATTERN *pattern = NULL;
    if (test && pattern_compile(source, false, &pattern, err) < 0)
        return error_wrap(err, RULES);
    if (test && test->applies(pattern, before, after, repaired))
        *role = test->to;
    else
        buf_free(repaired);
    return 0;
}
