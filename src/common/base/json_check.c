#include "common/base/json_check.h"

#include "common/base/strv.h"
#include "common/base/text.h"

int json_check_keys(const cJSON *object, const char *const *names, struct error *err)
{
    if (!cJSON_IsObject(object))
        return error_usage(err, "expected an object");
    for (const cJSON *item = object->child; item; item = item->next) {
        if (text_is_among(item->string, names))
            continue;
        error_usage(err, "unknown key \"%.100s\"", item->string);
        const char *nearest = text_nearest(item->string, names);
        if (nearest)
            return error_hint(err, "did you mean \"%s\"?", nearest);
        AUTO_STRV list = {0};
        strv_add_all(&list, names);
        AUTO_FREE char *all = strv_join(&list, ", ");
        return error_hint(err, "the keys here are: %s", all);
    }
    return 0;
}

static int check_type(const cJSON *value, const struct json_member *member, struct error *err)
{
    if (member->members)
        return json_check(value, member->members, err);
    if (member->flags & JSON_OBJECT)
        return cJSON_IsObject(value) ? 0 : error_usage(err, "expected an object");
    if (member->flags & JSON_NUMBER)
        return cJSON_IsNumber(value) ? 0 : error_usage(err, "expected a number");
    if (member->flags & JSON_BOOL)
        return cJSON_IsBool(value) ? 0 : error_usage(err, "expected true or false");
    if (member->flags & JSON_ANY)
        return 0;
    if (!cJSON_IsString(value))
        return error_usage(err, "expected a string");
    return member->check_text ? member->check_text(value->valuestring, err) : 0;
}

static int check_value(const cJSON *value, const struct json_member *member, struct error *err)
{
    if (check_type(value, member, err) < 0)
        return -1;
    return member->check ? member->check(value, err) : 0;
}

static int check_member(const cJSON *value, const struct json_member *member, struct error *err)
{
    if (!value || cJSON_IsNull(value))
        return member->flags & JSON_REQUIRED ? error_usage(err, "it is missing") : 0;
    if (!(member->flags & (JSON_LIST | JSON_MAP)))
        return check_value(value, member, err);
    bool is_list = member->flags & JSON_LIST;
    if (is_list ? !cJSON_IsArray(value) : !cJSON_IsObject(value))
        return error_usage(err, "expected %s", is_list ? "a list" : "an object");
    for (const cJSON *item = value->child; item; item = item->next)
        if (check_value(item, member, err) < 0)
            return is_list ? -1 : error_wrap(err, "%s", item->string);
    return 0;
}

int json_check(const cJSON *object, const struct json_member *members, struct error *err)
{
    AUTO_STRV names = {0};
    for (const struct json_member *member = members; member->name; member++)
        strv_add(&names, member->name);
    if (json_check_keys(object, (const char *const *)names.items, err) < 0)
        return -1;
    for (const struct json_member *member = members; member->name; member++)
        if (check_member(json_get(object, member->name), member, err) < 0)
            return error_wrap(err, "%s", member->name);
    return 0;
}
