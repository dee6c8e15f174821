/* The command line. A subcommand is one `struct cli_command` in a file of its own; parsing, --help
 * and exit statuses all follow from that. */
#pragma once

#include "common/base/error.h"
#include "common/base/strv.h"

/* A table of these ends with {0}. */
struct cli_option {
    const char *name;
    char letter; /* or 0 */
    const char
        *value; /* its name in the help; NULL for a flag; "[NAME]" if only --name=NAME sets it */
    const char *help; /* NULL hides an option that only cordon itself passes */
};

struct cli_given {
    const struct cli_option *option;
    const char *value; /* "" for a flag */
};

struct cli_args {
    const struct cli_command *command;
    struct cli_given *given; /* in the order of the command line */
    size_t given_count;
    struct strv operands;
};

enum { CLI_ANY_NUMBER = -1 };

struct cli_command {
    const char *name;
    const char *operands; /* as the help shows them, or NULL */
    const char *summary;
    const struct cli_option *options;
    const struct cli_option *jail_options; /* cli_jail_options, if it starts a jail */
    const char *guest;                     /* the policy that outranks all but --policy, or NULL */
    int min_operands;
    int max_operands;
    bool json;          /* takes --json */
    bool wraps_command; /* options end at the first operand */
    int failure_status; /* 0 stands for 1 */
    int usage_status;   /* 0 stands for 2 */
    /* Returns the exit status, or -1 with an error for the caller to print. */
    int (*run)(const struct cli_args *args, struct error *err);
};

/* Every subcommand has these: "directory", "box", "quiet" and "help". */
extern const struct cli_option cli_common_options[];

bool cli_flag(const struct cli_args *args, const char *name);
/* The last value given, or NULL. */
const char *cli_value(const struct cli_args *args, const char *name);
/* Adds every value given. */
void cli_values(const struct cli_args *args, const char *name, struct strv *out);

/* Runs the subcommand that argv[1] names, out of a list that ends in NULL; returns the exit status.
 */
int cli_main(const struct cli_command *const *commands, int argc, char **argv);
