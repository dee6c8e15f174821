/* The last step of `cordon doctor`: the jail that `cordon run` would start, on layers that no box
 * owns. */
#include "cli/doctor.h"

#include "common/base/fs.h"
#include "common/base/kernel.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/sandbox/sandbox.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* The state folder may hold files of the user's, so scratch folders have a name that none has. */
#define TRIAL ".cordon-trial-"

enum { TIMEOUT_MS = 60000, MAX_OUTPUT = 64 << 10 };

/* It needs no program but the shell. */
static const char script[] = "while IFS= read -r line; do echo \"$line\"; done </proc/self/status";

static void collect(void *context, int stream, const char *bytes, size_t len)
{
    (void)stream;
    struct buf *output = context;
    if (output->len < MAX_OUTPUT)
        buf_add(output, bytes, len);
}

static int check_command(struct jail *jail, struct error *err)
{
    AUTO_BUF output = {0};
    struct jail_command command = {
        .argv = (const char *const[]){"sh", "-c", script, NULL},
        .io = JAIL_IO_CAPTURE,
        .merge_errors = true,
        .output = collect,
        .context = &output,
        .timeout_ms = TIMEOUT_MS,
    };
    struct jail_result result = {0};
    if (jail_run(jail, &command, &result, err) < 0)
        return -1;
    AUTO_FREE char *reason = result.reason;
    const char *status = buf_str(&output);
    if (result.status != 0) {
        error_set(err, "sh ended with status %d in the jail: %s", result.status,
                  reason ? reason : status);
        return error_hint(err, "'cordon policy show' lists what the jail holds");
    }
    AUTO_FREE char *own = kernel_read(AT_FDCWD, "/proc/self/status");
    if (kernel_field(status, "Seccomp_filters") <= kernel_field(own, "Seccomp_filters") ||
        kernel_field(status, "NoNewPrivs") != 1 || !strstr(status, "CapPrm:\t0000000000000000\n"))
        return error_set(err, "a command in the jail kept a capability or lacked its filter");
    return 0;
}

static int make_stacks(const char *store, struct jail_stack *stacks, size_t count,
                       struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        stacks[i].upper = xasprintf("upper%zu", i);
        stacks[i].work = xasprintf("work%zu", i);
        AUTO_FREE char *upper = path_join(store, stacks[i].upper);
        AUTO_FREE char *work = path_join(store, stacks[i].work);
        if (fs_make_folders(AT_FDCWD, upper, 0700, err) < 0 ||
            fs_make_folders(AT_FDCWD, work, 0700, err) < 0)
            return -1;
    }
    return 0;
}

int doctor_try_jail(const struct policy *policy, const struct workspace *workspace,
                    const char *state, struct error *err)
{
    AUTO_JAIL_PLAN plan = {0};
    struct jail_site site = {.workspace = workspace->root,
                             .cwd = workspace->cwd,
                             .git_dir = workspace->git_dir,
                             .common_dir = workspace->common_dir,
                             .state_dir = state};
    if (jail_plan_make(policy, &site, &plan, err) < 0)
        return -1;
    AUTO_FREE char *store = path_join(state, TRIAL "XXXXXX");
    if (!mkdtemp(store))
        return error_sys(err, "cannot make a folder in %s", state);

    AUTO_FREE struct jail_stack *stacks = xcalloc(plan.volume_count, sizeof(*stacks));
    struct jail_config config = {.policy = policy,
                                 .plan = &plan,
                                 .store = store,
                                 .stacks = stacks,
                                 .cache_dir = store,
                                 .lock_fd = -1};
    struct jail *jail = NULL;
    bool passed = make_stacks(store, stacks, plan.volume_count, err) == 0 &&
                  jail_start(&config, &jail, err) == 0 && check_command(jail, err) == 0;
    jail_stop(jail);
    for (size_t i = 0; i < plan.volume_count; i++) {
        free(stacks[i].upper);
        free(stacks[i].work);
    }
    fs_remove_tree(AT_FDCWD, store, NULL);
    return passed ? 0 : -1;
}

static int try_sandbox(const struct policy *policy, const char *folder, struct error *err)
{
    const struct sandbox_options options = {.policy = policy, .step = {"command", "doctor"}};
    AUTO_WORKSPACE workspace = {.root = xstrdup(folder), .cwd = xstrdup(folder)};
    AUTO_BOX *box = NULL;
    AUTO_SANDBOX *sandbox = NULL;
    if (fs_make_folders(AT_FDCWD, folder, 0700, err) < 0 ||
        box_open_empty(&workspace, &box, err) < 0 || sandbox_open(box, &options, &sandbox, err) < 0)
        return -1;
    return check_command(sandbox_jail(sandbox), err);
}

int doctor_try_landlock(const struct policy *policy, const char *state, struct error *err)
{
    AUTO_FREE char *trial = path_join(state, TRIAL "XXXXXX");
    if (!mkdtemp(trial))
        return error_sys(err, "cannot make a folder in %s", state);
    AUTO_FREE char *own_state = path_join(trial, "state");
    AUTO_FREE char *folder = path_join(trial, "workspace");
    setenv("CORDON_STATE_DIR", own_state, 1);
    int result = try_sandbox(policy, folder, err);
    setenv("CORDON_STATE_DIR", state, 1);
    fs_remove_tree(AT_FDCWD, trial, NULL);
    return result;
}

int doctor_sweep_trials(const char *state)
{
    AUTO_FD folder = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRV names = {0};
    if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0)
        fs_list(folder, "", &names, NULL);
    for (size_t i = 0; i < names.len; i++)
        if (text_after(names.items[i], TRIAL))
            fs_remove_tree(folder, names.items[i], NULL);
    return folder >= 0 && flock(folder, LOCK_SH) == 0 ? fd_take(&folder) : -1;
}
