#include "review/changes/git.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "host/sandbox/sandbox.h"

#include <errno.h>
#include <unistd.h>

enum {
    DEFAULT_TIMEOUT_MS = 60000,
    DEFAULT_MAX_OUTPUT = 1024 * 1024 * 1024,
    MAX_PATHSPECS = 32, /* git tries each against every entry of its index */
    MAX_PATHSPEC_LEN = 1024,
    MAX_QUOTE = 1000,
};

struct review_git {
    struct policy policy; /* borrows from the user's */
    struct box *fork;
    struct sandbox *sandbox;
    char *program;
    char *path_variable;
};

static void list_system_folders(const char *workspace, struct strv *out)
{
    AUTO_FREE char *home = path_home();
    const char *path = text_env("PATH");
    AUTO_STRV folders = {0};
    strv_add_all(&folders, (const char *[]){"/usr/local/bin", "/usr/bin", "/bin", NULL});
    if (path)
        strv_split(&folders, path, strlen(path), ':');
    for (size_t i = 0; i < folders.len; i++) {
        const char *folder = folders.items[i];
        bool in_home = home && !streq(home, "/") && path_below(folder, home);
        if (*folder == '/' && !in_home && !path_below(folder, workspace))
            strv_add_unique(out, folder);
    }
}

char *review_git_program(const char *workspace)
{
    AUTO_STRV folders = {0};
    list_system_folders(workspace, &folders);
    for (size_t i = 0; i < folders.len; i++) {
        AUTO_FREE char *program = path_join(folders.items[i], "git");
        if (access(program, X_OK) == 0)
            return TAKE(program);
    }
    return NULL;
}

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
    };
}

int review_git_open(struct box *box, int snapshot, const struct policy *policy,
                    struct review_git **out, struct error *err)
{
    const char *root = box_workspace(box)->root;
    AUTO_REVIEW_GIT *git = xcalloc(1, sizeof(*git));
    git->program = review_git_program(root);
    if (!git->program)
        return error_code(err, ENOENT, "git is not installed");
    AUTO_STRV folders = {0};
    list_system_folders(root, &folders);
    AUTO_FREE char *path = strv_join(&folders, ":");
    git->path_variable = xasprintf("PATH=%s", path);
    git->policy = narrow(policy);
    struct sandbox_options options = {
        .policy = &git->policy, .as_stored = true, .step = {"command", "git"}};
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
        strv_add_all(&argv, (const char *[]){git->program, "-c", "core.fsmonitor=", "-c",
                                             "core.hooksPath=/dev/null", "-c", "gc.auto=0", "-c",
                                             "safe.directory=*", NULL});
    if (call->args)
        strv_add_all(&argv, call->args);
    AUTO_STRV env = {0};
    strv_add_all(&env, (const char *[]){git->path_variable, "HOME=/nonexistent",
                                        "XDG_CONFIG_HOME=/nonexistent", "LC_ALL=C", "GIT_FLUSH=0",
                                        "GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0",
                                        "GIT_NO_REPLACE_OBJECTS=1", NULL});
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
    return error_set(err, "git failed with status %d: %s", status, review_git_quote(&errors));
}

const char *review_git_quote(struct buf *said)
{
    size_t len = text_utf8_cut(buf_str(said), said->len, MAX_QUOTE);
    while (len && said->data[len - 1] == '\n')
        len--;
    buf_truncate(said, len);
    return buf_str(said);
}

void review_git_close(struct review_git **git)
{
    if (!*git)
        return;
    sandbox_free(&(*git)->sandbox);
    box_close(&(*git)->fork);
    free((*git)->program);
    free((*git)->path_variable);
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
