#include "review/commits/branch_tree.h"

#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/git/diff.h"
#include "common/git/id.h"
#include "review/changes/git.h"
#include "review/changes/lines.h"
#include "review/changes/pairs.h"
#include "review/commits/import.h"
#include "review/commits/judge.h"

enum { TIMEOUT_MS = 10 * 60 * 1000, MAX_NAMED = 20 };

struct builder {
    const struct review *review;
    const struct review_request *request;
    struct box *fork;
    struct review_git *git;
    struct strv env;
    char *parent;     /* the tree to start from */
    struct buf mends; /* lines for update-index, where the box's whole file is not what to commit */
    struct strv tangled;      /* files whose hunks cannot be told from uncommitted work */
    struct table rows;        /* from a path to its struct git_diff_row */
    struct table moves;       /* from either path of a renamed file to its struct review_pair */
    struct table committed;   /* the paths in which the box's commits differ from what it saw */
    struct table uncommitted; /* those in which its files differ from its commits */
    struct error *err;
};

static int git(const struct builder *builder, const char *const *args, const struct buf *input,
               struct buf *output)
{
    const struct review_git_call call = {
        .args = args,
        .env = (const char *const *)builder->env.items,
        .input = input,
        .output = output,
        .timeout_ms = TIMEOUT_MS,
    };
    return review_git_run(builder->git, &call, builder->err);
}

static char *git_id(const struct builder *builder, const char *const *args, const struct buf *input)
{
    AUTO_BUF output = {0};
    if (git(builder, args, input, &output) < 0)
        return NULL;
    size_t len = strcspn(buf_str(&output), "\n");
    if (git_is_object_id(buf_str(&output), len))
        return xstrndup(output.data, len);
    error_set(builder->err, "git %s gave no object id", args[0]);
    return NULL;
}

/* Stores content as git would store that file, line endings converted, and gives its id. */
static char *store_file(const struct builder *builder, const char *path, const struct buf *content)
{
    return git_id(builder, GIT_ARGS("hash-object", "-w", "--stdin", "--path", path), content);
}

static bool is_file_mode(const char *mode)
{
    return text_after(mode, "100");
}

static void mend(struct builder *builder, const char *mode, const char *id, const char *path)
{
    buf_printf(&builder->mends, "%s %s\t%s", mode, id, path);
    buf_add_char(&builder->mends, '\0');
}

static void keep_parents_version(struct builder *builder, const struct git_diff_row *row)
{
    mend(builder, *row->old_id ? row->old_mode : "0", *row->old_id ? row->old_id : row->new_id,
         row->path);
}

/* The user's uncommitted chmod stays out as well. */
static const char *mode_for(const struct review_change *change, const struct git_diff_row *row)
{
    bool box_changed_it = (change->base.node.mode ^ change->after.node.mode) & S_IXUSR;
    return box_changed_it || !is_file_mode(row->old_mode) || !is_file_mode(row->new_mode)
               ? row->new_mode
               : row->old_mode;
}

/* Returns 1 if the box's hunks could be put onto the parent's version. */
static int merge_hunks(struct builder *builder, const struct review_change *change,
                       const struct git_diff_row *row)
{
    if (!is_file_mode(row->old_mode) || !is_file_mode(row->new_mode) ||
        !review_version_fits(&change->base) || !review_version_fits(&change->after))
        return 0;
    AUTO_BUF raw = {0};
    if (review_version_read(&change->base, &raw, builder->err) < 0)
        return -1;
    AUTO_FREE char *base_id = store_file(builder, row->path, &raw);
    if (!base_id)
        return -1;
    if (streq(base_id, row->old_id) || streq(base_id, row->new_id)) {
        mend(builder, mode_for(change, row),
             streq(base_id, row->old_id) ? row->new_id : row->old_id, row->path);
        return 1;
    }
    AUTO_BUF base = {0};
    AUTO_BUF ours = {0};
    AUTO_BUF theirs = {0};
    AUTO_BUF merged = {0};
    if (git(builder, GIT_ARGS("cat-file", "blob", base_id), NULL, &base) < 0 ||
        git(builder, GIT_ARGS("cat-file", "blob", row->old_id), NULL, &ours) < 0 ||
        git(builder, GIT_ARGS("cat-file", "blob", row->new_id), NULL, &theirs) < 0)
        return -1;
    if (review_lines_is_binary(&base) || review_lines_is_binary(&ours) ||
        review_lines_is_binary(&theirs))
        return 0;
    int clean = review_lines_merge(&base, &ours, &theirs, "", &merged, builder->err);
    if (clean <= 0)
        return clean;
    AUTO_FREE char *id = git_id(builder, GIT_ARGS("hash-object", "-w", "--stdin"), &merged);
    if (id)
        mend(builder, mode_for(change, row), id, row->path);
    return id ? 1 : -1;
}

/* 1 if the box started from the very version that the parent has. */
static int started_from_parent(const struct builder *builder, const struct review_change *change,
                               const struct git_diff_row *row)
{
    if (!review_version_is_blob(&change->base) || !*row->old_id)
        return !review_version_is_blob(&change->base) && !*row->old_id;
    /* Only a large deletion has no stored base, and the host's file stands in while it is that one.
     */
    struct review_version base = change->base;
    struct stat st;
    if (base.origin == REVIEW_LOST) {
        const struct box_entry *entry = box_view_find(&builder->review->view, change->path);
        if (review_version_on_disk(builder->review->root, change->path, &base, &st, builder->err) <
            0)
            return -1;
        if (!entry || !box_base_is_current(&entry->base, &st))
            return 0;
    }
    AUTO_FREE char *id =
        review_version_name(&base, review_digest_hash_of(row->old_id), builder->err);
    return id ? streq(id, row->old_id) : -1;
}

/* Returns 1 if the box saw the file that it deletes, so that nothing unseen goes with it. */
static int saw_deleted(const struct builder *builder, const struct review_change *change)
{
    const struct box_entry *entry = box_view_find(&builder->review->view, change->path);
    struct review_version host;
    struct stat st;
    if (review_version_on_disk(builder->review->root, change->path, &host, &st, builder->err) < 0)
        return -1;
    if (!st.st_mode || (entry && box_base_is_current(&entry->base, &st)))
        return 1;
    return review_version_equal(&host, &change->base, builder->err);
}

static void settle_tangle(struct builder *builder, const struct git_diff_row *row)
{
    if (builder->request->choice == REVIEW_KEEP_HOST)
        keep_parents_version(builder, row);
    else if (builder->request->choice != REVIEW_TAKE_BOX)
        strv_add(&builder->tangled, row->path);
}

/* A moved file takes the user's uncommitted edits along, so it is judged as an edit of the file
 * that it was. */
static int judge_move(struct builder *builder, const struct review_pair *pair,
                      const struct git_diff_row *row)
{
    const struct git_diff_row *source = table_get(&builder->rows, pair->old_path);
    struct review_change edit = *review_find(builder->review, pair->old_path);
    struct git_diff_row whole = *row;
    edit.after = pair->change->after;
    if (source) {
        whole.old_id = source->old_id;
        whole.old_mode = source->old_mode;
    }
    int clean = started_from_parent(builder, &edit, &whole);
    if (clean == 0)
        clean = merge_hunks(builder, &edit, &whole);
    if (clean == 0)
        settle_tangle(builder, row);
    if (clean == 0 && source)
        settle_tangle(builder, source);
    return clean < 0 ? -1 : 0;
}

static int judge(struct builder *builder, const struct git_diff_row *row)
{
    const struct review_change *change = review_find(builder->review, row->path);
    if (table_has(&builder->committed, row->path))
        return 0;
    if (!change || !change->selected)
        return error_set(builder->err, "git wants to commit %s, which the box did not change",
                         row->path);
    const struct review_pair *move = table_get(&builder->moves, row->path);
    if (move && table_has(&builder->committed, move->old_path))
        move = NULL;
    if (move && !*row->new_id)
        return 0;
    if (move && !*row->old_id)
        return judge_move(builder, move, row);
    int clean = started_from_parent(builder, change, row);
    if (clean == 1 && *row->new_id && !streq(mode_for(change, row), row->new_mode))
        mend(builder, mode_for(change, row), row->new_id, row->path);
    if (clean == 0)
        clean = *row->new_id ? merge_hunks(builder, change, row) : saw_deleted(builder, change);
    if (clean == 0)
        settle_tangle(builder, row);
    return clean < 0 ? -1 : 0;
}

static int judge_all(struct builder *builder, struct buf *text)
{
    AUTO_REVIEW_PAIRS pairs = {0};
    if (review_pairs_make(builder->review, true, &pairs, builder->err) < 0)
        return -1;
    for (size_t i = 0; i < pairs.count; i++) {
        if (pairs.items[i].similarity) {
            table_put(&builder->moves, pairs.items[i].old_path, &pairs.items[i]);
            table_put(&builder->moves, pairs.items[i].change->path, &pairs.items[i]);
        }
    }
    AUTO_FREE struct git_diff_row *rows = NULL;
    size_t count = 0;
    struct git_diff_row row;
    for (size_t at = 0; git_diff_next(text, &at, &row);)
        *PUSH(rows, count) = row;
    for (size_t i = 0; i < count; i++)
        table_put(&builder->rows, rows[i].path, &rows[i]);
    for (size_t i = 0; i < count; i++)
        if (judge(builder, &rows[i]) < 0)
            return -1;
    return 0;
}

static int refuse_tangled(const struct builder *builder)
{
    AUTO_BUF list = {0};
    for (size_t i = 0; i < builder->tangled.len && i < MAX_NAMED; i++) {
        AUTO_FREE char *name = text_printable_name(builder->tangled.items[i]);
        buf_printf(&list, "\n  %s", name);
    }
    if (builder->tangled.len > MAX_NAMED)
        buf_printf(&list, "\n  and %zu more", builder->tangled.len - MAX_NAMED);
    error_set(builder->err,
              "in %zu file%s the box's changes do not fit HEAD: they rest on uncommitted work, or "
              "HEAD has moved%s",
              builder->tangled.len, text_plural(builder->tangled.len), buf_str(&list));
    return error_hint(builder->err, "commit that work first; or --take-box commits the box's whole "
                                    "files, and --keep-host leaves them out");
}

/* The jail has none of the user's filters, and without them git would store the wrong bytes. */
static int check_filters(const struct builder *builder, const struct buf *paths)
{
    AUTO_BUF output = {0};
    AUTO_STRV words = {0};
    if (git(builder, GIT_ARGS("check-attr", "-z", "--stdin", "filter"), paths, &output) < 0)
        return -1;
    strv_split(&words, output.data, output.len, '\0');
    for (size_t i = 0; i + 2 < words.len; i += 3) {
        if (streq(words.items[i + 2], "unspecified") || streq(words.items[i + 2], "unset"))
            continue;
        error_set(builder->err, "%s goes through git's filter '%s', which --branch does not run",
                  words.items[i], words.items[i + 2]);
        return error_hint(builder->err, "apply it to the work tree and commit it there");
    }
    return 0;
}

static int list_paths(const struct builder *builder, const struct box_repos *repos,
                      struct strv *all, struct buf *removed, struct buf *written)
{
    for (size_t i = 0; i < builder->review->count; i++) {
        const struct review_change *change = &builder->review->changes[i];
        if (!change->selected)
            continue;
        strv_add(all, change->path);
        bool is_written = review_version_is_blob(&change->after);
        if (!is_written && !review_version_is_blob(&change->base))
            continue;
        for (size_t j = 1; j < repos->count; j++) {
            if (path_below(change->path, repos->items[j].folder)) {
                error_set(builder->err,
                          "%s lies in the submodule %s, which --branch cannot commit to",
                          change->path, repos->items[j].folder);
                return error_hint(builder->err, "name the other paths, or apply to the work tree");
            }
        }
        if (!table_has(&builder->committed, change->path))
            buf_add(is_written ? written : removed, change->path, strlen(change->path) + 1);
    }
    /* What the commits have touched is the box's own, even if it is back to what the host has. */
    for (size_t i = 0; i < builder->review->view.count; i++) {
        const struct box_entry *entry = &builder->review->view.entries[i];
        const struct review_change *change = review_find(builder->review, entry->path);
        if (!table_has(&builder->committed, entry->path) ||
            !table_has(&builder->uncommitted, entry->path) || (change && !change->selected))
            continue;
        strv_add(all, entry->path);
        buf_add(entry->now.type == BOX_FILE || entry->now.type == BOX_LINK ? written : removed,
                entry->path, strlen(entry->path) + 1);
    }
    return 0;
}

static int open_jail(struct builder *builder, const struct box_repo *repo, const struct strv *paths)
{
    const struct review *review = builder->review;
    AUTO_FREE char *line_endings =
        host_git_line(repo, GIT_ARGS("config", "core.autocrlf"), NULL, NULL);
    strv_add_all(&builder->env,
                 GIT_ARGS("GIT_INDEX_FILE=/tmp/index", "GIT_CONFIG_COUNT=2",
                          "GIT_CONFIG_KEY_0=core.sparseCheckout", "GIT_CONFIG_VALUE_0=false",
                          "GIT_CONFIG_KEY_1=core.autocrlf"));
    strv_printf(&builder->env, "GIT_CONFIG_VALUE_1=%s", line_endings ? line_endings : "false");
    if (box_fork(review->box, BOX_BASE, NULL, &builder->fork, builder->err) < 0 ||
        box_rewrite_paths(builder->fork, BOX_WORKSPACE, &review->view, paths,
                          &(struct box_step){"sync", "branch", NULL}, builder->err) < 0)
        return -1;
    return review_git_open(builder->fork, BOX_PRESENT, builder->request->policy, &builder->git,
                           builder->err);
}

static int fill_index(struct builder *builder, const struct buf *removed, const struct buf *written)
{
    AUTO_BUF rows = {0};
    if (check_filters(builder, written) < 0 ||
        git(builder, GIT_ARGS("read-tree", builder->parent), NULL, NULL) < 0 ||
        git(builder, GIT_ARGS("update-index", "--force-remove", "-z", "--stdin"), removed, NULL) <
            0 ||
        git(builder, GIT_ARGS("update-index", "--add", "-z", "--stdin"), written, NULL) < 0 ||
        git(builder,
            GIT_ARGS("diff-index", "--cached", "--raw", "-z", "--no-renames", "--no-abbrev",
                     builder->parent),
            NULL, &rows) < 0 ||
        judge_all(builder, &rows) < 0)
        return -1;
    if (builder->tangled.len)
        return refuse_tangled(builder);
    return git(builder, GIT_ARGS("update-index", "-z", "--index-info"), &builder->mends, NULL);
}

static int import_tree(const struct builder *builder, const struct box_repo *repo, const char *tree,
                       const char *parent_tree)
{
    AUTO_BUF tips = {0};
    AUTO_BUF range = {0};
    AUTO_BUF pack = {0};
    buf_printf(&tips, "%s\n", tree);
    buf_printf(&range, "%s\n^%s\n", tree, parent_tree);
    if (git(builder, GIT_ARGS("pack-objects", "-q", "--revs", "--stdout"), &range, &pack) < 0)
        return -1;
    return review_import_take_pack(repo, &pack, &tips, builder->err);
}

static void free_builder(struct builder *builder)
{
    review_git_close(&builder->git);
    box_close(&builder->fork);
    strv_free(&builder->env);
    free(builder->parent);
    buf_free(&builder->mends);
    strv_free(&builder->tangled);
    table_free(&builder->rows);
    table_free(&builder->moves);
    table_free(&builder->committed);
    table_free(&builder->uncommitted);
}

static int start_from_tip(struct builder *builder, const struct review_commits *commits,
                          const char *head, const char *tip)
{
    const struct review_repo *repo = commits->repos;
    const char *shown = git_state_commit(&commits->state, repo->host);
    AUTO_BUF rows = {0};
    struct git_diff_row row;
    if (review_judge_diff(&repo->checked, shown ? shown : head, tip, &rows, builder->err) < 0)
        return -1;
    for (size_t at = 0; git_diff_next(&rows, &at, &row);)
        table_put(&builder->committed, row.path, NULL);
    for (size_t i = 0; i < repo->uncommitted.len; i++)
        table_put(&builder->uncommitted, repo->uncommitted.items[i], NULL);
    return 0;
}

int review_branch_tree(const struct review_commits *commits, const char *head, const char *tip,
                       bool import, char **tree, struct error *err)
{
    CLEANUP(free_builder)
    struct builder builder = {.review = commits->review, .request = commits->request, .err = err};
    const struct box_repos *repos = &commits->state.repos;
    AUTO_STRV all = {0};
    AUTO_BUF removed = {0};
    AUTO_BUF written = {0};
    const struct buf *pack = &commits->repos->pack;
    if ((*tip && start_from_tip(&builder, commits, head, tip) < 0) ||
        list_paths(&builder, repos, &all, &removed, &written) < 0 ||
        open_jail(&builder, &repos->items[0], &all) < 0 ||
        (*tip && pack->len && git(&builder, GIT_ARGS("index-pack", "--stdin"), pack, NULL) < 0))
        return -1;
    AUTO_FREE char *peeled = xasprintf("%s^{tree}", *tip ? tip : head);
    builder.parent = *tip || *head ? git_id(&builder, GIT_ARGS("rev-parse", peeled), NULL)
                                   : git_id(&builder, GIT_ARGS("mktree"), NULL);
    if (!builder.parent || fill_index(&builder, &removed, &written) < 0)
        return -1;
    AUTO_FREE char *made = git_id(&builder, GIT_ARGS("write-tree"), NULL);
    if (!made || streq(made, builder.parent))
        return made ? 0 : -1;
    if (import && import_tree(&builder, &repos->items[0], made, builder.parent) < 0)
        return -1;
    *tree = TAKE(made);
    return 0;
}
