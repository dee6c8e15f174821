/* What opening a box does about a jail that was killed, and about a machine that was switched off.
 */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/box/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

/* A power cut can lose the record of a jail and keep what it wrote. */
static int guess_run(const struct box *box, struct box_run *run, struct error *err)
{
    AUTO_STRV names = {0};
    AUTO_ERROR cause = {0};
    if (fs_list(box->store.layers_fd, box->state.upper, &names, &cause) < 0 && cause.code != ENOENT)
        return error_move(err, &cause);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *tree = path_join(box->state.upper, names.items[i]);
        struct stat st;
        if (fstatat(box->store.layers_fd, tree, &st, 0) < 0)
            return error_sys(err, "cannot read layer %s", tree);
        if (!S_ISDIR(st.st_mode))
            continue;
        bool is_workspace = streq(names.items[i], BOX_WORKSPACE_KEY);
        *PUSH(run->volumes, run->volume_count) = (struct box_run_volume){
            .key = xstrdup(names.items[i]),
            .source = is_workspace ? xstrdup(box->workspace.root) : NULL,
            .records_bases = is_workspace,
            .root_mode = st.st_mode & 07777,
        };
    }
    return 0;
}

static int seal_leftovers(struct box *box, const struct box_run *run, struct error *err)
{
    AUTO_FREE char *label =
        xasprintf("%s%s", run->is_shared && !run->was_cut_short ? "" : "interrupted: ",
                  run->label ? run->label : "a command");
    return box_seal(box, run, &(struct box_step){run->kind, label, run->group}, err);
}

static int recover_after_boot(struct box *box, struct error *err)
{
    AUTO_BOX_RUN run = {0};
    int found = box_run_read(box, &run, err);
    if (found < 0 || (!found && guess_run(box, &run, err) < 0))
        return -1;
    run.was_cut_short = true;
    AUTO_BOX_STATE next = box_state_copy(&box->state);
    if (box_check_layers(box, &next, err) < 0)
        return -1;
    bool was_torn = box->state.torn, is_torn = next.torn;
    for (size_t i = 0; i < run.volume_count; i++)
        is_torn = is_torn || box_seal_is_touched(box, &run.volumes[i]);
    box->state.torn = next.torn = is_torn;
    int sealed = seal_leftovers(box, &run, err);
    AUTO_JSON *facts = cJSON_CreateObject();
    if (sealed < 0 || (!sealed && box_record(box, facts, &next, false, err) < 0))
        return -1;
    if (is_torn && !was_torn)
        remark("the machine went down before all of box '%s' was on disk; its latest changes may "
               "be cut short\nhint: 'cordon status' names the files, and 'cordon rollback' undoes "
               "the last step",
               box->name);
    return 0;
}

static bool is_running(const struct box *box, const struct box_run *run)
{
    return box_is_busy(box) && (!run->pid || kill(run->pid, 0) == 0 || errno != ESRCH);
}

int box_recover(struct box *box, struct error *err)
{
    if (!box->is_owned) {
        AUTO_BOX_RUN run = {0};
        bool needs_work = box_run_read(box, &run, NULL) != 0 || !streq(box->state.boot, box->boot);
        if (!needs_work || is_running(box, &run) || box_lock_owner(box, NULL) < 0)
            return 0;
    }
    AUTO_BOX_LOCK lock = {0};
    AUTO_BOX_RUN run = {0};
    if (box_lock_journal(box, &lock, err) < 0)
        return -1;
    if (!streq(box->state.boot, box->boot))
        return recover_after_boot(box, err);
    int found = box_run_read(box, &run, err);
    return found < 0 || (found && seal_leftovers(box, &run, err) < 0) ? -1 : 0;
}
