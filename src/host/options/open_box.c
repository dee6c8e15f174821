#include "host/options/open_box.h"

#include "common/base/fd.h"
#include "common/base/install.h"
#include "common/base/process.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/box/project.h"
#include "host/box/store.h"
#include "host/sandbox/watch.h"

#include <unistd.h>

int cli_find_workspace(const struct cli_args *args, struct workspace *out, struct error *err)
{
    return workspace_find(cli_value(args, "directory"), out, err);
}

int cli_find_roots(const struct cli_args *args, struct strv *roots, struct error *err)
{
    if (cli_flag(args, "all"))
        return box_store_list(roots, err);
    AUTO_WORKSPACE workspace = {0};
    if (cli_find_workspace(args, &workspace, err) < 0 ||
        box_project_claim(&workspace, false, err) < 0)
        return -1;
    strv_add(roots, workspace.root);
    return 0;
}

const char *cli_box_name(const struct cli_args *args)
{
    const char *name = cli_value(args, "box");
    if (!name)
        name = text_env("CORDON_BOX");
    return name ? name : "default";
}

bool cli_box_is_default(const struct cli_args *args)
{
    return streq(cli_box_name(args), "default");
}

int cli_tend_applies(const char *root, const char *option, struct error *err)
{
    AUTO_FREE char *program = install_program("cordon-review");
    AUTO_BUF said = {0};
    const struct process_call call = {
        .argv = (const char *[]){program, "apply", option, "-C", root, NULL},
        .errors = &said,
    };
    int status = process_run(&call, err);
    if (status > 0 || !remark_is_quiet())
        fd_write_all(STDERR_FILENO, said.data, said.len);
    if (status > 0)
        return error_set(err, "an interrupted apply in %s has to be finished or reverted first",
                         root);
    return status;
}

int cli_settle_apply(const char *root, struct error *err)
{
    /* Whatever is wrong with the store is for the caller's next step to report. */
    AUTO_BOX_STORE store = BOX_STORE_CLOSED;
    if (!box_store_has(root, CLI_APPLY_MARKER) || box_store_open(root, false, &store, NULL) < 0 ||
        access(root, F_OK) < 0)
        return 0;
    return cli_tend_applies(root, "--recover", err);
}

int cli_open_box_of(const struct cli_args *args, const struct workspace *workspace, int flags,
                    struct box **out, struct error *err)
{
    if (box_project_claim(workspace, flags & BOX_CREATE, err) < 0 ||
        cli_settle_apply(workspace->root, err) < 0)
        return -1;
    if (box_open(workspace, cli_box_name(args), flags, out, err) < 0)
        return -1;
    if (!(flags & BOX_OWN) && box_is_busy(*out))
        host_watch_catch_up(*out, GIT_SYNC_FOLLOW);
    else if (flags & BOX_SHARE)
        box_own(*out, NULL);
    return 0;
}

int cli_open_box(const struct cli_args *args, int flags, struct box **out, struct error *err)
{
    AUTO_WORKSPACE workspace = {0};
    if (cli_find_workspace(args, &workspace, err) < 0)
        return -1;
    return cli_open_box_of(args, &workspace, flags, out, err);
}

cJSON *cli_box_status(const struct box *box)
{
    AUTO_FREE char *program = install_program("cordon-review");
    AUTO_BUF output = {0};
    cJSON *status = NULL;
    const struct process_call call = {
        .argv = (const char *[]){program, "status", "--json", "--max-ignored=0", "-C",
                                 box_workspace(box)->root, "-b", box_name(box), NULL},
        .output = &output,
    };
    if (process_run(&call, NULL) == 0)
        json_parse(buf_str(&output), output.len, 0, &status, NULL);
    return status;
}
