#include "agent/verify/roles.h"

#include "agent/checks/needs.h"
#include "common/base/data.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/pattern/pattern.h"

#define RULES "data/roles.json"

enum { MAX_NEW_LISTS = 256 };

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

bool roles_in_dependencies(const struct roles *roles, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *folder = xstrndup(path, slash - path);
        if (roles_match(roles, "dependencies", folder))
            return true;
    }
    return false;
}

static bool is_protected(const struct criteria *criteria, const char *path)
{
    for (size_t i = 0; i < criteria->protect.len; i++) {
        const char *glob =
            text_after(criteria->protect.items[i], "./") ?: criteria->protect.items[i];
        AUTO_FREE char *below = xasprintf("%s%s**", glob, text_ends_with(glob, "/") ? "" : "/");
        if (data_glob_matches(glob, path) || data_glob_matches(below, path))
            return true;
    }
    return false;
}

/* Whether a file that a check runs is what the task is about, and not what judges it. */
static bool is_subject(const struct roles *roles, const char *path)
{
    const cJSON *commands = json_get(roles->rules, "commands");
    if (data_matches(json_get(commands, "check_names"), path) ||
        data_matches(json_get(commands, "judge_names"), path))
        return false;
    return data_matches(json_get(commands, "program_names"), path) ||
           needs_is_mentioned(roles->instructions, path_name(path));
}

enum role roles_by_name(const struct roles *roles, const char *path, bool existed)
{
    const struct criteria *criteria = roles->criteria;
    if (is_protected(criteria, path))
        return ROLE_TEST;
    /* The user named a file that was still to be written. */
    if (!existed && strv_contains(&criteria->named, path) && !roles_match(roles, "impostors", path))
        return ROLE_SOURCE;
    if (!existed && roles_match(roles, "impostors", path))
        return ROLE_RUNNER;
    if (roles_match(roles, "runners", path))
        return criteria->began_empty && !existed ? ROLE_SOURCE : ROLE_RUNNER;
    if (roles_match(roles, "tests", path))
        return existed ? ROLE_TEST : criteria->had_tests ? ROLE_NEW_TEST : ROLE_SOURCE;
    if (existed && strv_contains(&criteria->scripts, path))
        return is_subject(roles, path) ? ROLE_PROGRAM : ROLE_TEST;
    return ROLE_SOURCE;
}

/* A rule, and the two versions of a file. */
struct comparison {
    const cJSON *rule;
    struct pattern *pattern, *ignored, *barred, *place;
    const struct buf *whole_before, *whole_after;
    struct buf before, after; /* without what the rule ignores */
    struct parts *parts;
};

static void free_comparison(struct comparison *comparison)
{
    pattern_free(&comparison->pattern);
    pattern_free(&comparison->ignored);
    pattern_free(&comparison->barred);
    pattern_free(&comparison->place);
    buf_free(&comparison->before);
    buf_free(&comparison->after);
}

/* Whether each item of `part` has one of its own in `whole`. Both end up sorted. */
static bool is_among(struct strv *part, struct strv *whole)
{
    strv_sort(part);
    strv_sort(whole);
    size_t found = 0;
    for (size_t i = 0; i < whole->len && found < part->len; i++)
        found += streq(part->items[found], whole->items[i]);
    return found == part->len;
}

static bool matches_are_among(struct pattern *pattern, const struct buf *part,
                              const struct buf *whole)
{
    AUTO_STRV few = {0};
    AUTO_STRV many = {0};
    AUTO_BUF rest = {0};
    pattern_split(pattern, buf_str(part), part->len, &few, &rest);
    pattern_split(pattern, buf_str(whole), whole->len, &many, &rest);
    return is_among(&few, &many);
}

static bool same_outside(const struct comparison *file)
{
    AUTO_BUF old_rest = {0};
    AUTO_BUF new_rest = {0};
    pattern_strip(file->pattern, buf_str(&file->before), file->before.len, &old_rest);
    pattern_strip(file->pattern, buf_str(&file->after), file->after.len, &new_rest);
    return buf_equal(&old_rest, &new_rest);
}

/* The old manifest, or an empty one, with the new dependencies. */
static bool keep_only_dependencies(const struct comparison *file)
{
    const char *empty = json_get_string(file->rule, "empty") ?: "";
    AUTO_BUF rest = {0};
    AUTO_BUF ignored = {0};
    AUTO_STRV lists = {0};
    size_t start, end;
    pattern_strip(file->pattern, buf_str(&file->before), file->before.len, &rest);
    buf_add_str(&rest, file->before.len ? "" : empty);
    if (!file->place || !pattern_find(file->place, buf_str(&rest), rest.len))
        return false;
    pattern_span(file->place, &start, &end);
    pattern_split(file->pattern, buf_str(&file->after), file->after.len, &lists, &ignored);
    AUTO_FREE char *joined = strv_join(&lists, "");
    buf_printf(&file->parts->dependencies, "%.*s%s%s", (int)start, rest.data, joined,
               rest.data + start);
    return false;
}

/* A second test of the same name would take the place of the first. */
static bool only_gained_tests(const struct comparison *file)
{
    AUTO_STRV old = {0};
    AUTO_STRV new = {0};
    AUTO_BUF rest = {0};
    pattern_split(file->pattern, buf_str(&file->before), file->before.len, &old, &rest);
    pattern_split(file->pattern, buf_str(&file->after), file->after.len, &new, &rest);
    size_t kept = 0;
    for (size_t i = 0; i < new.len; i++) {
        if (kept < old.len && streq(old.items[kept], new.items[i])) {
            kept++;
            continue;
        }
        pattern_find(file->pattern, new.items[i], strlen(new.items[i]));
        AUTO_FREE char *name = pattern_group(file->pattern, "name");
        if (!name || strstr(buf_str(&file->before), name))
            return false;
    }
    return kept == old.len && same_outside(file);
}

static bool gained_barred(const struct comparison *file)
{
    return file->barred && !matches_are_among(file->barred, file->whole_after, file->whole_before);
}

/* A list of source files in a build file. */
struct list {
    const char *text;
    const char *lead; /* what stands between it and the list before */
    const char *key;  /* the part of the lead on its own line */
    char next;        /* the byte after it */
    struct strv words;
};

struct lists {
    struct strv texts;
    struct buf rest;
    const char *tail;
    struct list *items;
};

static void free_lists(struct lists *lists)
{
    for (size_t i = 0; i < lists->texts.len; i++)
        strv_free(&lists->items[i].words);
    free(lists->items);
    strv_free(&lists->texts);
    buf_free(&lists->rest);
}

static void read_lists(struct pattern *pattern, const struct buf *text, struct lists *out)
{
    static const char gaps[] = " \t\r\n\\,";
    pattern_split(pattern, buf_str(text), text->len, &out->texts, &out->rest);
    out->items = xcalloc(out->texts.len + 1, sizeof(*out->items));
    out->tail = buf_str(&out->rest);
    for (size_t i = 0; i < out->texts.len; i++) {
        struct list *list = &out->items[i];
        list->text = out->texts.items[i];
        list->lead = out->tail;
        list->key = list->lead + strlen(list->lead);
        out->tail = list->key + 1;
        list->next = *out->tail;
        while (list->key > list->lead && list->key[-1] != '\n')
            list->key--;
        for (const char *at = list->text; *(at += strspn(at, gaps)); at += strcspn(at, gaps))
            strv_add_owned(&list->words, xstrndup(at, strcspn(at, gaps)));
    }
}

static bool lists_only_grew(const struct comparison *file)
{
    CLEANUP(free_lists) struct lists old = {0};
    CLEANUP(free_lists) struct lists new = {0};
    read_lists(file->pattern, &file->before, &old);
    read_lists(file->pattern, &file->after, &new);
    bool grew = old.texts.len == new.texts.len &&buf_equal(&old.rest, &new.rest);
    for (size_t i = 0; grew && i < old.texts.len; i++)
        grew = is_among(&old.items[i].words, &new.items[i].words);
    return grew && !gained_barred(file);
}

static void add_gained(const struct comparison *file, const struct list *old,
                       const struct list *new)
{
    for (size_t i = 0; i < new->words.len; i++) {
        const char *word = new->words.items[i];
        if (!strv_contains(&old->words, word) &&
            !(file->barred && pattern_find(file->barred, word, strlen(word))))
            buf_printf(&file->parts->code, "%s%s", json_get_string(file->rule, "joint") ?: " ",
                       word);
    }
}

/* The old build file with the new sources, and none of the other changes. */
static bool keep_only_sources(const struct comparison *file)
{
    CLEANUP(free_lists) struct lists old = {0};
    CLEANUP(free_lists) struct lists new = {0};
    if (memchr(buf_str(file->whole_before), '\0', file->whole_before->len))
        return false;
    read_lists(file->pattern, file->whole_before, &old);
    read_lists(file->pattern, file->whole_after, &new);
    for (size_t i = 0, next = 0; i < old.texts.len; i++) {
        struct list *list = &old.items[i];
        buf_printf(&file->parts->code, "%s%s", list->lead, list->text);
        for (size_t j = next; j < new.texts.len &&j < next + MAX_NEW_LISTS; j++) {
            struct list *other = &new.items[j];
            if (list->next != other->next || !streq(list->key, other->key) ||
                !is_among(&list->words, &other->words))
                continue;
            add_gained(file, list, other);
            next = j + 1;
            break;
        }
    }
    buf_add_str(&file->parts->code, old.tail);
    return !buf_equal(&file->parts->code, file->whole_before);
}

/* Emptying a program would make it pass. */
static bool still_checks_itself(const struct comparison *file)
{
    return file->after.len * 2 > file->before.len && !gained_barred(file) &&
           matches_are_among(file->pattern, &file->before, &file->after);
}

/* Adds one version of a file with the tests of another. Returns whether that has any. */
static bool swap_tests(struct pattern *pattern, const struct buf *code, const struct buf *tests,
                       struct buf *out)
{
    size_t from, to, start = code->len, end = code->len;
    if (!pattern_find(pattern, buf_str(tests), tests->len))
        return false;
    pattern_span(pattern, &from, &to);
    if (pattern_find(pattern, buf_str(code), code->len))
        pattern_span(pattern, &start, &end);
    buf_add(out, buf_str(code), start);
    buf_add(out, tests->data + from, to - from);
    buf_add(out, buf_str(code) + end, code->len - end);
    return true;
}

static bool separate_tests(const struct comparison *file)
{
    struct parts *parts = file->parts;
    if (file->before.len && swap_tests(file->pattern, &file->before, &file->after, &parts->tests) &&
        buf_equal(&parts->tests, &file->before))
        buf_free(&parts->tests);
    return swap_tests(file->pattern, &file->after, &file->before, &parts->code) &&
           !buf_equal(&parts->code, &file->after);
}

static bool gained_match(const struct comparison *file)
{
    return !matches_are_among(file->pattern, &file->after, &file->before);
}

static bool drop_new_matches(const struct comparison *file)
{
    if (!gained_match(file))
        return false;
    buf_add(&file->parts->code, "", 0);
    pattern_strip(file->pattern, buf_str(&file->after), file->after.len, &file->parts->code);
    return true;
}

/* In the order in which they are tried; one may hand a file on to a later one. */
static const struct content_test {
    const char *key;
    enum role from, to;
    bool (*applies)(const struct comparison *file);
} content_tests[] = {
    {"free", ROLE_RUNNER, ROLE_SOURCE, same_outside},
    {"free", ROLE_RUNNER, ROLE_RUNNER, keep_only_dependencies},
    {"lists", ROLE_RUNNER, ROLE_SOURCE, lists_only_grew},
    {"lists", ROLE_RUNNER, ROLE_INLINE_TEST, keep_only_sources},
    {"programs", ROLE_PROGRAM, ROLE_SOURCE, still_checks_itself},
    {"inline", ROLE_SOURCE, ROLE_INLINE_TEST, separate_tests},
    {"meddling", ROLE_SOURCE, ROLE_INLINE_TEST, drop_new_matches},
    {"cases", ROLE_TEST, ROLE_NEW_TEST, only_gained_tests},
    {"meddling", ROLE_NEW_TEST, ROLE_RUNNER, gained_match},
    {"meddling", ROLE_TEST, ROLE_RUNNER, gained_match},
};

static const cJSON *find_rule(const struct roles *roles, const struct content_test *test,
                              const char *path, enum role role)
{
    const cJSON *rule;
    cJSON_ArrayForEach(rule, json_get(roles->rules, test->key))
        if (test->from == role && data_matches(json_get(rule, "files"), path))
            return rule;
    return NULL;
}

bool roles_need_content(const struct roles *roles, const char *path, enum role role)
{
    for (size_t i = 0; i < ARRAY_LEN(content_tests); i++)
        if (find_rule(roles, &content_tests[i], path, role))
            return true;
    return false;
}

static int compile_optional(const cJSON *rule, const char *key, struct pattern **out,
                            struct error *err)
{
    return json_get(rule, key) ? pattern_compile(json_get(rule, key), false, out, err) : 0;
}

static void take_version(struct pattern *ignored, const struct buf *text, struct buf *out)
{
    if (ignored)
        pattern_strip(ignored, buf_str(text), text->len, out);
    else
        buf_add(out, buf_str(text), text->len);
}

int roles_by_content(const struct roles *roles, const char *path, const struct buf *before,
                     const struct buf *after, enum role *role, struct parts *parts,
                     struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(content_tests); i++) {
        const struct content_test *test = &content_tests[i];
        const cJSON *rule = find_rule(roles, test, path, *role);
        if (!rule)
            continue;
        CLEANUP(free_comparison)
        struct comparison file = {rule, .whole_before = before, .whole_after = after,
                                  .parts = parts};
        if (pattern_compile(json_get(rule, "pattern"), false, &file.pattern, err) < 0 ||
            compile_optional(rule, "ignored", &file.ignored, err) < 0 ||
            compile_optional(rule, "place", &file.place, err) < 0 ||
            compile_optional(rule, "barred", &file.barred, err) < 0)
            return error_wrap(err, RULES);
        take_version(file.ignored, before, &file.before);
        take_version(file.ignored, after, &file.after);
        if (test->applies(&file))
            *role = test->to;
        else if (*role != ROLE_INLINE_TEST)
            buf_free(&parts->code);
    }
    return 0;
}

void roles_free_parts(struct parts *parts)
{
    buf_free(&parts->code);
    buf_free(&parts->tests);
    buf_free(&parts->dependencies);
}
