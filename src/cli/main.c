/* The user's one command. It holds what needs only a box and a jail, and hands the rest over to
 * programs whose libraries would slow every start. */
#include "cli/guest.h"
#include "common/base/install.h"
#include "common/base/text.h"
#include "host/options/cli.h"

#include <stdio.h>
#include <unistd.h>

extern const struct cli_command cli_run, cli_shell, cli_discard, cli_snapshot, cli_log,
    cli_rollback, cli_fork, cli_list, cli_gc, cli_doctor, cli_policy, cli_ps, cli_stop, cli_trust;

static const struct subcommand {
    const char *name;
    const char *purpose;
    const struct cli_command *command;
    const char *program;
} subcommands[] = {
    {"run", "run a command in the jail", &cli_run, NULL},
    {"shell", "start your shell in the jail", &cli_shell, NULL},
    {"ps", "list what runs in the jail", &cli_ps, NULL},
    {"stop", "end what runs in the jail", &cli_stop, NULL},
    {"agent", "run the coding agent on a task", NULL, "cordon-agent"},
    {"verify", "check the changes, with no model", NULL, "cordon-agent"},
    {"status", "list the changed paths", NULL, "cordon-review"},
    {"diff", "show the changes as a patch", NULL, "cordon-review"},
    {"apply", "write the changes to the host", NULL, "cordon-review"},
    {"restore", "drop the changes to some paths", NULL, "cordon-review"},
    {"discard", "delete the box", &cli_discard, NULL},
    {"snapshot", "name the present state", &cli_snapshot, NULL},
    {"log", "list the snapshots", &cli_log, NULL},
    {"rollback", "return to a snapshot", &cli_rollback, NULL},
    {"fork", "start a new box from this one", &cli_fork, NULL},
    {"export", "write the box to one file", NULL, "cordon-transfer"},
    {"import", "make a box of such a file", NULL, "cordon-transfer"},
    {"list", "list the boxes", &cli_list, NULL},
    {"gc", "reclaim space", &cli_gc, NULL},
    {"image", "list, pull or remove images", NULL, "cordon-image"},
    {"doctor", "check what this machine supports", &cli_doctor, NULL},
    {"policy", "show, check or extend the policy", &cli_policy, NULL},
    {"trust", "let the project's .cordon.json count", &cli_trust, NULL},
    {"map", "print the ranked repository map", NULL, "cordon-agent"},
    {"mcp", "serve the agent's tools over MCP", NULL, "cordon-agent"},
    {"acp", "serve the agent to an editor", NULL, "cordon-agent"},
    {"batch", "run many agent tasks", NULL, "cordon-agent"},
};

static void print_help(FILE *out)
{
    fputs("usage: cordon COMMAND [OPTION...]\n\n"
          "Runs a command or a coding agent in a rootless jail. Changes land in a box, and reach\n"
          "your files only on 'cordon apply'.\n\n",
          out);
    for (size_t i = 0; i < ARRAY_LEN(subcommands); i++)
        fprintf(out, "  %-10s%s\n", subcommands[i].name, subcommands[i].purpose);
    fputs("\nThe commands claude, codex, opencode, openclaude and aider start that agent in the "
          "jail.\n"
          "See 'cordon COMMAND --help' and cordon(1).\n",
          out);
}

static int unknown_subcommand(const char *word)
{
    const char *names[ARRAY_LEN(subcommands) + 1] = {0};
    for (size_t i = 0; i < ARRAY_LEN(subcommands); i++)
        names[i] = subcommands[i].name;
    const char *nearest = text_nearest(word, names);
    AUTO_ERROR err = {0};
    error_usage(&err, "unknown %s '%s'", *word == '-' ? "option" : "command", word);
    if (*word == '-')
        error_hint(&err, "options follow the command; see 'cordon --help'");
    else if (nearest)
        error_hint(&err, "did you mean 'cordon %s'?", nearest);
    else
        error_hint(&err, "see 'cordon --help'");
    error_print(&err);
    return EXIT_USAGE;
}

static int hand_over(const char *name, char **argv)
{
    AUTO_FREE char *program = install_program(name);
    execv(program, argv);
    AUTO_ERROR err = {0};
    error_sys(&err, "cannot run %s", program);
    error_hint(&err, "this program comes with cordon; install cordon again");
    error_print(&err);
    return EXIT_CORDON_FAILED;
}

static int dispatch(int argc, char **argv)
{
    for (size_t i = 0; i < ARRAY_LEN(subcommands); i++) {
        const struct subcommand *found = &subcommands[i];
        if (!streq(found->name, argv[1]))
            continue;
        if (found->program)
            return hand_over(found->program, argv);
        return cli_main((const struct cli_command *[]){found->command, NULL}, argc, argv);
    }
    int status = 0;
    return cli_run_guest(argc, argv, &status) ? status : unknown_subcommand(argv[1]);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (streq(argv[1], "help") && argc > 2)
        return dispatch(3, (char *[]){argv[0], argv[2], (char[]){"--help"}, NULL});
    if (streq(argv[1], "--help") || streq(argv[1], "-h") || streq(argv[1], "help"))
        print_help(stdout);
    else if (streq(argv[1], "--version"))
        puts("cordon " PACKAGE_VERSION);
    else
        return dispatch(argc, argv);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
