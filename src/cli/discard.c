#include "common/base/install.h"
#include "common/base/json.h"
#include "common/base/process.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/options/open_box.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static const struct cli_option options[] = {
    {"force", 'f', NULL, "do not ask, even on a terminal"},
    {0},
};

/* Anything short of a clear "nothing there" is worth the question. */
static bool holds_work(const struct box *box)
{
    if (box_head(box) == BOX_BASE)
        return false;
    AUTO_FREE char *program = install_program("cordon-review");
    AUTO_BUF output = {0};
    AUTO_JSON *status = NULL;
    const struct process_call call = {
        .argv = (const char *[]){program, "status", "--json", "-C", box_workspace(box)->root, "-b",
                                 box_name(box), NULL},
        .output = &output,
    };
    if (process_run(&call, NULL) != 0 ||
        json_parse(buf_str(&output), output.len, 0, &status, NULL) < 0)
        return true;
    static const char *const lists[] = {"changes", "held", "commits"};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        if (cJSON_GetArraySize(json_get(status, lists[i])))
            return true;
    return false;
}

static bool user_agrees(const struct box *box)
{
    fprintf(stderr, "Box '%s' holds changes that were not applied. Delete it? [y/N] ",
            box_name(box));
    int answer = getchar();
    for (int rest = answer; rest != '\n' && rest != EOF;)
        rest = getchar();
    return answer == 'y' || answer == 'Y';
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_BOX *box = NULL;
    AUTO_WORKSPACE workspace = {0};
    if (cli_find_workspace(args, &workspace, err) < 0)
        return -1;
    if (cli_open_box(args, BOX_OWN, &box, err) < 0) {
        /* What was asked for already holds, and scripts start by cleaning up. */
        if (err->code != ENOENT)
            return -1;
        remark("%s", err->message);
        return 0;
    }
    bool asks = !cli_flag(args, "force") && isatty(STDIN_FILENO);
    if (asks && holds_work(box) && !user_agrees(box))
        return error_set(err, "kept box '%s'", box_name(box));
    if (box_discard(box, err) < 0)
        return -1;
    remark("deleted box '%s'", box_name(box));
    return 0;
}

const struct cli_command cli_discard = {
    .name = "discard",
    .summary = "Delete the box with all its snapshots. The host's files are not touched.",
    .options = options,
    .run = run,
};
