#include "review/commits/branch.h"

#include "common/base/fs.h"
#include "common/base/json.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "review/commits/branch_tree.h"
#include "review/commits/host_git.h"

#include <fcntl.h>

enum { TASK_FILE_MAX = 1 << 20, SUBJECT_WIDTH = 72, NAME_TRIES = 100 };

static bool is_free(const struct workspace *workspace, const struct box_repo *repo,
                    const char *name)
{
    AUTO_FREE char *rival = review_host_git_rival(workspace, repo, name);
    return !rival;
}

static char *default_name(const struct workspace *workspace, const struct box_repo *repo,
                          const cJSON *task)
{
    AUTO_FREE char *random = fs_random_name(8);
    const char *id = json_get_string(task, "id");
    AUTO_FREE char *rival = review_host_git_rival(workspace, repo, "agent/task");
    /* Git keeps no branch below another. */
    AUTO_FREE char *stem =
        xasprintf("agent%ctask-%s", rival && streq(rival, "agent") ? '-' : '/', id ? id : random);
    char *name = xstrdup(stem);
    for (int i = 2; i < NAME_TRIES && !is_free(workspace, repo, name); i++) {
        free(name);
        name = xasprintf("%s-%d", stem, i);
    }
    return name;
}

static int check_name(const struct workspace *workspace, const struct box_repo *repo,
                      const char *name, struct error *err)
{
    AUTO_FREE char *ref = xasprintf("refs/heads/%s", name);
    if (*name == '-' || streq(name, "HEAD") ||
        review_host_git(workspace, repo, REVIEW_ARGS("check-ref-format", ref), NULL, NULL, NULL) <
            0)
        return error_usage(err, "'%s' cannot be the name of a branch", name);
    AUTO_FREE char *rival = review_host_git_rival(workspace, repo, name);
    if (!rival)
        return 0;
    if (streq(rival, name))
        error_set(err, "there is already a branch '%s'", name);
    else
        error_set(err, "git cannot have a branch '%s' beside the branch '%s'", name, rival);
    return error_hint(err, "choose another name with --branch=NAME");
}

/* A summary is a model's prose: it gets a subject line, and nothing that could drive a terminal. */
static void add_summary(struct buf *message, const char *summary)
{
    summary += strspn(summary, " \t\r\n");
    size_t len = strcspn(summary, "\n");
    if (len > SUBJECT_WIDTH) {
        size_t cut = text_utf8_cut(summary, len, SUBJECT_WIDTH - 3);
        const char *space = memrchr(summary, ' ', cut);
        text_add_printable(message, summary, space ? (size_t)(space - summary) : cut);
        buf_add_str(message, "...");
    } else {
        text_add_printable(message, summary, len);
        summary += len + strspn(summary + len, "\n");
    }
    if (*summary)
        buf_add_str(message, "\n\n");
    text_add_printable(message, summary, strlen(summary));
}

static int commit(const struct review *review, const struct box_repo *repo, const char *parent,
                  const char *tree, const struct buf *message, struct review_branch *branch,
                  struct error *err)
{
    const struct workspace *workspace = box_workspace(review->box);
    AUTO_BUF id = {0};
    if (review_host_git(workspace, repo,
                        REVIEW_ARGS("commit-tree", tree, parent ? "-p" : NULL, parent), message,
                        &id, err) < 0)
        return -1;
    branch->commit = xstrndup(buf_str(&id), strcspn(buf_str(&id), "\n"));
    AUTO_FREE char *ref = xasprintf("refs/heads/%s", branch->name);
    return review_host_git(workspace, repo,
                           REVIEW_ARGS("update-ref", "-m", "cordon apply", ref, branch->commit, ""),
                           NULL, NULL, err);
}

int review_branch_make(const struct review *review, const struct review_request *request,
                       const char *name, const char *message, bool dry_run,
                       struct review_branch *out, struct error *err)
{
    const struct workspace *workspace = box_workspace(review->box);
    AUTO_BOX_REPOS repos = box_repos_find(workspace);
    if (!repos.count)
        return error_set(err, "--branch needs a git repository, and %s is none", workspace->root);
    if (message && !message[strspn(message, " \t\n")])
        return error_usage(err, "the commit message is empty");
    const struct box_repo *repo = &repos.items[0];
    AUTO_FREE char *task_file = path_join(box_folder(review->box), "agent/task.json");
    AUTO_JSON *task = NULL;
    json_read_file(AT_FDCWD, task_file, TASK_FILE_MAX, &task, NULL);
    AUTO_REVIEW_BRANCH branch = {name && *name ? xstrdup(name)
                                               : default_name(workspace, repo, task)};
    if (check_name(workspace, repo, branch.name, err) < 0)
        return -1;

    AUTO_BUF text = {0};
    const char *summary = json_get_string(task, "summary");
    if (message)
        buf_add_str(&text, message);
    else if (summary && summary[strspn(summary, " \t\r\n")])
        add_summary(&text, summary);
    else
        buf_printf(&text, "Apply the changes of box '%s'", box_name(review->box));
    if (!text_ends_with(text.data, "\n"))
        buf_add_char(&text, '\n');

    AUTO_FREE char *parent = review_host_git_line(
        workspace, repo, REVIEW_ARGS("rev-parse", "-q", "--verify", "HEAD"), NULL);
    AUTO_FREE char *tree = NULL;
    if (review_branch_tree(review, request, &repos, parent, !dry_run, &tree, err) < 0 ||
        (!dry_run && commit(review, repo, parent, tree, &text, &branch, err) < 0))
        return -1;
    *out = branch;
    branch = (struct review_branch){0};
    return 0;
}

void review_branch_free(struct review_branch *branch)
{
    free(branch->name);
    free(branch->commit);
    *branch = (struct review_branch){0};
}
