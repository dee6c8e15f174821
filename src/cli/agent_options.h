/* From the flags and the user's settings to the options of a task. */
#pragma once

#include "agent/agent.h"
#include "cli/cli.h"

/* It borrows from the arguments and the policy, and must not move. */
struct cli_agent_options {
    struct agent_options options; /* without the task */
    struct llm_settings configured;
    char *temperature;
};

#define AUTO_AGENT_OPTIONS CLEANUP(cli_free_agent_options) struct cli_agent_options

/* A subcommand may offer any of the options of `cordon agent` under the same names. */
int cli_read_agent_options(const struct cli_args *args, const struct policy *policy,
                           struct cli_agent_options *out, struct error *err);
void cli_free_agent_options(struct cli_agent_options *options);
