/* The types of value in a policy. Numbers and sizes may be JSON numbers or strings, so that a flag
 * and a file read the same. */
#include "host/policy/keys.h"

#include "common/base/json_check.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/units.h"

#include <inttypes.h>

enum { LIST_MAX = 4096 };

/* A string's content, or a number's digits. The caller frees it. */
static char *scalar_text(const cJSON *value)
{
    if (cJSON_IsString(value))
        return xstrdup(value->valuestring);
    return cJSON_IsNumber(value) ? xasprintf("%.15g", value->valuedouble) : NULL;
}

static int need_text(const cJSON *value, struct error *err)
{
    if (!cJSON_IsString(value) || !*value->valuestring)
        return error_usage(err, "expected a string that is not empty");
    return 0;
}

static bool is_anchored(const char *path)
{
    return *path == '/' || *path == '$' || streq(path, "~") || text_after(path, "~/");
}

static void remove_entry(struct strv *list, const char *text)
{
    for (size_t i = list->len; i-- > 0;)
        if (streq(list->items[i], text))
            strv_remove(list, i);
}

static void change_list(const struct policy_key *key, const struct policy_source *source,
                        const char *entry, bool negated, struct strv *list)
{
    if (negated)
        remove_entry(list, entry);
    /* The order of rules matters, and the long shipped lists repeat nothing. */
    if (key->kind == &policy_kind_rules && negated)
        strv_printf(list, "!%s", entry);
    else if (key->kind == &policy_kind_rules)
        strv_add(list, entry);
    else if (!negated && (source->origin == POLICY_FROM_SHIPPED || !strv_contains(list, entry)))
        strv_add(list, entry);
}

static int merge_entry(const struct policy_key *key, const struct policy_source *source,
                       const cJSON *item, struct strv *list, struct error *err)
{
    AUTO_FREE char *number = cJSON_IsNumber(item) ? scalar_text(item) : NULL;
    const char *text = cJSON_IsString(item) ? item->valuestring : number;
    if (!text)
        return error_usage(err, "expected a list of strings");
    bool negated = *text == '!';
    const char *entry = text + negated;
    if (!*entry)
        return error_usage(err, "an entry is empty");
    if (!negated && key->check && key->check(entry, err) < 0)
        return -1;
    if (list->len >= LIST_MAX)
        return error_usage(err, "more than the limit of %d entries", LIST_MAX);
    if (streq(text, "!*")) {
        strv_free(list);
        return 0;
    }
    bool relative = !is_anchored(entry);
    AUTO_FREE char *path =
        relative && key->kind == &policy_kind_paths ? path_absolute(source->folder, entry) : NULL;
    change_list(key, source, path ? path : entry, negated, list);
    /* A flag's glob counts from the workspace, as `status` prints paths, and also from the current
     * folder, as the shell completes them. */
    if (relative && key->kind == &policy_kind_globs && source->below && *source->below) {
        AUTO_FREE char *folder = policy_escape_glob(source->below);
        AUTO_FREE char *glob = xasprintf("./%s/%s", folder, entry);
        change_list(key, source, glob, negated, list);
    }
    return 0;
}

static int merge_list(const struct policy_key *key, const struct policy_source *source,
                      const cJSON *value, void *field, struct error *err)
{
    if (!cJSON_IsArray(value))
        return merge_entry(key, source, value, field, err);
    for (const cJSON *item = value->child; item; item = item->next)
        if (merge_entry(key, source, item, field, err) < 0)
            return -1;
    return 0;
}

static cJSON *describe_list(const struct policy_key *key, const void *field)
{
    (void)key;
    const struct strv *list = field;
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < list->len; i++)
        json_add_path(array, NULL, list->items[i]);
    return array;
}

static void clear_list(void *field)
{
    strv_free(field);
}

const struct policy_kind policy_kind_words = {merge_list, describe_list, clear_list, true};
const struct policy_kind policy_kind_rules = {merge_list, describe_list, clear_list, true};
const struct policy_kind policy_kind_paths = {merge_list, describe_list, clear_list, true};
const struct policy_kind policy_kind_globs = {merge_list, describe_list, clear_list, true};

static int merge_text(const struct policy_key *key, const struct policy_source *source,
                      const cJSON *value, void *field, struct error *err)
{
    char *text = NULL;
    if (need_text(value, err) < 0 || (key->check && key->check(value->valuestring, err) < 0))
        return -1;
    if (key->kind != &policy_kind_file)
        text = xstrdup(value->valuestring);
    else if (policy_locate_file(source->folder, value->valuestring, &text, err) < 0)
        return -1;
    alloc_free_pointer(field);
    *(char **)field = text;
    return 0;
}

static cJSON *describe_text(const struct policy_key *key, const void *field)
{
    (void)key;
    const char *text = *(char *const *)field;
    AUTO_FREE char *escaped = text ? text_escape_path(text) : NULL;
    return escaped ? cJSON_CreateString(escaped) : NULL;
}

const struct policy_kind policy_kind_text = {merge_text, describe_text, alloc_free_pointer};
const struct policy_kind policy_kind_file = {merge_text, describe_text, alloc_free_pointer};

static int read_switch(const cJSON *value, bool *out, struct error *err)
{
    const char *text = cJSON_IsString(value) ? value->valuestring : "";
    bool on = cJSON_IsTrue(value) || streq(text, "true") || streq(text, "1");
    if (!on && !cJSON_IsFalse(value) && !streq(text, "false") && !streq(text, "0"))
        return error_usage(err, "expected true or false");
    *out = on;
    return 0;
}

static int merge_switch(const struct policy_key *key, const struct policy_source *source,
                        const cJSON *value, void *field, struct error *err)
{
    (void)key, (void)source;
    return read_switch(value, field, err);
}

static cJSON *describe_switch(const struct policy_key *key, const void *field)
{
    (void)key;
    return cJSON_CreateBool(*(const bool *)field);
}

const struct policy_kind policy_kind_switch = {merge_switch, describe_switch};

static int parse_amount(const struct policy_key *key, const char *text, uint64_t *out,
                        struct error *err)
{
    if (key->kind == &policy_kind_size)
        return units_parse_size(text, out, err);
    if (key->kind == &policy_kind_cpus) {
        double cpus = 0;
        if (units_parse_decimal(text, &cpus, err) < 0)
            return -1;
        /* The kernel takes no quota under a millisecond in each period of 100. */
        if (cpus < 0.01 || cpus > 65536)
            return error_usage(err, "'%s' is not a number of CPUs from 0.01 to 65536", text);
        *out = (uint64_t)((cpus + 0.0005) * 1000);
        return 0;
    }
    int64_t count = 0;
    if (units_parse_int(text, 1, 4 << 20, &count, err) < 0)
        return -1;
    *out = (uint64_t)count;
    return 0;
}

static int merge_limit(const struct policy_key *key, const struct policy_source *source,
                       const cJSON *value, void *field, struct error *err)
{
    AUTO_FREE char *text = scalar_text(value);
    if (!text)
        return error_usage(err, "expected an amount, a percentage or \"none\"");
    struct policy_limit limit = {.asked = source->origin != POLICY_FROM_SHIPPED};
    if (streq(text, "none")) {
        limit.asked = false;
    } else if (text_ends_with(text, "%")) {
        AUTO_FREE char *digits = xstrndup(text, strlen(text) - 1);
        int64_t percent = 0;
        if (units_parse_int(digits, 1, 100, &percent, NULL) < 0)
            return error_usage(err, "'%s' is not a whole percentage from 1%% to 100%%", text);
        limit.percent = (unsigned)percent;
    } else if (parse_amount(key, text, &limit.value, err) < 0) {
        return -1;
    } else if (!limit.value) {
        error_usage(err, "a limit of %s would leave nothing", text);
        return error_hint(err, "write 'none' for no limit");
    }
    *(struct policy_limit *)field = limit;
    return 0;
}

/* The short form, unless that would round. */
static char *exact_size(uint64_t bytes)
{
    AUTO_FREE char *text = units_format_size(bytes);
    uint64_t again = 0;
    if (units_parse_size(text, &again, NULL) == 0 && again == bytes)
        return TAKE(text);
    return xasprintf("%" PRIu64, bytes);
}

static cJSON *describe_limit(const struct policy_key *key, const void *field)
{
    const struct policy_limit *limit = field;
    if (!limit->percent && !limit->value)
        return cJSON_CreateString("none");
    if (!limit->percent && key->kind != &policy_kind_size)
        return cJSON_CreateNumber((double)limit->value /
                                  (key->kind == &policy_kind_cpus ? 1000 : 1));
    AUTO_FREE char *text =
        limit->percent ? xasprintf("%u%%", limit->percent) : exact_size(limit->value);
    return cJSON_CreateString(text);
}

const struct policy_kind policy_kind_size = {merge_limit, describe_limit};
const struct policy_kind policy_kind_cpus = {merge_limit, describe_limit};
const struct policy_kind policy_kind_count = {merge_limit, describe_limit};

static int merge_duration(const struct policy_key *key, const struct policy_source *source,
                          const cJSON *value, void *field, struct error *err)
{
    (void)key, (void)source;
    AUTO_FREE char *text = scalar_text(value);
    if (!text)
        return error_usage(err, "expected a duration such as \"5m\", or \"none\"");
    return units_parse_duration(streq(text, "none") ? "0" : text, field, err);
}

static cJSON *describe_duration(const struct policy_key *key, const void *field)
{
    (void)key;
    int64_t ms = *(const int64_t *)field, again = 0;
    AUTO_FREE char *brief = units_format_duration(ms);
    AUTO_FREE char *exact = xasprintf("%" PRId64 "ms", ms);
    bool rounded = units_parse_duration(brief, &again, NULL) < 0 || again != ms;
    return cJSON_CreateString(!ms ? "none" : rounded ? exact : brief);
}

const struct policy_kind policy_kind_duration = {merge_duration, describe_duration};

/* Takes `value` over; NULL only removes. */
static void put_member(void *field, const char *name, cJSON *value)
{
    cJSON **object = field;
    if (!*object)
        *object = cJSON_CreateObject();
    cJSON_DeleteItemFromObjectCaseSensitive(*object, name);
    if (value)
        json_add(*object, name, value);
}

static int merge_object(const struct policy_key *key, const struct policy_source *source,
                        const cJSON *value, void *field, struct error *err)
{
    (void)source;
    if (!cJSON_IsObject(value))
        return error_usage(err, "expected an object");
    if (key->check_object && key->check_object(value, err) < 0)
        return -1;
    for (const cJSON *item = value->child; item; item = item->next)
        put_member(field, item->string, cJSON_IsNull(item) ? NULL : cJSON_Duplicate(item, true));
    return 0;
}

static cJSON *describe_object(const struct policy_key *key, const void *field)
{
    (void)key;
    return cJSON_Duplicate(*(cJSON *const *)field, true);
}

static void clear_object(void *field)
{
    json_free(field);
}

const struct policy_kind policy_kind_object = {merge_object, describe_object, clear_object};

static int read_number(const struct policy_kind *kind, const cJSON *value, cJSON **out,
                       struct error *err)
{
    AUTO_FREE char *text = scalar_text(value);
    bool whole = kind == &policy_kind_count_member;
    bool zero_too = kind == &policy_kind_number_member;
    double number = 0;
    bool valid = text && (units_parse_decimal(text, &number, NULL) == 0 ||
                          (zero_too && (streq(text, "0") || streq(text, "0.0"))));
    if (!valid || (whole && strchr(text, '.')))
        return error_usage(err, "expected a %s",
                           zero_too ? "number from 0 up"
                           : whole  ? "positive whole number"
                                    : "positive number");
    *out = cJSON_CreateNumber(number);
    return 0;
}

static int check_server_timeout(const cJSON *value, struct error *err)
{
    return value->valuedouble >= 1 && value->valuedouble <= 110 &&
                   value->valuedouble == value->valueint
               ? 0
               : error_usage(err, "expected whole seconds from 1 to 110");
}

static int check_server_type(const char *type, struct error *err)
{
    return streq(type, "stdio") ? 0 : error_usage(err, "only \"stdio\" is supported");
}

static int read_servers(const cJSON *value, cJSON **out, struct error *err)
{
    static const struct json_member members[] = {
        {"type", .check_text = check_server_type},
        {"command", JSON_REQUIRED},
        {"args", JSON_LIST},
        {"env", JSON_MAP},
        {"timeout", JSON_NUMBER, .check = check_server_timeout},
        {0}};
    if (!cJSON_IsObject(value))
        return error_usage(err, "expected an object");
    for (const cJSON *server = value->child; server; server = server->next)
        if (json_check(server, members, err) < 0)
            return error_wrap(err, "%s", server->string);
    *out = cJSON_Duplicate(value, true);
    return 0;
}

static int read_member(const struct policy_kind *kind, const cJSON *value, cJSON **out,
                       struct error *err)
{
    bool on = false;
    if (kind == &policy_kind_count_member || kind == &policy_kind_amount_member ||
        kind == &policy_kind_number_member)
        return read_number(kind, value, out, err);
    if (kind == &policy_kind_servers_member)
        return read_servers(value, out, err);
    if (kind == &policy_kind_switch_member) {
        if (read_switch(value, &on, err) < 0)
            return -1;
        *out = cJSON_CreateBool(on);
        return 0;
    }
    bool headers = kind == &policy_kind_headers_member;
    if (headers && !cJSON_IsObject(value))
        return error_usage(err, "expected an object");
    bool commands = kind == &policy_kind_commands_member;
    bool list = headers || (commands && cJSON_IsArray(value));
    if (!list && need_text(value, err) < 0)
        return -1;
    for (const cJSON *item = list ? value->child : NULL; item; item = item->next)
        if (need_text(item, err) < 0)
            return -1;
    *out = commands && !list ? cJSON_CreateStringArray((const char *[]){value->valuestring}, 1)
                             : cJSON_Duplicate(value, true);
    return 0;
}

static int merge_member(const struct policy_key *key, const struct policy_source *source,
                        const cJSON *value, void *field, struct error *err)
{
    (void)source;
    cJSON *copy = NULL;
    if (!cJSON_IsNull(value) && read_member(key->kind, value, &copy, err) < 0)
        return -1;
    put_member(field, key->name, copy);
    if (!copy || !key->check)
        return 0;
    if (cJSON_IsString(copy))
        return key->check(copy->valuestring, err);
    for (const cJSON *item = copy->child; item; item = item->next)
        if (key->check(item->valuestring, err) < 0)
            return -1;
    return 0;
}

static cJSON *describe_member(const struct policy_key *key, const void *field)
{
    return cJSON_Duplicate(json_get(*(cJSON *const *)field, key->name), true);
}

/* The values may be keys. */
static cJSON *describe_headers(const struct policy_key *key, const void *field)
{
    cJSON *headers = describe_member(key, field), *header;
    cJSON_ArrayForEach(header, headers)
        *header->valuestring = '\0';
    return headers;
}

const struct policy_kind policy_kind_headers_member = {merge_member, describe_headers,
                                                       clear_object};
const struct policy_kind policy_kind_servers_member = {merge_member, describe_member, clear_object};
const struct policy_kind policy_kind_text_member = {merge_member, describe_member, clear_object};
const struct policy_kind policy_kind_count_member = {merge_member, describe_member, clear_object};
const struct policy_kind policy_kind_number_member = {merge_member, describe_member, clear_object};
const struct policy_kind policy_kind_amount_member = {merge_member, describe_member, clear_object};
const struct policy_kind policy_kind_switch_member = {merge_member, describe_member, clear_object};
const struct policy_kind policy_kind_commands_member = {merge_member, describe_member,
                                                        clear_object};
