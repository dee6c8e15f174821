#include "review/transfer/bundle.h"

#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/sandbox/git_step.h"
#include "host/sandbox/git_sync.h"
#include "review/commits/import.h"
#include "review/commits/judge.h"
#include "review/transfer/hidden.h"

static int pack(const struct review_commits *commits, const char *base, const struct buf *refs,
                struct buf *tips, struct buf *bundle, struct error *err)
{
    AUTO_BUF objects = {0};
    if (*base)
        buf_printf(tips, "^%s\n", base);
    int status = review_import_pack(commits, "", tips, &objects, err);
    if (status != 0)
        return status < 0 ? -1 : error_set(err, "git cannot pack the box's commits");
    if (!objects.len)
        return 0;
    bool is_sha1 = strcspn(refs->data, " ") == 40;
    buf_add_str(bundle, is_sha1 ? "# v2 git bundle\n" : "# v3 git bundle\n@object-format=sha256\n");
    if (*base)
        buf_printf(bundle, "-%s\n", base);
    buf_printf(bundle, "%s\n", refs->data);
    buf_add(bundle, objects.data, objects.len);
    return 0;
}

static int check_hidden(const struct review_repo *repo, const struct review_ref *ref,
                        const struct table *hidden, struct error *err)
{
    AUTO_STRV paths = {0};
    if (review_judge_list_paths(repo, ref, &paths, err) < 0)
        return -1;
    FOR_EACH(path, paths.items, paths.len) {
        if (!transfer_is_hidden(hidden, *path))
            continue;
        error_set(err, "a commit on %s holds %s, which is hidden from the jail",
                  review_judge_short_name(ref->name), *path);
        return error_hint(err, "take it out of the commits, in 'cordon shell'");
    }
    return 0;
}

int transfer_make_bundle(const struct review_commits *commits, const struct table *hidden,
                         cJSON *manifest, struct buf *bundle, struct error *err)
{
    const struct review_repo *repo = commits->count ? commits->repos : NULL;
    if (commits->obstacle.message)
        return error_set(err, "%s", commits->obstacle.message);
    AUTO_GIT_REFS host = {0};
    if (repo && host_git_refs(repo->host, &host, err) < 0)
        return -1;
    /* A box that could not follow the host is still on an earlier commit. */
    const char *base = repo ? git_state_commit(&commits->state, repo->host) : NULL;
    base = base ?: git_refs_commit(&host);
    json_add_string(manifest, "base_commit", *base ? base : NULL);
    cJSON *list = json_add_array(manifest, "refs");
    for (size_t i = 1; repo && i < commits->count; i++)
        if (repo[i].count)
            remark("the commits in the submodule %s stay behind; its files travel",
                   repo[i].host->folder);
    if (!repo || !repo->count)
        return 0;
    if (repo->is_elsewhere)
        json_add_path(manifest, "head", git_refs_current(&repo->box_refs));
    AUTO_BUF refs = {0};
    AUTO_BUF tips = {0};
    FOR_EACH(ref, repo->refs, repo->count) {
        if (!*ref->new || ref->is_unreadable || text_after(ref->name, "refs/notes/"))
            continue;
        if (check_hidden(repo, ref, hidden, err) < 0)
            return -1;
        cJSON *item = json_add_object(list, NULL);
        json_add_path(item, "name", ref->name);
        json_add_string(item, "old", *ref->old ? ref->old : NULL);
        json_add_string(item, "new", ref->new);
        json_add_bool(item, "current", ref->is_current);
        buf_printf(&refs, "%s %s\n", ref->new, ref->name);
        buf_printf(&tips, "%s\n", ref->new);
    }
    return refs.len ? pack(commits, base, &refs, &tips, bundle, err) : 0;
}

int transfer_check_base(const struct workspace *workspace, const cJSON *manifest, struct error *err)
{
    const char *base = json_get_string(manifest, "base_commit");
    AUTO_BOX_REPOS repos = box_repos_find(workspace);
    if (repos.count ? !base || host_git_agrees(repos.items, GIT_ARGS("cat-file", "commit", base))
                    : !base && !json_first(manifest, "refs"))
        return 0;
    error_set(err, "it builds on the commit %s, which %s does not have", base ?: "(none)",
              workspace->root);
    return error_hint(err, "import it in a clone of the same repository, after 'git fetch'");
}

struct arrival {
    struct git_step step;
    struct git_refs host;
    const char *base, *aside;
    char *head; /* the ref that the box is to check out */
};

static void free_arrival(struct arrival *arrival)
{
    git_step_free(&arrival->step);
    git_refs_free(&arrival->host);
    free(arrival->head);
}

/* Each of these returns as git_step_run() does. */
static int set_ref(struct arrival *arrival, const char *name, const char *id)
{
    return git_step_run(&arrival->step, GIT_ARGS("git", "update-ref", "--no-deref", name, id), NULL,
                        NULL);
}

/* A ref of the host's moves only from where the exporter's was. */
static int take_other(struct arrival *arrival, const cJSON *ref)
{
    AUTO_FREE char *name = text_unescape_path(json_get_string(ref, "name"));
    const char *own = git_refs_get(&arrival->host, name), *id = json_get_string(ref, "new");
    bool is_head = streq(name, arrival->head);
    if (streq(name, "HEAD") || !*own || streq(own, id) ||
        (json_is(ref, "old", own) && !streq(name, git_refs_current(&arrival->host))))
        return set_ref(arrival, name, id);
    AUTO_FREE char *other = xasprintf("%s-%s", arrival->aside, strchr(name + 5, '/') + 1);
    remark("your %s is not where the exporter's was, so the box has %s instead", name, other);
    if (is_head) {
        free(arrival->head);
        arrival->head = xstrdup(other);
    }
    return set_ref(arrival, other, id);
}

static int take_current(struct arrival *arrival, const cJSON *ref)
{
    const char *name = git_refs_current(&arrival->host), *host = git_refs_commit(&arrival->host);
    const char *id = json_get_string(ref, "new");
    AUTO_FREE char *fork = NULL;
    AUTO_FREE char *target = NULL;
    int status = git_step_join(&arrival->step, arrival->base, id, host, name, true, &fork, &target);
    if (status <= 0)
        return status ?: set_ref(arrival, name, target);
    remark("the commits do not go on top of yours, since %s; the box has them as %s",
           arrival->step.failure, arrival->aside);
    return set_ref(arrival, arrival->aside, id);
}

static int take_refs(struct arrival *arrival, const cJSON *manifest, const struct buf *bundle)
{
    struct git_step *step = &arrival->step;
    char *objects = bundle->len ? strstr(bundle->data, "\n\nPACK") : NULL;
    if (bundle->len && !objects)
        return error_set(step->err, "its commits are no git bundle");
    const struct buf pack = {objects ? objects + 2 : NULL,
                             objects ? bundle->len - (size_t)(objects + 2 - bundle->data) : 0};
    int status = git_step_refs(step, &arrival->host);
    if (status == 0 && objects)
        status =
            git_step_run(step, GIT_ARGS("git", "index-pack", "--strict", "--stdin"), &pack, NULL);
    /* Whether the current branch is rebased or merged depends on the others. */
    for (int current = 0; current < 2; current++)
        for (const cJSON *ref = json_first(manifest, "refs"); ref && status == 0; ref = ref->next)
            if (json_get_bool(ref, "current", false) == current)
                status = (current ? take_current : take_other)(arrival, ref);
    if (status == 0 && *arrival->head && !streq(arrival->head, "HEAD"))
        status =
            git_step_run(step, GIT_ARGS("git", "symbolic-ref", "HEAD", arrival->head), NULL, NULL);
    return status
               ?: git_step_run(step, GIT_ARGS("git", "read-tree", "--reset", "-i", "HEAD"), NULL,
                               NULL);
}

int transfer_take_bundle(struct box *box, const struct policy *policy, const cJSON *manifest,
                         const struct buf *bundle, const char *aside, struct error *err)
{
    if (!json_first(manifest, "refs"))
        return git_sync(box, policy, GIT_SYNC_FOLLOW, err);
    const struct policy offline = git_sync_policy(policy);
    const struct sandbox_options options = {.policy = &offline, .step = GIT_STEP};
    AUTO_BOX_REPOS repos = box_repos_find(box_workspace(box));
    AUTO_SANDBOX *sandbox = NULL;
    CLEANUP(free_arrival)
    struct arrival arrival = {.base = json_get_string(manifest, "base_commit") ?: "",
                              .aside = aside,
                              .head = text_unescape_path(json_get_string(manifest, "head") ?: "")};
    if (sandbox_open(box, &options, &sandbox, err) < 0 ||
        git_step_open(sandbox, box, repos.items, &arrival.step, err) < 0)
        return -1;
    int status = take_refs(&arrival, manifest, bundle);
    if (status > 0)
        return error_set(err, "its commits are damaged: %s", arrival.step.failure);
    return status < 0 ? -1 : sandbox_close(sandbox, err);
}
