#include "agent/kept.h"

#include "common/base/text.h"
#include "host/options/open_box.h"
#include "host/secrets/scrub.h"

/* These are about one run, or the task has fields of its own for them. */
static const char *const not_kept[] = {"file",     "continue", "resume", "keep-caps", "output",
                                       "attempts", "verify",   "setup",  "service",   "ready",
                                       "protect",  "provider", "model",  "base-url",  NULL};
/* Another model may refuse them. */
static const char *const of_the_model[] = {"context-tokens", "reply-tokens", "effort",
                                           "temperature", NULL};

static const struct cli_option *find_option(const struct cli_command *command, const char *name,
                                            size_t len)
{
    const struct cli_option *tables[] = {command->options, command->jail_options};
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        for (const struct cli_option *option = tables[i]; option->name; option++)
            if (strlen(option->name) == len && strncmp(option->name, name, len) == 0)
                return text_is_among(option->name, not_kept) ? NULL : option;
    return NULL;
}

static char *spell(const struct cli_given *given, const struct secret_rules *rules)
{
    const char *name = given->option->name, *value = given->value;
    size_t variable = strcspn(value, "=");
    if (!given->option->value)
        return xstrdup(name);
    if (streq(name, "env") && value[variable] && value[variable + 1] &&
        scrub_looks_secret(rules, value))
        return xasprintf("?env=%.*s", (int)variable, value);
    if (strstr(value, "://") && scrub_looks_secret(rules, value))
        return xasprintf("?%s", name);
    return xasprintf("%s=%s", name, value);
}

int kept_list(const struct cli_args *args, const struct policy *policy, struct strv *out,
              struct error *err)
{
    CLEANUP(secret_rules_free) struct secret_rules rules = {0};
    if (secret_rules_load(policy, &rules, err) < 0)
        return -1;
    FOR_EACH(given, args->given, args->given_count) {
        if (!find_option(args->command, given->option->name, strlen(given->option->name)))
            continue;
        char *word = spell(given, &rules);
        for (size_t i = out->len; i-- > 0;)
            if (streq(out->items[i], word))
                strv_remove(out, i);
        strv_add_owned(out, word);
    }
    return 0;
}

static int check_given_again(const struct cli_args *args, const char *mark, struct error *err)
{
    const char *variable = text_after(mark, "env=");
    AUTO_STRV values = {0};
    cli_values(args, variable ? "env" : mark, &values);
    FOR_EACH(value, values.items, values.len) {
        const char *rest = variable ? text_after(*value + (**value == '!'), variable) : "";
        if (rest && (!*rest || *rest == '='))
            return 0;
    }
    if (!variable)
        return error_usage(err, "give --%s again: it looked like a secret, and was not stored",
                           mark);
    error_usage(err, "the task's %s looked like a secret, so its value was not stored", variable);
    return error_hint(err, "give --env %s=VALUE again, or --env '!%s' to go without it", variable,
                      variable);
}

/* Among the flags of one run, these would not go by their order. */
static bool is_overruled(const struct cli_args *args, const char *name, const char *value)
{
    static const char *const rivals[][2] = {{"ro", "cow"}, {"cow", "ro"}, {"show", "hide"}};
    AUTO_STRV given = {0};
    for (size_t i = 0; i < ARRAY_LEN(rivals); i++)
        if (streq(rivals[i][0], name))
            cli_values(args, rivals[i][1], &given);
    bool changes_model = cli_flag(args, "model") || cli_flag(args, "provider");
    return strv_contains(&given, value) || (changes_model && text_is_among(name, of_the_model));
}

int kept_recall(const struct cli_args *args, const struct workspace *workspace,
                struct kept_args *out, struct error *err)
{
    AUTO_BOX *box = NULL;
    out->args = (struct cli_args){args->command, .operands = args->operands};
    /* Whatever is wrong with the box or the task is reported when the task is opened. */
    if (cli_flag(args, "resume") && cli_open_box_of(args, workspace, 0, &box, NULL) == 0)
        task_load_latest(box, &out->task, NULL);
    FOR_EACH(word, out->task.options.items, out->task.options.len) {
        size_t len = strcspn(*word, "=");
        const struct cli_option *option = find_option(args->command, *word, len);
        if (**word == '?' && check_given_again(args, *word + 1, err) < 0)
            return -1;
        const char *value = *word + len + ((*word)[len] == '=');
        if (option && !is_overruled(args, option->name, value))
            *PUSH(out->args.given, out->args.given_count) = (struct cli_given){option, value};
    }
    FOR_EACH(given, args->given, args->given_count)
        *PUSH(out->args.given, out->args.given_count) = *given;
    return 0;
}

void kept_free(struct kept_args *kept)
{
    free(kept->args.given);
    task_free(&kept->task);
}
