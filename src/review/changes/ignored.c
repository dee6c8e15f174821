#include "review/changes/ignored.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/wire/tool.h"
#include "review/changes/git.h"

/* An empty repository in the jail's /tmp, so that git reads no setting that the box wrote. */
#define RULES "/tmp/.cordon-rules"

static const char make_rules[] =
    "mkdir -p " JAIL_SH_ROOT RULES " && cd " JAIL_SH_ROOT RULES " && mkdir -p objects refs && "
    "echo 'ref: refs/heads/none' >HEAD && exec cat >excludes";

enum side { HOST, BOX };

struct inquiry {
    struct review *review;
    const struct review_scan *scan;
    const struct policy *policy;
    struct review_git *jails[2]; /* by side; each started when first needed */
    struct table host_rules;     /* "FILE\nPATTERN", and "FILE" once that has been read */
};

/* The changes in one repository that some rule may match. */
struct batch {
    const struct review_repository *repository;
    struct review_change **changes;
    size_t count;
};

static int run(struct inquiry *inquiry, enum side side, const struct review_git_call *call,
               struct error *err)
{
    const struct review *review = inquiry->review;
    if (!inquiry->jails[side] && review_git_open(review->box, side == HOST ? BOX_BASE : review->to,
                                                 inquiry->policy, &inquiry->jails[side], err) < 0)
        return -1;
    return review_git_run(inquiry->jails[side], call, err);
}

static bool swaps_folder(const struct review_change *change)
{
    enum box_type before = change->before.node.type, after = change->after.node.type;
    return before != BOX_ABSENT && after != BOX_ABSENT &&
           (before == BOX_FOLDER) != (after == BOX_FOLDER);
}

/* Git will not look beyond a link. So where a folder and a file or link change places, they and all
 * below count as the folder around them does. Returns that folder, or NULL for any other change. */
static const struct review_folder *folder_to_ask(const struct review_scan *scan,
                                                 const struct review_change *change)
{
    const struct review_folder *folder = review_scan_parent(scan, change->path);
    if (folder->replaced)
        return folder->replaced->parent;
    return swaps_folder(change) ? folder : NULL;
}

static void add_question(struct buf *input, const struct inquiry *inquiry,
                         const struct batch *batch, const struct review_change *change)
{
    const struct review_folder *folder = folder_to_ask(inquiry->scan, change);
    const char *path = path_below(folder ? folder->path : change->path, batch->repository->path);
    bool is_folder =
        folder || change->before.node.type == BOX_FOLDER || change->after.node.type == BOX_FOLDER;
    /* The dot keeps a leading colon from being read as a pathspec's magic. */
    buf_printf(input, "./%s%s", path, is_folder ? "/" : "");
    buf_add_char(input, '\0');
}

static bool host_has_rule(struct inquiry *inquiry, const struct review_change *file,
                          const char *pattern)
{
    if (!table_has(&inquiry->host_rules, file->path)) {
        table_put(&inquiry->host_rules, file->path, NULL);
        AUTO_BUF text = {0};
        AUTO_STRV lines = {0};
        if (review_version_fits(&file->before))
            review_version_read(&file->before, &text, NULL);
        strv_split(&lines, buf_str(&text), text.len, '\n');
        for (size_t i = 0; i < lines.len; i++) {
            int len = (int)strlen(lines.items[i]);
            while (len && strchr(" \r", lines.items[i][len - 1]))
                len--;
            AUTO_FREE char *key = xasprintf("%s\n%.*s", file->path, len, lines.items[i]);
            table_put(&inquiry->host_rules, key, NULL);
        }
    }
    AUTO_FREE char *key = xasprintf("%s\n%s", file->path, pattern);
    return table_has(&inquiry->host_rules, key);
}

/* Each answer is four fields: the rule's file, its line, its pattern, and the path. */
static int take_answers(struct inquiry *inquiry, const struct batch *batch,
                        const struct buf *output, struct error *err)
{
    const char *at = buf_str(output), *end = at + output->len;
    for (size_t i = 0; i < batch->count; i++) {
        const char *fields[4];
        for (size_t j = 0; j < ARRAY_LEN(fields); j++, at += strlen(at) + 1) {
            if (at >= end)
                return error_set(err, "git check-ignore gave no answer for %s",
                                 batch->changes[i]->path);
            fields[j] = at;
        }
        if (!*fields[2] || *fields[2] == '!')
            continue;
        batch->changes[i]->ignored = true;
        AUTO_FREE char *source = path_join(batch->repository->path, fields[0]);
        const struct review_change *file = review_find(inquiry->review, source);
        if (file && !host_has_rule(inquiry, file, fields[2]))
            batch->changes[i]->ignored_by = TAKE(source);
    }
    return 0;
}

/* Whose .gitignore files to go by. Git would wait for ever on one that is a FIFO. */
static enum side side_of_rules(const struct inquiry *inquiry, const struct batch *batch)
{
    enum side side = HOST;
    const struct box_view *view = &inquiry->review->view;
    for (size_t i = 0; i < view->count; i++) {
        const struct box_entry *entry = &view->entries[i];
        if (!streq(path_name(entry->path), ".gitignore") ||
            !path_below(entry->path, batch->repository->path))
            continue;
        if (entry->now.type == BOX_SPECIAL)
            return HOST;
        if (entry->now.type == BOX_FILE)
            side = BOX;
    }
    return side;
}

static int match_rules(struct inquiry *inquiry, const struct batch *batch, struct error *err)
{
    enum side side = side_of_rules(inquiry, batch);
    struct review_git_call prepare = {.script = make_rules, .input = &batch->repository->excludes};
    AUTO_BUF input = {0};
    AUTO_BUF output = {0};
    for (size_t i = 0; i < batch->count; i++)
        add_question(&input, inquiry, batch, batch->changes[i]);
    const char *letter_case =
        batch->repository->ignore_case ? "core.ignoreCase=true" : "core.ignoreCase=false";
    struct review_git_call ask = {
        /* In variables, where every tier knows them for paths. */
        .env = (const char *[]){"GIT_DIR=" RULES, "EXCLUDES=" RULES "/excludes", NULL},
        .args = (const char *[]){"--work-tree=.", "--config-env=core.excludesFile=EXCLUDES", "-c",
                                 letter_case, "check-ignore", "--no-index", "--stdin", "-z",
                                 "--verbose", "--non-matching", NULL},
        .folder = batch->repository->path,
        .input = &input,
        .output = &output,
        .may_fail = true, /* 1 says that nothing matched; the answers are counted instead */
    };
    if (run(inquiry, side, &prepare, err) < 0 || run(inquiry, side, &ask, err) < 0)
        return -1;
    return take_answers(inquiry, batch, &output, err);
}

static void unignore(struct review_change *change)
{
    change->ignored = false;
    free(TAKE(change->ignored_by));
}

/* Whatever the box makes git print here can only bring more paths to light. */
static int spare_tracked(struct inquiry *inquiry, const struct batch *batch, enum side side,
                         bool may_fail, struct error *err)
{
    const char *folder = batch->repository->path;
    AUTO_STRV paths = {0};
    for (size_t i = 0; i < batch->count; i++)
        if (batch->changes[i]->ignored)
            strv_add(&paths, path_below(batch->changes[i]->path, folder));
    if (!paths.len)
        return 0;
    AUTO_STRV args = {0};
    strv_add_all(&args, (const char *[]){"--literal-pathspecs", "ls-files", "-z", NULL});
    review_git_limit(&args, &paths);
    AUTO_BUF output = {0};
    struct review_git_call call = {.args = (const char *const *)args.items,
                                   .folder = folder,
                                   .output = &output,
                                   .may_fail = may_fail};
    if (run(inquiry, side, &call, err) < 0)
        return -1;
    for (size_t at = 0; at < output.len; at += strlen(output.data + at) + 1) {
        AUTO_FREE char *path = path_join(folder, output.data + at);
        struct review_change *change = review_find(inquiry->review, path);
        if (change)
            unignore(change);
    }
    return 0;
}

static bool box_may_have_index(const struct review *review,
                               const struct review_repository *repository)
{
    AUTO_FREE char *pointer = path_join(repository->path, ".git");
    if (box_view_find(&review->view, pointer))
        return true;
    if (!repository->common_dir)
        return false;
    const char *inside = path_below(repository->common_dir, box_workspace(review->box)->root);
    return !inside || box_view_find(&review->view, inside);
}

static int judge(struct inquiry *inquiry, struct batch *batch, struct error *err)
{
    for (size_t i = 0; i < inquiry->review->count; i++) {
        struct review_change *change = &inquiry->review->changes[i];
        const struct review_folder *folder = review_scan_parent(inquiry->scan, change->path);
        const struct review_folder *instead = folder_to_ask(inquiry->scan, change);
        if (!change->implied && folder->has_rules && folder->repository == batch->repository &&
            !(instead && streq(instead->path, batch->repository->path)))
            *PUSH(batch->changes, batch->count) = change;
    }
    if (!batch->count)
        return 0;
    if (match_rules(inquiry, batch, err) < 0)
        return -1;
    bool own_index = box_may_have_index(inquiry->review, batch->repository);
    /* A box that left the repository alone shows the host's index, which saves a second jail. */
    enum side shows_host = own_index || inquiry->jails[HOST] ? HOST : BOX;
    if (batch->repository->common_dir && spare_tracked(inquiry, batch, shows_host, false, err) < 0)
        return -1;
    return own_index ? spare_tracked(inquiry, batch, BOX, true, err) : 0;
}

/* A folder cannot be replaced in part, so one tracked file in it brings the rest along. */
static void keep_swaps_whole(struct review *review)
{
    for (size_t i = 0; i < review->count; i++) {
        if (!swaps_folder(&review->changes[i]))
            continue;
        size_t end = i;
        bool wanted = false;
        for (;
             end < review->count && path_below(review->changes[end].path, review->changes[i].path);
             end++)
            wanted = wanted || (!review->changes[end].ignored && !review->changes[end].implied);
        for (size_t j = i; wanted && j < end; j++)
            unignore(&review->changes[j]);
        i = end - 1;
    }
}

int review_mark_ignored(struct review *review, const struct review_scan *scan,
                        const struct policy *policy, struct error *err)
{
    AUTO_FREE char *git = NULL;
    if (host_git_find(box_workspace(review->box)->root, &git, err) < 0)
        return -1;
    struct inquiry inquiry = {review, scan, policy};
    int result = 0;
    for (size_t i = 0; git && result == 0 && i < scan->repository_count; i++) {
        struct batch batch = {scan->repositories[i]};
        result = judge(&inquiry, &batch, err);
        free(batch.changes);
    }
    review_git_close(&inquiry.jails[HOST]);
    review_git_close(&inquiry.jails[BOX]);
    table_free(&inquiry.host_rules);
    keep_swaps_whole(review);
    return result;
}
