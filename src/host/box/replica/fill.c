/* Making a replica show a view, by copying only what is not as the manifest has it. */
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"
#include "host/box/replica/internal.h"
#include "host/box/replica/relocate.h"
#include "host/box/replica/sources.h"

#include <fcntl.h>

/* Paths, not descriptors, are kept, so that depth costs none. */
struct visit {
    struct sources_place place;
    mode_t mode;
    bool is_new;      /* so it is empty, whatever the manifest says */
    bool is_unlocked; /* it has more rights than `mode` for now */
};

struct fill {
    struct replica_job *job;
    const struct replica_view *view;
    int flags;
    struct table fixtures;
    struct relocate_rules rules;
    struct visit *visits;
    size_t visit_count;
    struct strv *borrowed;
    int64_t began_ns;
    int64_t newest_ns;
};

/* The folder being visited. */
struct folder {
    struct visit *visit;
    struct sources sources;
    int copy;        /* -1 until it is needed */
    bool is_checked; /* the manifest's word is not taken for what it holds */
};

static int open_copy(const struct fill *fill, struct folder *folder)
{
    if (folder->copy < 0)
        folder->copy =
            fs_open_beneath(fill->job->tree, folder->visit->place.path, O_RDONLY | O_DIRECTORY, 0);
    return folder->copy;
}

static int unlock(const struct fill *fill, struct folder *folder)
{
    struct visit *visit = folder->visit;
    if (open_copy(fill, folder) < 0)
        return -1;
    if (visit->mode & S_IWUSR || visit->is_unlocked)
        return 0;
    visit->is_unlocked = true;
    return fchmod(folder->copy, visit->mode | S_IRWXU);
}

static int clear(const struct fill *fill, struct folder *folder, const char *name)
{
    if (unlock(fill, folder) < 0)
        return -1;
    return folder->visit->is_new ? 0 : fs_remove_tree(folder->copy, name, NULL);
}

/* A file that git tracks must stay as it is, or git would see a change in it. */
static void relocate(const struct fill *fill, const char *path, struct buf *text)
{
    const struct replica_view *view = fill->view;
    AUTO_BUF moved = {0};
    AUTO_FREE char *absolute = xasprintf("/%s", path);
    if (!relocate_to_replica(view->plan, text, &moved) || view->is_tracked(view->context, absolute))
        return;
    buf_truncate(text, 0);
    buf_add(text, moved.data, moved.len);
}

static int write_content(struct fill *fill, const char *path, const struct sources_node *node,
                         int from, int to)
{
    AUTO_BUF text = {0};
    if (node->content)
        buf_add(&text, buf_str(node->content), node->content->len);
    int is_text = node->content ? !node->is_fixed && strlen(buf_str(&text)) == text.len
                                : relocate_read(&fill->rules, path, from, &text);
    if (is_text > 0)
        relocate(fill, path, &text);
    else if (!node->content)
        return is_text < 0 ? -1 : fd_copy(from, to);
    return fd_write_all(to, text.data, text.len);
}

/* What the user cannot read becomes an empty file that nobody can. */
static int write_file(struct fill *fill, int dir, const char *path, const struct sources_node *node)
{
    AUTO_FD from = node->content        ? -1
                   : node->is_from_host ? fs_open_beneath(node->from, node->name, O_RDONLY, 0)
                                        : box_access_open(node->from, node->name, O_RDONLY);
    bool is_readable = from >= 0 || node->content;
    if (!is_readable && !(node->is_from_host && errno == EACCES))
        return -1;
    AUTO_FD to = openat(dir, node->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (to < 0 || !is_readable)
        return to < 0 ? -1 : 0;
    if (write_content(fill, path, node, from, to) < 0 ||
        (!node->is_from_host && relocate_program_to_replica(fill->view->plan, to) < 0) ||
        fchmod(to, node->st.st_mode & 07777) < 0)
        return -1;
    return node->content ? 0
                         : futimens(to, (struct timespec[]){node->st.st_atim, node->st.st_mtim});
}

static int write_link(const struct fill *fill, int dir, const char *path,
                      const struct sources_node *node)
{
    AUTO_FREE char *target =
        node->content ? xstrdup(buf_str(node->content)) : fs_read_link(node->from, node->name);
    if (!target)
        return -1;
    AUTO_BUF text = {0};
    buf_add_str(&text, target);
    if (!node->is_borrowed && !node->is_fixed)
        relocate(fill, path, &text);
    return symlinkat(buf_str(&text), dir, node->name);
}

static uint64_t stamp_of(const struct fill *fill, const struct sources_node *node)
{
    if (node->content)
        return (hash_bytes(buf_str(node->content), node->content->len) + 2 * node->st.st_mode) | 1;
    /* It could change again within the same tick, and keep its times. */
    bool is_racy = node->is_from_host && clock_ns_of(node->st.st_ctim) >= fill->began_ns;
    return is_racy ? 0 : manifest_stamp(&node->st);
}

/* Returns 1, or 0 if the host has removed it meanwhile. */
static int write_node(struct fill *fill, struct folder *folder, const struct sources_node *node,
                      struct stat *st)
{
    AUTO_FREE char *path = path_join(folder->visit->place.path, node->name);
    if (clear(fill, folder, node->name) < 0)
        return -1;
    mode_t mode = node->st.st_mode;
    int result = S_ISREG(mode)   ? write_file(fill, folder->copy, path, node)
                 : S_ISLNK(mode) ? write_link(fill, folder->copy, path, node)
                                 : mknodat(folder->copy, node->name, mode, 0);
    if (result < 0)
        return node->is_from_host && box_access_found_nothing() ? 0 : -1;
    return fstatat(folder->copy, node->name, st, AT_SYMLINK_NOFOLLOW) < 0 ? -1 : 1;
}

/* Not in a repository that is itself a file of the project, such as a test's. */
static void borrow_objects(struct fill *fill, const struct folder *folder,
                           struct sources_place *place)
{
    const char *repository = fill->view->repository;
    if (!place->sees_host || !streq(path_name(place->path), "objects") ||
        !sources_host_has(&folder->sources, "HEAD"))
        return;
    AUTO_FREE char *host = sources_host_path(place);
    if (strstr(place->path, "refs/remotes/") ||
        (!strstr(host, "/.git/") && !(repository && path_below(host, repository))))
        return;
    fixtures_add_alternates(&fill->fixtures, place->path, host);
    place->sees_host = false;
    strv_add(fill->borrowed, host);
}

/* `now` is the mode of what is there, or 0. */
static int plan_visit(struct fill *fill, struct folder *folder, struct sources_node *node,
                      mode_t now)
{
    struct visit visit = {node->below, node->st.st_mode & 07777, !S_ISDIR(now)};
    visit.is_unlocked = now != node->st.st_mode;
    if (visit.is_new &&
        (clear(fill, folder, node->name) < 0 || mkdirat(folder->copy, node->name, S_IRWXU) < 0))
        return -1;
    if (!visit.is_new && visit.is_unlocked &&
        (open_copy(fill, folder) < 0 || fchmodat(folder->copy, node->name, S_IRWXU, 0) < 0))
        return -1;
    visit.place.path = path_join(folder->visit->place.path, node->name);
    node->below.in_lower = NULL;
    borrow_objects(fill, folder, &visit.place);
    *PUSH(fill->visits, fill->visit_count) = visit;
    return 0;
}

/* Whether a running command has changed the entry since the capture, so that the next must see it.
 */
static bool is_the_jails(const struct fill *fill, struct folder *folder, const char *name,
                         const struct manifest_entry *old)
{
    struct stat st;
    if (!(fill->flags & REPLICA_RUNNING) || folder->visit->is_new)
        return false;
    if (open_copy(fill, folder) < 0)
        return true;
    if (fstatat(folder->copy, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return old != NULL;
    return !old || !manifest_is_current(&old->facts, &st);
}

/* While commands run, what stands for a mount stays, and so does the box's own version. */
static bool is_to_stay(const struct fill *fill, const struct sources_node *node,
                       const struct manifest_entry *old)
{
    bool is_folder = S_ISDIR(node->st.st_mode) && old && S_ISDIR(old->facts.mode);
    bool is_unsearched = node->is_from_host && !S_ISDIR(node->st.st_mode) &&
                         clock_ns_of(node->st.st_ctim) >= fill->view->searched_ns;
    return fill->flags & REPLICA_RUNNING &&
           (node->is_fixed || is_unsearched ||
            (old && !is_folder && node->from >= 0 && !node->is_from_host));
}

/* While commands run, gives a folder a new mode unless they have. Returns the mode that it has. */
static mode_t follow_mode(const struct fill *fill, struct folder *folder,
                          const struct sources_node *node, mode_t now, struct manifest_facts *facts)
{
    mode_t mode = node->st.st_mode | S_IRUSR | S_IXUSR;
    if (mode == facts->mode || now != facts->mode || open_copy(fill, folder) < 0)
        return now;
    AUTO_FD copy = fs_open_beneath(folder->copy, node->name, O_RDONLY | O_DIRECTORY, 0);
    struct stat st;
    if (copy < 0 || fstat(copy, &st) < 0 || st.st_mode != now || fchmod(copy, mode & 07777) < 0)
        return now;
    return facts->mode = mode;
}

/* Returns 1 and the facts of what is there now, or 0 if nothing is. */
static int place_node(struct fill *fill, struct folder *folder, struct sources_node *node,
                      const struct manifest_entry *old, struct manifest_facts *out)
{
    uint32_t flags = MANIFEST_BENEATH | (node->is_fixed ? MANIFEST_FIXED : 0);
    struct stat st = {.st_mode = old ? old->facts.mode : 0};
    bool is_running = fill->flags & REPLICA_RUNNING;
    *out = old ? old->facts : (struct manifest_facts){0};
    if (is_to_stay(fill, node, old))
        return old != NULL;
    if (folder->is_checked && fstatat(folder->copy, node->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        st.st_mode = 0;
    if (S_ISDIR(node->st.st_mode)) {
        if (is_running && S_ISDIR(st.st_mode))
            node->st.st_mode = st.st_mode = follow_mode(fill, folder, node, st.st_mode, out);
        else if (is_the_jails(fill, folder, node->name, old))
            return old != NULL;
        else
            *out = (struct manifest_facts){.mode = node->st.st_mode |= S_IRUSR | S_IXUSR,
                                           .flags = flags};
        return plan_visit(fill, folder, node, st.st_mode) < 0 ? -1 : 1;
    }
    AUTO_BUF target = {0};
    struct sources_node file = *node;
    if (node->is_borrowed) {
        AUTO_FREE char *host = sources_host_path(&folder->visit->place);
        buf_printf(&target, "%s/%s", host, node->name);
        file.content = &target;
    }
    uint64_t stamp = stamp_of(fill, &file);
    if (old && stamp && stamp == old->facts.source &&
        (!folder->is_checked || manifest_is_current(&old->facts, &st))) {
        out->flags = flags;
        return 1;
    }
    if (is_the_jails(fill, folder, node->name, old))
        return old != NULL;
    int written = write_node(fill, folder, &file, &st);
    *out = manifest_facts_of(&st, stamp, flags);
    return written;
}

/* Removes what the folder holds besides `wanted`. */
static int remove_others(const struct fill *fill, struct folder *folder,
                         const struct manifest_folder *old, const struct manifest_folder *wanted)
{
    AUTO_STRV names = {0};
    bool is_checked = folder->is_checked;
    if (is_checked && fs_list(folder->copy, "", &names, NULL) < 0)
        return -1;
    size_t count = is_checked ? names.len : old->count;
    for (size_t i = 0, at = 0; i < count; i++) {
        const struct manifest_entry *entry = is_checked ? NULL : &old->entries[i];
        const char *name = is_checked ? names.items[i] : entry->name;
        if (!manifest_next(wanted, &at, name) && !is_the_jails(fill, folder, name, entry) &&
            clear(fill, folder, name) < 0)
            return -1;
    }
    return 0;
}

static void note_time(struct fill *fill, int64_t ctime_ns)
{
    if (ctime_ns > fill->newest_ns)
        fill->newest_ns = ctime_ns;
}

static bool shows_host_alone(const struct folder *folder)
{
    const struct sources_place *place = &folder->visit->place;
    return place->sees_host && !place->in_lower && !folder->sources.fixtures && place->volume &&
           !place->volume->is_toolchain;
}

static void pass_through(struct fill *fill, const struct visit *visit,
                         struct manifest_folder *listed)
{
    listed->is_reached = true;
    note_time(fill, listed->stamps.copy_ctime_ns);
    FOR_EACH(entry, listed->entries, listed->count) {
        note_time(fill, entry->facts.ctime_ns);
        if (!S_ISDIR(entry->facts.mode))
            continue;
        struct visit below = {visit->place, entry->facts.mode & 07777};
        below.place.path = path_join(visit->place.path, entry->name);
        *PUSH(fill->visits, fill->visit_count) = below;
    }
}

/* Borrowing a repository's objects takes a look at its folder each time, so that gets no stamp. */
static void stamp_folder(struct fill *fill, const struct folder *folder,
                         struct manifest_stamps *stamps)
{
    const struct stat *host = &folder->sources.host_st;
    bool is_running = fill->flags & REPLICA_RUNNING;
    bool is_plain = shows_host_alone(folder) && host->st_mode && !is_running &&
                    clock_ns_of(host->st_ctim) < fill->began_ns &&
                    !sources_host_has(&folder->sources, "HEAD");
    stamps->source = is_plain ? manifest_stamp(host) : 0;
    if (folder->copy >= 0)
        manifest_stamp_copy(stamps, folder->copy, is_running ? 0 : INT64_MAX);
    note_time(fill, stamps->copy_ctime_ns);
}

static int fill_folder(struct fill *fill, struct folder *folder, struct manifest_folder *made,
                       struct error *err)
{
    struct manifest *manifest = &fill->job->manifest;
    const struct visit *visit = folder->visit;
    const char *path = visit->place.path;
    struct manifest_folder *listed = manifest_folder(manifest, path);
    const struct manifest_folder old = visit->is_new ? (struct manifest_folder){0} : *listed;
    if (old.is_unchanged && !visit->is_unlocked && shows_host_alone(folder)) {
        pass_through(fill, visit, listed);
        return 0;
    }
    if (sources_open(&folder->sources, err) < 0)
        return -1;
    if ((folder->is_checked || visit->is_unlocked) && open_copy(fill, folder) < 0)
        return error_sys(err, "cannot open the copy of /%s", path);
    struct sources_node node;
    size_t at = 0;
    for (int found; (found = sources_next(&folder->sources, &node));) {
        const struct manifest_entry *entry = manifest_next(&old, &at, node.name);
        struct manifest_facts facts = {0};
        if (found > 0)
            found = node.st.st_mode ? place_node(fill, folder, &node, entry, &facts) : 0;
        free(node.below.in_lower);
        if (found < 0)
            return error_sys(err, "cannot copy /%s/%s", path, node.name);
        if (found)
            manifest_add(manifest, made, node.name, entry, facts);
        note_time(fill, facts.ctime_ns);
    }
    bool keeps_others = visit->place.is_temporary && !(fill->flags & REPLICA_NEW_JAIL);
    if ((!keeps_others && remove_others(fill, folder, &old, made) < 0) ||
        (visit->is_unlocked && fchmod(folder->copy, visit->mode) < 0))
        return error_sys(err, "cannot tidy the copy of /%s", path);
    made->stamps = old.stamps;
    stamp_folder(fill, folder, &made->stamps);
    manifest_replace(manifest, listed, made);
    return 0;
}

static int visit_folder(struct fill *fill, struct visit *visit, struct error *err)
{
    const struct fixture_folder *fixtures = table_get(&fill->fixtures, visit->place.path);
    /* A capture passes over the fixtures, and over all that lies in no volume. */
    struct folder folder = {
        .visit = visit,
        .sources = {fill->view, &visit->place, fill->job->layers, fixtures},
        .copy = -1,
        .is_checked = !visit->is_new && !(fill->flags & REPLICA_RUNNING) &&
                      (!(fill->flags & REPLICA_TRUSTED) || fixtures || !visit->place.volume),
    };
    struct manifest_folder made = {0};
    int result = fill_folder(fill, &folder, &made, err);
    free(made.entries);
    sources_close(&folder.sources);
    fd_close(&folder.copy);
    return result;
}

int replica_copy_view(struct replica_job *job, const struct replica_view *view,
                      const struct jail_mount *only, int flags, struct strv *borrowed,
                      int64_t *newest_ns, struct error *err)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    struct fill fill = {job, view, flags, .borrowed = borrowed, .began_ns = clock_ns_of(now)};
    fixtures_add_plan(&fill.fixtures, view->plan);
    const char *path = only ? only->target + 1 : "";
    if (flags & (REPLICA_TRUSTED | REPLICA_RUNNING))
        replica_survey(job, path, true);
    struct sources_node top = {.st.st_mode = S_IRWXU};
    int result = 0;
    if (only && sources_enter_volume(view, job->layers, only->volume, strlen(path), &top) < 0)
        result = error_sys(err, "cannot open the upper layer of %s", only->target);
    top.below.path = xstrdup(path);
    *PUSH(fill.visits, fill.visit_count) = (struct visit){top.below, top.st.st_mode & 07777};
    for (size_t i = 0; i < fill.visit_count; i++) {
        struct visit visit = fill.visits[i];
        if (result == 0)
            result = visit_folder(&fill, &visit, err);
        free(visit.place.path);
        free(visit.place.in_lower);
    }
    free(fill.visits);
    fixtures_free(&fill.fixtures);
    relocate_rules_free(&fill.rules);
    *newest_ns = fill.newest_ns;
    return result;
}
