#include "agent/tools/arguments.h"

#include "common/base/text.h"

#include <strings.h>

static cJSON_bool is_integer(const cJSON *value)
{
    return value && cJSON_IsNumber(value) && value->valuedouble == value->valueint;
}

static const struct type {
    const char *name;
    const char *phrase;
    cJSON_bool (*fits)(const cJSON *value);
} types[] = {
    {"string", "a string", cJSON_IsString}, {"integer", "a whole number", is_integer},
    {"number", "a number", cJSON_IsNumber}, {"boolean", "true or false", cJSON_IsBool},
    {"array", "an array", cJSON_IsArray},   {"object", "an object", cJSON_IsObject},
};

static const struct type *find_type(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_LEN(types); i++)
        if (streq(types[i].name, name))
            return &types[i];
    return NULL;
}

/* Some forms of a printed call have only text, and small models quote everything. */
static cJSON *parse(const char *text)
{
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return cJSON_CreateBool(strcasecmp(text, "true") == 0);
    cJSON *value = NULL;
    (void)json_parse(text, strlen(text), JSON_LOSSY, &value, NULL);
    return value;
}

cJSON *arguments_convert(const cJSON *value, const char *name)
{
    const struct type *type = find_type(name);
    if (!value || !type || type->fits(value))
        return cJSON_Duplicate(value, true);
    AUTO_BUF text = {0};
    if (cJSON_IsNumber(value) || cJSON_IsBool(value))
        json_print(&text, value);
    AUTO_JSON *meant = text.len                ? cJSON_CreateString(text.data)
                       : cJSON_IsString(value) ? parse(value->valuestring)
                                               : NULL;
    if (!meant && cJSON_IsString(value) && type->fits == cJSON_IsArray)
        return cJSON_CreateStringArray((const char *[]){value->valuestring}, 1);
    return type->fits(meant) ? TAKE(meant) : NULL;
}

bool arguments_integer(const cJSON *value, int64_t *out)
{
    AUTO_JSON *number = arguments_convert(value, "integer");
    if (number)
        *out = number->valueint;
    return number;
}

/* Many models leave an optional argument out in one of these ways. */
static bool is_left_out(const cJSON *value, const char *type)
{
    const char *text = cJSON_GetStringValue(value);
    return cJSON_IsNull(value) || (text && type && !streq(type, "string") &&
                                   (!*text || streq(text, "None") || streq(text, "null")));
}

static bool convert_all(const cJSON *schema, const cJSON *given, cJSON *checked,
                        struct buf *problem)
{
    const cJSON *properties = json_get(schema, "properties");
    if (given && (!cJSON_IsObject(given) || cJSON_GetArraySize(given) > ARGUMENTS_MAX)) {
        buf_printf(problem, "The arguments must be a JSON object of up to %d members.",
                   ARGUMENTS_MAX);
        return false;
    }
    const cJSON *item;
    cJSON_ArrayForEach(item, given) {
        const cJSON *property = json_get(properties, item->string);
        const char *type = json_get_string(property, "type");
        if (!property || is_left_out(item, type))
            continue;
        if (json_get(checked, item->string)) {
            buf_printf(problem, "The argument \"%s\" is given twice.", item->string);
            return false;
        }
        cJSON *value = arguments_convert(item, type);
        if (!value) {
            buf_printf(problem, "\"%s\" must be %s.", item->string, find_type(type)->phrase);
            return false;
        }
        json_add(checked, item->string, value);
    }
    cJSON_ArrayForEach(item, properties)
        if (json_lists(schema, "required", item->string) && !json_get(checked, item->string)) {
            buf_printf(problem, "The argument \"%s\" is missing.", item->string);
            return false;
        }
    return true;
}

void arguments_describe(const char *tool, const cJSON *schema, struct buf *out)
{
    const cJSON *properties = json_get(schema, "properties"), *item;
    buf_printf(out, "%s takes%s", tool, cJSON_GetArraySize(properties) ? "" : " no arguments");
    cJSON_ArrayForEach(item, properties)
        buf_printf(out, " %s (%s%s)%s", item->string, json_get_string(item, "type") ?: "any",
                   json_lists(schema, "required", item->string) ? "" : ", optional",
                   item->next ? "," : "");
    buf_add_char(out, '.');
}

cJSON *arguments_check(const char *tool, const cJSON *schema, const cJSON *given,
                       struct buf *problem)
{
    AUTO_JSON *checked = cJSON_CreateObject();
    if (convert_all(schema, given, checked, problem))
        return TAKE(checked);
    buf_add_char(problem, ' ');
    arguments_describe(tool, schema, problem);
    return NULL;
}
