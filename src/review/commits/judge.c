#include "review/commits/judge.h"

#include "common/base/clock.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/diff.h"
#include "review/changes/held.h"

#include <strings.h>
#include <unistd.h>

enum { MAX_TIPS = 1000 };

const char *review_judge_short_name(const char *name)
{
    const char *rest = text_after(name, "refs/heads/");
    rest = rest ? rest : text_after(name, "refs/tags/");
    return rest ? rest : name;
}

const char *review_judge_find_rival(const struct git_refs *refs, const char *name)
{
    for (size_t i = 0; i < refs->values.cap; i++) {
        const char *other = refs->values.slots[i].key;
        if (other && (path_below(name, other) || path_below(other, name)))
            return other;
    }
    return NULL;
}

int review_judge_diff(const struct box_repo *repo, const char *old, const char *new,
                      struct buf *rows, struct error *err)
{
    AUTO_FREE char *empty =
        *old ? NULL
             : host_git_line(repo, GIT_ARGS("hash-object", "-t", "tree", "--stdin"), NULL, err);
    if (!*old && !empty)
        return -1;
    return host_git(repo,
                    GIT_ARGS("diff-tree", "-r", "--raw", "-z", "--no-renames", "--no-abbrev",
                             *old ? old : empty, new),
                    NULL, rows, err);
}

bool review_judge_is_blob(const struct review_version *version, const char *id)
{
    if (!*id || !review_version_is_blob(version))
        return !*id && !review_version_is_blob(version);
    AUTO_FREE char *name = review_version_name(version, review_digest_hash_of(id), NULL);
    return name && streq(name, id);
}

/* A merge counts with what differs from all its parents. */
int review_judge_list_paths(const struct review_repo *repo, const struct review_ref *ref,
                            struct strv *paths, struct error *err)
{
    AUTO_BUF output = {0};
    AUTO_STRV names = {0};
    AUTO_TABLE seen = {0};
    if (ref->commits.len &&
        host_git(&repo->checked,
                 GIT_ARGS("log", "--format=", "--name-only", "-z", "-c", "--root", "--no-renames",
                          "--ignore-submodules=none", "--ignore-missing", ref->new, "--stdin"),
                 &repo->known, &output, err) < 0)
        return -1;
    strv_split(&names, output.data, output.len, '\0');
    AUTO_BUF rows = {0};
    struct git_diff_row row;
    if (ref->is_current && review_judge_diff(&repo->checked, ref->old, ref->new, &rows, err) < 0)
        return -1;
    for (size_t at = 0; git_diff_next(&rows, &at, &row);)
        strv_add(&names, row.path);
    for (size_t i = 0; i < names.len; i++) {
        if (!table_has(&seen, names.items[i]))
            strv_add(paths, names.items[i]);
        table_put(&seen, names.items[i], NULL);
    }
    return 0;
}

static bool is_ancestor(const struct review_repo *repo, const char *old, const char *new)
{
    return host_git_agrees(&repo->checked, GIT_ARGS("merge-base", "--is-ancestor", old, new));
}

/* Takes both strings over. */
static int refuse(struct review_ref *ref, char *reason, char *hint)
{
    ref->reason = reason;
    ref->hint = hint;
    return 0;
}

/* The last value is cordon's own, which switches hooks off; the one before it is the user's. */
static char *users_hooks_folder(const struct box_repo *repo)
{
    AUTO_BUF output = {0};
    AUTO_STRV values = {0};
    host_git(repo, GIT_ARGS("config", "-z", "--path", "--get-all", "core.hooksPath"), NULL, &output,
             NULL);
    strv_split(&values, output.data, output.len, '\0');
    AUTO_FREE char *tree = path_join(repo->workspace, repo->folder);
    AUTO_FREE char *folder =
        values.len > 1 ? path_absolute(tree, values.items[values.len - 2]) : NULL;
    return xstrdup_or_null(folder ? path_below(folder, repo->workspace) : NULL);
}

/* Even a file that a later commit removes again counts. */
static void check_held(const struct review_commits *commits, const struct box_repo *repo,
                       const struct strv *paths, struct review_ref *ref)
{
    AUTO_FREE char *hooks = users_hooks_folder(repo);
    for (size_t i = 0; !ref->reason && i < paths->len; i++) {
        AUTO_FREE char *path = path_join(repo->folder, paths->items[i]);
        const struct review_change *change = review_find(commits->review, path);
        /* A bare repository can be committed, and git finds it by its HEAD. */
        if ((change && change->held) || review_glob_covers(&commits->request->policy->held, path) ||
            (hooks && strncasecmp(path, hooks, strlen(hooks)) == 0) ||
            strcasecmp(path_name(path), "HEAD") == 0)
            refuse(ref, xasprintf("they touch the held file %s", paths->items[i]),
                   xstrdup("read 'cordon diff --held'; --held takes them in"));
    }
}

/* Adds the names of the clean filters that the host has and the jail lacks. */
static int list_missing_filters(const struct review_commits *commits, const struct box_repo *repo,
                                struct strv *names, struct error *err)
{
    AUTO_BUF host = {0};
    AUTO_BUF box = {0};
    AUTO_STRV keys = {0};
    const struct review_git_call call = {
        .args =
            GIT_ARGS("config", "--name-only", "--get-regexp", "^filter\\..*\\.(clean|process)$"),
        .folder = repo->folder,
        .output = &box,
        .may_fail = true,
        .has_user_settings = true,
    };
    if (host_git(repo, call.args, NULL, &host, NULL) < 0)
        return 0;
    if (review_git_run(commits->git, &call, err) < 0)
        return -1;
    strv_split(&keys, host.data, host.len, '\n');
    for (size_t i = 0; i < keys.len; i++) {
        const char *key = keys.items[i], *name = key + strlen("filter.");
        if (!strstr(buf_str(&box), key))
            strv_add_owned(names, xstrndup(name, (size_t)(strrchr(key, '.') - name)));
    }
    return 0;
}

static int check_filters(const struct review_commits *commits, const struct review_repo *repo,
                         const struct strv *paths, struct review_ref *ref, struct error *err)
{
    AUTO_STRV missing = {0};
    AUTO_BUF input = {0};
    AUTO_BUF output = {0};
    AUTO_STRV words = {0};
    if (list_missing_filters(commits, repo->host, &missing, err) < 0)
        return -1;
    for (size_t i = 0; missing.len && i < paths->len; i++)
        buf_add(&input, paths->items[i], strlen(paths->items[i]) + 1);
    if (input.len &&
        (host_git(&repo->checked, GIT_ARGS("read-tree", ref->new), NULL, NULL, err) < 0 ||
         host_git(&repo->checked, GIT_ARGS("check-attr", "--cached", "-z", "--stdin", "filter"),
                  &input, &output, err) < 0))
        return -1;
    strv_split(&words, output.data, output.len, '\0');
    for (size_t i = 0; i + 2 < words.len; i += 3)
        if (strv_contains(&missing, words.items[i + 2]))
            return refuse(ref,
                          xasprintf("they hold %s without your filter '%s', which the jail lacks",
                                    words.items[i], words.items[i + 2]),
                          xstrdup("commit the files on the host, where the filter runs"));
    return 0;
}

/* Whether the host's file was written again after the box's git had begun. */
static bool is_rewritten(const struct review_commits *commits, const struct stat *st)
{
    AUTO_FREE char *tree = git_layer_path(commits->box, commits->state.layer, "");
    struct stat layer;
    return stat(tree, &layer) < 0 || clock_ns_of(st->st_ctim) > clock_ns_of(layer.st_ctim);
}

/* Returns 1 if the box never wrote the file, and the commit has a version that was on the host only
 * in passing. `has_left` says that the host has left the line of commits that the box saw. */
static int is_swept(const struct review_commits *commits, const char *path,
                    const struct git_diff_row *row, bool has_left, struct error *err)
{
    const struct box_view *view = &commits->review->view;
    const struct box_entry *entry = box_view_find(view, path);
    struct review_version version;
    struct stat st;
    if (entry)
        return has_left && git_state_is_copy(view, entry);
    if (review_version_on_disk(commits->review->root, path, &version, &st, err) < 0)
        return -1;
    if (has_left && !*row->new_id && !st.st_mode)
        return 1;
    /* `git rm --cached` keeps the file. */
    return review_judge_is_blob(&version, row->old_id) &&
           (*row->new_id || is_rewritten(commits, &st));
}

/* The work tree shows what the host does in the middle of a command. After a `git switch` there,
 * a `git commit -a` in the box would revert one branch to the other. */
static int check_swept(const struct review_commits *commits, const struct review_repo *repo,
                       const struct strv *paths, struct review_ref *ref, struct error *err)
{
    const char *host = git_refs_commit(&repo->host_refs);
    const char *shown = git_state_commit(&commits->state, repo->host);
    bool has_left = shown && *shown && !is_ancestor(repo, shown, host);
    AUTO_TABLE touched = {0};
    AUTO_BUF rows = {0};
    struct git_diff_row row;
    for (size_t i = 0; i < paths->len; i++)
        table_put(&touched, paths->items[i], NULL);
    if (review_judge_diff(&repo->checked, shown ? shown : host, ref->new, &rows, err) < 0)
        return -1;
    for (size_t at = 0; git_diff_next(&rows, &at, &row);) {
        if (!table_has(&touched, row.path) || streq(row.old_id, row.new_id) ||
            streq(row.old_mode, "160000") || streq(row.new_mode, "160000"))
            continue;
        AUTO_FREE char *path = path_join(repo->host->folder, row.path);
        int swept = is_swept(commits, path, &row, has_left, err);
        if (swept < 0)
            return -1;
        if (swept)
            return refuse(ref, xasprintf("they change %s, which the box's files leave alone", path),
                          xstrdup("the host may have changed it while the box committed; take it "
                                  "out of the commit in the box, and apply again"));
    }
    return 0;
}

int review_judge_content(const struct review_commits *commits, const struct review_repo *repo,
                         struct review_ref *ref, struct error *err)
{
    AUTO_STRV paths = {0};
    if (review_judge_list_paths(repo, ref, &paths, err) < 0)
        return -1;
    if (paths.len && !commits->request->held)
        check_held(commits, repo->host, &paths, ref);
    if (!ref->reason && ref->commits.len && check_filters(commits, repo, &paths, ref, err) < 0)
        return -1;
    bool is_checked_out = streq(ref->name, git_refs_current(&repo->box_refs));
    return ref->reason || !is_checked_out ? 0 : check_swept(commits, repo, &paths, ref, err);
}

/* A rebase has its branch checked out by no name, and sets it when it ends. */
static int check_host(const struct review_commits *commits, const struct review_repo *repo,
                      struct review_ref *ref)
{
    for (const struct box_repo_operation *it = box_repo_operations; it->mark; it++) {
        AUTO_FREE char *path = path_join(repo->host->git_dir, it->mark);
        if (access(path, F_OK) == 0 &&
            (ref->is_current || (*ref->old && streq(it->command, "rebase"))))
            return refuse(ref, xasprintf("the host is in the middle of a %s", it->command),
                          xstrdup("finish that, and apply again"));
    }
    if (ref->is_current && repo != commits->repos && commits->repos[0].keeps_files)
        return refuse(ref, xstrdup("the box keeps its files"), xstrdup("apply again with those"));
    return 0;
}

/* A new name must not come to stand for something else. */
static int check_name(const struct review_repo *repo, struct review_ref *ref)
{
    const char *name = review_judge_short_name(ref->name);
    const char *rival = review_judge_find_rival(&repo->host_refs, ref->name);
    if (*name == '-' || text_after(name, "refs/") ||
        !host_git_agrees(repo->host, GIT_ARGS("check-ref-format", ref->name)))
        return refuse(ref, xstrdup("their name cannot be used"), NULL);
    if (rival)
        return refuse(ref,
                      xasprintf("git cannot have %s beside the host's %s %s", name,
                                text_after(rival, "refs/tags/") ? "tag" : "branch",
                                review_judge_short_name(rival)),
                      NULL);
    if (host_git_agrees(repo->host, GIT_ARGS("rev-parse", "-q", "--verify", name)))
        return refuse(ref, xasprintf("%s exists on the host as something else", name), NULL);
    return 0;
}

static bool is_checked_out(const struct review_repo *repo, const struct review_ref *ref)
{
    AUTO_FREE char *path = host_git_line(
        repo->host, GIT_ARGS("for-each-ref", "--format=%(worktreepath)", ref->name), NULL, NULL);
    return path && *path;
}

/* As `git branch -d`, once the host's branch has moved. */
static int judge_deletion(const struct review_repo *repo, struct review_ref *ref)
{
    const char *head = git_refs_commit(&repo->host_refs),
               *name = review_judge_short_name(ref->name);
    bool is_branch = text_after(ref->name, "refs/heads/");
    for (size_t i = 0; i < repo->count; i++)
        if (repo->refs[i].is_current && *repo->refs[i].new && !repo->refs[i].reason)
            head = repo->refs[i].new;
    if (is_branch && is_checked_out(repo, ref))
        return refuse(ref, xstrdup("the host has it checked out"),
                      xstrdup("to delete it, switch to another branch first"));
    if (is_branch && streq(ref->old, git_refs_get(&repo->bases, ref->name)) &&
        is_ancestor(repo, ref->old, head))
        return 0;
    AUTO_BUF hint = {0};
    buf_printf(&hint, "to delete it, run: git %s ",
               is_branch           ? "branch -D"
               : name != ref->name ? "tag -d"
                                   : "update-ref -d");
    text_add_shell_word(&hint, name);
    return refuse(ref,
                  xstrdup(is_branch ? "apply deletes only merged branches"
                                    : "apply deletes no tags or notes"),
                  buf_take(&hint));
}

static char *rebase_hint(const struct review_ref *ref)
{
    const char *branch = text_after(ref->name, "refs/heads/");
    AUTO_FREE char *upstream = branch ? xasprintf("host/%s", branch) : xstrdup(ref->old);
    struct buf hint = {0};
    buf_add_str(&hint, "run 'git rebase ");
    text_add_shell_word(&hint, upstream);
    buf_printf(&hint, "' on %s in the box and apply again", branch ? branch : "HEAD");
    return buf_take(&hint);
}

char *review_judge_aside_name(const struct review_repo *repo, const struct review_ref *ref)
{
    const char *name = review_judge_short_name(ref->name);
    AUTO_FREE char *aside =
        xasprintf("refs/cordon/%.100s-%.7s", streq(name, "HEAD") ? "detached" : name, ref->new);
    if (host_git_agrees(repo->host, GIT_ARGS("check-ref-format", aside)))
        return TAKE(aside);
    return xasprintf("refs/cordon/%.7s", ref->new);
}

/* A rebase in the box would skip the rewritten commits, or bring the old ones back. It is the
 * host's new commits that must move. */
static char *transplant_hint(const struct review_repo *repo, const struct review_ref *ref,
                             const char *base)
{
    AUTO_FREE char *aside = review_judge_aside_name(repo, ref);
    struct buf hint = {0};
    buf_printf(&hint,
               "after the apply, to put yours on top of the box's, run%s%s: git rebase --onto ",
               *repo->host->folder ? " in " : "", repo->host->folder);
    text_add_shell_word(&hint, aside);
    buf_printf(&hint, " %.12s ", base);
    text_add_shell_word(&hint, review_judge_short_name(ref->name));
    return buf_take(&hint);
}

enum divergence { IN_LINE, HOST_AHEAD, BOX_REWROTE };

static enum divergence refuse_diverged(const struct review_repo *repo, struct review_ref *ref)
{
    const char *base = git_refs_get(&repo->bases, ref->name);
    if (is_ancestor(repo, base, ref->old) && !is_ancestor(repo, base, ref->new)) {
        refuse(ref, xstrdup("the box rewrote commits that the host has built on"),
               transplant_hint(repo, ref, base));
        return BOX_REWROTE;
    }
    refuse(ref, xstrdup("the host's branch has commits that they lack"), rebase_hint(ref));
    return HOST_AHEAD;
}

static enum divergence judge_place(const struct review_repo *repo, struct review_ref *ref)
{
    bool is_head = streq(ref->name, "HEAD");
    bool has_host_moved =
        !streq(git_refs_get(&repo->host_refs, ref->name), git_refs_get(&repo->bases, ref->name));
    AUTO_FREE char *commit = xasprintf("%s^{commit}", ref->new);
    AUTO_FREE char *peeled =
        host_git_line(&repo->checked, GIT_ARGS("rev-parse", "-q", "--verify", commit), NULL, NULL);
    if (text_after(ref->name, "refs/notes/"))
        return refuse(ref, xstrdup("notes are not applied"), NULL);
    if (text_after(ref->name, "refs/tags/"))
        return *ref->old ? refuse(ref, xstrdup("the host has another tag of that name"), NULL)
                         : check_name(repo, ref);
    if (!peeled || !streq(peeled, ref->new))
        return refuse(ref, xstrdup("it is no commit"), NULL);
    if (is_head && !ref->is_current)
        return refuse(ref, xstrdup("they were made on a detached HEAD"), NULL);
    if (!*ref->old && !ref->is_current)
        return check_name(repo, ref);
    if (*ref->old && has_host_moved && !is_ancestor(repo, ref->old, ref->new))
        return refuse_diverged(repo, ref);
    if (!ref->is_current && is_checked_out(repo, ref) &&
        !streq(ref->name, git_refs_current(&repo->host_refs)))
        return refuse(ref, xstrdup("another worktree has the branch checked out"), NULL);
    if (ref->is_current && repo->is_elsewhere)
        return refuse(ref, xstrdup("the box's files are those of another branch"),
                      xstrdup("switch the box or the host, so that they agree, and apply again"));
    return 0;
}

static int list_commits(const struct review_repo *repo, struct review_ref *ref, struct error *err)
{
    AUTO_BUF log = {0};
    if (host_git(&repo->checked,
                 GIT_ARGS("log", "--format=%H %s", "--ignore-missing", ref->new, "--stdin"),
                 &repo->known, &log, err) < 0)
        return -1;
    strv_split(&ref->commits, log.data, log.len, '\n');
    AUTO_FREE char *count =
        *ref->old && text_after(ref->name, "refs/heads/")
            ? host_git_line(&repo->checked,
                            GIT_ARGS("rev-list", "--count", ref->old, "--not", ref->new), NULL,
                            NULL)
            : NULL;
    ref->dropped = count ? strtoul(count, NULL, 10) : 0;
    return 0;
}

static bool has_conflict(const struct review *review)
{
    for (size_t i = 0; i < review->count; i++)
        if (review->changes[i].selected && review->changes[i].conflict)
            return true;
    return false;
}

static int judge_ref(const struct review_commits *commits, struct review_repo *repo,
                     struct review_ref *ref, struct error *err)
{
    if (list_commits(repo, ref, err) < 0)
        return -1;
    /* Without their commits the files would be in the way of a merge. A conflict stops the apply,
     * or is the user's to settle. */
    enum divergence divergence = judge_place(repo, ref);
    bool has_diverged = divergence != IN_LINE && ref->is_current;
    if (has_diverged && (divergence == BOX_REWROTE || !has_conflict(commits->review)))
        repo->keeps_files = !commits->request->paths.len;
    else if (has_diverged)
        repo->conflict_hint = ref->hint;
    if (!ref->reason && review_judge_content(commits, repo, ref, err) < 0)
        return -1;
    return ref->reason ? 0 : check_host(commits, repo, ref);
}

int review_judge(struct review_commits *commits, struct review_repo *repo, struct error *err)
{
    size_t tips = 0;
    repo->keeps_files = repo->is_elsewhere && !commits->request->paths.len;
    FOR_EACH(ref, repo->refs, repo->count) {
        if (*ref->new && !ref->is_unreadable && judge_ref(commits, repo, ref, err) < 0)
            return -1;
        if (ref->commits.len && ++tips > MAX_TIPS) {
            error_set(err, "it has more than %d branches with new commits", MAX_TIPS);
            return error_hint(err, "delete some with 'cordon run -- git branch -D NAME...'");
        }
    }
    FOR_EACH(ref, repo->refs, repo->count)
        if (!*ref->new)
            judge_deletion(repo, ref);
    return 0;
}
