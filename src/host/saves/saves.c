#include "host/saves/saves.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/saves/batch.h"
#include "host/saves/folders.h"

#include <fcntl.h>

enum {
    SETTLE_MS = 20,     /* an editor saves in several steps */
    GIT_SETTLE_MS = 80, /* and git moves HEAD after the files */
    LONGEST_WAIT_MS = 400,
    BASES_MS = 5,
    GIT_PATIENCE_MS = 10000, /* for a lock, which may have been left behind */
    RETRY_MS = 50,
    RETRY_MAX_MS = 1000,
    SCAN_PAUSE_MS = 300,
    /* A larger file's base is read when the box is sealed. */
    LARGEST_EARLY_BASE = 4 << 20,
};

struct saves {
    struct saves_config config;
    struct box *box;
    struct batch batch;
    struct folders *host;
    struct folders *upper;
    char *upper_path;
    struct strv written;  /* names that have come in the upper layer */
    struct table doubted; /* those of them for which the host's file may not be what the jail saw */
    int64_t started_ns;   /* of the mount that those are of */
    bool has_unsearched;  /* changes that may hold a secret */
    bool have_refs_moved;
    bool is_refreshed;

    int64_t first_ms; /* when what is yet to be dealt with began; or 0 */
    int64_t due_ms;
    int64_t bases_due_ms;
    int64_t rested_ms; /* so that a busy host does not keep this process busy */
    int64_t git_settled_ms;
    int64_t git_wait_ends_ms;
    int64_t retry_ms;
    int64_t scan_ms; /* when the next is due */
};

static int64_t later_of(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t earlier_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static void put_off(struct saves *saves)
{
    int64_t now = clock_ms();
    saves->first_ms = saves->first_ms ? saves->first_ms : now;
    int64_t settled = later_of(later_of(now + SETTLE_MS, saves->git_settled_ms), saves->rested_ms);
    saves->due_ms = earlier_of(settled, saves->first_ms + LONGEST_WAIT_MS);
    saves->retry_ms = RETRY_MS;
}

static bool enters_host(void *context, const char *folder)
{
    return !streq(folder, ((const struct saves *)context)->config.state_dir);
}

static void host_changed(void *context, const char *path, int marks)
{
    struct saves *saves = context;
    enum batch_kind kind = batch_kind_of(&saves->batch, path);
    if (kind < BATCH_GIT_REF)
        batch_add(&saves->batch, path, marks);
    if (kind >= BATCH_GIT_REF)
        saves->git_settled_ms = clock_ms() + GIT_SETTLE_MS;
    saves->have_refs_moved |= kind == BATCH_GIT_REF;
    saves->has_unsearched = true;
    put_off(saves);
}

static char *on_host(const struct saves *saves, const char *in_upper)
{
    return path_join(saves->config.workspace->root, path_below(in_upper, saves->upper_path));
}

/* The host can have nothing in a folder that it lacks. */
static bool enters_upper(void *context, const char *folder)
{
    struct saves *saves = context;
    AUTO_FREE char *path = on_host(saves, folder);
    AUTO_FREE char *inside = path_join(path, "file");
    struct stat st;
    return batch_kind_of(&saves->batch, inside) == BATCH_WORK && lstat(path, &st) == 0 &&
           S_ISDIR(st.st_mode);
}

static void upper_changed(void *context, const char *path, int marks)
{
    struct saves *saves = context;
    const char *rest = path_below(path, saves->upper_path);
    (void)marks;
    if (!*rest || path_below(rest, ".git"))
        return;
    strv_add(&saves->written, rest);
    if (!saves->bases_due_ms)
        saves->bases_due_ms = clock_deadline(BASES_MS);
}

/* Whether the host has changed the path, or moved a folder above it, and the jail is yet to know.
 */
static bool is_unsettled(const struct saves *saves, const char *path, bool is_absent)
{
    const char *root = saves->config.workspace->root;
    AUTO_FREE char *above = path_join(root, path);
    for (size_t up = 0; path_below(above, root) && *above; up++, *strrchr(above, '/') = '\0') {
        const struct batch_path *item = table_get(&saves->batch.paths, above);
        if (item && (!streq(above, root) || (up == 1 && is_absent)))
            return true;
    }
    return false;
}

/* OverlayFS keeps no merge base, and the host's next save would destroy it. */
static void keep_base(struct saves *saves, const char *path)
{
    struct box_live *live = saves->batch.live;
    struct stat st = {0};
    fs_stat_beneath(saves->batch.host, path, &st);
    if (S_ISDIR(st.st_mode))
        batch_note_mode(&saves->batch, path, st.st_mode);
    if (S_ISDIR(st.st_mode) || st.st_size > LARGEST_EARLY_BASE ||
        table_has(&saves->doubted, path) || !box_live_lacks_base(live, path))
        return;
    AUTO_EDIT_VERSION version = {0};
    edit_read(saves->batch.host, path, &version);
    struct stat root = {0};
    fstat(saves->batch.host, &root);
    if (version.is_unread || is_unsettled(saves, path, !version.node.type) ||
        (version.node.type && clock_changed_since(&version.st, &root, box_live_started_ns(live))) ||
        batch_is_hidden(&saves->batch, path))
        table_put(&saves->doubted, path, NULL);
    else
        arrival_set_base(live, path, &version, false);
}

/* A capture gives the box its own copy of each folder above what was written. One that no command
 * has touched has the mode that the host's had. */
static void keep_modes_above(struct saves *saves, const char *path, int64_t filled_ns)
{
    AUTO_FD replica = open(saves->upper_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *above = xstrdup(path);
    for (char *slash; (slash = strrchr(above, '/'));) {
        struct stat st;
        *slash = '\0';
        if (fs_stat_beneath(replica, above, &st) == 0 && clock_ns_of(st.st_ctim) < filled_ns)
            batch_note_mode(&saves->batch, above, st.st_mode);
    }
}

static void keep_bases(struct saves *saves)
{
    struct box_live *live = saves->batch.live;
    int64_t filled_ns = 0;
    const char *replica = box_live_replica(live, &filled_ns);
    if (saves->config.plan->root && !replica) {
        saves->bases_due_ms = clock_deadline(RETRY_MS);
        return;
    }
    if (saves->started_ns != box_live_started_ns(live)) {
        saves->started_ns = box_live_started_ns(live);
        strv_free(&saves->written);
        table_free(&saves->doubted);
        table_free(&saves->batch.modes);
        saves->doubted = saves->batch.modes = (struct table){0};
        free(saves->upper_path);
        saves->upper_path = xstrdup(replica ? replica : box_live_upper(live));
        folders_watch(saves->upper, &(struct strv){&saves->upper_path, 1},
                      replica ? filled_ns : box_live_started_ns(live));
    }
    if (folders_fd(saves->upper) >= 0)
        folders_read(saves->upper);
    FOR_EACH(path, saves->written.items, saves->written.len) {
        keep_base(saves, *path);
        if (replica)
            keep_modes_above(saves, *path, filled_ns);
    }
    strv_free(&saves->written);
    saves->bases_due_ms = 0;
}

static void keep_bases_alone(struct saves *saves)
{
    saves->bases_due_ms = 0;
    if (box_live_glance(saves->batch.live, NULL) > 0)
        keep_bases(saves);
    box_live_end(saves->batch.live);
}

/* A write in place changes no folder, and matters where the box's own version hides it. */
static void find_early_saves(struct saves *saves)
{
    AUTO_STRV paths = {0};
    box_live_list_sealed(saves->batch.live, &paths);
    FOR_EACH(path, paths.items, paths.len) {
        AUTO_FREE char *whole = path_join(saves->config.workspace->root, *path);
        struct stat st;
        if (lstat(whole, &st) == 0 &&
            clock_ns_of(st.st_ctim) >= box_live_started_ns(saves->batch.live))
            host_changed(saves, whole, FOLDERS_CHANGED);
    }
}

/* An apply may have left the host with another version than the box's, and need not have written
 * it. */
static void find_applied(struct saves *saves)
{
    AUTO_STRV paths = {0};
    if (box_live_begin(saves->batch.live, NULL) > 0)
        box_live_list_applied(saves->batch.live, &paths);
    box_live_end(saves->batch.live);
    FOR_EACH(path, paths.items, paths.len) {
        AUTO_FREE char *whole = path_join(saves->config.workspace->root, *path);
        host_changed(saves, whole, FOLDERS_CHANGED | FOLDERS_MADE);
    }
}

static bool watch_host(struct saves *saves)
{
    const struct workspace *workspace = saves->config.workspace;
    struct box_live *live = saves->batch.live;
    if (box_live_glance(live, NULL) <= 0)
        return false;
    box_live_end(live);
    AUTO_STRV roots = {0};
    strv_add(&roots, workspace->root);
    if (workspace->common_dir && !path_below(workspace->common_dir, workspace->root))
        strv_add(&roots, workspace->common_dir);
    saves->host = folders_new(&(struct folders_config){false, enters_host, host_changed, saves});
    /* A first write adds a name to an upper layer, but not to a replica. */
    bool is_replica = saves->config.plan->root;
    saves->upper = folders_new(
        &(struct folders_config){!is_replica, enters_upper, upper_changed, saves, is_replica});
    folders_watch(saves->host, &roots, box_live_started_ns(live));
    if (box_live_glance(live, NULL) > 0)
        find_early_saves(saves);
    box_live_end(live);
    return true;
}

struct saves *saves_start(const struct saves_config *config)
{
    struct saves *saves = xmalloc(sizeof(*saves));
    *saves = (struct saves){*config, .batch = {&saves->config}, .has_unsearched = true};
    struct batch *batch = &saves->batch;
    batch->host = open(config->workspace->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (batch->host >= 0 && secret_rules_load(config->policy, &batch->rules, NULL) == 0 &&
        box_open(config->workspace, config->box, 0, &saves->box, NULL) == 0) {
        batch->live = box_live_new(saves->box);
        if (watch_host(saves)) {
            saves_note_mount(saves);
            put_off(saves);
            return saves;
        }
    }
    box_live_free(&batch->live);
    box_close(&saves->box);
    secret_rules_free(&batch->rules);
    fd_close(&batch->host);
    free(saves);
    return NULL;
}

void saves_note_mount(struct saves *saves)
{
    saves->bases_due_ms = clock_deadline(BASES_MS);
}

void saves_add(struct saves *saves, const char *path)
{
    AUTO_FREE char *whole = path_join(saves->config.workspace->root, path);
    host_changed(saves, whole, FOLDERS_CHANGED);
}

void saves_fds(const struct saves *saves, struct pollfd polled[SAVES_FDS])
{
    polled[0] = (struct pollfd){folders_fd(saves->host), POLLIN};
    polled[1] = (struct pollfd){folders_fd(saves->upper), POLLIN};
}

bool saves_hears_all(const struct saves *saves)
{
    return saves && folders_fd(saves->host) >= 0;
}

static bool has_to_scan(const struct saves *saves)
{
    return folders_fd(saves->host) < 0 || folders_fd(saves->upper) < 0;
}

int saves_timeout(const struct saves *saves)
{
    const int64_t deadlines[] = {saves->due_ms, saves->bases_due_ms,
                                 has_to_scan(saves) ? later_of(saves->scan_ms, 1) : 0};
    int64_t first = 0;
    FOR_EACH(deadline, deadlines, ARRAY_LEN(deadlines))
        if (*deadline && (!first || *deadline < first))
            first = *deadline;
    return clock_left(first);
}

static void collect(struct saves *saves, bool is_urgent)
{
    int64_t start = clock_ms();
    bool scans = has_to_scan(saves) && (is_urgent || start >= saves->scan_ms);
    struct folders *const both[] = {saves->host, saves->upper};
    for (size_t i = 0; i < ARRAY_LEN(both); i++)
        if (folders_fd(both[i]) >= 0 || (scans && saves->upper_path))
            folders_read(both[i]);
    if (scans)
        saves->scan_ms = clock_ms() + SCAN_PAUSE_MS + 4 * (clock_ms() - start);
}

static void search_for_secrets(struct saves *saves)
{
    if (!saves->has_unsearched)
        return;
    saves->has_unsearched = false;
    batch_stamp(&saves->batch);
    /* A write during the search must not leave a file with the time that it has now. */
    struct timespec coarse;
    for (int64_t now = clock_wall_ns(), deadline = clock_deadline(SETTLE_MS);
         (saves->batch.paths.len || saves->config.plan->root) &&
         clock_gettime(CLOCK_REALTIME_COARSE, &coarse) == 0 && clock_ns_of(coarse) <= now &&
         clock_left(deadline);)
        poll(NULL, 0, 1);
    clock_gettime(CLOCK_REALTIME_COARSE, &coarse);
    saves->config.view.searched_ns = clock_ns_of(coarse);
    saves->config.hide_secrets(saves->config.context);
}

/* Git writes the files of a checkout under this lock. */
static bool is_git_at_work(const struct saves *saves, bool is_urgent)
{
    const char *git_dir = saves->config.workspace->git_dir;
    AUTO_FREE char *lock = git_dir ? path_join(git_dir, "index.lock") : NULL;
    struct stat st;
    if (lock && lstat(lock, &st) == 0 &&
        llabs(clock_wall_ns() - clock_ns_of(st.st_ctim)) < GIT_PATIENCE_MS * 1000000LL)
        return true;
    int64_t now = clock_ms();
    return !is_urgent && now < saves->git_settled_ms && now < saves->first_ms + LONGEST_WAIT_MS;
}

/* What the host's commit has changed stays out of the files that the box has its own version of. */
static void hold_back(struct saves *saves, const struct strv *folders)
{
    struct batch *batch = &saves->batch;
    if (!folders->len || box_live_begin(batch->live, NULL) <= 0)
        return;
    FOR_EACH(slot, batch->paths.slots, batch->paths.cap) {
        const char *path = slot->key ? path_below(slot->key, saves->config.workspace->root) : NULL;
        FOR_EACH(folder, folders->items, folders->len)
            if (path && path_below(path, *folder) && batch_kind_of(batch, slot->key) == BATCH_WORK)
                arrival_hold(batch->live, path);
    }
    box_live_end(batch->live);
}

static bool has_held_save(struct saves *saves)
{
    struct batch *batch = &saves->batch;
    FOR_EACH(slot, batch->paths.slots, batch->paths.cap)
        if (slot->key && batch_kind_of(batch, slot->key) == BATCH_WORK &&
            arrival_is_held(batch->live, path_below(slot->key, saves->config.workspace->root)))
            return true;
    return false;
}

/* Returns false if the files have to wait for it. */
static bool follow_git(struct saves *saves, bool retries)
{
    struct saves_step step = {saves->box, saves->batch.live, retries, .news = &saves->batch.news};
    saves->have_refs_moved = !saves->config.follow_git(saves->config.context, &step);
    hold_back(saves, &step.held);
    strv_free(&step.held);
    if (!saves->have_refs_moved)
        saves->git_wait_ends_ms = 0;
    else if (!saves->git_wait_ends_ms)
        saves->git_wait_ends_ms = clock_deadline(GIT_PATIENCE_MS);
    return clock_left(saves->git_wait_ends_ms) <= 0;
}

static void let_in(struct saves *saves, bool pulls, bool is_urgent)
{
    struct batch *batch = &saves->batch;
    if (box_live_begin(batch->live, NULL) <= 0)
        return;
    keep_bases(saves);
    if (!box_hold_arrivals(saves->box, false)) {
        box_live_end(batch->live);
        return;
    }
    bool waits = is_git_at_work(saves, is_urgent);
    bool retries = pulls || has_held_save(saves);
    bool follows = !waits && (saves->have_refs_moved || retries);
    batch_deliver(batch, waits || follows);
    /* No event tells of what was saved before the watch began. */
    if (follows || (!waits && !saves->is_refreshed)) {
        batch_refresh(batch);
        saves->is_refreshed = true;
    }
    box_live_end(batch->live);
    if (follows && follow_git(saves, retries) && box_live_begin(batch->live, NULL) > 0)
        batch_deliver(batch, false);
    box_live_end(batch->live);
    box_release_arrivals(saves->box);
}

static void run(struct saves *saves, bool pulls, bool is_urgent)
{
    int64_t start = clock_ms();
    search_for_secrets(saves);
    int64_t searched = clock_ms();
    let_in(saves, pulls, is_urgent);
    int64_t now = clock_ms();
    if (searched > start)
        saves->rested_ms = now + earlier_of(4 * (searched - start), LONGEST_WAIT_MS);
    bool is_done = !saves->batch.paths.len && !saves->have_refs_moved;
    saves->first_ms = 0;
    saves->retry_ms = later_of(saves->retry_ms, RETRY_MS);
    saves->due_ms = is_done ? 0 : now + saves->retry_ms;
    saves->retry_ms = earlier_of(2 * saves->retry_ms, RETRY_MAX_MS);
}

void saves_tend(struct saves *saves)
{
    collect(saves, false);
    if (clock_left(saves->due_ms) == 0)
        run(saves, false, false);
    if (clock_left(saves->bases_due_ms) == 0)
        keep_bases_alone(saves);
}

void saves_catch_up(struct saves *saves, bool pulls, struct buf *news)
{
    collect(saves, true);
    if (pulls)
        find_applied(saves);
    if (saves->due_ms || pulls)
        run(saves, pulls, true);
    if (saves->bases_due_ms)
        keep_bases_alone(saves);
    buf_add(news, buf_str(&saves->batch.news), saves->batch.news.len);
    buf_free(&saves->batch.news);
}
