#include "host/sandbox/git_sync.h"

#include "common/base/interrupt.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/git/id.h"
#include "host/sandbox/git_step.h"

#define HOST_BRANCHES "refs/host/"

/* One repository on its way. */
struct sync {
    struct git_step step;
    const struct git_state *then;
    struct git_state *next;
    enum git_sync_mode mode;
    struct git_refs box;
    struct git_refs base;
    struct git_refs seen; /* the host's, then and now */
    struct git_refs host;
    char *shown;           /* the host's commit whose files the box sees */
    const char *operation; /* see git_state_operation() */
    struct strv worktrees; /* the HEAD files of those that the box has made */
    bool has_own;          /* git in the box is left with something that the host's lacks */
};

static void free_sync(struct sync *sync)
{
    git_step_free(&sync->step);
    git_refs_free(&sync->box);
    git_refs_free(&sync->base);
    git_refs_free(&sync->seen);
    git_refs_free(&sync->host);
    free(sync->shown);
    strv_free(&sync->worktrees);
}

static bool same(const struct git_refs *a, const struct git_refs *b, const char *ref)
{
    return streq(git_refs_get(a, ref), git_refs_get(b, ref));
}

static const char *owns(const struct sync *sync, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    return box_view_find(&sync->step.git, path) ? "yes" : "";
}

/* In format 1 the host's refs showed through, and only its commit was noted. */
static int recall(struct sync *sync)
{
    const struct box_repo *repo = sync->step.repo;
    AUTO_FREE char *ref = NULL;
    AUTO_FREE char *commit = NULL;
    AUTO_BUF shown = {0};
    git_state_recall(sync->then->box, repo, &ref, &commit);
    const char *owns_ref = owns(sync, streq(ref, "HEAD") ? repo->git_path : repo->common_path, ref);
    int status =
        *commit ? git_step_run(&sync->step,
                               GIT_ARGS("restore", ref, commit, owns(sync, repo->git_path, "HEAD"),
                                        owns_ref, owns(sync, repo->git_path, "index")),
                               NULL, &shown)
                : 0;
    if (status < 0 || (status = git_step_refs(&sync->step, &sync->box)) != 0)
        return status;
    git_layer_refs(sync->then->box, sync->next->seen, repo, &sync->base);
    AUTO_STRV names = {0};
    git_refs_differing(&sync->box, &sync->host, &names);
    for (size_t i = 0; i < names.len; i++)
        git_refs_set(&sync->base, names.items[i], GIT_BASE_UNKNOWN);
    size_t len = strcspn(buf_str(&shown), "\n");
    if (git_is_object_id(buf_str(&shown), len)) {
        sync->shown = xstrndup(buf_str(&shown), len);
        git_refs_set(&sync->base, "HEAD", streq(ref, "HEAD") ? commit : ref);
        if (streq(sync->shown, commit))
            git_refs_set(&sync->base, ref, commit);
    }
    return 0;
}

/* Returns 1 if git in the jail cannot read the repository. */
static int look(struct sync *sync)
{
    const struct box_repo *repo = sync->step.repo;
    sync->operation = git_state_operation(&sync->step.git, repo);
    git_state_list_worktrees(&sync->step.git, repo, "HEAD", &sync->worktrees);
    int status = 0;
    if (sync->then->layer && git_state_bases(sync->then, repo, &sync->base)) {
        git_layer_refs(sync->then->box, sync->then->seen, repo, &sync->seen);
        const char *commit = git_state_commit(sync->then, repo);
        sync->shown = xstrdup(commit ? commit : git_refs_commit(&sync->seen));
        status = git_step_refs(&sync->step, &sync->box);
    } else {
        status = recall(sync);
    }
    if (!sync->shown)
        sync->shown = xstrdup(git_refs_commit(&sync->host));
    /* The host may have pruned that commit since. */
    const char *box = git_refs_commit(&sync->box);
    if (status == 0 && *sync->shown && !streq(sync->shown, box) &&
        !streq(sync->shown, git_refs_commit(&sync->host)) &&
        (status = git_step_run(&sync->step, GIT_ARGS("git", "cat-file", "-e", sync->shown), NULL,
                               NULL)) > 0) {
        free(sync->shown);
        sync->shown = xstrdup(box);
        return 0;
    }
    return status;
}

static bool has_moved(const struct sync *sync, const char *ref)
{
    return !same(&sync->box, &sync->base, ref) && !same(&sync->box, &sync->host, ref);
}

/* A box that has not chosen a branch, or committed, goes along when the host switches. */
static bool is_on_host_branch(const struct sync *sync)
{
    const char *ours = git_refs_current(&sync->box), *theirs = git_refs_current(&sync->host);
    return streq(ours, theirs) ||
           (same(&sync->box, &sync->base, "HEAD") && !has_moved(sync, ours) &&
            (streq(theirs, "HEAD") || !has_moved(sync, theirs)));
}

/* Moves HEAD, the index and the files to the host's commit, or to one that builds on it. */
static int advance(struct sync *sync)
{
    const char *ref = git_refs_current(&sync->host), *host = git_refs_commit(&sync->host);
    const char *box = git_refs_commit(&sync->box);
    AUTO_FREE char *fork = xstrdup(box);
    AUTO_FREE char *target = xstrdup(host);
    int status = 0;
    if (has_moved(sync, git_refs_current(&sync->box))) {
        const char *base = git_refs_get(&sync->base, ref);
        /* The commit is where it was, but a file may have changed in the middle of a command. */
        if (streq(base, host) && streq(sync->shown, host))
            return git_step_merge_files(&sync->step, host, host, host, host);
        status = git_step_join(&sync->step, base, box, host, ref, sync->mode == GIT_SYNC_PULL,
                               &fork, &target);
    }
    bool was_in_step = streq(box, fork) && streq(box, git_refs_commit(&sync->seen));
    const char *old = was_in_step ? sync->then->seen : NULL;
    if (status == 0)
        status = git_step_merge_files(&sync->step, sync->shown, fork, box, host);
    if (status == 0)
        status = git_step_merge_index(&sync->step, fork, old, sync->next->seen, &sync->has_own);
    if (status == 0 && (!streq(target, box) || !streq(ref, git_refs_current(&sync->box))))
        status = git_step_run(&sync->step, GIT_ARGS("set_head", ref, target), NULL, NULL);
    if (status != 0)
        return status;
    git_refs_set(&sync->box, "HEAD", ref);
    git_refs_set(&sync->box, ref, target);
    git_refs_set(&sync->base, "HEAD", ref);
    git_refs_set(&sync->base, ref, host);
    free(sync->shown);
    sync->shown = xstrdup(host);
    return 0;
}

/* The host has moved a branch that only the box has checked out. */
static int advance_elsewhere(struct sync *sync)
{
    const char *ref = git_refs_current(&sync->box), *host = git_refs_get(&sync->host, ref);
    if (streq(ref, "HEAD") || !*host || has_moved(sync, ref) || same(&sync->box, &sync->host, ref))
        return 0;
    int status = git_step_run(
        &sync->step, GIT_ARGS("advance", ref, git_refs_commit(&sync->box), host), NULL, NULL);
    if (status == 0)
        git_refs_set(&sync->box, ref, host);
    return status;
}

static int attempt(struct sync *sync, int (*move)(struct sync *sync))
{
    int start = git_step_begin(&sync->step);
    int status = start < 0 ? -1 : move(sync);
    return status > 0 && git_step_go_back(&sync->step, start) < 0 ? -1 : status;
}

static void tell(const struct sync *sync, const char *what)
{
    const char *folder = sync->step.repo->folder;
    if (sync->mode == GIT_SYNC_FOLLOW &&
        !streq(git_refs_commit(&sync->host), git_refs_commit(&sync->seen)))
        remark("the host's repository%s%s has moved on, but %s, so in the box HEAD stays at %.12s",
               *folder ? " in " : "", folder, what, git_refs_commit(&sync->box));
}

static int stay(struct sync *sync, bool was_wanted)
{
    const char *host = git_refs_commit(&sync->host);
    bool has_commits = has_moved(sync, git_refs_current(&sync->box));
    sync->has_own = true;
    if (streq(sync->shown, host))
        return 0;
    if (was_wanted && !has_commits) {
        AUTO_FREE char *why =
            sync->operation ? xasprintf("git in the box is in the middle of a %s", sync->operation)
                            : xstrdup_or_null(sync->step.failure);
        tell(sync, why ? why : "git cannot follow it");
        sync->next->is_due = true;
    } else if (was_wanted) {
        tell(sync, "the box has commits of its own, which apply will put on top");
    }
    int status = git_step_hold(&sync->step, sync->shown, host);
    if (status > 0) {
        remark("warning: the host's new commits show as changes in the box, since %s",
               sync->step.failure);
        sync->next->is_due = true;
    }
    return status < 0 ? -1 : 0;
}

static int move_head(struct sync *sync)
{
    bool is_wanted = is_on_host_branch(sync);
    int status = is_wanted && !sync->operation ? attempt(sync, advance) : 1;
    /* With the box's commit pruned by the host, there is nothing left to stay on. */
    if (status > 0 && is_wanted && !has_moved(sync, git_refs_current(&sync->box)) &&
        !sync->operation && git_step_is_lost(&sync->step, git_refs_commit(&sync->box))) {
        git_refs_set(&sync->box, git_refs_current(&sync->box), git_refs_commit(&sync->host));
        git_refs_set(&sync->base, git_refs_current(&sync->box), git_refs_commit(&sync->host));
        return 0;
    }
    if (status <= 0)
        return status;
    if (stay(sync, is_wanted) < 0)
        return -1;
    if (is_wanted || sync->operation)
        return 0;
    /* The box has chosen its place. It has not seen the commits of a detached HEAD of the host's.
     */
    const char *theirs = git_refs_current(&sync->host);
    git_refs_set(&sync->base, "HEAD", streq(theirs, "HEAD") ? GIT_BASE_UNKNOWN : theirs);
    return attempt(sync, advance_elsewhere) < 0 ? -1 : 0;
}

/* The stash is a reflog, and a branch that is checked out moves only with its files. */
static bool may_move(const struct sync *sync, const char *ref)
{
    AUTO_FREE char *head = xasprintf("ref: %s", ref);
    return !sync->operation && !has_moved(sync, ref) && !streq(ref, "refs/stash") &&
           !streq(ref, git_refs_current(&sync->box)) && !strv_contains(&sync->worktrees, head);
}

/* Where a branch cannot follow, host/NAME has the host's, to merge or rebase onto. */
static void choose_refs(const struct sync *sync, struct git_refs *wanted)
{
    AUTO_STRV names = {0};
    git_refs_differing(&sync->box, &sync->host, &names);
    for (size_t i = 0; i < names.len; i++) {
        const char *ref = names.items[i], *host = git_refs_get(&sync->host, ref);
        const char *branch = text_after(ref, "refs/heads/");
        AUTO_FREE char *beside = branch ? xasprintf(HOST_BRANCHES "%s", branch) : NULL;
        if (may_move(sync, ref) ||
            (text_after(ref, HOST_BRANCHES) && !table_has(&wanted->values, ref)))
            git_refs_set(wanted, ref, host);
        else if (beside && !same(&sync->base, &sync->host, ref))
            git_refs_set(wanted, beside, host);
    }
}

/* Like a fetch. */
static int move_refs(struct sync *sync)
{
    AUTO_GIT_REFS wanted = {0};
    AUTO_STRV moved = {0};
    AUTO_BUF deletions = {0};
    AUTO_BUF updates = {0};
    choose_refs(sync, &wanted);
    for (size_t i = 0; i < wanted.values.cap; i++) {
        const char *ref = wanted.values.slots[i].key, *id = wanted.values.slots[i].value;
        if (!ref || same(&sync->box, &wanted, ref))
            continue;
        strv_add(&moved, ref);
        if (*id)
            buf_printf(&updates, "update %s %s\n", ref, id);
        else
            buf_printf(&deletions, "delete %s\n", ref);
    }
    /* One transaction cannot both delete a ref and make one below it. */
    const struct buf *batches[] = {&deletions, &updates};
    int status = 0;
    for (size_t i = 0; status == 0 && i < ARRAY_LEN(batches); i++)
        if (batches[i]->len)
            status =
                git_step_run(&sync->step, GIT_ARGS("git", "update-ref", "--no-deref", "--stdin"),
                             batches[i], NULL);
    for (size_t i = 0; status == 0 && i < moved.len; i++)
        git_refs_set(&sync->box, moved.items[i], git_refs_get(&wanted, moved.items[i]));
    return status;
}

/* A ref on which the two sides differ keeps its base. */
static void record(struct sync *sync)
{
    const struct box_repo *repo = sync->step.repo;
    AUTO_STRV names = {0};
    git_refs_differing(&sync->box, &sync->host, &names);
    if (!same(&sync->box, &sync->host, "HEAD"))
        strv_add(&names, "HEAD");
    for (size_t i = 0; i < names.len; i++) {
        const char *ref = names.items[i];
        if (!same(&sync->base, &sync->host, ref))
            git_state_set_base(sync->next, repo, ref, git_refs_get(&sync->base, ref));
        sync->has_own = sync->has_own || !same(&sync->box, &sync->base, ref);
    }
    /* Only the box's own reflog leads to these. */
    AUTO_STRV left = {0};
    git_state_list_left(&sync->step.git, repo, &left);
    sync->has_own = sync->has_own || sync->worktrees.len || left.len;
}

/* Returns 1 if git in the box has something of its own. */
static int sync_repo(struct sync *sync)
{
    const struct box_repo *repo = sync->step.repo;
    const struct box_entry *folder = box_view_find(&sync->step.git, repo->git_path);
    if (!git_layer_refs(sync->then->box, sync->next->seen, repo, &sync->host) ||
        (folder && folder->covers))
        return folder != NULL;
    int status = look(sync);
    if (status > 0) {
        remark("the box cannot follow %s, since %s", repo->git_dir, sync->step.failure);
        sync->has_own = sync->next->is_due = true;
    } else if (status < 0 || move_head(sync) < 0 || (status = attempt(sync, move_refs)) < 0) {
        return -1;
    } else if (status > 0) {
        remark("the box's other branches stay behind the host's, since %s", sync->step.failure);
    }
    if (sync->has_own && !streq(sync->shown, git_refs_commit(&sync->host)))
        git_state_set_commit(sync->next, repo, sync->shown);
    record(sync);
    return sync->has_own;
}

static bool may_have(const struct box *box, const char *volume, const char *path)
{
    return box_is_busy(box) || box_has_path(box, volume, path);
}

/* Whether the box has anything that a move of the host's, to the layer `id`, could upset. */
static bool has_stake(const struct git_state *state, const struct box_view *git,
                      const struct box_repo *repo, const char *id)
{
    AUTO_STRV written = {0};
    git_layer_list_written(git, repo, &written);
    if (written.len || git_state_is_behind(state, repo))
        return true;
    if (!may_have(state->box, BOX_WORKSPACE, repo->folder) || !box_git_state(state->box))
        return false;
    AUTO_GIT_REFS seen = {0};
    AUTO_GIT_REFS host = {0};
    return !state->layer || (git_layer_refs(state->box, state->seen, repo, &seen) &&
                             git_layer_refs(state->box, id, repo, &host) &&
                             !streq(git_refs_commit(&seen), git_refs_commit(&host)));
}

/* A box that keeps no git of its own rests on the new layer. */
static int finish(struct git_state *next, struct box *fork, bool has_own, struct error *err)
{
    const char *volume = next->repos.items[0].volume;
    AUTO_VIEW view = {0};
    AUTO_STRV written = {0};
    if (has_own)
        return git_state_write(next, fork, err);
    if (box_view_open(fork, BOX_PRESENT, volume, &view, err) < 0)
        return -1;
    for (size_t i = 0; i < next->repos.count; i++)
        git_layer_list_written(&view, &next->repos.items[i], &written);
    if (written.len && box_rewrite_paths(fork, volume, NULL, &written, &GIT_STEP, err) < 0)
        return -1;
    AUTO_FREE char *id = xstrdup(next->seen);
    git_state_reset(next, id);
    return git_state_write(next, fork, err);
}

struct policy git_sync_policy(const struct policy *policy)
{
    struct policy quiet = *policy;
    quiet.allow = quiet.forward = quiet.publish = (struct strv){0};
    quiet.relay = quiet.guest = NULL;
    quiet.workspace_at = NULL;
    quiet.limits = (struct policy_limits){.best_effort = true};
    return quiet;
}

/* On a fork, so that a kill or a failure leaves the box as it was. */
static int sync_repos(struct box *box, const struct policy *policy, enum git_sync_mode mode,
                      const struct git_state *then, struct git_state *next, struct error *err)
{
    const struct policy quiet = git_sync_policy(policy);
    const struct sandbox_options options = {
        .policy = &quiet, .as_stored = true, .on_host = true, .step = GIT_STEP};
    AUTO_BOX *fork = NULL;
    AUTO_SANDBOX *sandbox = NULL;
    if (box_fork(box, box_head(box), NULL, &fork, err) < 0 || box_settle(fork, err) < 0 ||
        (!then->layer && git_state_write(next, fork, err) < 0) ||
        sandbox_open(fork, &options, &sandbox, err) < 0)
        return -1;
    int start = box_head(fork);
    bool has_own = false;
    for (size_t i = 0; i < then->repos.count; i++) {
        CLEANUP(free_sync) struct sync sync = {.then = then, .next = next, .mode = mode};
        int own = git_step_open(sandbox, fork, &then->repos.items[i], &sync.step, err) < 0
                      ? -1
                      : sync_repo(&sync);
        if (own < 0)
            return -1;
        has_own = has_own || own;
    }
    if (sandbox_close(sandbox, err) < 0 || finish(next, fork, has_own, err) < 0)
        return -1;
    return box_head(fork) == start ? git_state_write(next, box, err)
                                   : box_adopt(box, fork, &GIT_STEP, err);
}

static bool is_current(const struct git_state *state, enum git_sync_mode mode)
{
    AUTO_FREE char *id = git_layer_id(&state->repos);
    return !state->repos.count || (state->layer && streq(state->seen, id) && !state->is_due &&
                                   !(mode == GIT_SYNC_PULL && state->behind->child));
}

/* Makes the layer for the host as it is. Returns 1 if moving on to it takes git. */
static int prepare(struct box *box, const struct git_state *state, char **id, struct error *err)
{
    const struct box_repo *top = &state->repos.items[0];
    AUTO_VIEW git = {0};
    if (git_layer_make(box, &state->repos, id, err) < 0 ||
        (may_have(box, top->volume, top->common_path) &&
         box_view_open(box, BOX_PRESENT, top->volume, &git, err) < 0))
        return -1;
    for (size_t i = 0; i < state->repos.count; i++)
        if (has_stake(state, &git, &state->repos.items[i], *id))
            return 1;
    return 0;
}

bool git_sync_is_due(struct box *box, enum git_sync_mode mode)
{
    AUTO_GIT_STATE state = git_state_read(box);
    AUTO_FREE char *id = NULL;
    return !is_current(&state, mode) && prepare(box, &state, &id, NULL) != 0;
}

int git_sync(struct box *box, const struct policy *policy, enum git_sync_mode mode,
             struct error *err)
{
    /* A throwaway that needs no git is spared the copying. */
    if (!box_is_throwaway(box) && box_settle(box, err) < 0)
        return -1;
    AUTO_GIT_STATE then = git_state_read(box);
    if (is_current(&then, mode))
        return 0;
    AUTO_FREE char *id = NULL;
    int takes_git = prepare(box, &then, &id, err);
    if (takes_git < 0)
        return -1;
    AUTO_GIT_STATE next = git_state_read(box);
    git_state_reset(&next, id);
    if (!takes_git)
        return git_state_write(&next, box, err);
    if (then.layer) {
        free(next.layer);
        next.layer = xstrdup(then.layer);
    }
    AUTO_ERROR failure = {0};
    /* After Ctrl-C the box is only mounted to be wound up. */
    if (sync_repos(box, policy, mode, &then, &next, &failure) == 0 ||
        interrupt_seen(interrupt_fd()))
        return 0;
    error_wrap(&failure, "cannot bring the box in step with the host's repository");
    return error_move(err, &failure);
}
