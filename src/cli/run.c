#include "cli/foreground.h"
#include "common/base/text.h"
#include "host/options/jail_options.h"

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_BUF label = {0};
    for (size_t i = 0; i < args->operands.len; i++) {
        if (i)
            buf_add_char(&label, ' ');
        text_add_shell_word(&label, args->operands.items[i]);
    }
    struct jail_command command = {.argv = (const char *const *)args->operands.items};
    return cli_run_foreground(args, &command, buf_str(&label), err);
}

const struct cli_command cli_run = {
    .name = "run",
    .operands = "[--] COMMAND [ARGUMENT...]",
    .summary = "Run a command in the jail. What it changes lands in the box.",
    .options = cli_foreground_options,
    .jail_options = cli_jail_options,
    .min_operands = 1,
    .max_operands = CLI_ANY_NUMBER,
    .wraps_command = true,
    .failure_status = EXIT_CORDON_FAILED,
    .usage_status = EXIT_CORDON_FAILED,
    .run = run,
};
