#include "cli/guest.h"

#include "cli/foreground.h"
#include "common/base/install.h"
#include "common/base/process.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/options/jail_options.h"

#include <stdio.h>

enum { STATUS_LINES_MAX = 20 };

static const struct cli_option *find_option(const struct cli_option *options, const char *word)
{
    for (; options->name; options++) {
        const char *rest = text_after(word, "--") ? text_after(word + 2, options->name) : NULL;
        if ((rest && (!*rest || *rest == '=')) ||
            (options->letter && word[0] == '-' && word[1] == options->letter && !word[2]))
            return options;
    }
    return NULL;
}

/* The index of the first argument that is not an option of cordon's, or its value. */
static int count_own(int argc, char **argv)
{
    const struct cli_option *lists[] = {cli_common_options, cli_foreground_options,
                                        cli_jail_options};
    int at = 2;
    while (at < argc) {
        const struct cli_option *option = NULL;
        for (size_t i = 0; !option && i < ARRAY_LEN(lists); i++)
            option = find_option(lists[i], argv[at]);
        if (!option)
            return at;
        at += option->value && !strchr(argv[at], '=') ? 2 : 1;
    }
    return argc;
}

/* It goes to stderr, since the guest's own answer may be on stdout. */
static void show_changes(const struct cli_args *args)
{
    AUTO_FREE char *program = install_program("cordon");
    AUTO_STRV argv = {0};
    AUTO_BUF place = {0};
    strv_add_all(&argv, (const char *[]){program, "status", NULL});
    const char *names[] = {"directory", "box"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        if (!cli_value(args, names[i]))
            continue;
        strv_printf(&argv, "--%s=%s", names[i], cli_value(args, names[i]));
        buf_add_char(&place, ' ');
        text_add_shell_word(&place, argv.items[argv.len - 1]);
    }
    AUTO_BUF output = {0};
    AUTO_BUF remarks = {0};
    process_run(&(struct process_call){(const char *const *)argv.items, .output = &output,
                                       .errors = &remarks},
                NULL);
    const char *end = buf_str(&output);
    for (int lines = 0; lines < STATUS_LINES_MAX && strchr(end, '\n'); lines++)
        end = strchr(end, '\n') + 1;
    fprintf(stderr, "%.*s%s", (int)(end - buf_str(&output)), buf_str(&output), *end ? "...\n" : "");
    fputs(buf_str(&remarks), stderr);
    const char *where = buf_str(&place);
    if (output.len)
        remark("review with 'cordon diff%s', then 'cordon apply%s' or 'cordon discard%s'", where,
               where, where);
}

static int run(const struct cli_args *args, struct error *err)
{
    struct jail_command command = {.argv = (const char *const *)args->operands.items};
    int status = cli_run_foreground(args, &command, args->command->name, err);
    if (status == EXIT_NOT_FOUND)
        remark("hint: a guest must be installed on the host, and be on your PATH there");
    if (status >= 0 && status != EXIT_NOT_FOUND && !cli_flag(args, "rm") && !remark_is_quiet())
        show_changes(args);
    return status;
}

bool cli_run_guest(int argc, char **argv, int *status)
{
    const char *name = argv[1];
    AUTO_POLICY policy = {0};
    AUTO_ERROR err = {0};
    if (!policy_exists(name))
        return false;
    if (policy_load_alone(name, "default", "/", &policy, &err) < 0) {
        error_print(&err);
        *status = EXIT_CORDON_FAILED;
        return true;
    }
    const cJSON *words = json_get(policy.guest, "command"), *word = NULL;
    if (!cJSON_GetArraySize(words))
        return false;
    AUTO_STRV line = {0};
    int own = count_own(argc, argv);
    for (int i = 0; i < own; i++)
        strv_add(&line, argv[i]);
    strv_add(&line, "--");
    cJSON_ArrayForEach(word, words)
        strv_add(&line, word->valuestring);
    strv_add_all(&line, (const char *const *)argv + own + (own < argc && streq(argv[own], "--")));
    const struct cli_command command = {
        .name = name,
        .operands = "[--] [ARGUMENT...]",
        .summary = policy.description ?: "Run a guest agent in the jail.",
        .options = cli_foreground_options,
        .jail_options = cli_jail_options,
        .guest = name,
        .max_operands = CLI_ANY_NUMBER,
        .wraps_command = true,
        .failure_status = EXIT_CORDON_FAILED,
        .usage_status = EXIT_CORDON_FAILED,
        .run = run,
    };
    *status = cli_main((const struct cli_command *[]){&command, NULL}, (int)line.len, line.items);
    return true;
}
