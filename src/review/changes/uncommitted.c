#include "review/changes/uncommitted.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/index.h"
#include "host/box/applied.h"
#include "review/changes/git.h"
#include "review/changes/lines.h"
#include "review/changes/pairs.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/param.h>

#define CONFLICT_MARKER "<<<<<<< "

enum {
    /* Replacing fewer of the user's lines than this by similar ones is an edit. */
    FEWEST_OVERWRITTEN = 3,
    /* An edit may leave nothing of a shorter line, such as a number or a word. */
    SHORTEST_COMPARED = 8,
    /* An edit leaves at least one in so many bytes of the user's lines, or of a binary file. */
    TEXT_SHARE = 4,
    BINARY_SHARE = 10,
    LARGEST_SEARCHED = 1 << 20,
};

/* A path whose content an apply would change. */
struct candidate {
    struct review_change *change;
    struct review_pair *pair;
    const char *path; /* in its repository */
    bool is_clean;
};

/* Those of one repository. */
struct candidates {
    const struct review_repository *repository;
    const struct review_pairs *pairs; /* of all repositories */
    struct candidate *items;
    size_t count;
    struct table by_path;
    int64_t index_time;
};

static void free_candidates(struct candidates *list)
{
    free(list->items);
    table_free(&list->by_path);
}

static void compare_with_index(void *context, const struct git_index_entry *entry)
{
    const struct candidates *list = context;
    struct candidate *candidate = table_get(&list->by_path, entry->path);
    if (candidate)
        candidate->is_clean = candidate->change->stamp.ctime_ns == entry->ctime_ns &&
                              candidate->change->stamp.mtime_ns == entry->mtime_ns &&
                              entry->ctime_ns < list->index_time;
}

/* What git's index holds is not the only copy, unless the box has an index of its own to bring.
 * This spares most reviews a jail. */
static void skip_indexed(const struct review *review, struct candidates *list)
{
    AUTO_FREE char *path = path_join(list->repository->git_dir, "index");
    const char *inside = path_below(path, box_workspace(review->box)->root);
    if (!inside || box_view_find(&review->view, inside))
        return;
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return;
    list->index_time = clock_ns_of(st.st_mtim);
    for (size_t i = 0; i < list->count; i++)
        list->items[i].is_clean = !review_version_is_blob(&list->items[i].pair->old);
    git_index_visit(fd, compare_with_index, list);
}

/* In a merge, the file of a path that only one side has is that side's, as git keeps it. */
static bool is_one_sided(const char *status)
{
    return (status[0] == 'U') != (status[1] == 'U');
}

/* Adds the paths that git prints, each after `skipped` bytes. */
static int ask_git(struct review_git *git, const struct candidates *list,
                   const char *const *command, const struct strv *paths, size_t skipped,
                   struct table *out, struct error *err)
{
    AUTO_STRV args = {0};
    strv_add_all(&args, GIT_ARGS("--literal-pathspecs", "-c", "core.checkStat=minimal"));
    strv_add_all(&args, command);
    review_git_limit(&args, paths);
    AUTO_BUF output = {0};
    const struct review_git_call call = {(const char *const *)args.items,
                                         .folder = list->repository->path, .output = &output};
    if (review_git_run(git, &call, err) < 0)
        return -1;
    for (size_t at = 0, len; at < output.len; at += len + 1)
        if ((len = strlen(output.data + at)) > skipped &&
            !(skipped && is_one_sided(output.data + at)))
            table_put(out, output.data + at + skipped, NULL);
    return 0;
}

static int skip_clean(struct review_git *git, struct candidates *list, const struct strv *paths,
                      struct error *err)
{
    AUTO_TABLE dirty = {0};
    AUTO_TABLE tracked = {0};
    if (ask_git(
            git, list,
            GIT_ARGS("status", "--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules"),
            paths, strlen("XY "), &dirty, err) < 0 ||
        ask_git(git, list, GIT_ARGS("ls-files", "-z"), paths, 0, &tracked, err) < 0)
        return -1;
    for (size_t i = 0; i < list->count; i++) {
        struct candidate *candidate = &list->items[i];
        bool is_untracked = review_version_is_blob(&candidate->pair->old) &&
                            !table_has(&tracked, candidate->path) &&
                            !candidate->change->is_build_output;
        candidate->is_clean =
            candidate->is_clean || (!is_untracked && !table_has(&dirty, candidate->path));
    }
    return 0;
}

enum version { COMMITTED, HOST, RESULT, VERSIONS };

struct line_count {
    size_t in[VERSIONS];
};

/* White space does not count, so that a formatter loses nothing. */
static void count_lines(const struct buf *text, enum version version, struct table *counts)
{
    AUTO_BUF line = {0};
    for (size_t i = 0; i <= text->len; i++) {
        if (i < text->len && text->data[i] != '\n') {
            if (!isspace((unsigned char)text->data[i]))
                buf_add_char(&line, text->data[i]);
        } else if (line.len) {
            struct table_slot *slot = table_slot(counts, line.data, line.len);
            if (!slot->value)
                slot->value = xcalloc(1, sizeof(struct line_count));
            ((struct line_count *)slot->value)->in[version]++;
            buf_truncate(&line, 0);
        }
    }
}

/* Whether one of the result's new lines starts and ends like this one, for half of the shorter. */
static bool has_successor(const struct table *counts, const char *line)
{
    size_t len = strlen(line);
    for (size_t i = 0; i < counts->cap; i++) {
        const struct line_count *count = counts->slots[i].value;
        if (!count || count->in[RESULT] <= count->in[HOST])
            continue;
        const char *other = counts->slots[i].key;
        size_t other_len = strlen(other), most = MIN(len, other_len), start = 0, end = 0;
        while (start < most && line[start] == other[start])
            start++;
        while (start + end < most && line[len - end - 1] == other[other_len - end - 1])
            end++;
        if (2 * (start + end) >= most)
            return true;
    }
    return len < SHORTEST_COMPARED;
}

static void free_counts(struct table *counts)
{
    for (size_t i = 0; i < counts->cap; i++)
        free(counts->slots[i].value);
    table_free(counts);
}

/* The lines of all the files that the apply writes. They are read when first needed. */
struct written {
    const struct review_pairs *pairs;
    struct table counts;
};

static void free_written(struct written *written)
{
    free_counts(&written->counts);
}

static bool is_written(struct written *written, const char *line)
{
    for (size_t i = 0; written->pairs && i < written->pairs->count; i++) {
        const struct review_pair *pair = &written->pairs->items[i];
        AUTO_BUF text = {0};
        if (pair->new.node.size <= LARGEST_SEARCHED && !pair->change->conflict &&
            review_version_read(&pair->new, &text, NULL) == 0 && !review_lines_is_binary(&text))
            count_lines(&text, RESULT, &written->counts);
    }
    written->pairs = NULL;
    return table_has(&written->counts, line);
}

/* Whether most of what the user wrote is gone, with little in its place. Splitting a file up loses
 * nothing. */
static bool is_gutted(const struct table *counts, struct written *written)
{
    size_t own = 0, left = 0;
    FOR_EACH(slot, counts->slots, counts->cap) {
        const struct line_count *count = slot->value;
        own += count && count->in[HOST] > count->in[COMMITTED] ? strlen(slot->key) : 0;
        left += count && count->in[RESULT] > count->in[COMMITTED] ? strlen(slot->key) : 0;
    }
    FOR_EACH(slot, counts->slots, counts->cap) {
        const struct line_count *count = slot->value;
        if (TEXT_SHARE * left < own && count && count->in[HOST] > count->in[COMMITTED] &&
            !count->in[RESULT] && is_written(written, slot->key))
            left += strlen(slot->key);
    }
    return TEXT_SHARE * left < own;
}

/* Whether too little of what the user wrote is left for that to look like an edit. */
static bool is_overwritten(const struct buf *const texts[VERSIONS], struct written *others)
{
    CLEANUP(free_counts) struct table counts = {0};
    for (enum version version = COMMITTED; version < VERSIONS; version++)
        count_lines(texts[version], version, &counts);
    size_t written = 0, left = 0, restored = 0, edited = 0;
    for (size_t i = 0; i < counts.cap; i++) {
        const struct line_count *count = counts.slots[i].value;
        if (count && count->in[HOST] > count->in[COMMITTED]) {
            written += count->in[HOST] - count->in[COMMITTED];
            left += count->in[RESULT] > count->in[COMMITTED];
            edited += written < FEWEST_OVERWRITTEN && has_successor(&counts, counts.slots[i].key);
        } else if (count && count->in[HOST] < count->in[COMMITTED]) {
            restored += count->in[RESULT] > count->in[HOST];
        }
    }
    if (left)
        return written >= left + FEWEST_OVERWRITTEN && is_gutted(&counts, others);
    return written && (restored || written >= FEWEST_OVERWRITTEN || !edited);
}

static bool has_collapsed(const struct review_pair *pair)
{
    return pair->new.node.size < pair->old.node.size / BINARY_SHARE;
}

/* `committed` is NULL for a file that HEAD lacks. */
static int lacks_edits(const struct review_pair *pair, const struct buf *committed,
                       struct written *written, struct error *err)
{
    AUTO_BUF host = {0};
    AUTO_BUF result = {0};
    int is_text = review_pair_read(pair, &host, &result, err);
    if (is_text < 0 || buf_equal(&host, &result) || (committed && buf_equal(&host, committed)))
        return is_text < 0 ? -1 : 0;
    /* Resolving a merge is meant to replace what git wrote. */
    if (text_after(buf_str(&host), CONFLICT_MARKER) || strstr(buf_str(&host), "\n" CONFLICT_MARKER))
        return 0;
    if (committed && buf_equal(&result, committed))
        return 1;
    /* A program that makes a file again makes one of the same kind. */
    if (!is_text)
        return host.len && (has_collapsed(pair) ||
                            review_lines_is_binary(&host) != review_lines_is_binary(&result));
    if (committed && review_lines_is_binary(committed))
        return 0;
    if (is_overwritten(
            (const struct buf *[]){committed ? committed : &(struct buf){0}, &host, &result},
            written))
        return 1;
    /* If merging the user's edits into the result would change it, then it lacks some of them. */
    AUTO_BUF merged = {0};
    if (!committed || review_lines_merge(committed, &host, &result, NULL, &merged, err) < 0)
        return committed ? -1 : 0;
    return !buf_equal(&merged, &result);
}

/* Anything else deletes or empties the file, or puts a link in its place. */
static bool is_edit(const struct candidate *candidate)
{
    const struct review_pair *pair = candidate->pair;
    return review_version_is_blob(&pair->new) && pair->new.node.size &&
           !(pair->old.node.type == BOX_FILE && pair->new.node.type == BOX_LINK);
}

static bool can_compare(const struct candidate *candidate)
{
    return !candidate->is_clean && is_edit(candidate) && !strchr(candidate->path, '\n') &&
           candidate->pair->old.node.size <= REVIEW_TEXT_LIMIT;
}

/* Takes one answer of `git cat-file --batch`: "ID TYPE SIZE" and the content, or "NAME missing". */
static bool next_blob(const struct buf *answers, size_t *at, struct buf *out)
{
    const char *line = buf_str(answers) + *at;
    size_t len = strcspn(line, "\n");
    const char *last = memrchr(line, ' ', len);
    char *end = NULL;
    uint64_t size = last ? strtoull(last + 1, &end, 10) : 0;
    *at = MIN(*at + len + 1, answers->len);
    if (!last || end != line + len || size >= answers->len - *at)
        return false;
    buf_add(out, answers->data + *at, size);
    *at += size + 1;
    return true;
}

static int is_as_applied(const struct box *box, const struct review_pair *pair, struct error *err)
{
    AUTO_BUF applied = {0};
    AUTO_BUF host = {0};
    if (!box_applied_read(box, pair->old_path, &applied) || pair->old.node.size != applied.len)
        return 0;
    return review_version_read(&pair->old, &host, err) < 0 ? -1 : buf_equal(&host, &applied);
}

/* Whether the work that would be lost is more than what the box itself has applied earlier. */
static int lacks_own_edits(const struct box *box, const struct candidate *candidate,
                           struct written *written, struct error *err)
{
    AUTO_BUF applied = {0};
    if (can_compare(candidate))
        return box_applied_read(box, candidate->change->path, &applied)
                   ? lacks_edits(candidate->pair, &applied, written, err)
                   : 1;
    int is_own = is_as_applied(box, candidate->pair, err);
    return is_own < 0 ? -1 : !is_own;
}

static int judge(const struct box *box, struct review_git *git, const struct candidates *list,
                 struct error *err)
{
    CLEANUP(free_written) struct written written = {list->pairs};
    AUTO_BUF names = {0};
    AUTO_BUF answers = {0};
    for (size_t i = 0; i < list->count; i++)
        if (can_compare(&list->items[i]))
            buf_printf(&names, "HEAD:%s\n", list->items[i].path);
    const struct review_git_call call = {GIT_ARGS("cat-file", "--batch"),
                                         .folder = list->repository->path, .input = &names,
                                         .output = &answers};
    if (names.len && review_git_run(git, &call, err) < 0)
        return -1;
    for (size_t i = 0, at = 0; i < list->count; i++) {
        const struct candidate *candidate = &list->items[i];
        const struct review_version *old = &candidate->pair->old;
        int is_lost = !candidate->is_clean && review_version_is_blob(old) && old->node.size &&
                      (!is_edit(candidate) || has_collapsed(candidate->pair));
        struct buf *committed = &candidate->change->committed;
        if (can_compare(candidate))
            is_lost =
                lacks_edits(candidate->pair, next_blob(&answers, &at, committed) ? committed : NULL,
                            &written, err);
        if (is_lost > 0)
            is_lost = lacks_own_edits(box, candidate, &written, err);
        if (is_lost < 0)
            return -1;
        if (is_lost)
            candidate->change->conflict = REVIEW_UNCOMMITTED;
    }
    return 0;
}

static void gather(const struct review *review, const struct review_scan *scan,
                   const struct review_pairs *pairs, struct candidates *list)
{
    for (size_t i = 0; i < pairs->count; i++) {
        struct review_pair *pair = &pairs->items[i];
        struct review_change *change = review_find(review, pair->old_path);
        /* Rewriting an ignored file is what the program that makes it does. */
        bool is_output =
            change->ignored && (change->is_build_output || review_version_is_blob(&pair->new));
        if (pair->similarity != 100 && !change->conflict && !is_output &&
            review_scan_parent(scan, change->path)->repository == list->repository)
            *PUSH(list->items, list->count) =
                (struct candidate){change, pair, path_below(change->path, list->repository->path)};
    }
    for (size_t i = 0; i < list->count; i++)
        table_put(&list->by_path, list->items[i].path, &list->items[i]);
}

static int mark_repository(const struct review *review, struct candidates *list,
                           const struct policy *policy, struct review_git **git, struct error *err)
{
    skip_indexed(review, list);
    AUTO_STRV paths = {0};
    for (size_t i = 0; i < list->count; i++)
        if (!list->items[i].is_clean)
            strv_add(&paths, list->items[i].path);
    if (!paths.len)
        return 0;
    if ((!*git && review_git_open(review->box, BOX_BASE, policy, git, err) < 0) ||
        skip_clean(*git, list, &paths, err) < 0)
        return -1;
    return judge(review->box, *git, list, err);
}

int review_mark_uncommitted(struct review *review, const struct review_scan *scan,
                            const struct policy *policy, struct error *err)
{
    AUTO_FREE char *program = NULL;
    if (host_git_find(box_workspace(review->box)->root, &program, err) < 0)
        return -1;
    AUTO_REVIEW_PAIRS pairs = {0};
    AUTO_REVIEW_GIT *git = NULL;
    for (size_t i = 0; program && i < scan->repository_count; i++) {
        CLEANUP(free_candidates) struct candidates list = {scan->repositories[i], &pairs};
        if (!list.repository->git_dir)
            continue;
        if (!pairs.count && review_pairs_make(review, true, &pairs, err) < 0)
            return -1;
        gather(review, scan, &pairs, &list);
        if (list.count && mark_repository(review, &list, policy, &git, err) < 0)
            return -1;
        FOR_EACH(candidate, list.items, list.count)
            review_find(review, candidate->pair->change->path)->is_clean = candidate->is_clean;
    }
    FOR_EACH(pair, pairs.items, pairs.count)
        if (pair->similarity && is_as_applied(review->box, pair, NULL) == 1)
            review_find(review, pair->change->path)->is_clean = true;
    return 0;
}
