/* review_commits_finish() and its undo. A ref only ever moves from the value that the plan saw, so
 * whatever the user has committed since stays. */
#include "common/base/remark.h"
#include "common/base/text.h"
#include "review/commits/commits.h"
#include "review/commits/host_git.h"

static const struct box_step STEP = {"sync", "hand the commits to the host", NULL};
static const struct box_step UNDO_STEP = {"sync", "take the commits back", NULL};

struct move {
    const struct workspace *workspace;
    const struct box_repo *repo; /* NULL if it is gone */
    char *ref;
    char *aside;
    const char *old; /* NULL for a new ref */
    const char *new;
    const char *index_from; /* NULL unless the ref is checked out */
    const char *reason;
    uint64_t commits;
};

static void free_move(struct move *move)
{
    free(move->ref);
    free(move->aside);
}

static char *get_path(const cJSON *item, const char *key)
{
    const char *text = json_get_string(item, key);
    return text_unescape_path(text ? text : "");
}

static struct move read_move(const struct workspace *workspace, const struct box_repos *repos,
                             const cJSON *item)
{
    struct move move = {
        .workspace = workspace,
        .ref = get_path(item, "ref"),
        .aside = get_path(item, "aside"),
        .old = json_get_string(item, "old"),
        .new = json_get_string(item, "new"),
        .index_from = json_get_string(item, "index_from"),
        .reason = json_get_string(item, "reason"),
        .commits = (uint64_t)json_get_int(item, "commits", 0),
    };
    AUTO_FREE char *folder = get_path(item, "repository");
    for (size_t i = 0; i < repos->count && move.new; i++)
        if (streq(repos->items[i].folder, folder))
            move.repo = &repos->items[i];
    return move;
}

static int git(const struct move *move, const char *const *args, struct error *err)
{
    return review_host_git(move->workspace, move->repo, args, NULL, NULL, err);
}

static bool is_at(const struct move *move, const char *ref, const char *id)
{
    AUTO_FREE char *found = review_host_git_line(
        move->workspace, move->repo, REVIEW_ARGS("rev-parse", "-q", "--verify", ref), NULL);
    return found && id ? streq(found, id) : !found && !id;
}

static bool is_checked_out(const struct move *move)
{
    AUTO_FREE char *ref = review_host_git_line(move->workspace, move->repo,
                                               REVIEW_ARGS("symbolic-ref", "-q", "HEAD"), NULL);
    return streq(ref ? ref : "HEAD", move->ref);
}

static int set_ref(const struct move *move, const char *ref, const char *from, const char *to,
                   struct error *err)
{
    if (!to)
        return git(move, REVIEW_ARGS("update-ref", "--no-deref", "-d", ref, from), err);
    return git(
        move,
        REVIEW_ARGS("update-ref", "--no-deref", "-m", "cordon apply", ref, to, from ? from : ""),
        err);
}

/* The index goes first: that can be done twice, and the ref tells whether all is done. */
static int shift(const struct move *move, bool forward, struct error *err)
{
    const char *from = forward ? move->old : move->new, *to = forward ? move->new : move->old;
    const char *trees[] = {move->index_from, move->new};
    if (!is_at(move, move->ref, from))
        return error_set(err, "%s has moved on", move->ref);
    if (is_checked_out(move) != (move->index_from != NULL))
        return error_set(err, "the host has switched branches");
    if (move->index_from &&
        git(move, REVIEW_ARGS("read-tree", "-m", "-i", trees[!forward], trees[forward]), err) < 0)
        return -1;
    if (set_ref(move, move->ref, from, to, err) == 0)
        return 0;
    if (move->index_from)
        git(move, REVIEW_ARGS("read-tree", "-m", "-i", trees[forward], trees[!forward]), NULL);
    return -1;
}

static void announce(const struct move *move, const char *ref, const char *reason)
{
    const char *name = text_after(ref, "refs/heads/"), *folder = move->repo->folder;
    AUTO_FREE char *what = xasprintf("%llu commit%s%s%s", (unsigned long long)move->commits,
                                     text_plural(move->commits), *folder ? " in " : "", folder);
    if (reason)
        remark("%s went to %s, since %s", what, text_after(ref, "refs/"), reason);
    else if (move->index_from)
        remark("%s went onto %s", what, name ? name : ref);
    else
        remark("%s went to the new branch %s", what, name ? name : ref);
}

/* Returns whether the commits are under some ref of the host's now. */
static bool arrive(const struct move *move)
{
    AUTO_ERROR why = {0};
    AUTO_ERROR failure = {0};
    if (!move->repo) {
        remark("warning: a repository is gone, so its commits stay in the box");
        return false;
    }
    if (is_at(move, move->ref, move->new) || shift(move, true, &why) == 0)
        announce(move, move->ref, move->reason);
    else if (is_at(move, move->aside, move->new) ||
             set_ref(move, move->aside, NULL, move->new, &failure) == 0)
        announce(move, move->aside, why.message);
    else
        remark("warning: the commits stay in the box for the next apply: %s", failure.message);
    return !failure.message;
}

static void depart(const struct move *move)
{
    AUTO_ERROR why = {0};
    if (!move->repo)
        return;
    if (is_at(move, move->aside, move->new))
        set_ref(move, move->aside, move->new, NULL, &why);
    else if (!is_at(move, move->ref, move->old))
        shift(move, false, &why);
    if (why.message)
        remark("warning: the applied commits stay on the host: %s", why.message);
}

/* `from` is where the box gets its refs and index from; NULL for the host. */
static int graft_state(struct box *box, const cJSON *plan, const struct box_view *from,
                       const struct box_step *step, struct error *err)
{
    AUTO_FREE char *volume = get_path(plan, "volume");
    AUTO_STRV paths = {0};
    const cJSON *path = NULL;
    cJSON_ArrayForEach(path, json_get(plan, "forget"))
        if (cJSON_IsString(path))
            strv_add_owned(&paths, text_unescape_path(path->valuestring));
    if (paths.len && box_rewrite_paths(box, volume, from, &paths, step, err) < 0)
        return -1;
    /* cordon moved the host itself, to where the box already is. */
    AUTO_BOX_REPOS repos = box_repos_find(box_workspace(box));
    AUTO_FREE char *note = box_repos_note(&repos);
    return box_set_note(box, note, err);
}

int review_commits_finish(const struct workspace *workspace, struct box *box, const cJSON *plan,
                          struct error *err)
{
    AUTO_BOX_REPOS repos = box_repos_find(workspace);
    bool all_arrived = true;
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(plan, "moves")) {
        CLEANUP(free_move) struct move move = read_move(workspace, &repos, item);
        all_arrived = arrive(&move) && all_arrived;
    }
    return plan && box && all_arrived ? graft_state(box, plan, NULL, &STEP, err) : 0;
}

/* Commits that were made in the box since the apply must not give way to the old ones. */
static int has_newer_refs(struct box *box, const struct box_repos *repos, const char *volume,
                          struct error *err)
{
    AUTO_VIEW view = {0};
    AUTO_STRV paths = {0};
    if (box_view_open(box, BOX_PRESENT, volume, &view, err) < 0)
        return -1;
    for (size_t i = 0; i < repos->count; i++)
        if (review_commits_list_state(&view, &repos->items[i], &paths))
            return 1;
    return 0;
}

int review_commits_undo(const struct workspace *workspace, struct box *box, const cJSON *plan,
                        struct error *err)
{
    if (!plan)
        return 0;
    AUTO_BOX_REPOS repos = box_repos_find(workspace);
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(plan, "moves")) {
        CLEANUP(free_move) struct move move = read_move(workspace, &repos, item);
        depart(&move);
    }
    AUTO_FREE char *volume = get_path(plan, "volume");
    int newer = box ? has_newer_refs(box, &repos, volume, err) : 1;
    if (newer)
        return newer < 0 ? -1 : 0;
    AUTO_VIEW then = {0};
    AUTO_ERROR gone = {0};
    if (box_view_open(box, (int)json_get_int(plan, "snapshot", BOX_BASE), volume, &then, &gone) ==
        0)
        return graft_state(box, plan, &then, &UNDO_STEP, err);
    remark("warning: the commits cannot go back into the box: %s", gone.message);
    return 0;
}
