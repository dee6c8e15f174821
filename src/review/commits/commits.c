/* Finding what git did in the box. */
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/sandbox/git_sync.h"
#include "review/commits/import.h"
#include "review/commits/judge.h"
#include "review/commits/leftovers.h"
#include "review/commits/submodules.h"

struct place {
    const struct review_commits *commits;
    const struct review_repo *repo;
    struct error *err;
};

static int ask_jail(const void *context, const char *const *args, struct buf *output)
{
    const struct place *place = context;
    return review_import_ask(place->commits, place->repo->host, args, output, place->err);
}

static bool has_moved(const struct review_repo *repo, const char *name)
{
    const char *value = git_refs_get(&repo->box_refs, name);
    return !streq(value, git_refs_get(&repo->bases, name)) &&
           !streq(value, git_refs_get(&repo->host_refs, name));
}

static void add_ref(struct review_repo *repo, const char *name, const char *old, const char *new)
{
    *PUSH(repo->refs, repo->count) = (struct review_ref){
        .name = xstrdup(name),
        .old = old,
        .new = new,
        .is_current = streq(name, git_refs_current(&repo->host_refs)),
    };
}

/* A submodule's HEAD goes where the box put it, since the commits above it name that place. */
static void list_refs(struct review_repo *repo)
{
    const struct git_refs *box = &repo->box_refs, *host = &repo->host_refs;
    AUTO_STRV names = {0};
    git_refs_differing(box, host, &names);
    bool is_switched = !streq(git_refs_current(box), git_refs_current(host));
    bool takes_head = *repo->host->folder && is_switched && has_moved(repo, "HEAD");
    for (size_t i = 0; i < names.len; i++) {
        const char *name = names.items[i];
        if (!has_moved(repo, name) ||
            !(text_after(name, "refs/heads/") || text_after(name, "refs/tags/") ||
              text_after(name, "refs/notes/")))
            continue;
        add_ref(repo, name, git_refs_get(host, name), git_refs_get(box, name));
        repo->refs[repo->count - 1].is_current &= !takes_head;
    }
    if (takes_head || (streq(git_refs_current(box), "HEAD") && has_moved(repo, "HEAD"))) {
        add_ref(repo, "HEAD", git_refs_commit(host), git_refs_commit(box));
        repo->refs[repo->count - 1].is_current |= takes_head;
    }
    repo->is_elsewhere = is_switched && !takes_head &&
                         !streq(git_refs_commit(box), git_refs_commit(host)) &&
                         (has_moved(repo, "HEAD") || has_moved(repo, git_refs_current(box)));
}

static int list_stashes(const struct place *place, struct review_repo *repo)
{
    const char *const *args = GIT_ARGS("log", "-g", "--format=%H %gd: %gs", "refs/stash", "--");
    AUTO_BUF box = {0};
    AUTO_BUF host = {0};
    AUTO_STRV lines = {0};
    if (!*git_refs_get(&repo->box_refs, "refs/stash") || !has_moved(repo, "refs/stash"))
        return 0;
    if (ask_jail(place, args, &box) < 0)
        return -1;
    host_git(repo->host, args, NULL, &host, NULL);
    strv_split(&lines, box.data, box.len, '\n');
    for (size_t i = 0; i < lines.len; i++) {
        char *rest = lines.items[i];
        const char *id = strsep(&rest, " ");
        if (rest && !strstr(buf_str(&host), id))
            strv_add(&repo->stashes, rest);
    }
    return 0;
}

static int list_uncommitted(const struct place *place, struct review_repo *repo)
{
    AUTO_BUF output = {0};
    if (ask_jail(place,
                 GIT_ARGS("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all",
                          "--ignore-submodules"),
                 &output) < 0)
        return -1;
    for (size_t at = 0, len; at < output.len; at += len + 1) {
        len = strlen(output.data + at);
        const char *name = len > strlen("XY ") ? output.data + at + strlen("XY ") : "";
        AUTO_FREE char *path = path_join(repo->host->folder, name);
        if (*name && box_view_find(&place->commits->review->view, path))
            strv_add(&repo->uncommitted, path);
    }
    return 0;
}

/* The files that a sparse checkout leaves out would pass for deleted. */
static int check_state(struct review_commits *commits, const struct place *place)
{
    const struct box_repo *repo = place->repo->host;
    const char *operation = git_state_operation(&commits->view, repo);
    AUTO_FREE char *where = *repo->folder ? xasprintf(" -C %s", repo->folder) : xstrdup("");
    if (operation) {
        commits->stops_paths = true;
        error_set(&commits->obstacle, "git in the box is in the middle of a %s", operation);
        error_hint(&commits->obstacle, "finish it there, or run: cordon run -- git%s %s --abort",
                   where, text_after(operation, "git ") ?: operation);
    }
    const char *const *args = GIT_ARGS("sparse-checkout", "list");
    AUTO_FREE char *patterns = path_join(repo->git_path, "info/sparse-checkout");
    AUTO_BUF box = {0};
    AUTO_BUF host = {0};
    if (operation || !box_view_find(&commits->view, patterns))
        return 0;
    int status = ask_jail(place, args, &box);
    bool is_host_sparse = host_git(repo, args, NULL, &host, NULL) == 0;
    if (status < 0 || ((status == 0) == is_host_sparse && buf_equal(&box, &host)))
        return status < 0 ? -1 : 0;
    commits->stops_paths = true;
    error_set(&commits->obstacle, "the box's sparse checkout is not the host's");
    error_hint(&commits->obstacle, "run: cordon run -- git%s sparse-checkout %s", where,
               is_host_sparse ? "set ... (as on the host)" : "disable");
    return 0;
}

static bool needs_git(const struct review_commits *commits, const struct box_repo *repo)
{
    AUTO_STRV written = {0};
    AUTO_FREE char *patterns = path_join(repo->git_path, "info/sparse-checkout");
    return git_layer_list_written(&commits->view, repo, &written) ||
           git_state_is_behind(&commits->state, repo) || review_leftovers_need_git(commits, repo) ||
           git_state_operation(&commits->view, repo) || box_view_find(&commits->view, patterns);
}

static int find_in(struct review_commits *commits, struct review_repo *repo, struct error *err)
{
    const struct place place = {commits, repo, err};
    git_state_list_worktrees(&commits->view, repo->host, "gitdir", &repo->worktrees);
    review_leftovers_find_files(commits, repo);
    if (!needs_git(commits, repo->host))
        return 0;
    if (review_import_open_jail(commits, err) < 0 || check_state(commits, &place) < 0 ||
        host_git_refs(repo->host, &repo->host_refs, err) < 0)
        return -1;
    int status = git_refs_list(ask_jail, &place, &repo->box_refs);
    if (status > 0)
        remark("git cannot read the box's copy of %s, so no commit in it is listed or applied",
               repo->host->git_dir);
    if (status != 0 || !git_state_bases(&commits->state, repo->host, &repo->bases))
        return status < 0 ? -1 : 0;
    list_refs(repo);
    if (list_stashes(&place, repo) < 0 || review_leftovers_find(commits, repo, err) < 0 ||
        review_import_check(commits, repo, err) < 0 || review_judge(commits, repo, err) < 0)
        return -1;
    bool is_for_branch = commits->request->from == BOX_BASE;
    return repo->keeps_files || is_for_branch ? list_uncommitted(&place, repo) : 0;
}

static int find(struct review_commits *commits, struct error *err)
{
    struct box *box = commits->fork ? commits->fork : commits->box;
    commits->state = git_state_read(box);
    const struct box_repos *repos = &commits->state.repos;
    if (repos->count &&
        (box_is_busy(box) ||
         box_has_path(box, repos->items[0].volume, repos->items[0].common_path)) &&
        box_view_open(box, BOX_PRESENT, repos->items[0].volume, &commits->view, err) < 0)
        return -1;
    commits->repos = xcalloc(repos->count, sizeof(*commits->repos));
    for (size_t i = 0; i < repos->count; i++) {
        commits->repos[commits->count++] = (struct review_repo){&repos->items[i], repos->items[i]};
        if (find_in(commits, &commits->repos[i], err) < 0)
            return error_wrap(err, "cannot list the commits in box '%s'", box_name(commits->box));
    }
    return 0;
}

static int catch_up(struct review_commits *commits, bool is_owned, enum git_sync_mode mode,
                    struct error *err)
{
    if (!is_owned && !git_sync_is_due(commits->box, mode))
        return 0;
    if (!is_owned && box_fork(commits->box, BOX_PRESENT, NULL, &commits->fork, err) < 0)
        return -1;
    return git_sync(is_owned ? commits->box : commits->fork, commits->request->policy, mode, err);
}

/* A box that is behind needs its copies of what the host has committed, although they are no
 * changes. */
static void keep_files(const struct review_commits *commits, const struct review_repo *repo)
{
    struct review *review = commits->review;
    if (repo->keeps_files || git_state_commit(&commits->state, repo->host))
        strv_free(&review->unchanged);
    for (size_t i = 0; repo->keeps_files && i < review->count; i++)
        if (path_below(review->changes[i].path, repo->host->folder))
            review->changes[i].selected = review->changes[i].named = false;
}

int review_commits_open(struct box *box, bool is_owned, const struct review_request *request,
                        struct review *review, struct review_commits **out, struct error *err)
{
    if (request->from != REVIEW_HOST || request->to != BOX_PRESENT)
        return review_open(box, request, review, err);
    struct review_commits *commits = *out = xmalloc(sizeof(*commits));
    *commits = (struct review_commits){.box = box, .request = request, .review = review};
    if (catch_up(commits, is_owned, GIT_SYNC_PULL, err) < 0 ||
        review_open(commits->fork ? commits->fork : box, request, review, err) < 0 ||
        find(commits, err) < 0)
        return -1;
    for (size_t i = 0; i < commits->count; i++)
        keep_files(commits, &commits->repos[i]);
    review_submodules_select(commits);
    return 0;
}

int review_commits_find(struct review *review, const struct review_request *request,
                        struct review_commits **out, struct error *err)
{
    struct review_commits *commits = *out = xmalloc(sizeof(*commits));
    *commits = (struct review_commits){.box = review->box, .request = request, .review = review};
    return catch_up(commits, false, GIT_SYNC_FOLLOW, err) < 0 ? -1 : find(commits, err);
}

int review_commits_check(const struct review_commits *commits, struct error *err)
{
    for (size_t i = 0; commits && !commits->request->choice && i < commits->count; i++)
        if (commits->repos[i].conflict_hint && commits->request->from == REVIEW_HOST)
            remark("the box's commits conflict with the host's\nhint: %s",
                   commits->repos[i].conflict_hint);
    if (!commits || !commits->obstacle.message ||
        (commits->request->paths.len && !commits->stops_paths))
        return 0;
    error_set(err, "%s; nothing was written", commits->obstacle.message);
    return error_hint(err, "%s", commits->obstacle.hint);
}

static void free_repo(struct review_repo *repo)
{
    for (size_t i = 0; i < repo->count; i++) {
        free(repo->refs[i].name);
        strv_free(&repo->refs[i].commits);
        free(repo->refs[i].reason);
        free(repo->refs[i].hint);
    }
    free(repo->refs);
    strv_free(&repo->checked.variables);
    git_refs_free(&repo->box_refs);
    git_refs_free(&repo->host_refs);
    git_refs_free(&repo->bases);
    buf_free(&repo->known);
    buf_free(&repo->tips);
    buf_free(&repo->pack);
    strv_free(&repo->uncommitted);
    strv_free(&repo->stashes);
    strv_free(&repo->leftovers);
    strv_free(&repo->staged);
    strv_free(&repo->untracked);
    strv_free(&repo->worktrees);
}

void review_commits_close(struct review_commits **commits)
{
    struct review_commits *closing = TAKE(*commits);
    if (!closing)
        return;
    for (size_t i = 0; i < closing->count; i++)
        free_repo(&closing->repos[i]);
    free(closing->repos);
    review_git_close(&closing->git);
    box_view_close(&closing->view);
    git_state_free(&closing->state);
    error_clear(&closing->obstacle);
    box_close(&closing->fork);
    free(closing);
}
