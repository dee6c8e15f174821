/* The options that a task keeps for --resume, each as NAME or NAME=VALUE. One whose value looks
 * like a secret is kept as a mark, "?NAME" or "?env=VARIABLE", and must be given again. */
#pragma once

#include "agent/loop/task.h"
#include "host/options/cli.h"

int kept_list(const struct cli_args *args, const struct policy *policy, struct strv *out,
              struct error *err);

struct kept_args {
    struct cli_args args; /* it borrows from the command line and from `task` */
    struct task task;
};

#define AUTO_KEPT_ARGS CLEANUP(kept_free) struct kept_args

/* Gives the command line, with --resume after the options of the box's last task. */
int kept_recall(const struct cli_args *args, const struct workspace *workspace,
                struct kept_args *out, struct error *err);
void kept_free(struct kept_args *kept);
