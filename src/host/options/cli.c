#include "host/options/cli.h"

#include "common/base/fd.h"
#include "common/base/remark.h"
#include "common/base/text.h"

#include <signal.h>
#include <stdio.h>

static const struct cli_option common_options[] = {
    {"directory", 'C', "DIR", "act as if started in DIR"},
    {"box", 'b', "NAME", "use this box instead of $CORDON_BOX or \"default\""},
    {"quiet", 'q', NULL, "drop cordon's own remarks"},
    {"help", 'h', NULL, "show this help"},
    {0},
};

static const struct cli_option json_options[] = {
    {"json", 0, NULL, "report as JSON"},
    {0},
};

/* All of one subcommand's options, in the order of its help. */
struct option_list {
    const struct cli_option **items;
    size_t count;
};

static void free_options(struct option_list *list)
{
    free(list->items);
}

static struct option_list list_options(const struct cli_command *command)
{
    const struct cli_option *tables[] = {command->options, command->json ? json_options : NULL,
                                         command->jail_options, common_options};
    struct option_list list = {0};
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        for (const struct cli_option *option = tables[i]; option && option->name; option++)
            *PUSH(list.items, list.count) = option;
    return list;
}

static bool value_is_optional(const struct cli_option *option)
{
    return option->value && *option->value == '[';
}

static void print_help(const struct cli_command *command, const struct option_list *options)
{
    printf("usage: cordon %s [OPTION...]%s%s\n\n%s\n\n", command->name,
           command->operands ? " " : "", command->operands ? command->operands : "",
           command->summary);
    for (size_t i = 0; i < options->count; i++) {
        const struct cli_option *option = options->items[i];
        if (!option->help)
            continue;
        AUTO_BUF form = {0};
        if (option->letter)
            buf_printf(&form, "-%c, --%s", option->letter, option->name);
        else
            buf_printf(&form, "    --%s", option->name);
        if (value_is_optional(option))
            buf_printf(&form, "[=%s", option->value + 1);
        else if (option->value)
            buf_printf(&form, " %s", option->value);
        printf("  %-28s  %s\n", buf_str(&form), option->help);
    }
    printf("\nSee cordon-%s(1).\n", command->name);
}

static int unknown_option(const struct option_list *options, const char *name, struct error *err)
{
    AUTO_STRV names = {0};
    for (size_t i = 0; i < options->count; i++)
        if (options->items[i]->help)
            strv_add(&names, options->items[i]->name);
    error_usage(err, "unknown option --%s", name);
    const char *nearest = text_nearest(name, (const char *const *)names.items);
    return nearest ? error_hint(err, "did you mean --%s?", nearest) : -1;
}

/* `value` is what came in the same word, if anything; `rest` points at the words after it. */
static int take_option(struct cli_args *args, const struct cli_option *option, const char *value,
                       char ***rest, struct error *err)
{
    if (value && !option->value)
        return error_usage(err, "--%s takes no value", option->name);
    if (!value && option->value && !value_is_optional(option)) {
        if (!**rest)
            return error_usage(err, "--%s needs a value: %s", option->name, option->value);
        value = *(*rest)++;
    }
    *PUSH(args->given, args->given_count) = (struct cli_given){option, value ? value : ""};
    return 0;
}

static int parse_long(struct cli_args *args, const struct option_list *options, const char *word,
                      char ***rest, struct error *err)
{
    size_t len = strcspn(word, "=");
    AUTO_FREE char *name = xstrndup(word, len);
    for (size_t i = 0; i < options->count; i++)
        if (streq(options->items[i]->name, name))
            return take_option(args, options->items[i], word[len] ? word + len + 1 : NULL, rest,
                               err);
    return unknown_option(options, name, err);
}

static int parse_letters(struct cli_args *args, const struct option_list *options,
                         const char *letters, char ***rest, struct error *err)
{
    for (; *letters; letters++) {
        const struct cli_option *option = NULL;
        for (size_t i = 0; !option && i < options->count; i++)
            if (options->items[i]->letter == *letters)
                option = options->items[i];
        if (!option)
            return error_usage(err, "unknown option -%c", *letters);
        if (option->value)
            return take_option(args, option, letters[1] ? letters + 1 : NULL, rest, err);
        if (take_option(args, option, NULL, rest, err) < 0)
            return -1;
    }
    return 0;
}

static int parse(struct cli_args *args, const struct option_list *options, char **rest,
                 struct error *err)
{
    bool options_ended = false;
    while (*rest) {
        const char *word = *rest++;
        if (options_ended || word[0] != '-' || !word[1]) {
            strv_add(&args->operands, word);
            options_ended = options_ended || args->command->wraps_command;
        } else if (streq(word, "--")) {
            options_ended = true;
        } else if ((word[1] == '-' ? parse_long(args, options, word + 2, &rest, err)
                                   : parse_letters(args, options, word + 1, &rest, err)) < 0) {
            return -1;
        }
    }
    return 0;
}

static int check_operands(const struct cli_args *args, struct error *err)
{
    const struct cli_command *command = args->command;
    if (args->operands.len < (size_t)command->min_operands)
        return error_usage(err, "%s needs %s", command->name, command->operands);
    if (command->max_operands != CLI_ANY_NUMBER && args->operands.items &&
        args->operands.len > (size_t)command->max_operands)
        return error_usage(err, "unexpected argument '%s'",
                           args->operands.items[command->max_operands]);
    return 0;
}

static int parse_and_run(struct cli_args *args, char **words, struct error *err)
{
    CLEANUP(free_options) struct option_list options = list_options(args->command);
    int parsed = parse(args, &options, words, err);
    if (parsed == 0 && cli_flag(args, "help")) {
        print_help(args->command, &options);
        return 0;
    }
    if (parsed < 0 || check_operands(args, err) < 0)
        return err->hint ? -1 : error_hint(err, "see 'cordon %s --help'", args->command->name);
    remark_set_quiet(cli_flag(args, "quiet"));
    return args->command->run(args, err);
}

static int run_command(const struct cli_command *command, char **words)
{
    AUTO_ERROR err = {0};
    struct cli_args args = {.command = command};
    int status = parse_and_run(&args, words, &err);
    free(args.given);
    strv_free(&args.operands);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status >= 0)
        status = error_sys(&err, "cannot write to standard output");
    if (status >= 0)
        return status;
    error_print(&err);
    if (err.usage)
        return command->usage_status ? command->usage_status : EXIT_USAGE;
    return command->failure_status ? command->failure_status : EXIT_FAILURE;
}

int cli_main(const struct cli_command *const *commands, int argc, char **argv)
{
    /* If it is inherited as ignored, no child can be waited for, and its id may go to another. */
    signal(SIGCHLD, SIG_DFL);
    if (fd_fill_standard() < 0)
        return EXIT_CORDON_FAILED;
    for (; argc > 1 && *commands; commands++)
        if (streq((*commands)->name, argv[1]))
            return run_command(*commands, argv + 2);
    fputs("cordon: this program is a part of cordon; see 'cordon --help'\n", stderr);
    return EXIT_USAGE;
}

const char *cli_value(const struct cli_args *args, const char *name)
{
    for (size_t i = args->given_count; i-- > 0;)
        if (streq(args->given[i].option->name, name))
            return args->given[i].value;
    return NULL;
}

bool cli_flag(const struct cli_args *args, const char *name)
{
    return cli_value(args, name) != NULL;
}

void cli_values(const struct cli_args *args, const char *name, struct strv *out)
{
    for (size_t i = 0; i < args->given_count; i++)
        if (streq(args->given[i].option->name, name))
            strv_add(out, args->given[i].value);
}
