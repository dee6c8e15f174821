#include "host/policy/network_keys.h"

#include "common/base/strv.h"
#include "common/base/text.h"
#include "common/netrules/rule.h"

/* A table of these ends with {0}. A member is a string unless it has `check_object` or `members`.
 */
struct member {
    const char *name;
    enum { OPTIONAL = 0, REQUIRED = 1, LIST = 2 } flags;
    int (*check_text)(const char *text, struct error *err);
    int (*check_object)(const cJSON *object, struct error *err);
    const struct member *members;
};

static const char WORD[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

int policy_check_rule(const char *text, struct error *err)
{
    AUTO_POLICY_RULE rule = {0};
    return policy_parse_rule(text, &rule, err);
}

int policy_check_ports(const char *text, struct error *err)
{
    int listen = 0, target = 0;
    return policy_parse_ports(text, &listen, &target, err);
}

static int check_variable(const char *text, struct error *err)
{
    return *text && !text[strspn(text, WORD)]
               ? 0
               : error_usage(err, "'%s' is no variable's name", text);
}

static int check_name(const char *text, struct error *err)
{
    if (!text[strspn(text, ".")] || strchr(text, '/'))
        return error_usage(err, "'%s' is not a plain name", text);
    return 0;
}

static bool is_path(const char *text)
{
    return *text == '/' || text_after(text, "~/") || (text_after(text, "${") && strchr(text, '}'));
}

static int check_path(const char *text, struct error *err)
{
    if (is_path(text))
        return 0;
    return error_usage(err, "'%s' does not start with /, ~/ or ${NAME:-DEFAULT}", text);
}

static bool is_source(const char *text)
{
    if (*text == '$' && check_variable(text + 1, NULL) == 0)
        return true;
    return is_path(text) && strchr(text, '#');
}

/* The text is not quoted, since it may be a key that was pasted in. */
static int check_key_source(const char *text, struct error *err)
{
    if (is_source(text))
        return 0;
    error_usage(err, "expected $VARIABLE or FILE#SETTING");
    return error_hint(err, "a policy says where a key is kept, and never holds the key itself");
}

static int check_url_source(const char *text, struct error *err)
{
    if (is_source(text) || text_after(text, "https://") || text_after(text, "http://"))
        return 0;
    return error_usage(err, "'%s' is not an HTTP URL, $VARIABLE or FILE#SETTING", text);
}

static int check_header(const char *text, struct error *err)
{
    size_t name = strcspn(text, ": \t");
    if (name && text[name] == ':' && strstr(text + name, "{key}") && !strpbrk(text, "\r\n"))
        return 0;
    return error_usage(err, "expected a header such as \"Authorization: Bearer {key}\"");
}

static int check_environment(const cJSON *object, struct error *err)
{
    for (const cJSON *item = object->child; item; item = item->next) {
        if (check_variable(item->string, err) < 0)
            return -1;
        if (!cJSON_IsString(item) && !cJSON_IsObject(item))
            return error_usage(err, "%s: expected a string or an object", item->string);
    }
    return 0;
}

static int check_plain_environment(const cJSON *object, struct error *err)
{
    for (const cJSON *item = object->child; item; item = item->next)
        if (!cJSON_IsString(item))
            return error_usage(err, "%s: expected a string", item->string);
    return check_environment(object, err);
}

static int check_nothing(const cJSON *object, struct error *err)
{
    (void)object, (void)err;
    return 0;
}

static const struct member KEY[] = {
    {"from", REQUIRED | LIST, check_key_source},
    {"header", REQUIRED, check_header},
    {"variable", REQUIRED, check_variable},
    {0},
};

static const struct member RELAY[] = {
    {"url", REQUIRED | LIST, check_url_source},
    {"keys", REQUIRED | LIST, .members = KEY},
    {"env", .check_object = check_environment},
    {"arguments", LIST},
    {0},
};

static const struct member SEED[] = {
    {"from", OPTIONAL, check_path},
    {"to", REQUIRED, check_path},
    {"only", LIST},
    {"omit", LIST},
    {"add", .check_object = check_nothing},
    {0},
};

static const struct member GUEST[] = {
    {"name", OPTIONAL, check_name},
    {"program", OPTIONAL, check_name},
    {"arguments", LIST},
    {"env", .check_object = check_plain_environment},
    {"keep", LIST, check_path},
    {"keep_in_workspace", LIST, check_name},
    {"seed", LIST, .members = SEED},
    {0},
};

static int check_members(const cJSON *object, const struct member *members, struct error *err);

static int check_value(const cJSON *value, const struct member *member, struct error *err)
{
    if (member->members)
        return check_members(value, member->members, err);
    if (member->check_object)
        return cJSON_IsObject(value) ? member->check_object(value, err)
                                     : error_usage(err, "expected an object");
    if (!cJSON_IsString(value))
        return error_usage(err, "expected a string");
    return member->check_text ? member->check_text(value->valuestring, err) : 0;
}

static int check_member(const cJSON *value, const struct member *member, struct error *err)
{
    if (!value || cJSON_IsNull(value))
        return member->flags & REQUIRED ? error_usage(err, "it is missing") : 0;
    if (!(member->flags & LIST))
        return check_value(value, member, err);
    if (!cJSON_IsArray(value))
        return error_usage(err, "expected a list");
    for (const cJSON *item = value->child; item; item = item->next)
        if (check_value(item, member, err) < 0)
            return -1;
    return 0;
}

static int check_members(const cJSON *object, const struct member *members, struct error *err)
{
    if (!cJSON_IsObject(object))
        return error_usage(err, "expected an object");
    AUTO_STRV names = {0};
    for (const struct member *member = members; member->name; member++)
        strv_add(&names, member->name);
    for (const cJSON *item = object->child; item; item = item->next) {
        if (strv_contains(&names, item->string))
            continue;
        AUTO_FREE char *all = strv_join(&names, ", ");
        error_usage(err, "unknown key \"%s\"", item->string);
        return error_hint(err, "the keys here are: %s", all);
    }
    for (const struct member *member = members; member->name; member++)
        if (check_member(json_get(object, member->name), member, err) < 0)
            return error_wrap(err, "%s", member->name);
    return 0;
}

int policy_check_relays(const cJSON *object, struct error *err)
{
    for (const cJSON *relay = object->child; relay; relay = relay->next)
        if (!cJSON_IsNull(relay) && check_members(relay, RELAY, err) < 0)
            return error_wrap(err, "%s", relay->string);
    return 0;
}

int policy_check_guest(const cJSON *object, struct error *err)
{
    return check_members(object, GUEST, err);
}
