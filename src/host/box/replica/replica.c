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

/* The longest tick is that of a file system which keeps two seconds. */
enum { RECORD_MAX = 16 << 20, TICK_WAIT_MS = 2100 };

struct replica {
    char *store;
    char *root;
    int folder;
    int lock;
    cJSON *record;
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
    fd_close(&replica->folder);
    fd_close(&replica->lock);
    json_free(&replica->record);
}

static void read_record(struct replica *replica)
{
    AUTO_BUF text = {0};
    json_free(&replica->record);
    if (lseek(replica->lock, 0, SEEK_SET) < 0 ||
        fd_read_all(replica->lock, &text, RECORD_MAX) < 0 ||
        json_parse(buf_str(&text), strcspn(buf_str(&text), "\n"), 0, &replica->record, NULL) < 0)
        replica->record = cJSON_CreateObject();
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

static char *this_boot(void)
{
    return kernel_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id") ?: xstrdup("unknown");
}

/* Returns NULL and sets errno. */
static struct replica *find(const char *store, const char *name, bool create)
{
    AUTO_REPLICA *replica = xmalloc(sizeof(*replica));
    AUTO_FREE char *folder = xasprintf("%s/" COPIES "/%s", store, name);
    *replica = (struct replica){xstrdup(store), path_join(folder, "root"), -1, -1};
    if ((create && fs_make_folders(AT_FDCWD, replica->root, 0700, NULL) < 0) ||
        (replica->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (replica->lock = openat(replica->folder, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return NULL;
    read_record(replica);
    return TAKE(replica);
}

static bool claim(struct replica *replica)
{
    struct stat st;
    replica->is_ours = flock(replica->lock, LOCK_EX | LOCK_NB) == 0 &&
                       fstat(replica->lock, &st) == 0 && st.st_nlink;
    return replica->is_ours;
}

static void list(const char *store, struct strv *names)
{
    AUTO_FREE char *folder = path_join(store, COPIES);
    fs_list(AT_FDCWD, folder, names, NULL);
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

static int begin_job(const struct replica *replica, struct held_job *held, struct error *err)
{
    AUTO_FREE char *layers = path_join(replica->store, "layers");
    held->job.root = replica->root;
    if ((held->hold = fs_open_beneath(replica->folder, "", O_RDONLY | O_DIRECTORY, 0)) < 0 ||
        TEMP_FAILURE_RETRY(flock(held->hold, LOCK_EX)) < 0 ||
        (held->job.layers = open(layers, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (held->job.tree = fs_open_beneath(replica->folder, "root", O_PATH | O_DIRECTORY, 0)) < 0)
        return error_sys(err, "cannot open %s", replica->root);
    return 0;
}

/* If the jail's init was killed, its commands are still there, and so is the folder that it
 * removes last. */
static void end_jail(struct replica *replica, bool same_boot)
{
    AUTO_FREE char *tmp = get(replica, "tmp");
    struct stat st;
    if (*tmp && lstat(tmp, &st) == 0 && st.st_uid == geteuid()) {
        if (same_boot)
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
    cJSON_ArrayForEach(volume, json_get(replica->record, "volumes")) {
        AUTO_FREE char *path = text_unescape_path(json_get_string(volume, "path") ?: "");
        if (replica_capture_volume(job, path, volume->string, mode,
                                   (int64_t)get_number(replica, "filled"), err) < 0)
            return -1;
    }
    return manifest_save(replica->folder, &job->manifest, false, err);
}

/* `top` is NULL for whichever layer the replica serves. */
static int capture(struct replica *replica, const char *top, bool is_live, struct error *err)
{
    AUTO_HELD_JOB held = NO_JOB;
    if (begin_job(replica, &held, err) < 0)
        return -1;
    read_record(replica);
    AUTO_FREE char *layer = get(replica, "top");
    AUTO_FREE char *boot = this_boot();
    bool same_boot = says(replica, "boot", boot);
    if (!is_live && (replica->is_ours || claim(replica)))
        end_jail(replica, same_boot);
    if (!*layer || (top && !streq(top, layer)))
        return 0;
    enum replica_capture_mode mode = !same_boot ? REPLICA_SALVAGE
                                     : is_live  ? REPLICA_LIVE
                                                : REPLICA_FINAL;
    /* Its box may have been discarded. */
    bool has_layer = faccessat(held.job.layers, layer, F_OK, 0) == 0;
    if (has_layer && !manifest_load(replica->folder, &held.job.manifest))
        mode = REPLICA_SALVAGE;
    if (has_layer && capture_volumes(replica, &held.job, mode, err) < 0)
        return -1;
    if (is_live)
        return 0;
    set(replica, "top", NULL);
    set(replica, "settled", has_layer && mode == REPLICA_FINAL ? "yes" : NULL);
    return write_record(replica, err);
}

static struct replica *find_serving(const char *store, const char *top)
{
    AUTO_STRV names = {0};
    list(store, &names);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_REPLICA *replica = find(store, names.items[i], false);
        if (replica && says(replica, "top", top))
            return TAKE(replica);
    }
    return NULL;
}

int replica_capture(const char *store, const char *top, bool is_live, struct error *err)
{
    AUTO_REPLICA *replica = find_serving(store, top);
    return replica ? capture(replica, top, is_live, err) : 0;
}

char *replica_find(const char *store, const char *top, int64_t *filled_ns)
{
    AUTO_REPLICA *replica = find_serving(store, top);
    *filled_ns = replica ? (int64_t)get_number(replica, "filled") : 0;
    return replica ? TAKE(replica->root) : NULL;
}

/* Build folders that name the replica in a binary file go on working if a box keeps its own. */
static struct replica *choose(const char *store, const char *box)
{
    AUTO_STRV names = {0};
    list(store, &names);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_REPLICA *replica = find(store, names.items[i], false);
        if (replica && says(replica, "box", box) && claim(replica))
            return TAKE(replica);
    }
    for (unsigned number = 0;; number++) {
        AUTO_FREE char *name = xasprintf("%u", number);
        AUTO_REPLICA *replica = find(store, name, true);
        if (!replica || claim(replica) || errno != EWOULDBLOCK)
            return replica && replica->is_ours ? TAKE(replica) : NULL;
    }
}

int replica_open(const char *store, const char *box, struct replica **out, struct error *err)
{
    AUTO_REPLICA *replica = choose(store, box);
    if (!replica || fs_make_folders(replica->folder, "root", 0700, NULL) < 0)
        return error_sys(err, "cannot make a copy of the workspace in %s", store);
    if (capture(replica, NULL, false, err) < 0)
        return -1;
    /* A power cut may have damaged any file, and relocated ones name the folder that it was. */
    AUTO_FREE char *boot = this_boot();
    if (!says(replica, "boot", boot) || !says(replica, "root", replica->root)) {
        unlinkat(replica->folder, "manifest", 0);
        set(replica, "settled", NULL);
    }
    set(replica, "boot", boot);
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
    read_record(ending);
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
    read_record(replica);
    bool is_listed = manifest_load(replica->folder, &held.job.manifest);
    int flags = (is_listed && says(replica, "settled", "yes") ? REPLICA_TRUSTED : 0) |
                (replica->has_served ? 0 : REPLICA_NEW_JAIL);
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
    AUTO_REPLICA *replica = find_serving(store, top);
    AUTO_HELD_JOB held = NO_JOB;
    const struct jail_mount *mount = jail_plan_mount_at(view->plan, target);
    if (!replica || begin_job(replica, &held, err) < 0)
        return replica ? -1 : 0;
    read_record(replica);
    /* A volume that lies in this one is passed over, once the mode of its root has been read. */
    AUTO_FREE struct jail_stack *stacks = xcalloc(view->plan->volume_count, sizeof(*stacks));
    bool is_known = says(replica, "top", top) && manifest_load(replica->folder, &held.job.manifest);
    FOR_EACH(each, view->plan->mounts, view->plan->mount_count)
        if (each->kind == JAIL_MOUNT_VOLUME)
            is_known = recall_stack(replica, each->target + 1, &stacks[each->volume]) && is_known;
    struct replica_view running = *view;
    running.stacks = stacks;
    AUTO_STRV borrowed = {0};
    int64_t newest_ns = 0;
    int result = is_known ? capture_volumes(replica, &held.job, REPLICA_LIVE, err) : 0;
    if (is_known && result == 0) {
        result = replica_copy_view(&held.job, &running, mount, REPLICA_RUNNING, &borrowed,
                                   &newest_ns, err);
        result = manifest_save(replica->folder, &held.job.manifest, false, result ? NULL : err)
                     ?: result;
    }
    FOR_EACH(stack, stacks, view->plan->volume_count)
        strv_free(&stack->lowers);
    return result;
}

int replica_note_beneath(const char *store, const char *top, const char *workspace,
                         const struct strv *paths, struct error *err)
{
    AUTO_REPLICA *replica = paths->len ? find_serving(store, top) : NULL;
    AUTO_HELD_JOB held = NO_JOB;
    if (!replica || begin_job(replica, &held, err) < 0)
        return replica ? -1 : 0;
    if (!manifest_load(replica->folder, &held.job.manifest))
        return 0;
    FOR_EACH(path, paths->items, paths->len) {
        AUTO_FREE char *whole = path_join(workspace + 1, *path);
        manifest_entry_at(&held.job.manifest, whole)->facts.flags |= MANIFEST_BENEATH;
    }
    return manifest_save(replica->folder, &held.job.manifest, false, err);
}

int replica_remove(const char *store, const char *box, struct error *err)
{
    AUTO_STRV names = {0};
    list(store, &names);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_REPLICA *replica = find(store, names.items[i], false);
        if (!replica || (box && !says(replica, "box", box)) || !claim(replica))
            continue;
        if (capture(replica, NULL, false, err) < 0)
            return -1;
        unlinkat(replica->folder, "manifest", 0);
        AUTO_FREE char *folder = path_parent(replica->root);
        if (fs_remove_tree(AT_FDCWD, replica->root, err) < 0 ||
            fs_remove_tree(AT_FDCWD, folder, err) < 0)
            return -1;
    }
    return 0;
}
