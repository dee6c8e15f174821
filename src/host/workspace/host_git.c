#include "host/workspace/host_git.h"

#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/git/safe.h"

#include <errno.h>
#include <unistd.h>

enum { TIMEOUT_MS = 10 * 60 * 1000, OUTPUT_MAX = 1 << 30, MAX_QUOTE = 1000 };

char *host_git_prefix(const char *program)
{
    AUTO_FREE char *bin = path_parent(program);
    AUTO_FREE char *prefix = path_parent(bin);
    AUTO_FREE char *helpers = path_join(prefix, "libexec/git-core");
    return access(helpers, F_OK) == 0 ? TAKE(prefix) : NULL;
}

int host_git_find(const char *workspace, char **out, struct error *err)
{
    AUTO_FREE char *home = path_home();
    const char *path = text_env("PATH");
    AUTO_STRV folders = {0};
    strv_split(&folders, path, path ? strlen(path) : 0, ':');
    strv_add_all(&folders, (const char *[]){"/usr/local/bin", "/usr/bin", "/bin", NULL});
    for (size_t i = 0; i < folders.len; i++) {
        AUTO_FREE char *named = path_join(folders.items[i], "git");
        if (*named != '/' || path_below(named, workspace))
            continue;
        AUTO_FREE char *program = access(named, X_OK) == 0 ? realpath(named, NULL) : NULL;
        if (!program && errno != ENOENT && errno != ENOTDIR && errno != EACCES && errno != ELOOP)
            return error_sys(err, "cannot look for %s", named);
        if (!program || path_below(program, workspace))
            continue;
        AUTO_FREE char *prefix = host_git_prefix(program);
        bool in_home = home && !streq(home, "/") && path_below(program, home);
        if (!in_home || (prefix && !streq(prefix, home))) {
            *out = TAKE(program);
            return 0;
        }
    }
    return 0;
}

int host_git(const struct box_repo *repo, const char *const *args, const struct buf *input,
             struct buf *output, struct error *err)
{
    AUTO_FREE char *program = NULL;
    if (host_git_find(repo->workspace, &program, err) < 0)
        return -1;
    if (!program)
        return error_code(err, ENOENT, "git is not installed");
    AUTO_STRV argv = {0};
    /* In a partial clone, an object that the box only names must not be fetched. */
    strv_add_all(&argv,
                 GIT_ARGS(program, "--git-dir", repo->git_dir, "-c", "protocol.allow=never"));
    strv_add_all(&argv, args);
    AUTO_STRV inherited = {0};
    AUTO_STRV env = {0};
    git_host_environment(&inherited);
    strv_extend(&env, &repo->variables);
    strv_extend(&env, &inherited);
    AUTO_BUF said = {0};
    AUTO_FREE char *cwd = path_join(repo->workspace, repo->folder);
    const struct process_call call = {
        .argv = (const char *const *)argv.items,
        .env = (const char *const *)env.items,
        .cwd = access(cwd, X_OK) == 0 ? cwd : repo->workspace,
        .input = input,
        .output = output,
        .errors = &said,
        .max_output = OUTPUT_MAX,
        .timeout_ms = TIMEOUT_MS,
    };
    int status = process_run(&call, err);
    if (status <= 0)
        return status;
    return error_code(err, status, "git %s failed: %s", args[0], host_git_quote(&said));
}

char *host_git_line(const struct box_repo *repo, const char *const *args, const struct buf *input,
                    struct error *err)
{
    AUTO_BUF output = {0};
    if (host_git(repo, args, input, &output, err) < 0)
        return NULL;
    return xstrndup(buf_str(&output), strcspn(buf_str(&output), "\n"));
}

bool host_git_agrees(const struct box_repo *repo, const char *const *args)
{
    return host_git(repo, args, NULL, NULL, NULL) == 0;
}

struct listing {
    const struct box_repo *repo;
    struct error *err;
};

static int list(const void *context, const char *const *args, struct buf *output)
{
    const struct listing *listing = context;
    error_clear(listing->err);
    return host_git(listing->repo, args, NULL, output, listing->err);
}

int host_git_refs(const struct box_repo *repo, struct git_refs *out, struct error *err)
{
    AUTO_ERROR failure = {0};
    return git_refs_list(list, &(struct listing){repo, &failure}, out) ? error_move(err, &failure)
                                                                       : 0;
}

const char *host_git_quote(struct buf *said)
{
    size_t len = text_utf8_cut(buf_str(said), said->len, MAX_QUOTE);
    while (len && said->data[len - 1] == '\n')
        len--;
    buf_truncate(said, len);
    return buf_str(said);
}
