#include "review/apply/uncommitted.h"

#include "common/base/table.h"
#include "common/base/text.h"
#include "review/changes/git.h"
#include "review/changes/lines.h"
#include "review/changes/pairs.h"

/* Each costs a run of git. */
enum { MAX_COMPARED = 200 };

static int list_dirty(struct review_git *git, const struct review_pairs *pairs, struct table *dirty,
                      struct error *err)
{
    AUTO_STRV paths = {0};
    for (size_t i = 0; i < pairs->count; i++)
        strv_add(&paths, pairs->items[i].old_path);
    AUTO_STRV args = {0};
    strv_add_all(&args, (const char *[]){"--literal-pathspecs", "-c", "core.checkStat=minimal",
                                         "status", "--porcelain", "-z", "--no-renames",
                                         "--untracked-files=all", "--ignore-submodules", NULL});
    review_git_limit(&args, &paths);
    AUTO_BUF output = {0};
    if (review_git_run(
            git, &(struct review_git_call){(const char *const *)args.items, .output = &output},
            err) < 0)
        return -1;
    for (size_t at = 0, len; at < output.len; at += len + 1)
        if ((len = strlen(output.data + at)) > strlen("XY "))
            table_put(dirty, output.data + at + strlen("XY "), NULL);
    return 0;
}

/* If merging the user's edits into the result would change it, then it lacks some of them. */
static int lacks_edits(struct review_git *git, const struct review_pair *pair, struct error *err)
{
    AUTO_BUF committed = {0};
    AUTO_BUF host = {0};
    AUTO_BUF result = {0};
    AUTO_BUF merged = {0};
    AUTO_FREE char *name = xasprintf("HEAD:%s", pair->old_path);
    struct review_git_call call = {(const char *[]){"cat-file", "blob", name, NULL},
                                   .output = &committed, .max_output = REVIEW_TEXT_LIMIT};
    if (review_git_run(git, &call, NULL) < 0)
        return 0;
    int text = review_pair_read(pair, &host, &result, err);
    if (text < 0 || buf_equal(&host, &committed))
        return text < 0 ? -1 : 0;
    if (buf_equal(&result, &committed))
        return 1;
    if (!text || review_lines_is_binary(&committed))
        return 0;
    int clean = review_lines_merge(&committed, &host, &result, "", &merged, err);
    return clean <= 0 ? clean : !buf_equal(&merged, &result);
}

int review_find_undone_work(const struct review *review, const struct policy *policy,
                            struct strv *paths, struct error *err)
{
    const struct workspace *workspace = box_workspace(review->box);
    AUTO_FREE char *program = workspace->git_dir ? host_git_program(workspace->root) : NULL;
    AUTO_REVIEW_PAIRS pairs = {0};
    if (program && review_pairs_make(review, true, &pairs, err) < 0)
        return -1;
    if (!pairs.count)
        return 0;
    AUTO_REVIEW_GIT *git = NULL;
    AUTO_TABLE dirty = {0};
    if (review_git_open(review->box, BOX_BASE, policy, &git, err) < 0 ||
        list_dirty(git, &pairs, &dirty, err) < 0)
        return -1;
    for (size_t i = 0, compared = 0; i < pairs.count; i++) {
        const struct review_pair *pair = &pairs.items[i];
        if (!table_has(&dirty, pair->old_path) || pair->change->conflict || pair->change->ignored)
            continue;
        int lost = !review_version_is_blob(&pair->new);
        if (!lost && compared++ < MAX_COMPARED && (lost = lacks_edits(git, pair, err)) < 0)
            return -1;
        if (lost)
            strv_add(paths, pair->old_path);
    }
    return 0;
}
