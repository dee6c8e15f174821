#include "cli/foreground.h"
#include "common/base/text.h"
#include "host/options/jail_options.h"

#include <pwd.h>
#include <unistd.h>

/* The user's shell may lie where the jail does not see it, and only the jail can tell. */
static const char find_shell[] =
    "for s in \"$0\" \"${0##*/}\" bash; do command -v \"$s\" >/dev/null && exec \"$s\"; done; "
    "exec sh";

static const char *users_shell(void)
{
    if (text_env("SHELL"))
        return text_env("SHELL");
    const struct passwd *user = getpwuid(geteuid());
    /* Service accounts have a program there that only refuses. */
    if (user && *user->pw_shell && !text_ends_with(user->pw_shell, "/nologin") &&
        !text_ends_with(user->pw_shell, "/false"))
        return user->pw_shell;
    return "bash";
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_FREE char *shell = xstrdup(users_shell());
    struct jail_command command = {
        .argv = (const char *[]){"sh", "-c", find_shell, shell, NULL},
        .interactive = true,
    };
    return cli_run_foreground(args, &command, "shell", err);
}

const struct cli_command cli_shell = {
    .name = "shell",
    .summary = "Start your shell in the jail. What it changes lands in the box.",
    .options = cli_foreground_options,
    .jail_options = cli_jail_options,
    .failure_status = EXIT_CORDON_FAILED,
    .usage_status = EXIT_CORDON_FAILED,
    .run = run,
};
