#include "host/policy/network_keys.h"

#include "common/base/json_check.h"
#include "common/base/text.h"
#include "common/netrules/rule.h"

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

static int check_private(const char *text, struct error *err)
{
    return text_after(text, "./") ? check_name(text + 2, err) : check_path(text, err);
}

static bool is_source(const char *text)
{
    const char *rest = *text == '$' ? text + 1 + strspn(text + 1, WORD) : NULL;
    if (rest && rest > text + 1 && (!*rest || streq(rest, "*")))
        return true;
    return (is_path(text) || text_after(text, "./")) && strchr(text, '#');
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

static int check_headers(const char *text, struct error *err)
{
    return streq(text, "{key}") ? 0 : check_header(text, err);
}

static int check_credential(const char *text, struct error *err)
{
    if (text_is_among(text, (const char *[]){"key", "login", "none", NULL}))
        return 0;
    return error_usage(err, "expected key, login or none");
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

static const struct json_member HEADER[] = {
    {"from", JSON_REQUIRED | JSON_LIST, check_key_source},
    {"header", JSON_REQUIRED, check_headers},
    {0},
};

static const struct json_member KEY[] = {
    {"from", JSON_REQUIRED | JSON_LIST, check_key_source},
    {"header", 0, check_header},
    {"variable", 0, check_variable},
    {"unless", JSON_LIST},
    {"login", JSON_BOOL},
    {"outranks_login", JSON_BOOL},
    {"expires", 0, check_key_source},
    {"url", JSON_LIST, check_url_source},
    {"headers", JSON_LIST, .members = HEADER},
    {0},
};

static const struct json_member RULE[] = {
    {"from", JSON_REQUIRED | JSON_LIST, check_key_source},
    {"unless", JSON_LIST},
    {"hint", JSON_REQUIRED},
    {0},
};

static int check_request(const char *text, struct error *err)
{
    return strstr(text, " /") ? 0
                              : error_usage(err, "expected a request such as \"GET /files/**\"");
}

static const struct json_member RELAY[] = {
    {"url", JSON_REQUIRED | JSON_LIST, check_url_source},
    {"keys", JSON_REQUIRED | JSON_LIST, .members = KEY},
    {"headers", JSON_LIST, .members = HEADER},
    {"routes", JSON_MAP},
    {"stop", JSON_LIST, .members = RULE},
    {"skip", JSON_LIST, .members = RULE},
    {"env", JSON_OBJECT, .check = check_environment},
    {"arguments", JSON_LIST},
    {"requests", JSON_LIST, check_request},
    {0},
};

static const struct json_member SEED[] = {
    {"from", 0, check_path}, {"to", JSON_REQUIRED, check_path},
    {"only", JSON_LIST},     {"omit", JSON_LIST},
    {"add", JSON_OBJECT},    {0},
};

static const struct json_member GUEST[] = {
    {"name", 0, check_name},
    {"command", JSON_LIST},
    {"credential", 0, check_credential},
    {"program", 0, check_name},
    {"arguments", JSON_LIST},
    {"env", JSON_OBJECT, .check = check_plain_environment},
    {"carry", JSON_LIST, check_key_source},
    {"private", JSON_LIST, check_private},
    {"keep", JSON_LIST, check_path},
    {"keep_files", JSON_LIST, check_path},
    {"keep_in_workspace", JSON_LIST, check_name},
    {"seed", JSON_LIST, .members = SEED},
    {0},
};

int policy_check_relays(const cJSON *object, struct error *err)
{
    for (const cJSON *relay = object->child; relay; relay = relay->next)
        if (!cJSON_IsNull(relay) && json_check(relay, RELAY, err) < 0)
            return error_wrap(err, "%s", relay->string);
    return 0;
}

int policy_check_guest(const cJSON *object, struct error *err)
{
    return json_check(object, GUEST, err);
}
