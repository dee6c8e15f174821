#include "host/sandbox/git_sync.h"

#include "common/base/buf.h"
#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/git/diff.h"
#include "common/git/id.h"
#include "host/box/view.h"
#include "host/workspace/repo.h"

#include <unistd.h>

enum { GIT_TIMEOUT_MS = 120000, GIT_OUTPUT_MAX = 256 << 20 };

static const struct box_step STEP = {"sync", "follow the host's repository", NULL};

struct sync {
    struct sandbox *sandbox;
    struct box *box;
    const struct box_repo *repo;
    struct box_repo_state then; /* the host's, when the box last ran */
    struct box_repo_state host;
    struct box_repo_state jail;
    struct box_view files;
    struct box_view git;
    char *start;         /* the commit or tree that the box's index and files were made against */
    struct table moved;  /* the paths that differ between that and the host's commit */
    struct buf staged;   /* what the box staged itself, for update-index */
    struct strv stale;   /* files of which the box has only an untouched copy */
    struct strv rebased; /* files that have a new merge base in `files` */
    struct buf script;
    struct error *err;
};

static bool same(const char *a, const char *b)
{
    return a && b ? streq(a, b) : a == b;
}

/* Returns the status, or -1 if the jail failed. */
static int run(const struct sync *sync, const char *const *argv, const struct buf *input,
               struct buf *output)
{
    AUTO_FREE char *cwd = path_join(box_workspace(sync->box)->root, sync->repo->folder);
    const struct jail_command command = {
        .argv = argv,
        .env = (const char *[]){"GIT_OPTIONAL_LOCKS=0", "GIT_LITERAL_PATHSPECS=1", NULL},
        .cwd = cwd,
        .input = input,
        .timeout_ms = GIT_TIMEOUT_MS,
    };
    return sandbox_capture(sync->sandbox, &command, GIT_OUTPUT_MAX, output, NULL, sync->err);
}

#define GIT(sync, input, output, ...)                                                              \
    run(sync,                                                                                      \
        (const char *[]){"git", "-c", "core.hooksPath=/dev/null", "-c",                            \
                         "core.fsmonitor=", __VA_ARGS__, NULL},                                    \
        input, output)
#define RAW_DIFF "--raw", "-z", "--no-renames", "--no-abbrev"

static char *first_line(const struct buf *text)
{
    return text->len ? xstrndup(text->data, strcspn(text->data, "\n")) : NULL;
}

static const struct box_entry *find_git_file(const struct sync *sync, const char *folder,
                                             const char *name)
{
    AUTO_FREE char *path = name ? path_join(folder, name) : NULL;
    return path ? box_view_find(&sync->git, path) : NULL;
}

static const struct box_entry *own_file(const struct sync *sync, const char *name)
{
    return find_git_file(sync, sync->repo->git_path, name);
}

static bool owns_ref(const struct sync *sync, const char *ref)
{
    return find_git_file(sync, sync->repo->common_path, ref);
}

/* Returns 1 if the jail has a repository that git can read. */
static int look_in_jail(struct sync *sync)
{
    AUTO_BUF ref = {0};
    AUTO_BUF commit = {0};
    int status = GIT(sync, NULL, &ref, "symbolic-ref", "-q", "HEAD");
    if (status < 0 || GIT(sync, NULL, &commit, "rev-parse", "-q", "--verify", "HEAD") < 0)
        return -1;
    sync->jail = (struct box_repo_state){.ref = first_line(&ref), .commit = first_line(&commit)};
    return status <= 1;
}

/* Where the box moved HEAD itself, its reflog knows better than the note where it stood. */
static int find_start(struct sync *sync)
{
    const struct box_entry *entry = own_file(sync, "logs/HEAD");
    AUTO_BUF log = {0};
    if (entry && entry->now.type == BOX_FILE && entry->now.size <= GIT_OUTPUT_MAX &&
        box_view_read(&sync->git, entry, &log, sync->err) < 0)
        return -1;
    const char *last = log.len ? memrchr(log.data, '\n', log.len - 1) : NULL;
    const char *id = strchr(last ? last : buf_str(&log), ' ');
    size_t len = id ? strcspn(++id, " ") : 0;
    sync->start =
        id && git_is_object_id(id, len) ? xstrndup(id, len) : xstrdup_or_null(sync->then.commit);
    return 0;
}

/* How the box stands to a file that the host has committed. */
enum standing {
    SHOWS_HOST,
    BUILDS_ON_HOST, /* it has its own version, made from the one that the host still has */
    HIDES_HOST,     /* the host's has changed since */
};

static int judge_standing(struct sync *sync, const char *name, const struct box_entry *entry)
{
    AUTO_FREE char *path = path_join(sync->repo->folder, name);
    if (!entry) {
        for (char *slash; (slash = strrchr(path, '/'));) {
            *slash = '\0';
            const struct box_entry *above = box_view_find(&sync->files, path);
            if (above)
                return above->covers ? HIDES_HOST : SHOWS_HOST;
        }
        return SHOWS_HOST;
    }
    AUTO_FREE char *on_host = path_join(box_workspace(sync->box)->root, path);
    struct stat st;
    bool is_known = entry->base.state == BOX_BASE_KNOWN, is_on_host = lstat(on_host, &st) == 0;
    if (is_known && !is_on_host && entry->base.node.type == BOX_ABSENT)
        return SHOWS_HOST;
    if (is_known && is_on_host && box_base_is_current(&entry->base, &st))
        return BUILDS_ON_HOST;
    int untouched = is_known && entry->now.mode == entry->base.node.mode
                        ? box_view_same_as_base(&sync->files, entry, sync->err)
                        : 0;
    if (untouched == 1)
        strv_add_unique(&sync->stale, path);
    return untouched < 0 ? -1 : untouched ? SHOWS_HOST : HIDES_HOST;
}

/* The host's hunks go into the merge base as well as the file, or they would pass for the box's
 * own, and an apply would write them back after the host has dropped them. */
static int run_script(struct sync *sync, const char *action, const struct git_diff_row *row,
                      const struct box_entry *entry)
{
    AUTO_BUF base = {0};
    AUTO_BUF output = {0};
    bool has_base = entry && entry->base.state == BOX_BASE_KNOWN && entry->base.kept &&
                    entry->base.node.type == BOX_FILE && entry->base.node.mode & S_IRUSR &&
                    entry->base.node.size < GIT_OUTPUT_MAX / 2;
    if ((!sync->script.len &&
         install_read_data("data/git-follow.sh", &sync->script, sync->err) < 0) ||
        (has_base && box_view_read_base(&sync->files, entry, &base, sync->err) < 0))
        return -1;
    AUTO_FREE char *mode = has_base ? xasprintf("%o", entry->base.node.mode) : xstrdup("");
    int status =
        run(sync,
            (const char *[]){"sh", "-c", buf_str(&sync->script), "sh", action, row->old_id,
                             row->new_id, row->old_mode, row->new_mode, mode, row->path, NULL},
            &base, &output);
    const char *end = has_base ? strchr(buf_str(&output), '\n') : NULL;
    if (status != 0 || !end)
        return status;
    strv_add(&sync->rebased, entry->path);
    return box_view_set_base(&sync->files, entry, (mode_t)strtoul(output.data, NULL, 8), end + 1,
                             output.len - (size_t)(end + 1 - output.data), sync->err);
}

/* Returns 0 if every file merges, 1 with `*conflict` set if one does not. */
static int merge_files(struct sync *sync, const struct buf *delta, bool writes, char **conflict)
{
    AUTO_BUF rows = {0};
    buf_add(&rows, delta->data, delta->len);
    struct git_diff_row row;
    for (size_t at = 0; git_diff_next(&rows, &at, &row);) {
        table_put(&sync->moved, row.path, NULL);
        if (streq(row.new_mode, "160000") || streq(row.old_mode, "160000"))
            continue;
        AUTO_FREE char *path = path_join(sync->repo->folder, row.path);
        const struct box_entry *entry = box_view_find(&sync->files, path);
        int standing = judge_standing(sync, row.path, entry), status = standing < 0 ? -1 : 0;
        if (standing == HIDES_HOST)
            status = run_script(sync, writes ? "write" : "check", &row, entry);
        else if (standing == BUILDS_ON_HOST && !writes)
            status = run_script(sync, "keeps", &row, entry);
        if (status > 0)
            *conflict = xstrdup(row.path);
        if (status != 0)
            return status < 0 ? -1 : 1;
    }
    return 0;
}

static void add_index_line(struct buf *out, const struct git_diff_row *row)
{
    buf_printf(out, "%s %s\t%s", *row->new_id ? row->new_mode : "0",
               *row->new_id ? row->new_id : row->old_id, row->path);
}

/* What the user had staged when the box copied the index is the user's, and may be committed by
 * now. */
static int list_inherited(const struct sync *sync, const struct box_entry *index, struct table *out)
{
    static const char script[] =
        "GIT_INDEX_FILE=$(mktemp) && export GIT_INDEX_FILE && cat >\"$GIT_INDEX_FILE\" && "
        "git diff-index --cached \"$@\"; rm -f \"$GIT_INDEX_FILE\"";
    AUTO_BUF base = {0};
    AUTO_BUF rows = {0};
    if (!index->base.kept)
        return 0;
    if (box_view_read_base(&sync->git, index, &base, sync->err) < 0 ||
        run(sync, (const char *[]){"sh", "-c", script, "sh", RAW_DIFF, sync->start, NULL}, &base,
            &rows) < 0)
        return -1;
    struct git_diff_row row;
    for (size_t at = 0; git_diff_next(&rows, &at, &row);) {
        AUTO_BUF line = {0};
        add_index_line(&line, &row);
        table_put(out, line.data, NULL);
    }
    return 0;
}

/* Returns 1 if the index is in the middle of a merge, or cannot be read. */
static int list_staged(struct sync *sync)
{
    const struct box_entry *index = own_file(sync, "index");
    AUTO_BUF rows = {0};
    AUTO_TABLE inherited = {0};
    int status =
        index ? GIT(sync, NULL, &rows, "diff-index", "--cached", RAW_DIFF, sync->start) : 0;
    if (status != 0 || !rows.len)
        return status < 0 ? -1 : status > 0;
    if (list_inherited(sync, index, &inherited) < 0)
        return -1;
    struct git_diff_row row;
    for (size_t at = 0; git_diff_next(&rows, &at, &row);) {
        AUTO_BUF line = {0};
        add_index_line(&line, &row);
        if (row.status == 'U')
            return 1;
        if (!table_has(&inherited, line.data) && !table_has(&sync->moved, row.path))
            buf_add(&sync->staged, line.data, line.len + 1);
    }
    return 0;
}

static int take_host_index(struct sync *sync)
{
    static const char *const names[] = {"index", "logs/HEAD"};
    AUTO_STRV paths = {0};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (own_file(sync, names[i]))
            strv_add(&paths, own_file(sync, names[i])->path);
    if (paths.len &&
        sandbox_forget(sync->sandbox, sync->repo->volume, &paths, &STEP, sync->err) < 0)
        return -1;
    if (!sync->staged.len)
        return 0;
    /* Through a copy, since the jail also sees a lock that the host holds on the index. */
    static const char script[] =
        "index=$(git rev-parse --git-path index) && copy=$index.cordon && "
        "{ [ ! -e \"$index\" ] || cp -p \"$index\" \"$copy\"; } && "
        "GIT_INDEX_FILE=$copy git -c core.hooksPath=/dev/null -c core.fsmonitor= "
        "update-index -z --index-info && mv \"$copy\" \"$index\"";
    int status = run(sync, (const char *[]){"sh", "-c", script, NULL}, &sync->staged, NULL);
    if (status > 0)
        remark("the box took the host's index, and what it had staged has to be staged again");
    return status < 0 ? -1 : 0;
}

static int stay_behind(struct sync *sync, const char *why)
{
    bool same_branch =
        sync->jail.ref && (own_file(sync, "HEAD") || same(sync->jail.ref, sync->then.ref));
    int status =
        GIT(sync, NULL, NULL, "update-ref", "--no-deref", "-m", "cordon: stay behind the host",
            same_branch ? sync->jail.ref : "HEAD", sync->start);
    if (status == 0 && !own_file(sync, "index"))
        status = GIT(sync, NULL, NULL, "reset", "-q");
    if (status == 0)
        remark("the host's repository has moved on, but %s, so in the box HEAD stays at %.12s", why,
               sync->start);
    else if (status > 0)
        remark("the host's repository has moved on, but %s; a commit in the box could revert the "
               "host's work",
               why);
    return status < 0 ? -1 : 0;
}

static bool is_mid_operation(const struct sync *sync)
{
    for (const char *const *mark = box_repo_operation_marks; *mark; mark++)
        if (own_file(sync, *mark) && own_file(sync, *mark)->now.type != BOX_ABSENT)
            return true;
    return false;
}

static int follow(struct sync *sync)
{
    bool has_moved = !same(sync->start, sync->host.commit);
    AUTO_BUF empty_tree = {0};
    if (!sync->start) {
        if (GIT(sync, NULL, &empty_tree, "hash-object", "-t", "tree", "/dev/null") < 0)
            return -1;
        sync->start = xstrndup(buf_str(&empty_tree), strcspn(buf_str(&empty_tree), "\n"));
    }
    AUTO_BUF delta = {0};
    AUTO_FREE char *conflict = NULL;
    int status = has_moved && sync->host.commit ? GIT(sync, NULL, &delta, "diff-tree", "-r",
                                                      RAW_DIFF, sync->start, sync->host.commit)
                                                : 0;
    /* With the old commit gone there is nothing to stay on, and the host's index is the safe one.
     */
    if (status != 0)
        return status < 0 ? -1 : take_host_index(sync);
    status = merge_files(sync, &delta, false, &conflict);
    if (status == 0)
        status = is_mid_operation(sync) ? 1 : list_staged(sync);
    if (status > 0 && has_moved) {
        AUTO_FREE char *why = conflict ? xasprintf("both it and the box changed %s", conflict)
                                       : xstrdup("git in the box is in the middle of something");
        return stay_behind(sync, why);
    }
    if (status != 0)
        return status < 0 ? -1 : 0;
    if (merge_files(sync, &delta, true, &conflict) < 0 ||
        (sync->rebased.len &&
         sandbox_rebase(sync->sandbox, &sync->files, &sync->rebased, &STEP, sync->err) < 0) ||
        (sync->stale.len &&
         sandbox_forget(sync->sandbox, BOX_WORKSPACE, &sync->stale, &STEP, sync->err) < 0))
        return -1;
    return take_host_index(sync);
}

/* `git gc`, or a commit that was reset away, leaves the box a branch of its own with nothing on it.
 * Returns as look_in_jail(). */
static int release_unmoved_branch(struct sync *sync)
{
    const struct box_entry *ref = find_git_file(sync, sync->repo->common_path, sync->jail.ref);
    if (!ref || !same(sync->jail.ref, sync->then.ref) || !same(sync->jail.ref, sync->host.ref) ||
        !same(sync->jail.commit, sync->then.commit) || same(sync->then.commit, sync->host.commit))
        return 1;
    /* A packed ref of the host's would stay hidden by the box's copy of that file. */
    AUTO_FREE char *loose = path_join(sync->repo->common_dir, sync->host.ref);
    if (access(loose, F_OK) < 0)
        return 1;
    AUTO_STRV paths = {0};
    strv_add(&paths, ref->path);
    box_view_close(&sync->git);
    box_repo_state_free(&sync->jail);
    if (sandbox_forget(sync->sandbox, sync->repo->volume, &paths, &STEP, sync->err) < 0 ||
        box_view_open(sync->box, box_head(sync->box), sync->repo->volume, &sync->git, sync->err) <
            0)
        return -1;
    return look_in_jail(sync);
}

static int reconcile(struct sync *sync)
{
    /* There, a box that has written any ref has its own copy of them all. */
    if (sync->host.is_reftable)
        return owns_ref(sync, "reftable/tables.list") ? 0 : take_host_index(sync);
    int readable = look_in_jail(sync);
    if (readable > 0 && !is_mid_operation(sync))
        readable = release_unmoved_branch(sync);
    if (readable <= 0 || find_start(sync) < 0)
        return readable ? -1 : 0;
    bool owns_head = own_file(sync, "HEAD");
    /* The box has commits on the branch that the host has left, and remains on that branch. */
    if (!owns_head && owns_ref(sync, sync->then.ref) && !same(sync->then.ref, sync->host.ref))
        return GIT(sync, NULL, NULL, "symbolic-ref", "HEAD", sync->then.ref) < 0 ? -1 : 0;
    if (sync->jail.ref ? owns_ref(sync, sync->jail.ref) : owns_head)
        return 0;
    if (same(sync->jail.commit, sync->host.commit))
        return follow(sync);
    if (!sync->start || same(sync->start, sync->jail.commit))
        return 0;
    return stay_behind(sync, "the box is on another branch");
}

static void free_sync(struct sync *sync)
{
    box_repo_state_free(&sync->then);
    box_repo_state_free(&sync->host);
    box_repo_state_free(&sync->jail);
    box_view_close(&sync->files);
    box_view_close(&sync->git);
    free(sync->start);
    table_free(&sync->moved);
    buf_free(&sync->staged);
    strv_free(&sync->stale);
    strv_free(&sync->rebased);
    buf_free(&sync->script);
}

static int sync_repo(struct sandbox *sandbox, struct box *box, const struct box_repo *repo,
                     const char *note, struct error *err)
{
    CLEANUP(free_sync)
    struct sync sync = {sandbox, box, repo, .host = box_repo_look(repo), .err = err};
    if (!box_repo_recall(repo, note, &sync.then))
        return 0;
    bool same_head = same(sync.then.commit, sync.host.commit) && same(sync.then.ref, sync.host.ref);
    if (same_head && sync.then.index == sync.host.index)
        return 0;
    AUTO_FREE char *index = path_join(repo->git_path, "index");
    if (same_head && !box_has_path(box, repo->volume, index))
        return 0;
    if (box_view_open(box, box_head(box), BOX_WORKSPACE, &sync.files, err) < 0 ||
        box_view_open(box, box_head(box), repo->volume, &sync.git, err) < 0)
        return -1;
    return reconcile(&sync);
}

bool sandbox_git_is_due(const struct box *box)
{
    AUTO_BOX_REPOS repos = box_repos_find(box_workspace(box));
    AUTO_FREE char *present = box_repos_note(&repos);
    return repos.count && !same(present, box_note(box));
}

int sandbox_git_sync(struct sandbox *sandbox, struct box *box, struct error *err)
{
    AUTO_BOX_REPOS repos = box_repos_find(box_workspace(box));
    AUTO_FREE char *present = box_repos_note(&repos);
    if (!repos.count || same(present, box_note(box)))
        return 0;
    AUTO_FREE char *note = xstrdup_or_null(box_note(box));
    bool has_changes =
        box_has_path(box, BOX_WORKSPACE, "") || box_has_path(box, repos.items[0].volume, "");
    int head = box_head(box);
    for (size_t i = 0; note && has_changes && i < repos.count; i++)
        if (sync_repo(sandbox, box, &repos.items[i], note, err) < 0)
            return error_wrap(err, "cannot bring the box in step with the host's repository");
    if (box_set_note(box, present, err) < 0)
        return -1;
    int made = has_changes ? sandbox_snapshot(sandbox, &STEP, err) : 0;
    if (made || box_head(box) == head)
        return made < 0 ? -1 : 0;
    /* The snapshots on the way have the old note, and a rollback must find one with the new. */
    return sandbox_forget(sandbox, BOX_WORKSPACE, &(struct strv){0}, &STEP, err);
}
