#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/box/history.h"
#include "host/box/project.h"
#include "host/options/open_box.h"
#include "host/options/print.h"

#include <errno.h>
#include <unistd.h>

static const struct cli_option options[] = {
    {"force", 'f', NULL, "do not ask, and pass over a box that does not exist"},
    {0},
};

/* The present state does not show the work of a snapshot that it has left by a rollback, nor
 * commits that an apply had to give up. Returns NULL if there is neither. */
static const char *describe_named_work(struct box *box)
{
    AUTO_BOX_HISTORY history = {0};
    if (box_history_read(box, &history, NULL) < 0)
        return "work that could not be listed";
    int ancestor = history.head;
    for (size_t i = history.count; i-- > 1;) {
        FOR_EACH(name, history.snapshots[i].names.items, history.snapshots[i].names.len)
            if (text_after(*name, BOX_UNAPPLIED_PREFIX))
                return "commits that could not be applied";
        if (history.snapshots[i].id == ancestor)
            ancestor = history.snapshots[i].parent;
        else if (history.snapshots[i].names.len)
            return "a named snapshot that was rolled back";
    }
    return NULL;
}

/* Anything short of a clear "nothing there" is worth the question. */
static bool may_go(struct box *box)
{
    AUTO_JSON *status = box_head(box) == BOX_BASE ? NULL : cli_box_status(box);
    const char *work = box_head(box) == BOX_BASE ? NULL
                       : status                  ? json_get_string(status, "unapplied")
                                                 : "work that could not be listed";
    if (!work && !(work = describe_named_work(box)))
        return true;
    AUTO_FREE char *question =
        xasprintf("Box '%s' holds the only copy of %s. Delete it?", box_name(box), work);
    return cli_confirm(question);
}

/* Leaves NULL for a box that need not exist: scripts start by cleaning up. */
static int open_doomed(const struct cli_args *args, const struct workspace *workspace,
                       const char *name, struct box **out, struct error *err)
{
    AUTO_ERROR cause = {0};
    if (box_project_claim(workspace, false, &cause) == 0 &&
        box_open(workspace, name, BOX_OWN, out, &cause) == 0)
        return 0;
    if ((cause.code != ENOENT && cause.code != ESTALE) ||
        !(cli_flag(args, "force") || streq(name, "default")))
        return error_move(err, &cause);
    remark("%s", cause.message);
    return 0;
}

struct boxes {
    struct box **items;
    size_t count;
};

static void close_boxes(struct boxes *boxes)
{
    for (size_t i = 0; i < boxes->count; i++)
        box_close(&boxes->items[i]);
    free(boxes->items);
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO_WORKSPACE workspace = {0};
    AUTO_STRV names = {0};
    if (cli_find_workspace(args, &workspace, err) < 0)
        return -1;
    if (!args->operands.len || cli_flag(args, "box"))
        strv_add(&names, cli_box_name(args));
    for (size_t i = 0; i < args->operands.len; i++)
        strv_add_unique(&names, args->operands.items[i]);
    /* An apply that is stuck on a full disk must not bar the way to free some. */
    cli_settle_apply(workspace.root, NULL);
    CLEANUP(close_boxes) struct boxes boxes = {xcalloc(names.len, sizeof(struct box *)), names.len};
    for (size_t i = 0; i < names.len; i++)
        if (open_doomed(args, &workspace, names.items[i], &boxes.items[i], err) < 0)
            return -1;
    bool asks = !cli_flag(args, "force") && isatty(STDIN_FILENO);
    int result = 0;
    for (size_t i = 0; i < names.len; i++) {
        if (!boxes.items[i])
            continue;
        if (asks && !may_go(boxes.items[i])) {
            remark("kept box '%s'", names.items[i]);
            result = EXIT_FAILURE;
        } else if (box_discard(boxes.items[i], err) < 0) {
            return -1;
        } else {
            remark("deleted box '%s'", names.items[i]);
        }
    }
    return result;
}

const struct cli_command cli_discard = {
    .name = "discard",
    .operands = "[BOX...]",
    .summary = "Delete boxes with all their snapshots. The host's files are not touched.",
    .options = options,
    .max_operands = CLI_ANY_NUMBER,
    .run = run,
};
