/* review_commits_prepare(). docs/format.md describes the plan. */
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/git/diff.h"
#include "host/box/changed.h"
#include "host/box/history.h"
#include "review/commits/import.h"
#include "review/commits/judge.h"
#include "review/commits/submodules.h"

static cJSON *add_move(cJSON *plan, const struct review_repo *repo, const char *ref,
                       const char *old, const char *new)
{
    cJSON *move = json_add(cJSON_GetObjectItem(plan, "moves"), NULL, cJSON_CreateObject());
    json_add_path(move, "repository", repo->host->folder);
    json_add_path(move, "ref", ref);
    json_add_path(move, "old", *old ? old : NULL);
    json_add_path(move, "new", *new ? new : NULL);
    return move;
}

/* With its own value as the base, the box's ref has nothing more for the host, and follows it. */
static void mark_taken(cJSON *move, const struct review_repo *repo, const char *ref)
{
    cJSON *base = json_add(move, "base", cJSON_CreateObject());
    json_add_path(base, "before", git_refs_get(&repo->bases, ref));
    json_add_path(base, "after", git_refs_get(&repo->box_refs, ref));
}

static void set_aside(cJSON *plan, const struct review_repo *repo, const struct review_ref *ref,
                      const char *aside)
{
    AUTO_BUF command = {0};
    bool is_tag = text_after(ref->name, "refs/tags/"),
         is_notes = text_after(ref->name, "refs/notes/");
    buf_printf(&command, "to have the box's, run: git %s",
               is_tag     ? "tag -f -- "
               : is_notes ? "notes --ref "
                          : "");
    if (is_tag || is_notes)
        text_add_shell_word(&command, review_judge_short_name(ref->name));
    buf_add_str(&command, is_tag ? " " : is_notes ? " merge " : "merge ");
    text_add_shell_word(&command, aside);
    const char *hint = ref->hint ? ref->hint : command.data;
    if (*git_refs_get(&repo->host_refs, aside)) {
        remark("the commits of %s are still in %s, since %s\nhint: %s",
               review_judge_short_name(ref->name), aside + strlen("refs/"), ref->reason, hint);
        return;
    }
    cJSON *move = add_move(plan, repo, aside, "", ref->new);
    json_add_int(move, "commits", (int64_t)ref->commits.len);
    json_add_string(move, "reason", ref->reason);
    json_add_string(move, "hint", hint);
}

/* Where the commits hold what the user had staged, `*from` becomes a tree that has that as well, so
 * that an undo leaves it staged. */
static int keep_staged(const struct review_commits *commits, const struct box_repo *host,
                       const char *new, char **from, struct error *err)
{
    AUTO_BUF staged = {0};
    AUTO_BUF committed = {0};
    AUTO_BUF entries = {0};
    AUTO_TABLE paths = {0};
    struct git_diff_row row;
    if (host_git(
            host,
            GIT_ARGS("diff-index", "--cached", "--raw", "-z", "--no-renames", "--no-abbrev", *from),
            NULL, &staged, err) < 0 ||
        (staged.len && review_judge_diff(host, *from, new, &committed, err) < 0))
        return -1;
    for (size_t at = 0; git_diff_next(&staged, &at, &row);)
        table_put(&paths, row.path, NULL);
    for (size_t at = 0; git_diff_next(&committed, &at, &row);) {
        if (!table_has(&paths, row.path))
            continue;
        buf_printf(&entries, "%s %s\t%s", row.new_mode, *row.new_id ? row.new_id : row.old_id,
                   row.path);
        buf_add_char(&entries, '\0');
    }
    if (!entries.len)
        return 0;
    AUTO_STRV variables = {0};
    strv_printf(&variables, "GIT_INDEX_FILE=%s/index", review_git_folder(commits->git));
    struct box_repo apart = *host;
    apart.variables = variables;
    if (host_git(&apart, GIT_ARGS("read-tree", *from), NULL, NULL, err) < 0 ||
        host_git(&apart, GIT_ARGS("update-index", "-z", "--index-info"), &entries, NULL, err) < 0)
        return -1;
    free(*from);
    *from = host_git_line(&apart, GIT_ARGS("write-tree"), NULL, err);
    return *from ? 0 : -1;
}

/* The host's index must be able to go along, as in a pull. */
static int plan_index(const struct review_commits *commits, const struct review_repo *repo,
                      struct review_ref *ref, char **from, struct error *err)
{
    const struct box_repo *host = repo->host;
    *from = *ref->old
                ? xstrdup(ref->old)
                : host_git_line(host, GIT_ARGS("hash-object", "-t", "tree", "--stdin"), NULL, err);
    if (!*from || box_repo_check_lock(host->git_dir, "index", err) < 0)
        return -1;
    if (host_git_agrees(host, GIT_ARGS("read-tree", "-n", "-m", "-i", *from, ref->new)))
        return keep_staged(commits, host, ref->new, from, err);
    ref->reason = xstrdup("the host has other changes staged in their files");
    ref->hint = xstrdup("unstage those with 'git restore --staged', and apply again");
    return 0;
}

/* The box's current branch, if the host will have it at the same commit; else NULL. */
static const char *arriving_branch(const struct review_repo *repo)
{
    const char *branch = git_refs_current(&repo->box_refs);
    bool arrives = streq(git_refs_get(&repo->host_refs, branch), git_refs_commit(&repo->box_refs));
    for (size_t i = 0; i < repo->count; i++)
        arrives = arrives || (streq(repo->refs[i].name, branch) && !repo->refs[i].reason);
    return arrives && text_after(branch, "refs/heads/") ? branch : NULL;
}

/* The box will follow the host again, and its ref with it. */
static int keep_snapshot(struct box *box, const struct review_ref *ref, struct error *err)
{
    AUTO_FREE char *name = xasprintf(BOX_UNAPPLIED_PREFIX "%.7s", ref->new);
    int id = 0;
    if (box_find_snapshot(box, name, &id, NULL) < 0 && box_snapshot(box, name, &id, err) < 0)
        return -1;
    remark("the snapshot '%s' keeps the box's commits on %s", name,
           review_judge_short_name(ref->name));
    return 0;
}

static int plan_ref(cJSON *plan, const struct review_commits *commits,
                    const struct review_repo *repo, struct review_ref *ref, struct git_refs *copies,
                    struct error *err)
{
    const char *name = review_judge_short_name(ref->name);
    bool is_head = streq(name, "HEAD");
    AUTO_FREE char *from = NULL;
    if (is_head && !ref->is_current && !ref->commits.len)
        return 0;
    if (ref->is_unreadable || (!*ref->new && ref->reason)) {
        if (ref->hint)
            remark("the box deleted %s, but %s\nhint: %s", name, ref->reason, ref->hint);
        mark_taken(add_move(plan, repo, ref->name, "", ""), repo, ref->name);
        return ref->is_unreadable && *ref->new ? keep_snapshot(commits->box, ref, err) : 0;
    }
    if (!ref->reason && ref->is_current && plan_index(commits, repo, ref, &from, err) < 0)
        return -1;
    AUTO_FREE char *aside = *ref->new ? review_judge_aside_name(repo, ref) : NULL;
    if (ref->reason) {
        set_aside(plan, repo, ref, aside);
        return 0;
    }
    if (copies && *ref->new &&review_import_sign(repo, ref->new, copies, err) < 0)
        return error_hint(err, "nothing was written; check user.signingKey and gpg.format");
    const char *new = copies && * ref->new ? git_refs_get(copies, ref->new) : ref->new;
    const char *branch = is_head ? arriving_branch(repo) : NULL;
    cJSON *move = add_move(plan, repo, ref->name, git_refs_get(&repo->host_refs, ref->name),
                           branch ? branch : new);
    mark_taken(move, repo, ref->name);
    json_add_path(move, "aside", aside);
    json_add_string(move, "index_from", from);
    json_add_string(move, "index_to", new);
    json_add_int(move, "commits", (int64_t)ref->commits.len);
    json_add_int(move, "dropped", (int64_t)ref->dropped);
    if (text_after(ref->name, "refs/tags/") &&
        review_import_wants_signing(repo->host, "tag.gpgsign")) {
        AUTO_BUF word = {0};
        text_add_shell_word(&word, name);
        remark("apply does not sign the tag %s\nhint: to sign it, run: git tag -fs %s %.12s^{}",
               name, word.data, new);
    }
    if (aside && *git_refs_get(&repo->host_refs, aside))
        add_move(plan, repo, aside, ref->new, "");
    return 0;
}

static void name_unstaged(const struct strv *paths, const char *what, const char *command)
{
    AUTO_FREE char *names = box_changed_names(paths);
    if (paths->len)
        remark("the box %s %s, but apply leaves your index alone\nhint: '%s' does the same here",
               what, names, command);
}

static void name_what_stays(const struct review_repo *repo)
{
    if (!repo->keeps_files) {
        name_unstaged(&repo->staged, "staged", "git add");
        name_unstaged(&repo->untracked, "stopped tracking", "git rm --cached");
    }
    if (repo->leftovers.len)
        remark("the box keeps other work in git, which 'cordon status' lists");
    const char *branch = text_after(git_refs_current(&repo->box_refs), "refs/heads/");
    AUTO_BUF command = {0};
    buf_add_str(&command, branch ? "git switch " : "git switch --detach ");
    text_add_shell_word(&command, branch ? branch : git_refs_commit(&repo->box_refs));
    if (repo->is_elsewhere)
        remark("the box is on %s, so the host's files were left alone\nhint: '%s' goes there",
               branch ? branch : "a detached HEAD", command.data);
    if (repo->uncommitted.len)
        remark("the box keeps its uncommitted work in %zu file%s\nhint: apply again once the host "
               "has the box's HEAD, or 'cordon apply .' writes all its files here",
               repo->uncommitted.len, text_plural(repo->uncommitted.len));
    if (repo->stashes.len)
        remark("the box keeps its %zu stash%s\nhint: run 'cordon run -- git stash pop', and apply "
               "again",
               repo->stashes.len, repo->stashes.len == 1 ? "" : "es");
    if (repo->worktrees.len)
        remark("the box keeps its %zu other worktree%s\nhint: commit there, and apply again",
               repo->worktrees.len, text_plural(repo->worktrees.len));
}

static int plan_repo(cJSON *plan, const struct review_commits *commits, struct review_repo *repo,
                     bool sign, struct error *err)
{
    AUTO_GIT_REFS copies = {0};
    if (repo->tips.len &&
        review_import_objects(commits, repo->host, &repo->pack, &repo->tips, &repo->known, err) < 0)
        return error_wrap(err, "cannot take over the box's commits");
    sign = repo->tips.len && (sign || review_import_wants_signing(repo->host, "commit.gpgsign"));
    for (size_t i = 0; i < repo->count; i++)
        if (plan_ref(plan, commits, repo, &repo->refs[i], sign ? &copies : NULL, err) < 0)
            return -1;
    name_what_stays(repo);
    return 0;
}

static size_t count_commits(const struct review_commits *commits)
{
    AUTO_TABLE seen = {0};
    FOR_EACH(repo, commits->repos, commits->count)
        for (size_t i = 0; i < repo->count; i++)
            for (size_t j = 0; j < repo->refs[i].commits.len; j++)
                table_put(&seen, repo->refs[i].commits.items[j], NULL);
    return seen.len;
}

int review_commits_prepare(struct review_commits *commits, bool sign, bool dry_run, cJSON **plan,
                           struct error *err)
{
    *plan = NULL;
    if (!commits)
        return 0;
    size_t count = count_commits(commits);
    bool names_paths = commits->request->paths.len, writes = false;
    if (count && names_paths)
        remark("the box keeps its %zu commit%s until an apply that names no path", count,
               text_plural(count));
    else if (count && dry_run)
        remark("%zu commit%s would be taken over", count, text_plural(count));
    if (dry_run)
        return 0;
    AUTO_JSON *made = cJSON_CreateObject();
    cJSON *moves = json_add(made, "moves", cJSON_CreateArray());
    for (size_t i = 0; !names_paths && i < commits->count; i++)
        if (plan_repo(made, commits, &commits->repos[i], sign, err) < 0)
            return -1;
    if (review_commits_check_locks(box_workspace(commits->box), made, err) < 0 ||
        review_submodules_import(commits, made, err) < 0)
        return -1;
    /* Even an empty plan has a box that is behind look at its files again. */
    for (size_t i = 0; i < commits->review->count; i++)
        writes = writes || commits->review->changes[i].selected;
    if (moves->child || json_get(made, "submodules") || (writes && commits->state.behind->child))
        *plan = TAKE(made);
    return 0;
}
