/* review_commits_prepare(). Every decision rests on the objects that the host's git has checked,
 * and none on what the jail said about them. */
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/git/diff.h"
#include "review/changes/held.h"
#include "review/commits/commits.h"
#include "review/commits/host_git.h"

#include <strings.h>
#include <unistd.h>

enum { PACK_TIMEOUT_MS = 10 * 60 * 1000 };

/* One tip, and the host's repository that it is headed for. */
struct arrival {
    const struct review *review;
    const struct review_request *request;
    const struct workspace *workspace;
    const struct box_repo *repo;
    const struct review_tip *tip;
    const char *host_ref; /* "HEAD" if it is detached */
    const char *host_id;  /* NULL before the first commit */
};

static int git(const struct arrival *arrival, const char *const *args, struct buf *output,
               struct error *err)
{
    return review_host_git(arrival->workspace, arrival->repo, args, NULL, output, err);
}

static char *ask(const struct arrival *arrival, const char *const *args)
{
    return review_host_git_line(arrival->workspace, arrival->repo, args, NULL);
}

static int import_objects(const struct review_commits *commits, const struct workspace *workspace,
                          const struct box_repo *repo, struct error *err)
{
    AUTO_BUF tips = {0};
    for (size_t i = 0; i < commits->count; i++)
        if (commits->tips[i].repo == repo)
            buf_printf(&tips, "%s\n", commits->tips[i].id);
    if (!tips.len)
        return 0;
    AUTO_BUF input = {0};
    AUTO_BUF pack = {0};
    buf_add(&input, tips.data, tips.len);
    const struct review_git_call call = {
        .script = "git rev-list --objects --ignore-missing --stdin | git pack-objects -q --stdout",
        .folder = repo->folder,
        .input = &input,
        .output = &pack,
        .timeout_ms = PACK_TIMEOUT_MS,
    };
    if (review_commits_list_known(workspace, repo, &input, err) == 0 &&
        review_git_run(commits->git, &call, err) == 0 &&
        review_host_git_take_pack(workspace, repo, &pack, &tips, err) == 0)
        return 0;
    error_wrap(err, "cannot take over the box's commits");
    return error_hint(err, "'cordon apply .' at the top of the workspace applies the files alone");
}

static bool is_held(const struct arrival *arrival, const char *hooks, const char *name)
{
    AUTO_FREE char *path = path_join(arrival->repo->folder, name);
    const struct review_change *change = review_find(arrival->review, path);
    /* A bare repository can be committed, and git finds it by its HEAD. */
    return (change && change->held) || review_glob_covers(&arrival->request->policy->held, path) ||
           (hooks && strncasecmp(path, hooks, strlen(hooks)) == 0) ||
           strcasecmp(path_name(path), "HEAD") == 0;
}

/* The last value is cordon's own, which switches hooks off; the one before it is the user's. */
static char *users_hooks_path(const struct arrival *arrival)
{
    AUTO_BUF output = {0};
    AUTO_STRV values = {0};
    git(arrival, REVIEW_ARGS("config", "-z", "--path", "--get-all", "core.hooksPath"), &output,
        NULL);
    strv_split(&values, output.data, output.len, '\0');
    return values.len > 1 ? xstrdup(values.items[values.len - 2]) : NULL;
}

/* Sets `*reason` if any of the new commits touches a held file, even one that a later one removes.
 */
static int check_held(const struct arrival *arrival, char **reason, struct error *err)
{
    AUTO_BUF rows = {0};
    if (git(arrival,
            REVIEW_ARGS("log", "--format=", "--raw", "-z", "-m", "--root", "--no-renames",
                        "--no-abbrev", "--no-ext-diff", arrival->tip->id, "--not", "--all"),
            &rows, err) < 0)
        return -1;
    AUTO_FREE char *setting = users_hooks_path(arrival);
    AUTO_FREE char *tree = path_join(arrival->workspace->root, arrival->repo->folder);
    AUTO_FREE char *folder = setting ? path_absolute(tree, setting) : NULL;
    const char *hooks = folder ? path_below(folder, arrival->workspace->root) : NULL;
    struct git_diff_row row;
    for (size_t at = 0; !*reason && git_diff_next(&rows, &at, &row);)
        if (is_held(arrival, hooks, row.path))
            *reason = xasprintf("they touch the held file %s", row.path);
    return 0;
}

/* A commit that changes a file which the box never wrote was made from a stale index, unless it is
 * the user's own uncommitted version that it holds. */
static int contradicts_host(const struct arrival *arrival, const struct git_diff_row *row,
                            struct error *err)
{
    AUTO_FREE char *path = path_join(arrival->repo->folder, row->path);
    if (box_view_find(&arrival->review->view, path) || streq(row->new_mode, "160000") ||
        streq(row->old_mode, "160000"))
        return 0;
    struct review_version version;
    struct stat st;
    if (review_version_on_disk(arrival->review->root, path, &version, &st, err) < 0)
        return -1;
    /* `git rm --cached` keeps the file, and a sparse checkout does not have it. */
    if (!*row->new_id || !review_version_is_blob(&version))
        return 0;
    AUTO_FREE char *id = review_version_name(&version, review_digest_hash_of(row->new_id), err);
    return id ? streq(id, row->old_id) : -1;
}

static int check_work_tree(const struct arrival *arrival, const char *from, char **reason,
                           struct error *err)
{
    AUTO_BUF rows = {0};
    if (git(arrival,
            REVIEW_ARGS("diff-tree", "-r", "--raw", "-z", "--no-renames", "--no-abbrev", from,
                        arrival->tip->id),
            &rows, err) < 0)
        return -1;
    struct git_diff_row row;
    for (size_t at = 0; !*reason && git_diff_next(&rows, &at, &row);) {
        int contradicts = contradicts_host(arrival, &row, err);
        if (contradicts < 0)
            return -1;
        if (contradicts)
            *reason = xasprintf("they change %s, which the box's files leave alone", row.path);
    }
    return 0;
}

static bool is_mid_operation(const struct box_repo *repo)
{
    for (const char *const *mark = box_repo_operation_marks; *mark; mark++) {
        AUTO_FREE char *path = path_join(repo->git_dir, *mark);
        if (access(path, F_OK) == 0)
            return true;
    }
    return false;
}

static int check_fast_forward(const struct arrival *arrival, const char *from, char **reason,
                              struct error *err)
{
    const char *id = arrival->tip->id;
    if (arrival->host_id &&
        git(arrival, REVIEW_ARGS("merge-base", "--is-ancestor", from, id), NULL, NULL) < 0)
        *reason = xstrdup("the host's branch has commits that they lack");
    else if (is_mid_operation(arrival->repo))
        *reason = xstrdup("the host is in the middle of a merge or rebase");
    else if (git(arrival, REVIEW_ARGS("read-tree", "-n", "-m", "-i", from, id), NULL, NULL) < 0)
        *reason = xstrdup("the host's index is locked, or has other changes staged in their files");
    return *reason ? 0 : check_work_tree(arrival, from, reason, err);
}

/* Why the tip cannot become a new branch. Its name must not come to stand for something else. */
static char *check_new_branch(const struct arrival *arrival)
{
    const char *name = text_after(arrival->tip->ref, "refs/heads/");
    if (!name)
        return xstrdup("they were made on a detached HEAD");
    if (*name == '-' || text_after(name, "refs/") ||
        git(arrival, REVIEW_ARGS("check-ref-format", arrival->tip->ref), NULL, NULL) < 0)
        return xstrdup("their branch has a name that cannot be used");
    if (git(arrival, REVIEW_ARGS("rev-parse", "-q", "--verify", name), NULL, NULL) == 0)
        return xasprintf("%s exists on the host and is not checked out", name);
    AUTO_FREE char *rival = review_host_git_rival(arrival->workspace, arrival->repo, name);
    return rival ? xasprintf("git cannot have %s beside the host's branch %s", name, rival) : NULL;
}

static char *own_ref(const struct arrival *arrival)
{
    const char *branch = text_after(arrival->tip->ref, "refs/heads/");
    AUTO_FREE char *ref =
        xasprintf("refs/cordon/%.100s-%.7s", branch ? branch : "detached", arrival->tip->id);
    if (git(arrival, REVIEW_ARGS("check-ref-format", ref), NULL, NULL) == 0)
        return TAKE(ref);
    return xasprintf("refs/cordon/%.7s", arrival->tip->id);
}

static int plan_tip(const struct arrival *arrival, cJSON *moves, struct error *err)
{
    AUTO_FREE char *reason = NULL;
    AUTO_FREE char *from = xstrdup_or_null(arrival->host_id);
    if (!from)
        from = review_host_git_line(arrival->workspace, arrival->repo,
                                    REVIEW_ARGS("hash-object", "-t", "tree", "/dev/null"), err);
    bool is_current = streq(arrival->tip->ref, arrival->host_ref);
    if (!from || (!arrival->request->held && check_held(arrival, &reason, err) < 0) ||
        (!reason && is_current && check_fast_forward(arrival, from, &reason, err) < 0))
        return -1;
    if (!reason && !is_current)
        reason = check_new_branch(arrival);
    AUTO_FREE char *aside = own_ref(arrival);
    cJSON *move = json_add(moves, NULL, cJSON_CreateObject());
    json_add_path(move, "repository", arrival->repo->folder);
    json_add_path(move, "ref", reason ? aside : arrival->tip->ref);
    json_add_path(move, "aside", aside);
    json_add_string(move, "old", !reason && is_current ? arrival->host_id : NULL);
    json_add_string(move, "new", arrival->tip->id);
    json_add_string(move, "index_from", !reason && is_current ? from : NULL);
    json_add_int(move, "commits", (int64_t)arrival->tip->commits.len);
    json_add_string(move, "reason", reason);
    return 0;
}

static int plan_repo(struct arrival arrival, const struct review_commits *commits, cJSON *moves,
                     struct error *err)
{
    if (import_objects(commits, arrival.workspace, arrival.repo, err) < 0)
        return -1;
    for (size_t i = 0; i < commits->count; i++) {
        if (commits->tips[i].repo != arrival.repo)
            continue;
        AUTO_FREE char *ref = ask(&arrival, REVIEW_ARGS("symbolic-ref", "-q", "HEAD"));
        AUTO_FREE char *id = ask(&arrival, REVIEW_ARGS("rev-parse", "-q", "--verify", "HEAD"));
        arrival.tip = &commits->tips[i];
        arrival.host_ref = ref ? ref : "HEAD";
        arrival.host_id = id;
        if (plan_tip(&arrival, moves, err) < 0)
            return -1;
    }
    return 0;
}

/* A repository that the box replaced, or left half-way through a rebase, stays as it is there. */
static bool can_let_go(const struct box_view *view, const struct box_repo *repo)
{
    const struct box_entry *folder = box_view_find(view, repo->git_path);
    for (const char *const *mark = box_repo_operation_marks; *mark; mark++) {
        AUTO_FREE char *path = path_join(repo->git_path, *mark);
        const struct box_entry *entry = box_view_find(view, path);
        if (entry && entry->now.type != BOX_ABSENT)
            return false;
    }
    return !folder || !folder->covers;
}

static int plan_letting_go(struct box *box, const struct box_repos *repos, cJSON *plan,
                           struct error *err)
{
    AUTO_VIEW view = {0};
    if (box_view_open(box, BOX_PRESENT, repos->items[0].volume, &view, err) < 0)
        return -1;
    json_add_path(plan, "volume", repos->items[0].volume);
    json_add_int(plan, "snapshot", box_head(box));
    cJSON *list = json_add(plan, "forget", cJSON_CreateArray());
    for (size_t i = 0; i < repos->count; i++) {
        AUTO_STRV paths = {0};
        if (review_commits_list_state(&view, &repos->items[i], &paths) &&
            can_let_go(&view, &repos->items[i]))
            for (size_t j = 0; j < paths.len; j++)
                json_add_path(list, NULL, paths.items[j]);
    }
    return 0;
}

int review_commits_prepare(const struct review *review, const struct review_request *request,
                           bool dry_run, cJSON **plan, struct error *err)
{
    *plan = NULL;
    AUTO_REVIEW_COMMITS commits = {0};
    if (review_commits_find(review->box, request->policy, &commits, err) < 0)
        return -1;
    size_t count = 0;
    for (size_t i = 0; i < commits.count; i++)
        count += commits.tips[i].commits.len;
    if (count && request->paths.len)
        remark("the box keeps its %zu commit%s until an apply that names no path", count,
               text_plural(count));
    else if (count && dry_run)
        remark("%zu commit%s would be taken over", count, text_plural(count));
    if (!commits.git || dry_run || request->paths.len)
        return 0;

    AUTO_JSON *made = cJSON_CreateObject();
    cJSON *moves = json_add(made, "moves", cJSON_CreateArray());
    for (size_t i = 0; i < commits.repos.count; i++) {
        const struct arrival arrival = {review, request, box_workspace(review->box),
                                        &commits.repos.items[i]};
        if (plan_repo(arrival, &commits, moves, err) < 0)
            return -1;
    }
    if (plan_letting_go(review->box, &commits.repos, made, err) < 0)
        return -1;
    if (moves->child || json_get(made, "forget")->child)
        *plan = TAKE(made);
    return 0;
}
