/* cordon-review: the subcommands that need libgit2. */
#include "review/options.h"

int main(int argc, char **argv)
{
    return cli_main((const struct cli_command *[]){&cli_status, &cli_diff, &cli_apply, &cli_restore,
                                                   &cli_merge_text, NULL},
                    argc, argv);
}
