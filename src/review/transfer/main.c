/* cordon-transfer: the subcommands that need libarchive, which would slow every `status`. */
#include "host/options/cli.h"

extern const struct cli_command cli_export, cli_import;

int main(int argc, char **argv)
{
    return cli_main((const struct cli_command *[]){&cli_export, &cli_import, NULL}, argc, argv);
}
