/* cordon-agent: the subcommands that talk to a model, or serve its tools. */
#include "host/options/cli.h"

extern const struct cli_command cli_acp, cli_agent, cli_batch, cli_log_task, cli_map, cli_mcp,
    cli_verify;

int main(int argc, char **argv)
{
    static const struct cli_command *const commands[] = {
        &cli_acp, &cli_log_task, &cli_agent, &cli_batch, &cli_map, &cli_mcp, &cli_verify, NULL};
    return cli_main(commands, argc, argv);
}
