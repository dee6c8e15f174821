#include "host/saves/folders.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/statfs.h>
#include <unistd.h>

#define NEW_NAMES (IN_CREATE | IN_MOVED_TO)
#define ALL_CHANGES (NEW_NAMES | IN_DELETE | IN_MOVED_FROM | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB)

enum { EVENTS_BYTES = 64 << 10 };

struct folders {
    struct folders_config config;
    struct strv roots;
    struct stat first_root;
    int inotify;  /* -1 while scanning */
    char **paths; /* by watch descriptor */
    size_t path_count;
    struct table listings; /* while scanning: from a folder to its names, each after a slash */
    int64_t since_ns;      /* all that changed before has been reported */
};

enum depth {
    IN_CHANGED_FOLDERS, /* looks at files only there */
    EVERY_FILE,
    ALL_NEW,
};

struct folders *folders_new(const struct folders_config *config)
{
    struct folders *folders = xmalloc(sizeof(*folders));
    *folders = (struct folders){*config, .inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    return folders;
}

static void forget_folders(struct folders *folders)
{
    for (size_t i = 0; i < folders->path_count; i++) {
        if (folders->paths[i] && folders->inotify >= 0)
            inotify_rm_watch(folders->inotify, (int)i);
        free(TAKE(folders->paths[i]));
    }
    FOR_EACH(slot, folders->listings.slots, folders->listings.cap)
        free(slot->value);
    table_free(&folders->listings);
    folders->listings = (struct table){0};
}

/* The limit is the user's, so the watches go back to the editor and the rest. */
static void give_up_watching(struct folders *folders)
{
    fd_close(&folders->inotify);
    forget_folders(folders);
}

void folders_free(struct folders **pointer)
{
    AUTO_FREE struct folders *folders = TAKE(*pointer);
    if (!folders)
        return;
    give_up_watching(folders);
    free(folders->paths);
    strv_free(&folders->roots);
}

int folders_fd(const struct folders *folders)
{
    return folders->inotify;
}

/* Files are stamped by the coarse clock, so a later write is never older than this. */
static int64_t file_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return clock_ns_of(now);
}

static void report(const struct folders *folders, const char *path, int marks)
{
    folders->config.changed(folders->config.context, path, FOLDERS_CHANGED | marks);
}

/* Returns whether the folder was known by this path. */
static bool add_watch(struct folders *folders, const char *path)
{
    if (folders->inotify < 0)
        return table_has(&folders->listings, path);
    uint32_t mask = folders->config.only_new ? NEW_NAMES : ALL_CHANGES;
    int watch = inotify_add_watch(folders->inotify, path,
                                  mask | IN_ONLYDIR | IN_DONT_FOLLOW | IN_EXCL_UNLINK);
    if (watch < 0 && (errno == ENOSPC || errno == ENOMEM))
        give_up_watching(folders);
    if (watch < 0)
        return false;
    while (folders->path_count <= (size_t)watch)
        PUSH(folders->paths, folders->path_count);
    bool was_known = folders->paths[watch] && streq(folders->paths[watch], path);
    free(folders->paths[watch]);
    folders->paths[watch] = xstrdup(path);
    return was_known;
}

static bool is_recent(const struct folders *folders, const struct stat *st)
{
    return clock_changed_since(st, &folders->first_root, folders->since_ns);
}

/* Takes `names` over, and reports those of the last scan that are not among them. */
static void keep_listing(struct folders *folders, const char *path, int dir, char *names,
                         bool has_changed)
{
    struct table_slot *slot = table_slot(&folders->listings, path, strlen(path));
    AUTO_FREE char *old = slot->value;
    slot->value = names;
    char *rest = has_changed ? old : NULL;
    for (const char *name; (name = strsep(&rest, "/"));) {
        AUTO_FREE char *whole = path_join(path, name);
        if (*name && faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
            report(folders, whole, 0);
    }
}

struct visit {
    char *path;
    enum depth depth;
    bool is_in_changed; /* its parent has changed */
};

struct walk {
    struct visit *visits;
    size_t count;
    bool knew_folders; /* so that one which was not known has come since */
};

static void visit_entry(struct folders *folders, struct walk *walk, const struct visit *visit,
                        int dir, const struct dirent *entry, bool has_changed)
{
    struct stat st = {.st_mode = DTTOIF(entry->d_type)};
    bool looks = visit->depth == EVERY_FILE || has_changed;
    if (!S_ISDIR(st.st_mode) && (looks || !st.st_mode) &&
        fstatat(dir, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (!S_ISDIR(st.st_mode) && visit->depth != ALL_NEW && !(looks && is_recent(folders, &st)))
        return;
    AUTO_FREE char *path = path_join(visit->path, entry->d_name);
    if (S_ISDIR(st.st_mode))
        *PUSH(walk->visits, walk->count) = (struct visit){TAKE(path), visit->depth, has_changed};
    else
        report(folders, path, visit->depth == ALL_NEW ? FOLDERS_MADE : 0);
}

static void visit_folder(struct folders *folders, struct walk *walk, struct visit *visit)
{
    if (!folders->config.enters(folders->config.context, visit->path)) {
        if (visit->depth == ALL_NEW)
            report(folders, visit->path, FOLDERS_MADE);
        return;
    }
    /* The watch comes first, so that what the listing misses is an event. */
    bool was_watching = folders->inotify >= 0;
    if (!add_watch(folders, visit->path) && walk->knew_folders && visit->is_in_changed)
        visit->depth = ALL_NEW;
    walk->knew_folders = walk->knew_folders && was_watching == (folders->inotify >= 0);
    AUTO_FD fd = open(visit->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    DIR *stream = fd < 0 || fstat(fd, &st) < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return;
    fd_take(&fd);
    bool has_changed = visit->depth != ALL_NEW && is_recent(folders, &st);
    if (has_changed || visit->depth == ALL_NEW)
        report(folders, visit->path, has_changed ? FOLDERS_SCANNED : FOLDERS_MADE | FOLDERS_WHOLE);
    AUTO_BUF names = {0};
    for (const struct dirent *entry; (entry = readdir(stream));) {
        if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
            continue;
        visit_entry(folders, walk, visit, dirfd(stream), entry, has_changed);
        if (folders->inotify < 0)
            buf_printf(&names, "/%s", entry->d_name);
    }
    if (folders->inotify < 0)
        keep_listing(folders, visit->path, dirfd(stream), xstrdup(buf_str(&names)), has_changed);
    closedir(stream);
}

static void walk_from(struct folders *folders, const char *top, enum depth depth, bool knew_folders)
{
    struct walk walk = {.knew_folders = knew_folders};
    *PUSH(walk.visits, walk.count) = (struct visit){xstrdup(top), depth};
    while (walk.count) {
        struct visit visit = walk.visits[--walk.count];
        visit_folder(folders, &walk, &visit);
        free(visit.path);
    }
    free(walk.visits);
}

static void scan(struct folders *folders, enum depth depth, bool knew_folders)
{
    int64_t start = file_clock();
    FOR_EACH(root, folders->roots.items, folders->roots.len)
        walk_from(folders, *root, depth, knew_folders);
    folders->since_ns = start;
}

/* inotify hears nothing of what another machine writes. */
static bool is_remote(const char *path)
{
    enum { SMB2 = 0xfe534d42, CIFS = 0xff534d42, FUSE = 0x65735546, CEPH = 0x00c36400 };
    struct statfs fs;
    uint32_t type = statfs(path, &fs) == 0 ? (uint32_t)fs.f_type : 0;
    return type == NFS_SUPER_MAGIC || type == V9FS_MAGIC || type == SMB2 || type == CIFS ||
           type == FUSE || type == CEPH;
}

void folders_watch(struct folders *folders, const struct strv *roots, int64_t since_ns)
{
    forget_folders(folders);
    strv_free(&folders->roots);
    strv_extend(&folders->roots, roots);
    stat(*roots->items, &folders->first_root);
    FOR_EACH(root, roots->items, roots->len)
        if (is_remote(*root))
            give_up_watching(folders);
    folders->since_ns = since_ns;
    bool was_watching = folders->inotify >= 0;
    scan(folders, folders->config.finds_old_writes ? EVERY_FILE : IN_CHANGED_FOLDERS, false);
    if (was_watching && folders->inotify < 0)
        scan(folders, IN_CHANGED_FOLDERS, false);
}

static void take_event(struct folders *folders, const struct inotify_event *event)
{
    char **folder = (size_t)event->wd < folders->path_count ? &folders->paths[event->wd] : NULL;
    if (folder && event->mask & IN_IGNORED)
        free(TAKE(*folder));
    if (!folder || !*folder || !event->len)
        return;
    AUTO_FREE char *path = path_join(*folder, event->name);
    report(folders, path,
           (event->mask & IN_CREATE ? FOLDERS_MADE : 0) |
               (event->mask & IN_MODIFY ? FOLDERS_OPEN : 0));
    if (event->mask & IN_ISDIR && event->mask & NEW_NAMES)
        walk_from(folders, path, ALL_NEW, false);
}

bool folders_read(struct folders *folders)
{
    int64_t start = file_clock();
    AUTO_FREE char *events = xmalloc(EVENTS_BYTES);
    bool has_overflowed = false;
    for (ssize_t len = 0; folders->inotify >= 0 && len >= 0;) {
        len = read(folders->inotify, events, EVENTS_BYTES);
        for (ssize_t at = 0; at < len && folders->inotify >= 0;) {
            const struct inotify_event *event = (void *)(events + at);
            has_overflowed = has_overflowed || event->mask & IN_Q_OVERFLOW;
            take_event(folders, event);
            at += (ssize_t)(sizeof(*event) + event->len);
        }
    }
    if (folders->inotify >= 0 && !has_overflowed) {
        folders->since_ns = start;
        return false;
    }
    bool knew_folders =
        folders->inotify >= 0 || table_has(&folders->listings, *folders->roots.items);
    scan(folders, EVERY_FILE, knew_folders);
    return true;
}
