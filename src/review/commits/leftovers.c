#include "review/commits/leftovers.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/diff.h"
#include "review/commits/import.h"
#include "review/commits/judge.h"

enum { LONGEST_HOOK = 4096 };

/* What git and its extensions keep in the folder, besides names in capitals. */
static const char *const gits_own[] = {
    "objects",    "refs",       "logs",        "reftable",      "packed-refs", "index*",
    "config*",    "info",       "modules",     "worktrees",     "rebase-*",    "sequencer",
    "rr-cache",   "shallow",    "description", "sharedindex.*", "gc.*",        "*.lock",
    "fsmonitor*", "lost-found", "lfs",         "*-cache",       "*.cache",     "opencode",
};

static bool is_gits_own(const char *path)
{
    AUTO_FREE char *name = xstrndup(path, strcspn(path, "/"));
    FOR_EACH(glob, gits_own, ARRAY_LEN(gits_own))
        if (path_matches(*glob, name, false))
            return true;
    return !name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")] || text_ends_with(path, ".sample");
}

/* LFS installs its hooks whenever it runs. */
static bool is_lfs_hook(const struct box_view *view, const struct box_entry *entry)
{
    AUTO_BUF text = {0};
    return strstr(entry->path, "hooks/") && entry->now.size < LONGEST_HOOK &&
           box_view_read(view, entry, &text, NULL) == 0 && strstr(buf_str(&text), "\ngit lfs ");
}

void review_leftovers_find_files(const struct review_commits *commits, struct review_repo *repo)
{
    const struct box_view *view = &commits->view;
    FOR_EACH(entry, view->entries, view->count) {
        const char *name = path_below(entry->path, repo->host->common_path);
        if (name && entry->now.type == BOX_FILE && !is_gits_own(name) &&
            box_view_same_as_base(view, entry, NULL) != 1 && !is_lfs_hook(view, entry))
            strv_printf(&repo->leftovers, "the file .git/%s", name);
    }
}

static bool has_written(const struct review_commits *commits, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    return box_view_find(&commits->view, path);
}

bool review_leftovers_need_git(const struct review_commits *commits, const struct box_repo *repo)
{
    return has_written(commits, repo->git_path, "index") ||
           has_written(commits, repo->common_path, "config");
}

/* Adds the records that git prints in the box and not on the host. */
static int list_new(const struct review_commits *commits, const struct box_repo *repo,
                    const char *const *args, char separator, struct strv *out, struct error *err)
{
    AUTO_BUF box = {0};
    AUTO_BUF host = {0};
    AUTO_STRV ours = {0};
    AUTO_STRV theirs = {0};
    if (review_import_ask(commits, repo, args, &box, err) < 0 ||
        (box.len && host_git(repo, args, NULL, &host, err) < 0))
        return -1;
    strv_split(&ours, box.data, box.len, separator);
    strv_split(&theirs, host.data, host.len, separator);
    FOR_EACH(record, ours.items, ours.len)
        if (!strv_contains(&theirs, *record))
            strv_add(out, *record);
    return 0;
}

/* `git stash pop` and `git merge --squash` stop at a conflict with no other trace than this. */
static int check_unmerged(struct review_commits *commits, const struct box_repo *repo,
                          struct error *err)
{
    AUTO_STRV entries = {0};
    if (list_new(commits, repo, GIT_ARGS("ls-files", "--unmerged", "-z"), '\0', &entries, err) < 0)
        return -1;
    for (size_t i = 0; i < entries.len && !commits->obstacle.message; i++) {
        const char *tab = strchr(entries.items[i], '\t');
        AUTO_FREE char *path = tab ? path_join(repo->folder, tab + 1) : NULL;
        /* Otherwise it may be a conflict of the host's, which the host has settled since. */
        if (!path || !box_view_find(&commits->review->view, path))
            continue;
        AUTO_FREE char *name = text_printable_name(path);
        commits->stops_paths = true;
        error_set(&commits->obstacle, "git in the box has an unresolved conflict in %s", name);
        error_hint(&commits->obstacle, "settle it there and 'git add' the file, or give that step "
                                       "up with: cordon run -- git reset --merge");
    }
    return 0;
}

static int sort_staged(const struct review *review, struct review_repo *repo,
                       const struct git_diff_row *row, struct error *err)
{
    AUTO_FREE char *path = path_join(repo->host->folder, row->path);
    const struct review_change *change = review_find(review, path);
    struct review_version file = change ? change->after : (struct review_version){0};
    if (!change && review_version_on_disk(review->root, path, &file, &(struct stat){0}, err) < 0)
        return -1;
    bool exists = review_version_is_blob(&file);
    if (!*row->new_id)
        strv_add(exists ? &repo->untracked : &repo->staged, path);
    else if (!exists ||
             (!streq(row->old_id, row->new_id) && review_judge_is_blob(&file, row->old_id)))
        strv_printf(&repo->leftovers, "a version of %s that is only in the index", path);
    else
        strv_add(&repo->staged, path);
    return 0;
}

static int list_staged(const struct review_commits *commits, struct review_repo *repo,
                       struct error *err)
{
    const char *const *args = GIT_ARGS("diff", "--cached", "--raw", "-z", "--no-renames",
                                       "--no-abbrev", "--ignore-submodules", "--diff-filter=u");
    AUTO_BUF box = {0};
    AUTO_BUF host = {0};
    AUTO_TABLE on_host = {0};
    struct git_diff_row row;
    if (review_import_ask(commits, repo->host, args, &box, err) < 0 ||
        (box.len && host_git(repo->host, args, NULL, &host, err) < 0))
        return -1;
    for (size_t at = 0; git_diff_next(&host, &at, &row);)
        table_put(&on_host, row.path, (void *)row.new_id);
    for (size_t at = 0; git_diff_next(&box, &at, &row);) {
        const char *id = table_get(&on_host, row.path);
        if (path_is_plain(row.path) && !(id && streq(id, row.new_id)) &&
            sort_staged(commits->review, repo, &row, err) < 0)
            return -1;
    }
    return 0;
}

static int list_left_behind(const struct review_commits *commits, struct review_repo *repo,
                            struct error *err)
{
    AUTO_STRV tips = {0};
    AUTO_STRV args = {0};
    AUTO_BUF log = {0};
    git_state_list_left(&commits->view, repo->host, &tips);
    strv_add_all(&args, GIT_ARGS("log", "--format=the commit %h on no branch: %s"));
    strv_extend(&args, &tips);
    strv_add_all(&args, GIT_ARGS("--not", "--all"));
    if (tips.len &&
        review_import_ask(commits, repo->host, (const char *const *)args.items, &log, err) < 0)
        return -1;
    strv_split(&repo->leftovers, log.data, log.len, '\n');
    return 0;
}

int review_leftovers_find(struct review_commits *commits, struct review_repo *repo,
                          struct error *err)
{
    const struct box_repo *host = repo->host;
    AUTO_STRV remotes = {0};
    if (has_written(commits, host->git_path, "index") &&
        (check_unmerged(commits, host, err) < 0 || list_staged(commits, repo, err) < 0))
        return -1;
    if (has_written(commits, host->common_path, "config") &&
        list_new(commits, host, GIT_ARGS("remote"), '\n', &remotes, err) < 0)
        return -1;
    FOR_EACH(remote, remotes.items, remotes.len)
        strv_printf(&repo->leftovers, "the remote %s", *remote);
    return list_left_behind(commits, repo, err);
}
