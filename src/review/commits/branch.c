#include "review/commits/branch.h"

#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "review/commits/branch_tree.h"
#include "review/commits/import.h"
#include "review/commits/judge.h"
#include "review/commits/message.h"

#include <fcntl.h>

enum { AGENT_FILE_MAX = 64 << 20, NAME_TRIES = 100 };

static const char *find_rival(const struct git_refs *refs, const char *name)
{
    AUTO_FREE char *ref = xasprintf("refs/heads/%s", name);
    const char *rival = review_judge_find_rival(refs, ref);
    return rival ? review_judge_short_name(rival) : NULL;
}

static char *default_name(const struct git_refs *refs, const cJSON *task)
{
    AUTO_FREE char *random = fs_random_name(8);
    const char *id = json_get_string(task, "id");
    /* Git keeps no branch below another. */
    AUTO_FREE char *stem = xasprintf(
        "agent%ctask-%s", *git_refs_get(refs, "refs/heads/agent") ? '-' : '/', id ? id : random);
    char *name = xstrdup(stem);
    for (int i = 2; i < NAME_TRIES && find_rival(refs, name); i++) {
        free(name);
        name = xasprintf("%s-%d", stem, i);
    }
    return name;
}

static int check_name(const struct box_repo *repo, const struct git_refs *refs, const char *name,
                      struct error *err)
{
    AUTO_FREE char *ref = xasprintf("refs/heads/%s", name);
    if (*name == '-' || streq(name, "HEAD") ||
        !host_git_agrees(repo, GIT_ARGS("check-ref-format", ref)))
        return error_usage(err, "'%s' cannot be the name of a branch", name);
    const char *rival = find_rival(refs, name);
    if (!rival)
        return 0;
    if (streq(rival, name))
        error_set(err, "there is already a branch '%s'", name);
    else
        error_set(err, "git cannot have a branch '%s' beside the branch '%s'", name, rival);
    return error_hint(err, "choose another name with --branch=NAME");
}

static cJSON *read_agent_file(const struct box *box, const char *name)
{
    AUTO_FREE char *file = xasprintf("%s/agent/%s", box_folder(box), name);
    cJSON *content = NULL;
    json_read_file(AT_FDCWD, file, AGENT_FILE_MAX, &content, NULL);
    return content;
}

static bool is_verified(const struct box *box)
{
    AUTO_JSON *verdict = read_agent_file(box, "verdict.json");
    const char *outcome = json_get_string(verdict, "outcome");
    return outcome && streq(outcome, "verified");
}

static int check_whole(const struct review *review, struct error *err)
{
    for (size_t i = 0; i < review->count; i++) {
        const struct review_change *change = &review->changes[i];
        if (change->held && change->named && !change->selected && !change->ignored &&
            !change->implied) {
            error_set(err, "no branch was made: the verified patch has the held file %s",
                      change->path);
            return error_hint(err, "read 'cordon diff --held' and add --held, or name the paths "
                                   "that you want");
        }
    }
    return 0;
}

/* The checks ran beside the user's uncommitted files, which the branch lacks. */
static int check_again(const struct box *box, const char *commit, struct error *err)
{
    AUTO_FREE char *program = install_program("cordon-agent");
    AUTO_BUF output = {0};
    AUTO_BUF errors = {0};
    const struct process_call call = {
        .argv = GIT_ARGS(program, "verify", "-q", "-C", box_workspace(box)->root, "-b",
                         box_name(box), "--commit", commit),
        .output = &output,
        .errors = &errors,
    };
    remark("running the checks on the branch");
    int status = process_run(&call, err);
    if (status <= 0)
        return status;
    error_set(err, "no branch was made: %s: %s",
              status == 1 ? "it fails where the verified box passes" : "its checks could not run",
              host_git_quote(output.len ? &output : &errors));
    return error_hint(err, "commit the files of yours that it needs, or apply to the work tree");
}

/* The box's HEAD, if the branch is to build on that; else "". */
static int find_tip(struct review_commits *commits, const char *head, const char **tip,
                    struct error *err)
{
    const struct review_repo *repo = commits->repos;
    const char *id = git_refs_commit(&repo->box_refs);
    struct review_ref *ref = NULL;
    for (size_t i = 0; i < repo->count; i++)
        if (streq(repo->refs[i].name, git_refs_current(&repo->box_refs)))
            ref = &repo->refs[i];
    *tip = "";
    if (commits->request->paths.len || !*id || (ref ? ref->is_unreadable : !repo->is_elsewhere) ||
        host_git_agrees(&repo->checked, GIT_ARGS("merge-base", "--is-ancestor", id, head)))
        return 0;
    *tip = id;
    if (!ref)
        return 0;
    free(TAKE(ref->reason));
    free(TAKE(ref->hint));
    ref->is_current = false;
    if (review_judge_content(commits, repo, ref, err) < 0)
        return -1;
    if (!ref->reason)
        return 0;
    error_set(err, "the box's commits cannot go on a branch, since %s", ref->reason);
    return error_hint(err, "%s", ref->hint);
}

struct maker {
    struct review_commits *commits;
    const struct review_branch_request *wish;
    const char *tip;
    const cJSON *task;
    const char *head; /* the host's commit */
};

/* Gives the host the box's commits, and commits the tree on top if there is one. */
static char *commit(const struct maker *maker, const char *tree, struct error *err)
{
    const struct review_repo *repo = maker->commits->repos;
    bool sign = maker->wish->sign || review_import_wants_signing(repo->host, "commit.gpgsign");
    const char *parent = *maker->tip ? maker->tip : maker->head;
    AUTO_GIT_REFS copies = {0};
    if (*maker->tip && sign) {
        if (review_import_sign(repo, parent, &copies, err) < 0)
            return NULL;
        parent = git_refs_get(&copies, parent);
    }
    if (!tree)
        return xstrdup(parent);
    AUTO_BUF rows = {0};
    AUTO_BUF message = {0};
    if (review_judge_diff(repo->host, parent, tree, &rows, err) < 0)
        return NULL;
    if (maker->wish->message)
        buf_add_str(&message, maker->wish->message);
    else
        review_message_write(maker->commits->box, maker->task, &rows, &message);
    if (!text_ends_with(buf_str(&message), "\n"))
        buf_add_char(&message, '\n');
    return host_git_line(
        repo->host,
        GIT_ARGS("commit-tree", sign ? "-S" : "--no-gpg-sign", tree, *parent ? "-p" : NULL, parent),
        &message, err);
}

static int make(const struct maker *maker, struct review_branch *branch, struct error *err)
{
    const struct review_commits *commits = maker->commits;
    const struct review_repo *repo = commits->repos;
    /* Whoever names paths or keeps HEAD's files has left a part out. */
    bool is_checked = is_verified(commits->box) && !commits->request->paths.len &&
                      commits->request->choice != REVIEW_KEEP_HOST;
    bool import = !maker->wish->dry_run;
    AUTO_FREE char *tree = NULL;
    if ((is_checked && check_whole(commits->review, err) < 0) ||
        (import && *maker->tip &&
         review_import_objects(commits, repo->host, &repo->pack, &repo->tips, &repo->known, err) <
             0) ||
        review_branch_tree(commits, maker->head, maker->tip, import, &tree, err) < 0)
        return -1;
    if (!tree && !*maker->tip)
        return error_set(err, "the box has no change to commit");
    if (!import)
        return 0;
    if (!(branch->commit = commit(maker, tree, err)) ||
        (is_checked && check_again(commits->box, branch->commit, err) < 0))
        return -1;
    AUTO_FREE char *ref = xasprintf("refs/heads/%s", branch->name);
    return host_git(repo->host,
                    GIT_ARGS("update-ref", "-m", "cordon apply", ref, branch->commit, ""), NULL,
                    NULL, err);
}

int review_branch_make(struct review *review, const struct review_request *request,
                       const struct review_branch_request *wish, struct review_branch *out,
                       struct error *err)
{
    const struct workspace *workspace = box_workspace(review->box);
    if (!workspace->git_dir)
        return error_set(err, "--branch needs a git repository, and %s is none", workspace->root);
    if (wish->message && !wish->message[strspn(wish->message, " \t\n")])
        return error_usage(err, "the commit message is empty");
    AUTO_REVIEW_COMMITS *commits = NULL;
    AUTO_GIT_REFS refs = {0};
    if (review_commits_find(review, request, &commits, err) < 0 ||
        host_git_refs(commits->repos->host, &refs, err) < 0)
        return -1;
    AUTO_JSON *task = read_agent_file(review->box, "task.json");
    AUTO_REVIEW_BRANCH branch = {wish->name && *wish->name ? xstrdup(wish->name)
                                                           : default_name(&refs, task)};
    const char *tip = NULL;
    if (check_name(commits->repos->host, &refs, branch.name, err) < 0 ||
        review_commits_check(commits, err) < 0 ||
        find_tip(commits, git_refs_commit(&refs), &tip, err) < 0 ||
        make(&(struct maker){commits, wish, tip, task, git_refs_commit(&refs)}, &branch, err) < 0)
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
