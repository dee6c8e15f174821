#include "review/changes/git.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/safe.h"
#include "host/sandbox/sandbox.h"

#include <errno.h>

enum {
    DEFAULT_TIMEOUT_MS = 60000,
    DEFAULT_MAX_OUTPUT = 1024 * 1024 * 1024,
    MAX_PATHSPECS = 32, /* git tries each against every entry of its index */
    MAX_PATHSPEC_LEN = 1024,
};

struct review_git {
    struct policy policy; /* borrows from the user's */
    struct box *fork;
    struct sandbox *sandbox;
    struct strv shown; /* its `ro` */
    char *program;
};

/* No network, no toolchain that the box could have altered, and no limit meant for other work. */
static struct policy narrow(const struct policy *policy)
{
    return (struct policy){
        .name = policy->name,
        .ro = policy->ro,
        .hide = policy->hide,
        .hide_untracked = policy->hide_untracked,
        .show = policy->show,
        .host = {.system = policy->host.system,
                 .public_only = policy->host.public_only,
                 .never_whole = policy->host.never_whole,
                 .credentials = policy->host.credentials,
                 .scrub = policy->host.scrub,
                 .secret_names = policy->host.secret_names},
        .git = policy->git,
        .limits = {.tmp = policy->limits.tmp, .best_effort = true},
        .seccomp = policy->seccomp,
        .tier = policy->tier,
    };
}

int review_git_open(struct box *box, int snapshot, const struct policy *policy,
                    struct review_git **out, struct error *err)
{
    const char *root = box_workspace(box)->root;
    AUTO_REVIEW_GIT *git = xcalloc(1, sizeof(*git));
    if (host_git_find(root, &git->program, err) < 0)
        return -1;
    if (!git->program)
        return error_code(err, ENOENT, "git is not installed");
    git->policy = narrow(policy);
    strv_extend(&git->shown, &policy->ro);
    AUTO_FREE char *prefix = host_git_prefix(git->program);
    if (prefix && !path_below(prefix, "/usr") && !streq(prefix, "/"))
        strv_add(&git->shown, prefix);
    git->policy.ro = git->shown;
    struct sandbox_options options = {
        .policy = &git->policy, .as_stored = true, .on_host = true, .step = {"command", "git"}};
    if (box_fork(box, snapshot, NULL, &git->fork, err) < 0 ||
        sandbox_open(git->fork, &options, &git->sandbox, err) < 0)
        return -1;
    *out = TAKE(git);
    return 0;
}

int review_git_run(struct review_git *git, const struct review_git_call *call, struct error *err)
{
    AUTO_STRV argv = {0};
    if (call->script)
        strv_add_all(&argv, (const char *[]){"/bin/sh", "-c", call->script, "sh", NULL});
    else
        strv_add_all(&argv, GIT_ARGS(git->program, "-c", "safe.directory=*"));
    if (call->args)
        strv_add_all(&argv, call->args);
    AUTO_STRV env = {0};
    AUTO_FREE char *bin = path_parent(git->program);
    git_safe_variables(&env);
    strv_printf(&env, "PATH=%s:/usr/local/bin:/usr/bin:/bin", bin);
    strv_add(&env, "GIT_FLUSH=0");
    if (!call->has_user_settings)
        strv_add_all(&env, GIT_ARGS("HOME=/nonexistent", "XDG_CONFIG_HOME=/nonexistent"));
    if (call->env)
        strv_add_all(&env, call->env);
    AUTO_FREE char *cwd =
        path_join(box_workspace(git->fork)->root, call->folder ? call->folder : "");
    struct jail_command command = {
        .argv = (const char *const *)argv.items,
        .env = (const char *const *)env.items,
        .cwd = cwd,
        .input = call->input,
        .timeout_ms = call->timeout_ms ? call->timeout_ms : DEFAULT_TIMEOUT_MS,
    };
    AUTO_BUF errors = {0};
    int status = sandbox_capture(git->sandbox, &command,
                                 call->max_output ? call->max_output : DEFAULT_MAX_OUTPUT,
                                 call->output, &errors, err);
    if (status == EXIT_TIMED_OUT)
        return error_code(err, ETIMEDOUT, "git did not finish in time");
    if (status <= 0 || call->may_fail)
        return status;
    return error_set(err, "git failed with status %d: %s", status, host_git_quote(&errors));
}

const char *review_git_folder(const struct review_git *git)
{
    return box_folder(git->fork);
}

void review_git_close(struct review_git **git)
{
    if (!*git)
        return;
    sandbox_free(&(*git)->sandbox);
    box_close(&(*git)->fork);
    free((*git)->program);
    strv_free(&(*git)->shown);
    free(TAKE(*git));
}

void review_git_limit(struct strv *args, const struct strv *paths)
{
    if (paths->len > MAX_PATHSPECS)
        return;
    for (size_t i = 0; i < paths->len; i++)
        if (strlen(paths->items[i]) > MAX_PATHSPEC_LEN)
            return;
    strv_add(args, "--");
    strv_extend(args, paths);
}
