/* From -C, -b and the environment to a workspace and a box. */
#pragma once

#include "common/base/json.h"
#include "host/box/box.h"
#include "host/options/cli.h"

/* While this file exists in box_workspace_folder(), an apply is under way or was interrupted. */
#define CLI_APPLY_MARKER "applying"
/* The folder there that holds the records of applies. */
#define CLI_APPLY_RECORDS "applies"

int cli_find_workspace(const struct cli_args *args, struct workspace *out, struct error *err);
/* Adds the workspace's root, or with --all that of every workspace which has boxes. */
int cli_find_roots(const struct cli_args *args, struct strv *roots, struct error *err);
const char *cli_box_name(const struct cli_args *args);
bool cli_box_is_default(const struct cli_args *args);

/* Runs `cordon apply` with --recover or --prune. */
int cli_tend_applies(const char *root, const char *option, struct error *err);
/* If there is a marker, lets `cordon apply --recover` finish or revert that apply. */
int cli_settle_apply(const char *root, struct error *err);
/* Claims the project's store and does that, then opens the box as box_open() does. */
int cli_open_box(const struct cli_args *args, int flags, struct box **out, struct error *err);
/* The same for a workspace that has been found already. */
int cli_open_box_of(const struct cli_args *args, const struct workspace *workspace, int flags,
                    struct box **out, struct error *err);

/* What `cordon status --json` says of the box, which the caller frees; or NULL if that fails. */
cJSON *cli_box_status(const struct box *box);
