#include "host/options/cli.h"

#include "common/base/fd.h"
#include "common/base/remark.h"
#include "common/base/text.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>

const struct cli_option cli_common_options[] = {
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
                                         command->jail_options, cli_common_options};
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

/* What getopt_long() takes. It returns an option's letter, or else FIRST_LONG plus its index. */
enum { OPERAND = 1, FIRST_LONG = 256 };

static struct option *describe_options(const struct option_list *options, struct buf *letters)
{
    struct option *table = xcalloc(options->count + 1, sizeof(*table));
    for (size_t i = 0; i < options->count; i++) {
        const struct cli_option *option = options->items[i];
        int takes = value_is_optional(option) ? optional_argument : option->value != NULL;
        table[i] =
            (struct option){option->name, takes, NULL, option->letter ?: FIRST_LONG + (int)i};
        if (option->letter)
            buf_printf(letters, "%c%.*s", option->letter, takes, "::");
    }
    return table;
}

static int parse(struct cli_args *args, const struct option_list *options, int argc, char **argv,
                 struct error *err)
{
    AUTO_BUF letters = {0};
    buf_add_str(&letters, args->command->wraps_command ? "+:" : "-:");
    AUTO_FREE struct option *table = describe_options(options, &letters);
    for (;;) {
        const char *word = argv[optind];
        int found = getopt_long(argc, argv, letters.data, table, NULL);
        if (found == -1)
            break;
        if (found == OPERAND) {
            strv_add(&args->operands, optarg);
            continue;
        }
        const struct cli_option *option = NULL;
        for (size_t i = 0; i < options->count; i++)
            if (table[i].val == (found == '?' || found == ':' ? optopt : found))
                option = options->items[i];
        /* An abbreviation would stop working when another option is added. */
        AUTO_FREE char *name = word[1] == '-' ? xstrndup(word + 2, strcspn(word + 2, "=")) : NULL;
        if (name && (!option || !streq(name, option->name)))
            return unknown_option(options, name, err);
        if (!option)
            return error_usage(err, "unknown option -%c", optopt);
        if (found == '?')
            return error_usage(err, "--%s takes no value", option->name);
        if (found == ':')
            return error_usage(err, "--%s needs a value: %s", option->name, option->value);
        *PUSH(args->given, args->given_count) = (struct cli_given){option, optarg ?: ""};
    }
    strv_add_all(&args->operands, (const char *const *)argv + optind);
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

static int parse_and_run(struct cli_args *args, int argc, char **argv, struct error *err)
{
    CLEANUP(free_options) struct option_list options = list_options(args->command);
    int parsed = parse(args, &options, argc, argv, err);
    if (parsed == 0 && cli_flag(args, "help")) {
        print_help(args->command, &options);
        return 0;
    }
    if (parsed < 0 || check_operands(args, err) < 0)
        return err->hint ? -1 : error_hint(err, "see 'cordon %s --help'", args->command->name);
    remark_set_quiet(cli_flag(args, "quiet"));
    return args->command->run(args, err);
}

static int run_command(const struct cli_command *command, int argc, char **argv)
{
    AUTO_ERROR err = {0};
    struct cli_args args = {.command = command};
    int status = parse_and_run(&args, argc, argv, &err);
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
            return run_command(*commands, argc - 1, argv + 1);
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
