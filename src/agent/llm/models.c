#include "agent/llm/models.h"

#include "common/base/install.h"
#include "common/base/json_check.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>

enum { FILE_MAX = 1 << 20 };

static int check_tokens(const cJSON *value, struct error *err)
{
    return value->valuedouble >= 1 && value->valuedouble <= 1e9 &&
                   value->valuedouble == value->valueint
               ? 0
               : error_usage(err, "expected a whole number from 1 to 1000000000");
}

static int check_dollars(const cJSON *value, struct error *err)
{
    return value->valuedouble >= 0 && value->valuedouble <= 1e6
               ? 0
               : error_usage(err, "expected dollars for a million tokens");
}

static int check_price(const cJSON *price, struct error *err)
{
    return !json_get(price, "above") == !json_get(price, "above_tokens")
               ? 0
               : error_usage(err, "\"above\" and \"above_tokens\" go together");
}

static int check_request(const cJSON *request, struct error *err)
{
    static const char *const reserved[] = {"messages", "input",        "contents",          "tools",
                                           "system",   "instructions", "systemInstruction", NULL};
    for (const cJSON *member = request->child; member; member = member->next)
        if (text_is_among(member->string, reserved))
            return error_usage(err, "\"%s\" cannot be set, since it holds the conversation",
                               member->string);
    return 0;
}

static int check_thinking(const char *style, struct error *err)
{
    return text_is_among(style, (const char *const[]){"effort", "budget", "none", NULL})
               ? 0
               : error_usage(err, "expected \"effort\", \"budget\" or \"none\"");
}

static const struct json_member PRICE[] = {
    {"input", JSON_NUMBER | JSON_REQUIRED, .check = check_dollars},
    {"output", JSON_NUMBER | JSON_REQUIRED, .check = check_dollars},
    {"cache_read", JSON_NUMBER, .check = check_dollars},
    {"cache_write", JSON_NUMBER, .check = check_dollars},
    {"above_tokens", JSON_NUMBER, .check = check_tokens},
    {"above", .check = check_price, .members = PRICE},
    {0},
};
static const struct json_member MODEL[] = {
    {"comment"},
    {"provider"},
    {"context_tokens", JSON_NUMBER, .check = check_tokens},
    {"reply_tokens", JSON_NUMBER, .check = check_tokens},
    {"price", .check = check_price, .members = PRICE},
    {"thinking", .check_text = check_thinking},
    {"thinks_unasked", JSON_BOOL},
    {"cache_marks", JSON_BOOL},
    {"pictures", JSON_BOOL},
    {"printed_calls", JSON_BOOL},
    {"request", JSON_OBJECT, .check = check_request},
    {0},
};
static const struct json_member TOP[] = {
    {"comment"}, {"defaults", JSON_MAP}, {"models", JSON_MAP, .members = MODEL}, {0}};

static int check_providers(const cJSON *file, const cJSON *providers, struct error *err)
{
    const cJSON *defaults = json_get(file, "defaults"), *models = json_get(file, "models"), *entry;
    cJSON_ArrayForEach(entry, defaults)
        if (!json_get(providers, entry->string))
            return error_usage(err, "defaults: there is no provider named \"%s\"", entry->string);
    cJSON_ArrayForEach(entry, models) {
        const char *name = json_get_string(entry, "provider");
        if (name && !json_get(providers, name))
            return error_usage(err, "%s: there is no provider named \"%s\"", entry->string, name);
    }
    return 0;
}

static int load(const char *path, const cJSON *providers, cJSON **file, struct error *err)
{
    if (json_read_file(AT_FDCWD, path, FILE_MAX, file, err) < 0)
        return -1;
    if (json_check(*file, TOP, err) < 0 || check_providers(*file, providers, err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

int llm_models_load(struct llm_models *models, const cJSON *providers, struct error *err)
{
    models->stated = cJSON_CreateObject();
    AUTO_FREE char *shipped = install_data("data/models.json");
    if (load(shipped, providers, &models->shipped, err) < 0)
        return -1;
    AUTO_FREE char *folder = path_xdg("XDG_CONFIG_HOME", ".config");
    AUTO_FREE char *own = folder ? path_join(folder, "models.json") : NULL;
    AUTO_ERROR cause = {0};
    if (!own || load(own, providers, &models->own, &cause) == 0 || cause.code == ENOENT)
        return 0;
    cause.usage = true;
    return error_move(err, &cause);
}

void llm_models_free(struct llm_models *models)
{
    json_free(&models->own);
    json_free(&models->stated);
    json_free(&models->shipped);
}

/* The vendor's own name for what a gateway calls "anthropic/claude-haiku-4.5",
 * "us.anthropic.claude-haiku-4-5-20251001-v1:0" or "claude-haiku-4-5@20251001". */
static char *vendor_name(const char *model)
{
    const char *start = path_name(model);
    for (size_t len; start[len = strspn(start, "abcdefghijklmnopqrstuvwxyz")] == '.';)
        start += len + 1;
    char *name = xstrndup(start, strcspn(start, "@"));
    size_t len = strlen(name);
    if (fnmatch("*-v[0-9]:[0-9]", name, 0) == 0)
        name[len - strlen("-v1:0")] = '\0';
    for (char *dot = name; text_after(name, "claude-") && (dot = strchr(dot, '.'));)
        *dot = '-';
    return name;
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

/* The value under `key` of the entry that fits either name best. */
static const cJSON *look_in(const cJSON *file, const char *model, const char *other,
                            const char *key, size_t least_fit)
{
    const cJSON *entries = json_get(file, "models"), *found = NULL, *entry;
    cJSON_ArrayForEach(entry, entries) {
        size_t how_well = fit(entry->string, model) ?: fit(entry->string, other);
        if (how_well < least_fit || !json_get(entry, key))
            continue;
        found = json_get(entry, key);
        if (streq(entry->string, model))
            break;
        least_fit = how_well - (how_well == SIZE_MAX) + 1;
    }
    return found;
}

/* A null hides what lies beneath it. */
static const cJSON *look_up(const struct llm_models *models, const char *model, const char *key)
{
    AUTO_FREE char *other = streq(key, "provider") ? xstrdup(model) : vendor_name(model);
    const cJSON *found = look_in(models->own, model, other, key, 1)
                             ?: json_get(models->stated, key)
                             ?: look_in(models->shipped, model, other, key, 1);
    return cJSON_IsNull(found) ? NULL : found;
}

bool llm_models_lists(const struct llm_models *models, const char *model)
{
    return look_in(models->own, model, model, "context_tokens", SIZE_MAX - 1) ||
           look_in(models->shipped, model, model, "context_tokens", SIZE_MAX - 1);
}

const char *llm_models_default(const struct llm_models *models, const char *provider)
{
    return json_get_string(json_get(models->own, "defaults"), provider)
               ?: json_get_string(json_get(models->shipped, "defaults"), provider);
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
        .cache_marks = cJSON_IsTrue(look_up(models, model, "cache_marks")),
        .thinks_unasked = cJSON_IsTrue(look_up(models, model, "thinks_unasked")),
        .pictures = cJSON_IsTrue(look_up(models, model, "pictures")),
        .thinking = cJSON_GetStringValue(look_up(models, model, "thinking")),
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
