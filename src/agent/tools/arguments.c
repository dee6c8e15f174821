#include "agent/tools/arguments.h"

#include "agent/llm/arguments.h"
#include "common/base/text.h"
#include "common/base/units.h"

#include <strings.h>

static cJSON *as_string(const cJSON *value)
{
    /* A snapshot has a number, and a model may well give it as one. */
    if (cJSON_IsNumber(value) && value->valuedouble == value->valueint) {
        AUTO_FREE char *digits = xasprintf("%d", value->valueint);
        return cJSON_CreateString(digits);
    }
    return cJSON_IsString(value) ? cJSON_Duplicate(value, true) : NULL;
}

static cJSON *as_integer(const cJSON *value)
{
    int64_t number;
    if (cJSON_IsString(value) &&
        units_parse_int(value->valuestring, INT32_MIN, INT32_MAX, &number, NULL) == 0)
        return cJSON_CreateNumber((double)number);
    if (cJSON_IsNumber(value) && value->valuedouble >= INT32_MIN &&
        value->valuedouble <= INT32_MAX && value->valuedouble == (int32_t)value->valuedouble)
        return cJSON_CreateNumber(value->valuedouble);
    return NULL;
}

static cJSON *as_boolean(const cJSON *value)
{
    if (cJSON_IsBool(value))
        return cJSON_CreateBool(cJSON_IsTrue(value));
    if (!cJSON_IsString(value))
        return NULL;
    if (strcasecmp(value->valuestring, "true") == 0)
        return cJSON_CreateTrue();
    return strcasecmp(value->valuestring, "false") == 0 ? cJSON_CreateFalse() : NULL;
}

static const struct type {
    const char *name;
    const char *phrase;
    cJSON *(*convert)(const cJSON *value);
} types[] = {
    {"string", "a string", as_string},
    {"integer", "a whole number", as_integer},
    {"boolean", "true or false", as_boolean},
};

static const struct type *type_of(const cJSON *property)
{
    const char *name = json_get_string(property, "type");
    for (size_t i = 0; name && i < ARRAY_LEN(types); i++)
        if (streq(types[i].name, name))
            return &types[i];
    return &types[0];
}

static bool convert_all(const cJSON *schema, const cJSON *given, cJSON *checked,
                        struct buf *problem)
{
    const cJSON *properties = json_get(schema, "properties");
    if (given && !cJSON_IsObject(given)) {
        buf_add_str(problem, "The arguments must be a JSON object.");
        return false;
    }
    const cJSON *item;
    cJSON_ArrayForEach(item, given) {
        const cJSON *property = json_get(properties, item->string);
        if (cJSON_IsNull(item))
            continue;
        if (!property) {
            buf_printf(problem, "Unknown argument \"%.60s\".", item->string);
            return false;
        }
        if (json_get(checked, item->string)) {
            buf_printf(problem, "The argument \"%s\" is given twice.", item->string);
            return false;
        }
        cJSON *value = type_of(property)->convert(item);
        if (!value) {
            buf_printf(problem, "\"%s\" must be %s.", item->string, type_of(property)->phrase);
            return false;
        }
        json_add(checked, item->string, value);
    }
    cJSON_ArrayForEach(item, properties)
        if (llm_schema_requires(schema, item->string) && !json_get(checked, item->string)) {
            buf_printf(problem, "The argument \"%s\" is missing.", item->string);
            return false;
        }
    return true;
}

cJSON *arguments_check(const char *tool, const cJSON *schema, const cJSON *given,
                       struct buf *problem)
{
    AUTO_JSON *checked = cJSON_CreateObject();
    if (convert_all(schema, given, checked, problem))
        return TAKE(checked);
    buf_printf(problem, " %s takes", tool);
    const cJSON *properties = json_get(schema, "properties"), *item;
    cJSON_ArrayForEach(item, properties)
        buf_printf(problem, " %s (%s%s)%s", item->string, type_of(item)->name,
                   llm_schema_requires(schema, item->string) ? "" : ", optional",
                   item->next ? "," : ".");
    return NULL;
}
