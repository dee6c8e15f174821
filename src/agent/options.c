#include "agent/options.h"

#include "agent/loop/task.h"
#include "agent/tools/runner.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/netrules/rule.h"
#include "host/options/jail_options.h"
#include "host/secrets/scrub.h"

enum { LEAST_WINDOW = 2048, MOST_TOKENS = 100000000 };

static int read_count(const struct cli_args *args, const char *flag, int64_t min, int64_t max,
                      int64_t *out, struct error *err)
{
    const char *text = cli_value(args, flag);
    if (text && units_parse_int(text, min, max, out, err) < 0)
        return error_wrap(err, "--%s", flag);
    if (*out && (*out < min || *out > max))
        return error_usage(err, "the setting for --%s must be from %lld to %lld", flag,
                           (long long)min, (long long)max);
    return 0;
}

/* `*out` gets the setting's value, unless the flag is given. */
static int read_duration(const struct cli_args *args, const char *flag, const char *setting,
                         int64_t *out, struct error *err)
{
    const char *text = cli_value(args, flag) ?: setting;
    if (text && units_parse_duration(text, out, err) < 0)
        return error_wrap(err, "%s--%s", text == setting ? "the setting for " : "", flag);
    return 0;
}

/* The flags replace the settings' list. */
static void read_list(const struct cli_args *args, const char *flag, const cJSON *setting,
                      struct strv *out)
{
    cli_values(args, flag, out);
    for (const cJSON *item = setting && !out->len ? setting->child : NULL; item; item = item->next)
        strv_add(out, item->valuestring);
}

static int read_commands(const struct cli_args *args, const cJSON *settings, const char *name,
                         struct strv *out, struct error *err)
{
    read_list(args, name, json_get(settings, name), out);
    for (size_t i = 0; i < out->len; i++) {
        const char *command = out->items[i];
        if (!command[strspn(command, " \t\n")])
            return error_usage(err, "--%s needs a command, and this one is empty", name);
        if (strlen(command) > RUNNER_MAX_COMMAND)
            return error_usage(err, "--%s takes a command of up to %d bytes", name,
                               RUNNER_MAX_COMMAND);
    }
    return 0;
}

static int read_model(const struct cli_args *args, const cJSON *settings,
                      struct cli_agent_options *out, struct error *err)
{
    const cJSON *temperature = json_get(settings, "temperature");
    if (cJSON_IsNumber(temperature))
        out->temperature = xasprintf("%.4f", temperature->valuedouble);
    out->configured =
        (struct llm_settings){.provider = json_get_string(settings, "provider"),
                              .model = json_get_string(settings, "model"),
                              .base_url = json_get_string(settings, "base_url"),
                              .context_tokens = json_get_int(settings, "context_tokens", 0),
                              .reply_tokens = json_get_int(settings, "reply_tokens", 0),
                              .headers = json_get(settings, "headers"),
                              .effort = json_get_string(settings, "effort"),
                              .temperature = out->temperature,
                              .tries = json_get_int(settings, "tries", 0)};
    struct llm_settings *llm = &out->options.llm;
    *llm = (struct llm_settings){.provider = cli_value(args, "provider"),
                                 .model = cli_value(args, "model"),
                                 .base_url = cli_value(args, "base-url"),
                                 .effort = cli_value(args, "effort"),
                                 .temperature = cli_value(args, "temperature"),
                                 .fallback = &out->configured};
    if (read_count(args, "context-tokens", LEAST_WINDOW, MOST_TOKENS, &llm->context_tokens, err) <
            0 ||
        read_count(args, "reply-tokens", 1, MOST_TOKENS, &llm->reply_tokens, err) < 0 ||
        read_count(args, "tries", 1, 100, &llm->tries, err) < 0)
        return -1;
    return read_duration(args, "idle-timeout", json_get_string(settings, "idle_timeout"),
                         &llm->idle_timeout_ms, err);
}

static int read_caps(const struct cli_args *args, const cJSON *settings,
                     struct agent_options *options, struct error *err)
{
    const cJSON *cost = json_get(settings, "max_cost");
    options->max_cost = cJSON_IsNumber(cost) ? cost->valuedouble : 0;
    options->max_steps = json_get_int(settings, "max_steps", 0);
    options->max_tokens = json_get_int(settings, "max_tokens", 0);
    options->attempts = options->resume ? 0 : json_get_int(settings, "attempts", 0);
    if (cli_flag(args, "max-cost") &&
        units_parse_decimal(cli_value(args, "max-cost"), &options->max_cost, err) < 0)
        return error_wrap(err, "--max-cost");
    options->llm.needs_cost = options->max_cost > 0;
    if (read_count(args, "max-steps", 1, INT32_MAX, &options->max_steps, err) < 0 ||
        read_count(args, "max-tokens", 1, INT64_C(1) << 48, &options->max_tokens, err) < 0 ||
        read_count(args, "attempts", 1, TASK_MAX_ATTEMPTS, &options->attempts, err) < 0)
        return -1;
    if (options->resume && options->attempts > 1)
        return error_usage(err, "--resume goes on as the task began, so it takes no --attempts");
    return 0;
}

static bool read_flag(const struct cli_args *args, const char *flag, const cJSON *settings,
                      const char *key)
{
    return cli_flag(args, flag) || json_get_bool(settings, key, false);
}

int cli_read_check_options(const struct cli_args *args, const cJSON *settings, bool with_commands,
                           struct criteria_options *out, struct error *err)
{
    out->allow_test_edits = read_flag(args, "allow-test-edits", settings, "allow_test_edits");
    out->allow_unproven = read_flag(args, "allow-unproven", settings, "allow_unproven");
    out->allow_old_failures = read_flag(args, "allow-old-failures", settings, "allow_old_failures");
    read_list(args, "protect", json_get(settings, "protect"), &out->protect);
    read_list(args, "setup-allow", json_get(settings, "setup_allow"), &out->setup_allow);
    for (size_t i = 0; i < out->setup_allow.len; i++) {
        AUTO_POLICY_RULE rule = {0};
        if (policy_parse_rule(out->setup_allow.items[i], &rule, err) < 0)
            return error_wrap(err, "--setup-allow");
    }
    const cJSON *commands = with_commands ? settings : NULL;
    if (read_commands(args, commands, "verify", &out->verify, err) < 0 ||
        read_commands(args, commands, "setup", &out->setup, err) < 0 ||
        read_commands(args, commands, "service", &out->services.commands, err) < 0 ||
        read_commands(args, commands, "ready", &out->services.ready, err) < 0 ||
        read_duration(args, "check-timeout", json_get_string(settings, "check_timeout"),
                      &out->timeout_ms, err) < 0)
        return -1;
    out->services.timeout_ms = out->timeout_ms;
    return 0;
}

void cli_free_check_options(struct criteria_options *options)
{
    strv_free(&options->verify);
    strv_free(&options->setup);
    strv_free(&options->setup_allow);
    strv_free(&options->protect);
    services_free(&options->services);
}

static bool is_in(const struct cli_option *table, const char *name)
{
    while (table->name && !streq(table->name, name))
        table++;
    return table->name;
}

void cli_list_verify_options(const struct cli_args *args, struct strv *out)
{
    static const struct cli_option checks[] = {CLI_CHECK_OPTIONS, {0}};
    FOR_EACH(given, args->given, args->given_count)
        if (is_in(checks, given->option->name) || is_in(cli_jail_options, given->option->name))
            strv_printf(out, "--%s%s%s", given->option->name, given->option->value ? "=" : "",
                        given->value);
}

static int read_mode(const struct cli_args *args, const cJSON *settings, enum agent_mode *out,
                     struct error *err)
{
    static const char *const names[] = {
        [AGENT_MODE_AUTO] = "auto", [AGENT_MODE_TOOLS] = "tools", [AGENT_MODE_GUIDED] = "guided"};
    const char *name = cli_value(args, "mode") ?: json_get_string(settings, "mode") ?: "auto";
    for (*out = 0; *out < ARRAY_LEN(names); (*out)++)
        if (streq(names[*out], name))
            return 0;
    return error_usage(err, "--mode takes auto, tools or guided, not '%s'", name);
}

int cli_list_secrets(const struct cli_args *args, const struct policy *policy, struct strv *out,
                     struct error *err)
{
    AUTO_SECRET_RULES rules = {0};
    AUTO_STRV given = {0};
    cli_values(args, "env", &given);
    if (given.len && secret_rules_load(policy, &rules, err) < 0)
        return -1;
    FOR_EACH(word, given.items, given.len) {
        size_t len = strcspn(*word, "=");
        const char *value = (*word)[len] ? *word + len + 1 : text_env(*word);
        AUTO_FREE char *setting = xasprintf("%.*s=%s", (int)len, *word, value ?: "");
        if (value && scrub_looks_secret(&rules, setting))
            strv_add(out, value);
    }
    return 0;
}

int cli_read_agent_options(const struct cli_args *args, const struct policy *policy,
                           struct cli_agent_options *out, struct error *err)
{
    const cJSON *settings = policy->agent;
    struct agent_options *options = &out->options;
    options->policy = policy;
    options->resume = cli_flag(args, "resume");
    options->keeps_caps = cli_flag(args, "keep-caps");
    options->keep_changes = cli_flag(args, "continue");
    options->diagnoses = read_flag(args, "diagnostics", settings, "diagnostics");
    /* A resumed task keeps its own commands unless flags give others. */
    if (cli_read_check_options(args, settings, !options->resume, &options->criteria, err) < 0 ||
        read_mode(args, settings, &options->mode, err) < 0 ||
        read_model(args, settings, out, err) < 0 ||
        cli_list_secrets(args, policy, &out->configured.unstored, err) < 0 ||
        cli_read_embedder(args, policy, &options->embedder, err) < 0)
        return -1;
    return read_caps(args, settings, options, err);
}

void cli_free_agent_options(struct cli_agent_options *options)
{
    cli_free_check_options(&options->options.criteria);
    cli_free_embedder(&options->options.embedder);
    strv_free(&options->configured.unstored);
    free(options->temperature);
}
