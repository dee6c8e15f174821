/* review_commits_finish() and its undo. A ref only ever moves from the value that the plan saw, so
 * whatever the user has committed since stays. */
#include "common/base/remark.h"
#include "common/base/text.h"
#include "review/commits/judge.h"
#include "review/commits/submodules.h"

/* Values are "" for no ref; HEAD's may be the name of a branch. */
struct move {
    const cJSON *item;
    const struct box_repo *repo; /* NULL if it is gone */
    char *ref;
    char *aside;          /* where the commits go if the ref cannot move; or "" */
    char *values[2];      /* before and after the apply */
    const char *trees[2]; /* the first is NULL unless the index goes along */
    struct git_refs refs;
};

#define AUTO_MOVE CLEANUP(free_move) struct move

static void free_move(struct move *move)
{
    free(move->ref);
    free(move->aside);
    free(move->values[0]);
    free(move->values[1]);
    git_refs_free(&move->refs);
}

static char *get_path(const cJSON *item, const char *key)
{
    const char *text = json_get_string(item, key);
    return text_unescape_path(text ? text : "");
}

static struct move read_move(const struct box_repos *repos, const cJSON *item)
{
    const char *to = json_get_string(item, "index_to");
    struct move move = {
        .item = item,
        .ref = get_path(item, "ref"),
        .aside = get_path(item, "aside"),
        .values = {get_path(item, "old"), get_path(item, "new")},
        .trees = {json_get_string(item, "index_from"), to ? to : json_get_string(item, "new")},
    };
    AUTO_FREE char *folder = get_path(item, "repository");
    for (size_t i = 0; i < repos->count; i++)
        if (streq(repos->items[i].folder, folder))
            move.repo = &repos->items[i];
    return move;
}

static bool is_at(const struct move *move, const char *ref, const char *value)
{
    return streq(git_refs_get(&move->refs, ref), value);
}

static int set_ref(const struct move *move, const char *ref, const char *from, const char *to,
                   struct error *err)
{
    static const char why[] = "cordon apply";
    const char *expected = text_after(from, "refs/") ? NULL : from;
    return host_git(move->repo,
                    !*to ? GIT_ARGS("update-ref", "--no-deref", "-d", ref, expected)
                    : text_after(to, "refs/")
                        ? GIT_ARGS("symbolic-ref", "-m", why, ref, to)
                        : GIT_ARGS("update-ref", "--no-deref", "-m", why, ref, to, expected),
                    NULL, NULL, err);
}

static int read_tree(const struct move *move, bool forward, const char *option, struct error *err)
{
    return host_git(
        move->repo,
        GIT_ARGS("read-tree", option, "-m", "-i", move->trees[!forward], move->trees[forward]),
        NULL, NULL, err);
}

/* Returns 1, with the reason in `err`, if the user has been there since. A failure may pass. The
 * index goes first: that can be done twice, and the ref tells whether all is done. */
static int shift(struct move *move, bool forward, struct error *err)
{
    const char *from = move->values[!forward], *to = move->values[forward];
    if (streq(from, to))
        return 0;
    if (host_git_refs(move->repo, &move->refs, err) < 0)
        return -1;
    if (is_at(move, move->ref, to))
        return 0;
    bool is_checked_out =
        streq(move->ref, "HEAD") || streq(move->ref, git_refs_current(&move->refs));
    if (!is_at(move, move->ref, from))
        return -error_set(err, "%s has moved on", move->ref);
    if (is_checked_out != (move->trees[0] != NULL))
        return -error_set(err, "the host has switched branches");
    if (move->trees[0] && box_repo_check_lock(move->repo->git_dir, "index", err) < 0)
        return -1;
    if (move->trees[0] && read_tree(move, forward, "-n", NULL) < 0)
        return -error_set(err, "the host has other changes staged in their files");
    if (move->trees[0] && read_tree(move, forward, "-q", err) < 0)
        return -1;
    if (set_ref(move, move->ref, from, to, err) == 0)
        return 0;
    if (move->trees[0])
        read_tree(move, !forward, "-q", NULL);
    return -1;
}

static void announce(const struct move *move, const char *ref, const char *reason, const char *hint)
{
    const char *name = review_judge_short_name(ref), *folder = move->repo->folder;
    uint64_t count = (uint64_t)json_get_int(move->item, "commits", 0);
    int64_t dropped = json_get_int(move->item, "dropped", 0);
    AUTO_FREE char *where = *folder ? xasprintf(" in %s", folder) : xstrdup("");
    AUTO_FREE char *what =
        xasprintf("%llu commit%s%s", (unsigned long long)count, text_plural(count), where);
    if (reason)
        remark("%s went to %s, since %s%s%s", count ? what : "what the box has",
               text_after(ref, "refs/"), reason, hint ? "\nhint: " : "", hint ? hint : "");
    else if (!*move->values[1] && *move->values[0] && name != ref)
        remark("deleted the merged branch %s%s", name, where);
    else if (!*move->values[1])
        return;
    else if (text_after(ref, "refs/tags/"))
        remark("the new tag %s%s arrived", name, where);
    else if (!*move->values[0] && !move->trees[0])
        remark("%s went to the new branch %s", what, name);
    else if (dropped && !count)
        remark("%s%s moved to %.7s, which drops %lld commit%s; it was at %.7s", name, where,
               move->trees[1], (long long)dropped, text_plural((uint64_t)dropped), move->values[0]);
    else if (dropped)
        remark("%s went onto %s, in place of %lld; it was at %.7s", what, name, (long long)dropped,
               move->values[0]);
    else if (count)
        remark("%s went onto %s", what, name);
    else
        remark("%s%s moved to %.7s", name, where, move->trees[1]);
}

/* Returns 1 if the ref could not move. */
static int arrive(struct move *move, struct error *err)
{
    AUTO_ERROR why = {0};
    if (!move->repo) {
        remark("warning: a repository is gone, so its commits stay in the box");
        return 1;
    }
    int status = shift(move, true, &why);
    if (status < 0)
        return error_move(err, &why);
    if (status == 0)
        announce(move, move->ref, json_get_string(move->item, "reason"),
                 json_get_string(move->item, "hint"));
    if (status == 0 || !*move->aside)
        return status;
    if (!is_at(move, move->aside, move->trees[1]) &&
        set_ref(move, move->aside, "", move->trees[1], err) < 0)
        return -1;
    announce(move, move->aside, why.message, "apply again");
    return 1;
}

static void add_way_back(const struct move *move, struct buf *command)
{
    bool is_tag = text_after(move->ref, "refs/tags/");
    buf_add_str(command, "git ");
    if (*move->repo->folder) {
        buf_add_str(command, "-C ");
        text_add_shell_word(command, move->repo->folder);
        buf_add_char(command, ' ');
    }
    if (move->trees[0]) {
        buf_add_str(command, json_get_int(move->item, "dropped", 0) ? "reset --keep" : "merge");
    } else {
        buf_add_str(command, is_tag ? "tag --no-sign " : "branch -f ");
        text_add_shell_word(command, review_judge_short_name(move->ref));
    }
    buf_add_char(command, ' ');
    text_add_shell_word(command, move->aside);
}

/* With no box to go back to, what the apply brought would be reachable from nowhere. */
static int keep_reachable(struct move *move, struct error *err)
{
    if (!*move->aside) {
        free(move->aside);
        move->aside = xasprintf("refs/cordon/%.7s", move->trees[1]);
    }
    if (host_git_refs(move->repo, &move->refs, err) < 0)
        return -1;
    if (!is_at(move, move->ref, move->values[1]))
        return 0;
    if (is_at(move, move->aside, "") && set_ref(move, move->aside, "", move->trees[1], err) < 0)
        return -1;
    AUTO_BUF command = {0};
    add_way_back(move, &command);
    remark("its box is gone, so what the apply put on %s is kept as %s\n"
           "hint: to have it back, run: %s",
           review_judge_short_name(move->ref), move->aside, command.data);
    return 0;
}

static int depart(struct move *move, bool has_box, struct error *err)
{
    AUTO_ERROR why = {0};
    if (!has_box && move->repo && *move->values[1]) {
        if (text_after(move->ref, "refs/cordon/")) {
            remark("its box is gone, so %s stays", move->ref);
            return 0;
        }
        if (keep_reachable(move, err) < 0)
            return -1;
    }
    int status = move->repo ? shift(move, false, &why) : 1;
    if (status < 0)
        return error_move(err, &why);
    if (status > 0 && has_box && *move->aside && is_at(move, move->aside, move->trees[1]))
        return set_ref(move, move->aside, move->trees[1], "", err) < 0 ? -1 : 1;
    if (why.message)
        remark("warning: the applied commits stay on the host: %s", why.message);
    return status;
}

static int move_all(const struct workspace *workspace, struct box *box, const cJSON *plan,
                    bool forward, struct error *err)
{
    AUTO_BOX_REPOS repos = box_repos_find(workspace);
    AUTO_GIT_STATE state = box ? git_state_read(box) : (struct git_state){0};
    const cJSON *moves = json_get(plan, "moves");
    for (int i = 0, count = cJSON_GetArraySize(moves); i < count; i++) {
        AUTO_MOVE move = read_move(&repos, cJSON_GetArrayItem(moves, forward ? i : count - 1 - i));
        int status = forward ? arrive(&move, err) : depart(&move, box, err);
        if (status < 0)
            return -1;
        const cJSON *base = json_get(move.item, "base");
        AUTO_FREE char *value = get_path(base, forward ? "after" : "before");
        /* A plan of format 1 has no bases. */
        if (status == 0 && state.layer && (base || json_get(plan, "forget")))
            git_state_set_base(&state, move.repo, move.ref, base ? value : move.values[0]);
    }
    state.is_due = true;
    return state.layer ? git_state_write(&state, box, err) : 0;
}

int review_commits_finish(const struct workspace *workspace, struct box *box, const cJSON *plan,
                          struct error *err)
{
    if (review_submodules_register(workspace, plan, true, err) < 0)
        return -1;
    return plan ? move_all(workspace, box, plan, true, err) : 0;
}

/* An apply of format 1 took the refs and the index out of the box. Newer ones must not give way. */
static int give_back(struct box *box, const cJSON *plan, struct error *err)
{
    static const struct box_step step = {"sync", "take the commits back", NULL};
    AUTO_BOX_REPOS repos = box_repos_find(box_workspace(box));
    AUTO_FREE char *volume = get_path(plan, "volume");
    AUTO_VIEW now = {0};
    AUTO_VIEW then = {0};
    AUTO_STRV paths = {0};
    AUTO_ERROR gone = {0};
    if (box_view_open(box, BOX_PRESENT, volume, &now, err) < 0)
        return -1;
    for (size_t i = 0; i < repos.count; i++)
        if (git_layer_list_written(&now, &repos.items[i], &paths))
            return 0;
    if (box_view_open(box, (int)json_get_int(plan, "snapshot", BOX_BASE), volume, &then, &gone) <
        0) {
        remark("warning: the commits cannot go back into the box: %s", gone.message);
        return 0;
    }
    for (size_t i = 0; i < repos.count; i++)
        git_layer_list_written(&then, &repos.items[i], &paths);
    if (box_set_git_state(box, "", err) < 0)
        return -1;
    return box_rewrite_paths(box, volume, &then, &paths, &step, err);
}

int review_commits_undo(const struct workspace *workspace, struct box *box, const cJSON *plan,
                        struct error *err)
{
    if (!plan)
        return 0;
    if (move_all(workspace, box, plan, false, err) < 0 ||
        review_submodules_register(workspace, plan, false, err) < 0)
        return -1;
    return box && json_get(plan, "forget") ? give_back(box, plan, err) : 0;
}

int review_commits_check_locks(const struct workspace *workspace, const cJSON *plan,
                               struct error *err)
{
    AUTO_BOX_REPOS repos = box_repos_find(workspace);
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(plan, "moves")) {
        AUTO_MOVE move = read_move(&repos, item);
        if (move.repo &&
            (box_repo_check_lock(move.repo->common_dir, move.ref, err) < 0 ||
             (move.trees[0] && (box_repo_check_lock(move.repo->git_dir, "index", err) < 0 ||
                                box_repo_check_lock(move.repo->git_dir, "HEAD", err) < 0))))
            return -1;
    }
    return 0;
}

int review_commits_check_undo(const struct workspace *workspace, const cJSON *plan,
                              struct error *err)
{
    AUTO_BOX_REPOS repos = box_repos_find(workspace);
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(plan, "moves")) {
        AUTO_MOVE move = read_move(&repos, item);
        if (!move.repo || !move.trees[0])
            continue;
        if (host_git_refs(move.repo, &move.refs, err) < 0)
            return -1;
        if (is_at(&move, move.ref, move.values[0]) || is_at(&move, move.aside, move.trees[1]))
            continue;
        const char *name = review_judge_short_name(move.ref);
        if (!is_at(&move, move.ref, move.values[1])) {
            error_set(err, "%s has moved on since that apply; nothing was undone", name);
            return error_hint(
                err,
                "'git revert %.7s..%.7s' takes its commits back, and 'cordon apply --undo .' "
                "at the top of the workspace its files alone",
                move.values[0], move.trees[1]);
        }
        if (!streq(move.ref, "HEAD") && !streq(move.ref, git_refs_current(&move.refs))) {
            error_set(err, "that apply went onto %s; nothing was undone", name);
            return error_hint(err, "switch to that branch first");
        }
    }
    return review_commits_check_locks(workspace, plan, err);
}
