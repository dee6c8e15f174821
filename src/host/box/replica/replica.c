/* A workspace's replicas, and the record that each keeps in its lock file. docs/format.md lists
 * the record's keys. A lock on that file says that a jail uses the replica. One on the folder is
 * held while the record or the manifest changes. */
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/kernel.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/wire/mark.h"
#include "host/box/replica/internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#define COPIES "copies"
#define BOOT_ID "/proc/sys/kernel/random/boot_id"

/* The longest tick is that of a file system which keeps two seconds. */
enum { RECORD_MAX = 16 << 20, TICK_WAIT_MS = 2100 };

struct replica {
    char *store;
    char *root;
    int folder;
    int lock;
    cJSON *record;
    char *boot;
    bool is_ours;
    bool has_served; /* the present jail */
};

#define AUTO_REPLICA CLEANUP(free_replica) struct replica

static void free_replica(struct replica **pointer)
{
    AUTO_FREE struct replica *replica = TAKE(*pointer);
    if (!replica)
        return;
    free(replica->store);
    free(replica->root);
    free(replica->boot);
    fd_close(&replica->folder);
    fd_close(&replica->lock);
    json_free(&replica->record);
}

/* One that is cut short or missing says nothing. */
static int read_record(struct replica *replica, struct error *err)
{
    AUTO_BUF text = {0};
    if (lseek(replica->lock, 0, SEEK_SET) < 0 || fd_read_all(replica->lock, &text, RECORD_MAX) < 0)
        return error_sys(err, "cannot read the record of %s", replica->root);
    json_free(&replica->record);
    if (json_parse(buf_str(&text), strcspn(buf_str(&text), "\n"), 0, &replica->record, NULL) < 0)
        replica->record = cJSON_CreateObject();
    return 0;
}

/* Only the first line counts. The file is never truncated: ext4 would flush it on close. */
static int write_record(const struct replica *replica, struct error *err)
{
    if (lseek(replica->lock, 0, SEEK_SET) < 0 ||
        json_write_line(replica->lock, replica->record) < 0)
        return error_sys(err, "cannot write the record of %s", replica->root);
    return 0;
}

/* NULL removes the key. */
static void set(struct replica *replica, const char *key, const char *value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(replica->record, key);
    if (value)
        json_add_path(replica->record, key, value);
}

static void set_number(struct replica *replica, const char *key, uint64_t number)
{
    AUTO_FREE char *text = xasprintf("%" PRIu64, number);
    set(replica, key, text);
}

static char *get(const struct replica *replica, const char *key)
{
    return text_unescape_path(json_get_string(replica->record, key) ?: "");
}

static uint64_t get_number(const struct replica *replica, const char *key)
{
    return strtoull(json_get_string(replica->record, key) ?: "", NULL, 10);
}

static bool says(const struct replica *replica, const char *key, const char *value)
{
    AUTO_FREE char *text = get(replica, key);
    return value && streq(text, value);
}

/* Returns 1, or 0 if it has gone and is not to be made. */
static int find(const char *store, const char *name, bool create, struct replica **out,
                struct error *err)
{
    AUTO_REPLICA *replica = xmalloc(sizeof(*replica));
    AUTO_FREE char *folder = xasprintf("%s/" COPIES "/%s", store, name);
    *replica = (struct replica){xstrdup(store), path_join(folder, "root"), -1, -1};
    int flags = O_RDWR | O_CLOEXEC | (create ? O_CREAT : 0);
    if (create && fs_make_folders(AT_FDCWD, folder, 0700, err) < 0)
        return -1;
    if ((replica->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (replica->lock = openat(replica->folder, "lock", flags, 0600)) < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot open %s", folder);
    if (!(replica->boot = kernel_read(AT_FDCWD, BOOT_ID)))
        return error_sys(err, "cannot read " BOOT_ID);
    if (read_record(replica, err) < 0)
        return -1;
    *out = TAKE(replica);
    return 1;
}

static bool claim(struct replica *replica)
{
    struct stat st;
    replica->is_ours = flock(replica->lock, LOCK_EX | LOCK_NB) == 0 &&
                       fstat(replica->lock, &st) == 0 && st.st_nlink;
    return replica->is_ours;
}

static int list(const char *store, struct strv *names, struct error *err)
{
    AUTO_FREE char *folder = path_join(store, COPIES);
    return fs_list(AT_FDCWD, folder, names, NULL) == 0 || errno == ENOENT
               ? 0
               : error_sys(err, "cannot list %s", folder);
}

/* Returns 1 and the replica whose record has this value, or 0. With `free_only`, it is claimed. */
static int find_by(const char *store, const char *key, const char *value, bool free_only,
                   struct replica **out, struct error *err)
{
    AUTO_STRV names = {0};
    if (list(store, &names, err) < 0)
        return -1;
    FOR_EACH(name, names.items, names.len) {
        AUTO_REPLICA *replica = NULL;
        int found = find(store, *name, false, &replica, err);
        if (found < 0)
            return -1;
        if (found && (!key || says(replica, key, value)) && (!free_only || claim(replica))) {
            *out = TAKE(replica);
            return 1;
        }
    }
    return 0;
}

struct held_job {
    struct replica_job job;
    int hold;
};

#define AUTO_HELD_JOB CLEANUP(end_job) struct held_job
#define NO_JOB ((struct held_job){{.tree = -1, .layers = -1}, -1})

static void end_job(struct held_job *held)
{
    manifest_free(&held->job.manifest);
    fd_close(&held->job.tree);
    fd_close(&held->job.layers);
    fd_close(&held->hold);
}

/* Reads the record again. */
static int begin_job(struct replica *replica, struct held_job *held, struct error *err)
{
    AUTO_FREE char *layers = path_join(replica->store, "layers");
    held->job.root = replica->root;
    if ((held->hold = fs_open_beneath(replica->folder, "", O_RDONLY | O_DIRECTORY, 0)) < 0 ||
        TEMP_FAILURE_RETRY(flock(held->hold, LOCK_EX)) < 0 ||
        (held->job.layers = open(layers, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        fs_make_folders(replica->folder, "root", 0700, NULL) < 0 ||
        (held->job.tree = fs_open_beneath(replica->folder, "root", O_PATH | O_DIRECTORY, 0)) < 0)
        return error_sys(err, "cannot open %s", replica->root);
    return read_record(replica, err);
}

/* The same for the replica that was filled for `top`. Returns 1, or 0 if there is none. */
static int begin_on_layer(const char *store, const char *top, struct replica **replica,
                          struct held_job *held, struct error *err)
{
    int found = find_by(store, "top", top, false, replica, err);
    if (found <= 0)
        return found;
    return begin_job(*replica, held, err) < 0 ? -1 : says(*replica, "top", top);
}

/* A copy of the state folder has other inodes and ctimes than its manifests say. */
static uint64_t manifest_time(const struct replica *replica)
{
    struct stat st;
    return fstatat(replica->folder, MANIFEST_FILE, &st, 0) < 0 ? 0
                                                               : (uint64_t)clock_ns_of(st.st_ctim);
}

/* If the jail's init was killed, its commands are still there, and so is the folder that it
 * removes last. */
static void end_jail(struct replica *replica)
{
    AUTO_FREE char *tmp = get(replica, "tmp");
    struct stat st;
    if (*tmp && lstat(tmp, &st) == 0 && st.st_uid == geteuid()) {
        if (says(replica, "boot", replica->boot))
            mark_kill_all(get_number(replica, "mark"));
        fs_remove_tree(AT_FDCWD, tmp, NULL);
    }
    set(replica, "mark", NULL);
    set(replica, "tmp", NULL);
}

static int capture_volumes(const struct replica *replica, struct replica_job *job,
                           enum replica_capture_mode mode, struct error *err)
{
    const cJSON *volume = NULL;
    replica_survey(job, "", false);
    cJSON_ArrayForEach(volume, json_get(replica->record, "volumes")) {
        AUTO_FREE char *path = text_unescape_path(json_get_string(volume, "path") ?: "");
        if (replica_capture_volume(job, path, volume->string, mode,
                                   (int64_t)get_number(replica, "filled"), err) < 0)
            return -1;
    }
    return manifest_save(replica->folder, &job->manifest, false, err);
}

/* Ends the replica's tie to its layer, which may have been discarded with its box. */
static int capture_finally(struct replica *replica, struct replica_job *job, struct error *err)
{
    AUTO_FREE char *layer = get(replica, "top");
    if (replica->is_ours || claim(replica))
        end_jail(replica);
    if (!*layer)
        return 0;
    bool has_layer = faccessat(job->layers, layer, F_OK, 0) == 0 || errno != ENOENT;
    int is_listed = has_layer ? manifest_load(replica->folder, &job->manifest, err) : 0;
    bool is_whole = is_listed > 0 && says(replica, "boot", replica->boot);
    if (is_listed < 0 ||
        (has_layer &&
         capture_volumes(replica, job, is_whole ? REPLICA_FINAL : REPLICA_SALVAGE, err) < 0))
        return -1;
    set(replica, "top", NULL);
    set_number(replica, "settled", is_whole ? manifest_time(replica) : 0);
    return write_record(replica, err);
}

/* Returns 1, or 0 if the manifest is damaged. */
static int capture_live(const struct replica *replica, struct replica_job *job, struct error *err)
{
    int is_listed = manifest_load(replica->folder, &job->manifest, err);
    return is_listed <= 0 ? is_listed : capture_volumes(replica, job, REPLICA_LIVE, err) ?: 1;
}

int replica_capture(const char *store, const char *top, bool is_live, struct error *err)
{
    AUTO_REPLICA *replica = NULL;
    AUTO_HELD_JOB held = NO_JOB;
    int found = begin_on_layer(store, top, &replica, &held, err);
    if (found > 0)
        found = is_live ? capture_live(replica, &held.job, err)
                        : capture_finally(replica, &held.job, err);
    return found < 0 ? -1 : 0;
}

char *replica_find(const char *store, const char *top, int64_t *filled_ns)
{
    AUTO_REPLICA *replica = NULL;
    if (find_by(store, "top", top, false, &replica, NULL) <= 0)
        return NULL;
    *filled_ns = (int64_t)get_number(replica, "filled");
    return TAKE(replica->root);
}

/* Build folders that name the replica in a binary file go on working if a box keeps its own. */
static int choose(const char *store, const char *box, struct replica **out, struct error *err)
{
    int found = find_by(store, "box", box, true, out, err);
    for (unsigned number = 0; !found; number++) {
        AUTO_FREE char *name = xasprintf("%u", number);
        AUTO_REPLICA *replica = NULL;
        errno = 0;
        if ((found = find(store, name, true, &replica, err)) <= 0)
            continue;
        if (claim(replica))
            *out = TAKE(replica);
        else
            found = errno == ENOLCK ? error_sys(err, "cannot lock %s", replica->root) : 0;
    }
    return found;
}

int replica_open(const char *store, const char *box, struct replica **out, struct error *err)
{
    AUTO_REPLICA *replica = NULL;
    AUTO_HELD_JOB held = NO_JOB;
    if (choose(store, box, &replica, err) < 0 || begin_job(replica, &held, err) < 0 ||
        capture_finally(replica, &held.job, err) < 0)
        return -1;
    /* A power cut may have damaged any file, and relocated ones name the folder that it was. */
    if ((!says(replica, "boot", replica->boot) || !says(replica, "root", replica->root)) &&
        fs_remove_tree(replica->folder, MANIFEST_FILE, err) < 0)
        return -1;
    set(replica, "boot", replica->boot);
    set(replica, "root", replica->root);
    set(replica, "box", box);
    if (write_record(replica, err) < 0)
        return -1;
    *out = TAKE(replica);
    return 0;
}

void replica_close(struct replica *replica, bool abandon)
{
    AUTO_REPLICA *ending = replica;
    AUTO_HELD_JOB held = NO_JOB;
    if (!ending || !abandon || begin_job(ending, &held, NULL) < 0)
        return;
    set(ending, "top", NULL);
    write_record(ending, NULL);
}

const char *replica_root(const struct replica *replica)
{
    return replica->root;
}

const char *replica_strip_root(const char *path)
{
    const char *number = strstr(path, "/" COPIES "/");
    number = number ? number + strlen("/" COPIES "/") : NULL;
    const char *rest = number ? text_after(number + strspn(number, "0123456789"), "/root/") : NULL;
    return rest ? rest - 1 : path;
}

int replica_lock_fd(const struct replica *replica)
{
    return replica->lock;
}

void replica_set_jail(struct replica *replica, uint64_t mark, const char *tmp)
{
    set_number(replica, "mark", mark);
    set(replica, "tmp", tmp);
    write_record(replica, NULL);
}

/* Returns a time that no file of the replica has, and that every change from now on will reach. */
static int64_t await_tick(const struct replica *replica, int64_t newest_ns)
{
    struct stat st = {0};
    for (int64_t deadline = clock_deadline(TICK_WAIT_MS);
         futimens(replica->lock, NULL) == 0 && fstat(replica->lock, &st) == 0 &&
         clock_ns_of(st.st_ctim) <= newest_ns && clock_left(deadline);)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    return clock_ns_of(st.st_ctim);
}

static void record_view(struct replica *replica, const struct replica_view *view)
{
    set(replica, "volumes", NULL);
    cJSON *volumes = json_add(replica->record, "volumes", cJSON_CreateObject());
    FOR_EACH(mount, view->plan->mounts, view->plan->mount_count) {
        if (mount->kind != JAIL_MOUNT_VOLUME)
            continue;
        const struct jail_stack *stack = &view->stacks[mount->volume];
        cJSON *volume = json_add_object(volumes, stack->upper);
        json_add_path(volume, "path", mount->target + 1);
        cJSON *lowers = json_add_array(volume, "lowers");
        FOR_EACH(lower, stack->lowers.items, stack->lowers.len)
            json_add_string(lowers, NULL, *lower);
    }
    AUTO_FREE char *top = path_parent(view->stacks->upper);
    set(replica, "top", top);
}

int replica_fill(struct replica *replica, const struct replica_view *view, struct strv *borrowed,
                 struct error *err)
{
    AUTO_HELD_JOB held = NO_JOB;
    if (begin_job(replica, &held, err) < 0)
        return -1;
    int is_listed = manifest_load(replica->folder, &held.job.manifest, err);
    if (is_listed < 0)
        return -1;
    bool is_settled = is_listed && get_number(replica, "settled") == manifest_time(replica);
    int flags = (is_settled ? REPLICA_TRUSTED : 0) | (replica->has_served ? 0 : REPLICA_NEW_JAIL);
    set(replica, "settled", NULL);
    int64_t newest_ns = 0;
    if (write_record(replica, err) < 0 ||
        replica_copy_view(&held.job, view, NULL, flags, borrowed, &newest_ns, err) < 0 ||
        manifest_save(replica->folder, &held.job.manifest, true, err) < 0)
        return -1;
    replica->has_served = true;
    set_number(replica, "filled", (uint64_t)await_tick(replica, newest_ns));
    record_view(replica, view);
    return write_record(replica, err);
}

/* Once it has been captured, the upper layer is the newest of the layers. */
static bool recall_stack(const struct replica *replica, const char *path, struct jail_stack *out)
{
    AUTO_FREE char *escaped = text_escape_path(path);
    const cJSON *volume = json_get(replica->record, "volumes"), *lower = NULL;
    for (volume = volume ? volume->child : NULL; volume && !json_is(volume, "path", escaped);)
        volume = volume->next;
    if (!volume)
        return false;
    out->upper = volume->string;
    strv_add(&out->lowers, out->upper);
    cJSON_ArrayForEach(lower, json_get(volume, "lowers"))
        strv_add(&out->lowers, cJSON_GetStringValue(lower) ?: "");
    return true;
}

int replica_refresh(const char *store, const char *top, const struct replica_view *view,
                    const char *target, struct error *err)
{
    AUTO_REPLICA *replica = NULL;
    AUTO_HELD_JOB held = NO_JOB;
    int result = begin_on_layer(store, top, &replica, &held, err);
    if (result <= 0 || (result = capture_live(replica, &held.job, err)) <= 0)
        return result;
    /* A volume that lies in this one is passed over, once the mode of its root has been read. */
    AUTO_FREE struct jail_stack *stacks = xcalloc(view->plan->volume_count, sizeof(*stacks));
    FOR_EACH(mount, view->plan->mounts, view->plan->mount_count)
        if (mount->kind == JAIL_MOUNT_VOLUME &&
            !recall_stack(replica, mount->target + 1, &stacks[mount->volume]))
            result = error_set(err, "%s was not filled for this jail", replica->root);
    struct replica_view running = *view;
    running.stacks = stacks;
    AUTO_STRV borrowed = {0};
    int64_t newest_ns = 0;
    if (result > 0)
        result = replica_copy_view(&held.job, &running, jail_plan_mount_at(view->plan, target),
                                   REPLICA_RUNNING, &borrowed, &newest_ns, err);
    FOR_EACH(stack, stacks, view->plan->volume_count)
        strv_free(&stack->lowers);
    /* What has been copied must not pass for a command's change. */
    return manifest_save(replica->folder, &held.job.manifest, false, result ? NULL : err) ?: result;
}

int replica_note_beneath(const char *store, const char *top, const char *workspace,
                         const struct strv *paths, struct error *err)
{
    AUTO_REPLICA *replica = NULL;
    AUTO_HELD_JOB held = NO_JOB;
    int found = paths->len ? begin_on_layer(store, top, &replica, &held, err) : 0;
    if (found <= 0 || (found = manifest_load(replica->folder, &held.job.manifest, err)) <= 0)
        return found;
    FOR_EACH(path, paths->items, paths->len) {
        AUTO_FREE char *whole = path_join(workspace + 1, *path);
        manifest_entry_at(&held.job.manifest, whole)->facts.flags |= MANIFEST_BENEATH;
    }
    return manifest_save(replica->folder, &held.job.manifest, false, err);
}

int replica_remove(const char *store, const char *box, struct error *err)
{
    for (;;) {
        AUTO_REPLICA *replica = NULL;
        AUTO_HELD_JOB held = NO_JOB;
        int found = find_by(store, box ? "box" : NULL, box, true, &replica, err);
        if (found <= 0)
            return found;
        AUTO_FREE char *folder = path_parent(replica->root);
        /* In this order, so that a replica which has lost files is never trusted. */
        if (begin_job(replica, &held, err) < 0 || capture_finally(replica, &held.job, err) < 0 ||
            fs_remove_tree(replica->folder, MANIFEST_FILE, err) < 0 ||
            fs_remove_tree(AT_FDCWD, replica->root, err) < 0 ||
            fs_remove_tree(AT_FDCWD, folder, err) < 0)
            return -1;
    }
}
