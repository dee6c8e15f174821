#include "agent/llm/models.h"

#include "agent/llm/llm.h"
#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/strv.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>

enum { FILE_MAX = 1 << 20 };

enum kind { TEXT, PROVIDER, TOKENS, DOLLARS, FLAG, REQUEST, NAMES, MODELS, PRICE };

struct key {
    const char *name;
    enum kind kind;
    bool required;
};

static const char *const WANTED[] = {
    [TEXT] = "a string",
    [PROVIDER] = "the name of a provider",
    [TOKENS] = "a whole number from 1 to 1000000000",
    [DOLLARS] = "dollars for a million tokens, as a number",
    [FLAG] = "true or false",
    [REQUEST] = "an object",
    [NAMES] = "an object",
    [MODELS] = "an object",
    [PRICE] = "an object",
};

static const struct key FILE_KEYS[] = {
    {"comment", TEXT}, {"defaults", NAMES}, {"models", MODELS}, {NULL}};
static const struct key MODEL_KEYS[] = {{"comment", TEXT},          {"provider", PROVIDER},
                                        {"context_tokens", TOKENS}, {"reply_tokens", TOKENS},
                                        {"printed_calls", FLAG},    {"price", PRICE},
                                        {"request", REQUEST},       {NULL}};
static const struct key PRICE_KEYS[] = {{"input", DOLLARS, true},
                                        {"output", DOLLARS, true},
                                        {"cache_read", DOLLARS},
                                        {"cache_write", DOLLARS},
                                        {"above_tokens", TOKENS},
                                        {"above", PRICE},
                                        {NULL}};

/* The members of a request that hold the conversation. */
static const char *const RESERVED[] = {"messages", "input",        "contents",          "tools",
                                       "system",   "instructions", "systemInstruction", NULL};

static bool is_among(const char *name, const char *const *names)
{
    for (; name && *names; names++)
        if (streq(name, *names))
            return true;
    return false;
}

static bool has_kind(const cJSON *value, enum kind kind)
{
    double number = cJSON_IsNumber(value) ? value->valuedouble : -1;
    switch (kind) {
    case TEXT:
        return cJSON_IsString(value);
    case PROVIDER:
        return is_among(cJSON_GetStringValue(value), llm_provider_names);
    case TOKENS:
        return number >= 1 && number <= 1e9 && number == (double)(int64_t)number;
    case DOLLARS:
        return number >= 0 && number <= 1e6;
    case FLAG:
        return cJSON_IsBool(value);
    default:
        return cJSON_IsObject(value);
    }
}

static int unknown_key(const char *name, const struct key *keys, struct error *err)
{
    AUTO_STRV names = {0};
    for (; keys->name; keys++)
        strv_add(&names, keys->name);
    AUTO_FREE char *list = strv_join(&names, ", ");
    error_record(err, 0, true, "unknown key \"%s\"", name);
    return error_hint(err, "the keys here are %s", list);
}

static int check_object(const cJSON *object, const struct key *keys, struct error *err);

static int check_value(const cJSON *value, enum kind kind, struct error *err)
{
    if (!has_kind(value, kind))
        return error_usage(err, "expected %s", WANTED[kind]);
    if (kind == PRICE && !json_get(value, "above") != !json_get(value, "above_tokens"))
        return error_usage(err, "\"above\" and \"above_tokens\" go together");
    if (kind == PRICE)
        return check_object(value, PRICE_KEYS, err);
    for (const cJSON *member = value->child; member; member = member->next) {
        if (kind == REQUEST && is_among(member->string, RESERVED))
            return error_usage(err, "\"%s\" cannot be set, since it holds the conversation",
                               member->string);
        if (kind == NAMES && !is_among(member->string, llm_provider_names))
            return error_usage(err, "there is no provider named \"%s\"", member->string);
        if ((kind == NAMES && check_value(member, TEXT, err) < 0) ||
            (kind == MODELS && check_object(member, MODEL_KEYS, err) < 0))
            return error_wrap(err, "%s", member->string);
    }
    return 0;
}

static int check_object(const cJSON *object, const struct key *keys, struct error *err)
{
    if (!cJSON_IsObject(object))
        return error_usage(err, "expected an object");
    for (const cJSON *member = object->child; member; member = member->next) {
        const struct key *key = keys;
        while (key->name && !streq(key->name, member->string))
            key++;
        if (!key->name)
            return unknown_key(member->string, keys, err);
        if ((key->required || !cJSON_IsNull(member)) && check_value(member, key->kind, err) < 0)
            return error_wrap(err, "%s", member->string);
    }
    for (; keys->name; keys++)
        if (keys->required && !json_get(object, keys->name))
            return error_usage(err, "\"%s\" is missing", keys->name);
    return 0;
}

static int load(const char *path, cJSON **file, struct error *err)
{
    if (json_read_file(AT_FDCWD, path, FILE_MAX, file, err) < 0)
        return -1;
    return check_object(*file, FILE_KEYS, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

int llm_models_load(struct llm_models *models, struct error *err)
{
    AUTO_FREE char *shipped = install_data("data/models.json");
    if (load(shipped, &models->files[1], err) < 0)
        return -1;
    AUTO_FREE char *folder = path_xdg("XDG_CONFIG_HOME", ".config");
    AUTO_FREE char *own = folder ? path_join(folder, "models.json") : NULL;
    AUTO_ERROR cause = {0};
    if (!own || load(own, &models->files[0], &cause) == 0 || cause.code == ENOENT)
        return 0;
    cause.usage = true;
    return error_move(err, &cause);
}

void llm_models_free(struct llm_models *models)
{
    json_free(&models->files[0]);
    json_free(&models->files[1]);
}

/* 0 for no match. The name itself fits best, then the name of which it is a dated release, then the
 * longest pattern. */
static size_t fit(const char *entry, const char *model)
{
    const char *rest = text_after(model, entry);
    if (rest && !*rest)
        return SIZE_MAX;
    if (rest && (fnmatch("-20[0-9][0-9][01][0-9][0-3][0-9]", rest, 0) == 0 ||
                 fnmatch("-20[0-9][0-9]-[01][0-9]-[0-3][0-9]", rest, 0) == 0))
        return SIZE_MAX - 1;
    return fnmatch(entry, model, 0) == 0 ? strlen(entry) : 0;
}

/* A null hides what lies beneath it. */
static const cJSON *look_up(const struct llm_models *models, const char *model, const char *key)
{
    for (size_t i = 0; i < ARRAY_LEN(models->files); i++) {
        const cJSON *found = NULL;
        const cJSON *entry = NULL;
        const cJSON *entries = json_get(models->files[i], "models");
        size_t best = 0;
        cJSON_ArrayForEach(entry, entries) {
            size_t how_well = json_get(entry, key) ? fit(entry->string, model) : 0;
            if (how_well > best) {
                best = how_well;
                found = json_get(entry, key);
            }
        }
        if (found)
            return cJSON_IsNull(found) ? NULL : found;
    }
    return NULL;
}

const char *llm_models_default(const struct llm_models *models, const char *provider)
{
    const char *own = json_get_string(json_get(models->files[0], "defaults"), provider);
    return own ? own : json_get_string(json_get(models->files[1], "defaults"), provider);
}

const char *llm_models_provider(const struct llm_models *models, const char *model)
{
    return cJSON_GetStringValue(look_up(models, model, "provider"));
}

static double number(const cJSON *value, double fallback)
{
    return value && cJSON_IsNumber(value) ? value->valuedouble : fallback;
}

struct llm_facts llm_models_facts(const struct llm_models *models, const char *model)
{
    return (struct llm_facts){
        .context_tokens = (int64_t)number(look_up(models, model, "context_tokens"), 0),
        .reply_tokens = (int64_t)number(look_up(models, model, "reply_tokens"), 0),
        .printed_calls = cJSON_IsTrue(look_up(models, model, "printed_calls")),
        .price = look_up(models, model, "price"),
        .request = look_up(models, model, "request"),
    };
}

double llm_models_cost(const cJSON *price, const struct llm_counts *counts)
{
    if (!price || counts->input < 0)
        return -1;
    while (cJSON_IsObject(json_get(price, "above")) &&
           counts->input > json_get_int(price, "above_tokens", INT64_MAX))
        price = json_get(price, "above");
    double read = counts->cache_read > 0 ? (double)counts->cache_read : 0;
    double written = counts->cache_write > 0 ? (double)counts->cache_write : 0;
    double output = counts->output > 0 ? (double)counts->output : 0;
    double fresh = (double)counts->input - read - written;
    double input_price = number(json_get(price, "input"), 0);
    return ((fresh > 0 ? fresh : 0) * input_price +
            read * number(json_get(price, "cache_read"), input_price) +
            written * number(json_get(price, "cache_write"), input_price) +
            output * number(json_get(price, "output"), 0)) /
           1e6;
}
