#include "review/commits/host_git.h"

#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/strv.h"
#include "common/base/text.h"

#include <unistd.h>

enum { TIMEOUT_MS = 10 * 60 * 1000, OUTPUT_MAX = 1 << 30 };

/* cordon may have been started by a hook, whose variables describe some other index or repository.
 */
static bool points_elsewhere(const char *variable)
{
    static const char *const names[] = {
        "GIT_DIR=",       "GIT_COMMON_DIR=", "GIT_WORK_TREE=",        "GIT_INDEX_FILE=",
        "GIT_NAMESPACE=", "GIT_QUARANTINE_", "GIT_OBJECT_DIRECTORY=", "LC_ALL=",
    };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (text_after(variable, names[i]))
            return true;
    return false;
}

int review_host_git(const struct workspace *workspace, const struct box_repo *repo,
                    const char *const *args, const struct buf *input, struct buf *output,
                    struct error *err)
{
    AUTO_FREE char *program = review_git_program(workspace->root);
    if (!program)
        return error_set(err, "git is not installed");
    AUTO_STRV argv = {0};
    strv_add_all(&argv, REVIEW_ARGS(program, "--git-dir", repo->git_dir, "--no-replace-objects",
                                    "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=", "-c",
                                    "submodule.recurse=false", "-c", "log.showSignature=false"));
    strv_add_all(&argv, args);
    AUTO_STRV env = {0};
    for (char **variable = environ; *variable; variable++)
        if (!points_elsewhere(*variable))
            strv_add(&env, *variable);
    /* In a partial clone, an object that the box only names must not be fetched. */
    strv_add_all(&env, REVIEW_ARGS("LC_ALL=C", "GIT_NO_LAZY_FETCH=1", "GIT_TERMINAL_PROMPT=0"));
    AUTO_BUF said = {0};
    AUTO_FREE char *cwd = xasprintf("%s/%s", workspace->root, repo->folder);
    const struct process_call call = {
        .argv = (const char *const *)argv.items,
        .env = (const char *const *)env.items,
        .cwd = access(cwd, X_OK) == 0 ? cwd : workspace->root,
        .input = input,
        .output = output,
        .errors = &said,
        .max_output = OUTPUT_MAX,
        .timeout_ms = TIMEOUT_MS,
    };
    int status = process_run(&call, err);
    if (status <= 0)
        return status;
    return error_code(err, status, "git %s failed: %s", args[0], review_git_quote(&said));
}

char *review_host_git_line(const struct workspace *workspace, const struct box_repo *repo,
                           const char *const *args, struct error *err)
{
    AUTO_BUF output = {0};
    if (review_host_git(workspace, repo, args, NULL, &output, err) < 0)
        return NULL;
    return xstrndup(buf_str(&output), strcspn(buf_str(&output), "\n"));
}

char *review_host_git_rival(const struct workspace *workspace, const struct box_repo *repo,
                            const char *name)
{
    AUTO_FREE char *top = xasprintf("refs/heads/%.*s", (int)strcspn(name, "/"), name);
    AUTO_BUF output = {0};
    AUTO_STRV branches = {0};
    review_host_git(workspace, repo,
                    REVIEW_ARGS("for-each-ref", "--format=%(refname:strip=2)", top), NULL, &output,
                    NULL);
    strv_split(&branches, output.data, output.len, '\n');
    for (size_t i = 0; i < branches.len; i++)
        if (path_below(name, branches.items[i]) || path_below(branches.items[i], name))
            return xstrdup(branches.items[i]);
    return NULL;
}

int review_host_git_take_pack(const struct workspace *workspace, const struct box_repo *repo,
                              const struct buf *pack, const struct buf *tips, struct error *err)
{
    if (review_host_git(workspace, repo, REVIEW_ARGS("index-pack", "--strict", "--stdin"), pack,
                        NULL, err) < 0)
        return -1;
    return review_host_git(
        workspace, repo,
        REVIEW_ARGS("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"), tips, NULL,
        err);
}
