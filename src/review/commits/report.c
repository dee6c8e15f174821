/* What status and diff say of git in the box. */
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/diff.h"
#include "review/commits/judge.h"

enum { MAX_SHOWN = 20, MAX_PATHSPECS = 1000 };

#define EACH_REPO(repo, commits)                                                                   \
    for (const struct review_repo *repo = (commits) ? (commits)->repos : NULL;                     \
         (repo) && (repo) < (commits)->repos + (commits)->count; (repo)++)

/* A detached HEAD on a commit that the host has is only a place. */
static bool is_listed(const struct review_ref *ref)
{
    return !streq(ref->name, "HEAD") || ref->commits.len || ref->is_current;
}

bool review_commits_any(const struct review_commits *commits)
{
    bool any = commits && commits->obstacle.message;
    EACH_REPO(repo, commits)
    {
        any = any || repo->uncommitted.len || repo->stashes.len || repo->worktrees.len ||
              repo->leftovers.len;
        for (size_t i = 0; i < repo->count; i++)
            any = any || is_listed(&repo->refs[i]);
    }
    return any;
}

static const char *subject_of(const char *commit)
{
    const char *space = strchr(commit, ' ');
    return space ? space + 1 : "";
}

static char *describe_head(const struct git_refs *refs)
{
    const char *ref = git_refs_current(refs);
    return streq(ref, "HEAD") ? xasprintf("a detached HEAD at %.7s", git_refs_commit(refs))
                              : xstrdup(review_judge_short_name(ref));
}

static void add_items(struct strv *lines, const struct strv *items, bool are_commits)
{
    for (size_t i = 0; i < items->len && i < MAX_SHOWN; i++) {
        if (are_commits)
            strv_printf(lines, "  %.7s %.200s", items->items[i], subject_of(items->items[i]));
        else
            strv_printf(lines, "  %.200s", items->items[i]);
    }
    if (items->len > MAX_SHOWN)
        strv_printf(lines, "  and %zu more", items->len - MAX_SHOWN);
}

static void describe_ref(const struct review_ref *ref, const char *where, struct strv *lines)
{
    const char *name = review_judge_short_name(ref->name);
    bool is_tag = text_after(ref->name, "refs/tags/"), is_head = streq(name, "HEAD");
    const char *kind = is_tag ? "tag " : text_after(ref->name, "refs/heads/") ? "branch " : "";
    bool has_commits = is_head || text_after(ref->name, "refs/heads/");
    if (ref->is_unreadable)
        strv_printf(lines, "%s%s%s, with commits that cannot be taken in", kind, name, where);
    else if (!*ref->new)
        strv_printf(lines, "deleted %s%s%s", kind, name, where);
    else if (!ref->commits.len || !has_commits)
        strv_printf(lines, "%s %s%s%s at %.7s",
                    !*ref->old ? "new"
                    : is_tag   ? "another"
                               : "moved",
                    kind, name, where, ref->new);
    else
        strv_printf(lines, "%zu commit%s on %s%s%s:", ref->commits.len,
                    text_plural(ref->commits.len),
                    *ref->old || ref->is_current ? "" : "the new branch ",
                    is_head ? "a detached HEAD" : name, where);
    if (has_commits)
        add_items(lines, &ref->commits, true);
    if (ref->dropped && !ref->reason)
        strv_printf(lines, "  in place of %zu of the host's commits", ref->dropped);
    if (ref->reason)
        strv_printf(lines, "  apply will not do this on the host, since %s", ref->reason);
    if (ref->hint)
        strv_printf(lines, "  %s", ref->hint);
}

static void describe_list(const struct strv *items, const char *what, const char *where,
                          struct strv *lines)
{
    if (items->len)
        strv_printf(lines, "%s%s, which apply leaves in the box:", what, where);
    add_items(lines, items, false);
}

static void list_worktrees(const struct review_repo *repo, struct strv *folders)
{
    for (size_t i = 0; i < repo->worktrees.len; i++)
        strv_add_owned(folders, path_parent(repo->worktrees.items[i]));
}

static void describe_repo(const struct review_repo *repo, struct strv *lines)
{
    const char *folder = repo->host->folder;
    AUTO_FREE char *where = *folder ? xasprintf(" in %s", folder) : xstrdup("");
    AUTO_FREE char *box = describe_head(&repo->box_refs);
    AUTO_FREE char *host = describe_head(&repo->host_refs);
    AUTO_STRV worktrees = {0};
    list_worktrees(repo, &worktrees);
    if (*git_refs_get(&repo->box_refs, "HEAD") && !streq(box, host))
        strv_printf(lines, "the box is on %s%s, and the host on %s%s", box, where, host,
                    repo->keeps_files ? ", so apply leaves the host's files alone" : "");
    for (size_t i = 0; i < repo->count; i++)
        if (is_listed(&repo->refs[i]))
            describe_ref(&repo->refs[i], where, lines);
    describe_list(&repo->uncommitted, "uncommitted work", where, lines);
    describe_list(&repo->stashes, "stashes", where, lines);
    describe_list(&worktrees, "worktrees", where, lines);
    describe_list(&repo->leftovers, "other work in git", where, lines);
}

void review_commits_write(const struct review_commits *commits, FILE *out)
{
    AUTO_STRV lines = {0};
    EACH_REPO(repo, commits)
    describe_repo(repo, &lines);
    if (commits && commits->obstacle.message)
        strv_printf(&lines, "apply will stop: %s", commits->obstacle.message);
    for (size_t i = 0; i < lines.len; i++) {
        AUTO_FREE char *shown = text_printable_name(lines.items[i]);
        fprintf(out, "%s\n", shown);
    }
}

char *review_commits_way_to_follow(const struct review_commits *commits)
{
    if (!commits || !commits->count || commits->obstacle.message)
        return xstrdup("they arrive once git in the box has finished what it began");
    const struct review_repo *top = commits->repos;
    const char *ref = git_refs_current(&top->host_refs), *branch = text_after(ref, "refs/heads/");
    if (!branch || !streq(ref, git_refs_current(&top->box_refs)))
        return xstrdup("they arrive once the box is on your branch");
    FOR_EACH(own, top->refs, top->count)
        if (own->is_current && !own->reason && !own->dropped)
            return NULL;
    AUTO_FREE char *name = text_printable_name(branch);
    return xasprintf("'git rebase --autostash host/%s' in the box brings them in", name);
}

static cJSON *add_item(cJSON *list, const struct review_repo *repo, const char *key,
                       const char *value)
{
    cJSON *item = json_add(list, NULL, cJSON_CreateObject());
    json_add_path(item, key, value);
    json_add_path(item, "repository", repo->host->folder);
    return item;
}

static void add_ref(cJSON *refs, cJSON *list, const struct review_repo *repo,
                    const struct review_ref *ref)
{
    cJSON *item = add_item(refs, repo, "ref", ref->name);
    json_add_string(item, "host", *ref->old ? ref->old : NULL);
    json_add_string(item, "box", *ref->new ? ref->new : NULL);
    json_add_string(item, "refused", ref->is_unreadable ? "git cannot read it" : ref->reason);
    for (size_t i = 0; i < ref->commits.len; i++) {
        const char *commit = ref->commits.items[i];
        item = add_item(list, repo, "ref", ref->name);
        json_add_bytes(item, "id", commit, strcspn(commit, " "));
        json_add_string(item, "subject", subject_of(commit));
    }
}

/* Where git in the box was not asked, it is where it last saw the host. */
static void add_heads(const struct review_commits *commits, cJSON *report)
{
    AUTO_GIT_REFS host = {0};
    const struct review_repo *top = commits && commits->count ? commits->repos : NULL;
    bool is_asked = top && *git_refs_get(&top->box_refs, "HEAD");
    if (!top || (!is_asked && host_git_refs(top->host, &host, NULL) < 0))
        return;
    cJSON *heads = json_add(report, "head", cJSON_CreateObject());
    json_add_path(heads, "box", git_refs_get(is_asked ? &top->box_refs : &host, "HEAD"));
    json_add_path(heads, "host", git_refs_get(is_asked ? &top->host_refs : &host, "HEAD"));
}

void review_commits_json(const struct review_commits *commits, cJSON *report)
{
    cJSON *list = json_add(report, "commits", cJSON_CreateArray());
    cJSON *refs = json_add(report, "refs", cJSON_CreateArray());
    cJSON *stashes = json_add(report, "stashes", cJSON_CreateArray());
    cJSON *worktrees = json_add(report, "worktrees", cJSON_CreateArray());
    cJSON *uncommitted = json_add(report, "kept_uncommitted", cJSON_CreateArray());
    cJSON *leftovers = json_add(report, "leftovers", cJSON_CreateArray());
    add_heads(commits, report);
    json_add_string(report, "obstacle", commits ? commits->obstacle.message : NULL);
    EACH_REPO(repo, commits)
    {
        AUTO_STRV folders = {0};
        list_worktrees(repo, &folders);
        for (size_t i = 0; i < repo->count; i++)
            if (is_listed(&repo->refs[i]))
                add_ref(refs, list, repo, &repo->refs[i]);
        for (size_t i = 0; i < repo->stashes.len; i++)
            add_item(stashes, repo, "subject", repo->stashes.items[i]);
        for (size_t i = 0; i < repo->leftovers.len; i++)
            add_item(leftovers, repo, "subject", repo->leftovers.items[i]);
        for (size_t i = 0; i < folders.len; i++)
            add_item(worktrees, repo, "path", folders.items[i]);
        for (size_t i = 0; i < repo->uncommitted.len; i++)
            json_add_path(uncommitted, NULL, repo->uncommitted.items[i]);
    }
}

/* The paths in which the checked-out branch changes just as the file does. */
static int list_shown(const struct review_commits *commits, const struct review_repo *repo,
                      const struct review_ref *ref, struct table *shown, struct error *err)
{
    AUTO_BUF rows = {0};
    struct git_diff_row row;
    if (ref->is_current && review_judge_diff(&repo->checked, ref->old, ref->new, &rows, err) < 0)
        return -1;
    for (size_t at = 0; git_diff_next(&rows, &at, &row);) {
        AUTO_FREE char *path = path_join(repo->host->folder, row.path);
        const struct review_change *change = review_find(commits->review, path);
        if (change && change->selected && review_judge_is_blob(&change->before, row.old_id) &&
            review_judge_is_blob(&change->after, row.new_id))
            table_put(shown, row.path, NULL);
    }
    return 0;
}

static void add_notes(struct buf *out, const struct buf *text)
{
    for (const char *at = buf_str(text), *end = at + text->len; at < end;) {
        const char *stop = memchr(at, '\n', (size_t)(end - at));
        stop = stop ? stop : end;
        buf_add_str(out, stop == at ? "#" : "# ");
        text_add_printable(out, at, (size_t)(stop - at));
        buf_add_char(out, '\n');
        at = stop + 1;
    }
}

/* `range` gains the ref, so that a commit is shown once. */
static int add_patch(const struct review_commits *commits, const struct review_repo *repo,
                     const struct review_ref *ref, struct buf *range, struct buf *out,
                     struct error *err)
{
    AUTO_STRV paths = {0};
    AUTO_TABLE shown = {0};
    AUTO_STRV args = {0};
    AUTO_BUF log = {0};
    if (review_judge_list_paths(repo, ref, &paths, err) < 0 ||
        list_shown(commits, repo, ref, &shown, err) < 0)
        return -1;
    strv_add_all(&args,
                 GIT_ARGS("log", "--reverse", "--full-history", "--cc", "--root", "--no-color",
                          "--no-textconv", "--no-ext-diff", "--format=%ncommit %h %s",
                          "--ignore-missing", ref->new, "--stdin", "--"));
    for (size_t i = 0; paths.len - shown.len <= MAX_PATHSPECS && i < paths.len; i++)
        if (!table_has(&shown, paths.items[i]))
            strv_add(&args, paths.items[i]);
    buf_printf(&log, "The commits on %s%s%s also bring this, which the files do not show:\n",
               review_judge_short_name(ref->name), *repo->host->folder ? " in " : "",
               repo->host->folder);
    size_t heading = log.len;
    if (paths.len > shown.len &&
        host_git(&repo->checked, (const char *const *)args.items, range, &log, err) < 0)
        return -1;
    if (log.len > heading)
        add_notes(out, &log);
    buf_printf(range, "^%s\n", ref->new);
    return 0;
}

int review_commits_add_patch(const struct review_commits *commits, struct buf *out,
                             struct error *err)
{
    EACH_REPO(repo, commits)
    {
        AUTO_BUF range = {0};
        buf_add_str(&range, buf_str(&repo->known));
        for (int is_current = 1; is_current >= 0 && !commits->request->paths.len; is_current--)
            FOR_EACH(ref, repo->refs, repo->count)
                if (ref->commits.len && ref->is_current == is_current &&
                    add_patch(commits, repo, ref, &range, out, err) < 0)
                    return -1;
    }
    return 0;
}
