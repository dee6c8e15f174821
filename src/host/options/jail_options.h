/* The options of every subcommand that starts a jail. */
#pragma once

#include "host/options/cli.h"
#include "host/policy/policy.h"
#include "host/workspace/workspace.h"

/* For a command that runs git in a jail, and takes no other jail option. */
#define CLI_TIER_OPTION                                                                            \
    {                                                                                              \
        "tier", 0, "TIER", "confine by namespaces, landlock or auto"                               \
    }

extern const struct cli_option cli_jail_options[];

/* clang-format off */
#define CLI_JOIN_OPTION \
    {"join", 0, NULL, "join the box's running jail under whatever policy it has"}
/* clang-format on */

/* The first of them on the command line, or NULL. */
const struct cli_option *cli_first_jail_option(const struct cli_args *args);

/* Loads the policy that the settings and any jail options name, else the shipped `fallback`. The
 * project's own file counts once it is trusted. */
int cli_load_policy(const struct cli_args *args, const struct workspace *workspace,
                    const char *fallback, struct policy *out, struct error *err);
