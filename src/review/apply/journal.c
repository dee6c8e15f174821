#include "review/apply/journal.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/box/history.h"
#include "host/box/live.h"
#include "review/apply/work.h"
#include "review/commits/commits.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#define JOURNAL "applies"
#define TOKEN "review/token"

enum { TOKEN_DIGITS = 16, LARGE_VERSION = 1 << 20 };

static int compare_steps(const void *a, const void *b)
{
    return path_compare(((const struct review_step *)a)->path,
                        ((const struct review_step *)b)->path);
}

/* A read-only folder is opened up for the time being, and a step makes sure that it is shut again.
 */
static int plan_parent(const struct review *review, const char *path, struct table *seen,
                       struct review_record *record, struct error *err)
{
    AUTO_FREE char *parent = path_parent(path);
    const struct review_change *change = review_find(review, parent);
    if (table_has(seen, parent) || (change && review_is_written(change)))
        return 0;
    table_put(seen, parent, NULL);
    struct review_version found;
    struct stat st;
    if (review_version_on_disk(review->root, parent, &found, &st, err) < 0)
        return -1;
    if (found.node.type == BOX_FOLDER && (found.node.mode & S_IRWXU) != S_IRWXU)
        *PUSH(record->steps, record->count) =
            (struct review_step){TAKE(parent), {found.node}, {found.node}};
    return 0;
}

/* Each version of a large file that is merely edited would fill the disk. */
static bool displaces_only_copy(const struct review_change *change)
{
    return change->before.node.type == BOX_FILE && change->before.node.size && !change->is_clean &&
           !change->is_build_output &&
           (change->conflict || change->after.node.type != BOX_FILE ||
            change->before.node.size < LARGE_VERSION);
}

int review_journal_plan(const struct review *review, struct review_record *record,
                        struct error *err)
{
    AUTO_TABLE parents = {0};
    for (size_t i = 0; i < review->count; i++) {
        const struct review_change *change = &review->changes[i];
        if (!review_is_written(change))
            continue;
        *PUSH(record->steps, record->count) = (struct review_step){
            .path = xstrdup(change->path),
            .old = {change->before.node, change->stamp},
            .new = {change->after.node},
            .change = change,
        };
        if (!record->is_undo && !record->only_copy && displaces_only_copy(change))
            record->only_copy = xstrdup(change->path);
        if (plan_parent(review, change->path, &parents, record, err) < 0)
            return -1;
    }
    if (record->count)
        qsort(record->steps, record->count, sizeof(*record->steps), compare_steps);
    return 0;
}

/* Leaves the token empty if the box has none. */
static int read_token(const struct box *box, struct buf *token, struct error *err)
{
    AUTO_FREE char *path = path_join(box_folder(box), TOKEN);
    AUTO_ERROR cause = {0};
    if (fs_read_file(AT_FDCWD, path, TOKEN_DIGITS, token, &cause) < 0 && cause.code != ENOENT)
        return error_move(err, &cause);
    return 0;
}

int review_journal_bind(struct box *box, struct review_record *record, struct error *err)
{
    record->box = xstrdup(box_name(box));
    record->head = box_head(box);
    AUTO_BUF token = {0};
    if (read_token(box, &token, err) < 0)
        return -1;
    record->box_token = token.len ? xstrdup(token.data) : fs_random_name(TOKEN_DIGITS);
    if (token.len)
        return 0;
    AUTO_FREE char *path = path_join(box_folder(box), TOKEN);
    AUTO_FREE char *folder = path_parent(path);
    if (fs_make_folders(AT_FDCWD, folder, 0700, err) < 0)
        return -1;
    return fs_replace_file(AT_FDCWD, path, record->box_token, TOKEN_DIGITS, 0600, true, err);
}

int review_journal_is_bound(const struct box *box, const struct review_record *record,
                            struct error *err)
{
    AUTO_BUF token = {0};
    if (box && read_token(box, &token, err) < 0)
        return -1;
    return token.len && streq(token.data, record->box_token);
}

/* Where the box has built on what an undo takes back, its version stays, and now counts from before
 * the apply: the next apply then writes both steps, and not the second alone. */
static int list_built_upon(const struct review_record *record, struct box *box,
                           const struct box_view *then, struct strv *paths, struct error *err)
{
    AUTO_VIEW now = {0};
    if (box_view_open(box, BOX_PRESENT, BOX_WORKSPACE, &now, err) < 0)
        return -1;
    for (size_t i = 0; i < record->count; i++) {
        const struct box_entry *applied = box_view_find(then, record->steps[i].path);
        const struct box_entry *newer = box_view_find(&now, record->steps[i].path);
        if (!applied || !newer || newer->base.state != BOX_BASE_KNOWN)
            continue;
        /* The box has no base for what comes back inside a folder that it does not have. */
        if (applied->base.node.type == BOX_FOLDER &&
            (applied->now.type != BOX_FOLDER || newer->now.type != BOX_FOLDER))
            continue;
        struct review_version written = review_version_in_box(then, applied);
        struct review_version base = review_version_in_base(&now, newer);
        int is_same = review_version_equal(&written, &base, err);
        if (is_same < 0)
            return -1;
        if (is_same)
            strv_add(paths, newer->path);
    }
    return 0;
}

/* A running jail keeps its layers, and the box lets go of the paths before the next mount. Returns
 * 1, or 0 if no jail runs. */
static int update_busy_box(const struct review_record *record, struct box *box, struct error *err)
{
    AUTO_VIEW applied = {0};
    if (record->is_undo || box_is_owned(box))
        return 0;
    if (box_view_open(box, record->head, BOX_WORKSPACE, &applied, err) < 0)
        return -1;
    return box_live_note_applied(box, &applied, &record->box_paths,
                                 &(struct box_step){"apply", "apply"}, err);
}

static int update_box(const struct review_record *record, struct box *box, struct error *err)
{
    int is_busy = update_busy_box(record, box, err);
    if (is_busy || box_own(box, err) < 0)
        return is_busy > 0 ? 0 : -1;
    /* The head has moved on if this was done before a crash. */
    if (box_head(box) != record->head)
        return 0;
    AUTO_VIEW source = {0};
    AUTO_STRV rebased = {0};
    if (record->is_undo && (box_view_open(box, record->source, BOX_WORKSPACE, &source, err) < 0 ||
                            list_built_upon(record, box, &source, &rebased, err) < 0))
        return -1;
    if (!record->box_paths.len && !rebased.len)
        return 0;
    struct box_step step = {"apply", record->is_undo ? "apply --undo" : "apply"};
    return box_rewrite_and_rebase(box, BOX_WORKSPACE, record->is_undo ? &source : NULL,
                                  &record->box_paths, &rebased, &step, err);
}

/* What follows the files: the box lets go of them or takes them back, and the refs move. */
static int follow_up(const struct review_journal *journal, const struct review_record *record,
                     struct box *box, struct error *err)
{
    int is_bound = review_journal_is_bound(box, record, err);
    if (is_bound < 0 || (is_bound && update_box(record, box, err) < 0))
        return -1;
    if (!is_bound)
        box = NULL;
    if (!record->commits)
        return 0;
    return (record->is_undo ? review_commits_undo : review_commits_finish)(journal->workspace, box,
                                                                           record->commits, err);
}

static int close_record(struct review_journal *journal, struct review_record *record,
                        struct error *err)
{
    AUTO_REVIEW_RECORD undone = REVIEW_RECORD_INIT;
    AUTO_ERROR cause = {0};
    int found =
        record->undoes ? review_record_open(journal->folder, record->undoes, &undone, &cause) : 0;
    if (found < 0 && cause.code != ENOENT)
        return error_move(err, &cause);
    if (found == 1 && undone.phase == REVIEW_DONE &&
        review_record_enter(&undone, REVIEW_UNDONE, err) < 0)
        return -1;
    /* If the new phase is lost in a power cut, the record is only finished again. */
    return review_record_enter(record, REVIEW_DONE, err) < 0 && record->phase != REVIEW_DONE ? -1
                                                                                             : 0;
}

static int revert(struct review_journal *journal, struct review_record *record, struct error *err)
{
    AUTO_REVIEW_WORK work = {journal->root, record};
    if (record->phase == REVIEW_SWAPPING && (review_work_unswap(&work, err) < 0 ||
                                             review_record_enter(record, REVIEW_STAGING, err) < 0))
        return -1;
    if (review_work_clear(&work, false, err) < 0)
        return -1;
    return review_record_remove(journal->folder, record, err);
}

/* Leaves NULL if it is gone. */
static int open_box_of(const struct review_journal *journal, const struct review_record *record,
                       struct box **out, struct error *err)
{
    AUTO_ERROR failure = {0};
    if (box_open(journal->workspace, record->box, 0, out, &failure) < 0 && failure.code != ENOENT)
        return error_move(err, &failure);
    return 0;
}

/* The host has the changes for good by now. A temporary name that will not go must not bar every
 * later command. */
static int finish_late(struct review_journal *journal, struct review_record *record,
                       struct box *owned, struct error *err)
{
    AUTO_REVIEW_WORK work = {journal->root, record};
    AUTO_ERROR untidy = {0};
    if (review_work_clear(&work, true, &untidy) < 0 && untidy.code == EIO)
        return error_move(err, &untidy);
    if (untidy.message)
        remark("warning: %s", untidy.message);
    AUTO_BOX *opened = NULL;
    bool have = owned && streq(box_name(owned), record->box);
    if ((!have && open_box_of(journal, record, &opened, err) < 0) ||
        follow_up(journal, record, have ? owned : opened, err) < 0 ||
        close_record(journal, record, err) < 0)
        return -1;
    journal->finished_undo = record->is_undo;
    return 0;
}

static int recover_record(struct review_journal *journal, int id, struct box *owned,
                          struct error *err)
{
    AUTO_REVIEW_RECORD record = REVIEW_RECORD_INIT;
    int found = review_record_open(journal->folder, id, &record, err);
    if (found <= 0)
        return found < 0 ? -1 : review_record_remove(journal->folder, &record, err);
    if (record.phase >= REVIEW_DONE)
        return 0;
    bool committed = record.phase == REVIEW_COMMITTED;
    if (review_record_read(&record, err) < 0 ||
        (committed ? finish_late(journal, &record, owned, err) : revert(journal, &record, err)) < 0)
        return -1;
    remark("an %s broke off, and has now been %s", record.is_undo ? "undo" : "apply",
           committed ? "finished" : "reverted");
    return 0;
}

static int clear_marker(const struct review_journal *journal, struct error *err)
{
    if (unlinkat(journal->home, journal->marker, 0) < 0 && errno != ENOENT)
        return error_sys(err, "cannot mark the apply as over");
    return 0;
}

static int recover(struct review_journal *journal, struct box *owned, struct error *err)
{
    AUTO_FREE int *ids = NULL;
    size_t count = 0;
    if (review_record_list(journal->folder, &ids, &count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (recover_record(journal, ids[i], owned, err) < 0)
            return -1;
    return clear_marker(journal, err);
}

static int lock(int fd)
{
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return 0;
    if (errno != EWOULDBLOCK)
        return -1;
    remark("waiting for another apply to this workspace");
    return TEMP_FAILURE_RETRY(flock(fd, LOCK_EX));
}

int review_journal_open(const struct workspace *workspace, const char *home, const char *marker,
                        struct box *owned, struct review_journal *out, struct error *err)
{
    out->workspace = workspace;
    out->marker = xstrdup(marker);
    out->root = open(workspace->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (out->root < 0)
        return error_sys(err, "cannot open %s", workspace->root);
    out->home = open(home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (out->home < 0 || (mkdirat(out->home, JOURNAL, 0700) < 0 && errno != EEXIST) ||
        (out->folder = fs_open_beneath(out->home, JOURNAL, O_RDONLY | O_DIRECTORY, 0)) < 0 ||
        lock(out->folder) < 0)
        return error_sys(err, "cannot open the journal in %s", home);
    if ((faccessat(out->home, marker, F_OK, 0) < 0 && errno == ENOENT) ||
        recover(out, owned, err) == 0)
        return 0;
    error_wrap(err, "cannot recover from an apply that broke off");
    return error_hint(
        err, "mend that and run any cordon command here; the records are in %s/" JOURNAL, home);
}

void review_journal_close(struct review_journal *journal)
{
    review_attributes_stop(&journal->attributes);
    free(TAKE(journal->marker));
    fd_close(&journal->folder);
    fd_close(&journal->home);
    fd_close(&journal->root);
}

static int set_marker(const struct review_journal *journal, struct error *err)
{
    AUTO_FD fd = fs_open_beneath(journal->home, journal->marker, O_WRONLY | O_CREAT, 0600);
    if (fd < 0 || fsync(journal->home) < 0)
        return error_sys(err, "cannot start a record of this apply");
    return 0;
}

static int commit(struct review_journal *journal, struct review_work *work, struct error *err)
{
    struct review_record *record = work->record;
    if (set_marker(journal, err) < 0 || review_record_create(journal->folder, record, err) < 0 ||
        review_record_write(record, err) < 0 || review_work_stage(work, err) < 0 ||
        review_record_write(record, err) < 0 ||
        review_record_enter(record, REVIEW_SWAPPING, err) < 0 || review_work_swap(work, err) < 0 ||
        review_work_back_up(work, err) < 0)
        return -1;
    return review_record_enter(record, REVIEW_COMMITTED, err);
}

/* A record that cannot be removed now will be tried again after the next apply. */
static void drop_old_records(const struct review_journal *journal)
{
    AUTO_FREE int *ids = NULL;
    size_t count = 0, kept = 0;
    review_record_list(journal->folder, &ids, &count, NULL);
    for (size_t i = 0; i < count; i++) {
        AUTO_REVIEW_RECORD record = REVIEW_RECORD_INIT;
        int found = review_record_open(journal->folder, ids[i], &record, NULL);
        if (found == 0 ||
            (found == 1 && (record.phase == REVIEW_UNDONE || ++kept > BOX_KEPT_APPLIES)))
            review_record_remove(journal->folder, &record, NULL);
    }
}

static int run_record(struct review_journal *journal, struct review_record *record, struct box *box,
                      struct error *err)
{
    AUTO_REVIEW_WORK work = {journal->root, record, &journal->attributes};
    int result = commit(journal, &work, err);
    if (result < 0 && record->phase != REVIEW_COMMITTED) {
        AUTO_ERROR failure = {0};
        if ((record->id && revert(journal, record, &failure) < 0) ||
            clear_marker(journal, &failure) < 0)
            return error_hint(err, "%s; the next cordon command here will put everything back",
                              failure.message);
        return err->hint ? -1 : error_hint(err, "nothing was changed");
    }
    if (result < 0 || review_work_clear(&work, true, err) < 0 ||
        follow_up(journal, record, box, err) < 0 || close_record(journal, record, err) < 0)
        return error_hint(err,
                          "the files are in place; the next cordon command here will finish up");
    clear_marker(journal, NULL);
    drop_old_records(journal);
    return 0;
}

int review_journal_run(struct review_journal *journal, struct review_record *record,
                       struct box *box, struct error *err)
{
    /* Ctrl-C takes effect once the workspace is whole again, with no temporary name left in it. */
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
    sigset_t held, old;
    sigemptyset(&held);
    for (size_t i = 0; i < ARRAY_LEN(signals); i++) {
        struct sigaction action;
        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&held, signals[i]);
    }
    sigprocmask(SIG_BLOCK, &held, &old);
    int result = run_record(journal, record, box, err);
    sigprocmask(SIG_SETMASK, &old, NULL);
    return result;
}

static bool is_spared(const struct review_record *record, int64_t before)
{
    struct stat st;
    if (!record->only_copy || record->phase != REVIEW_DONE ||
        (fstat(record->folder, &st) == 0 && st.st_mtime < before))
        return false;
    AUTO_FREE char *name = text_printable_name(record->only_copy);
    remark("kept a recent undo record, which may have the only copy of an earlier %s\n"
           "hint: 'cordon gc --older-than 0' frees it",
           name);
    return true;
}

int review_journal_prune(struct review_journal *journal, int64_t before, struct error *err)
{
    AUTO_FREE int *ids = NULL;
    size_t count = 0;
    if (review_record_list(journal->folder, &ids, &count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        AUTO_REVIEW_RECORD record = REVIEW_RECORD_INIT;
        AUTO_BOX *box = NULL;
        int stays = review_record_open(journal->folder, ids[i], &record, err);
        if (stays == 1)
            stays =
                review_record_read(&record, err) < 0 || open_box_of(journal, &record, &box, err) < 0
                    ? -1
                    : review_journal_is_bound(box, &record, err);
        if (stays < 0 || (!stays && !is_spared(&record, before) &&
                          review_record_remove(journal->folder, &record, err) < 0))
            return -1;
    }
    return 0;
}
