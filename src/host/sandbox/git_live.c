#include "host/sandbox/git_live.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/sandbox/git_gate.h"
#include "host/sandbox/git_step.h"
#include "host/sandbox/git_sync.h"
#include "host/saves/arrival.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum git_live_result {
    GIT_LIVE_FAILED = -1,
    GIT_LIVE_DONE,
    GIT_LIVE_LATER, /* git is at work in the jail */
};

/* One volume, on its way from the fork to the jail. */
struct graft {
    struct box_live *live; /* NULL for a repository outside the workspace, which needs no bases */
    int jail;
    int fork;
    struct box_view before;
    struct box_view after;
};

static void free_graft(struct graft *graft)
{
    fd_close(&graft->jail);
    fd_close(&graft->fork);
    box_view_close(&graft->before);
    box_view_close(&graft->after);
}

static void list_names(int top, const char *path, struct strv *names)
{
    AUTO_FD folder = fs_open_beneath(top, path, O_PATH | O_DIRECTORY, 0);
    if (folder >= 0)
        fs_list(folder, "", names, NULL);
}

/* What the jail had when the fork was made. Returns false if that is not known. */
static bool read_start(const struct graft *graft, const char *path, struct edit_version *out)
{
    const struct box_entry *entry = box_view_find(&graft->before, path);
    if (entry) {
        out->node = entry->now;
        return (entry->now.type != BOX_FILE && entry->now.type != BOX_LINK) ||
               (entry->now.size <= EDIT_MAX &&
                box_view_read(&graft->before, entry, &out->content, NULL) == 0);
    }
    struct box_base base;
    edit_read(graft->jail, path, out);
    AUTO_EDIT_VERSION then = {0};
    enum box_say say = arrival_read_base(graft->live, path, &base, &then);
    if (say == BOX_SAY_KNOWN) {
        edit_version_free(out);
        *out = then;
        then = (struct edit_version){0};
    }
    return say != BOX_SAY_UNKNOWN || out->node.type == BOX_FOLDER;
}

static void take_base(const struct graft *graft, const char *path, struct edit_version *wanted)
{
    const struct box_entry *entry = box_view_find(&graft->after, path);
    AUTO_BUF content = {0};
    if (!entry)
        arrival_set_base(graft->live, path, wanted, true);
    else if (!entry->base.kept || box_view_read_base(&graft->after, entry, &content, NULL) == 0)
        box_live_set_base(graft->live, path, entry->base, &content, NULL);
}

static bool graft_path(const struct graft *graft, const char *path, bool is_git, bool is_deep);

static bool graft_entries(const struct graft *graft, const char *path, bool is_git)
{
    AUTO_STRV names = {0};
    list_names(graft->jail, path, &names);
    list_names(graft->fork, path, &names);
    bool is_whole = true;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *child = path_join(path, names.items[i]);
        if (!i || !streq(names.items[i], names.items[i - 1]))
            is_whole &= graft_path(graft, child, is_git, true);
    }
    return is_whole;
}

/* Git's files are simply replaced. What the jail has written to another since the fork is merged,
 * and where that fails, the path keeps its base, so that the conflict shows. */
static bool graft_path(const struct graft *graft, const char *path, bool is_git, bool is_deep)
{
    AUTO_EDIT_VERSION start = {0};
    AUTO_EDIT_VERSION shown = {0};
    AUTO_EDIT_VERSION wanted = {0};
    AUTO_EDIT_VERSION merged = {0};
    edit_read(graft->jail, path, &shown);
    edit_read(graft->fork, path, &wanted);
    bool shows_folder = shown.node.type == BOX_FOLDER, is_folder = wanted.node.type == BOX_FOLDER;
    if (shows_folder && (is_deep || !is_folder) && !graft_entries(graft, path, is_git))
        return false;
    if (shows_folder && is_folder)
        return true;
    if ((!is_git && !read_start(graft, path, &start)) ||
        !edit_merge(is_git ? &shown : &start, &shown, &wanted, &merged))
        return false;
    bool is_as_shown = edit_is_same(&merged, &shown) && merged.node.mode == shown.node.mode;
    /* A copy that holds the box back must be in the upper layer, even if the old file still shows.
     */
    if ((!is_as_shown || (!is_git && merged.node.type && box_view_find(&graft->after, path) &&
                          !box_view_find(&graft->before, path))) &&
        (is_git ? edit_swap : edit_replace)(graft->jail, path, &shown, &merged) < 0)
        return false;
    if (!is_git && !shown.node.type && !merged.node.type && box_view_find(&graft->after, path))
        edit_announce_deletion(graft->jail, path);
    if (!is_git)
        take_base(graft, path, &wanted);
    return merged.node.type != BOX_FOLDER || graft_entries(graft, path, is_git);
}

static bool is_same_entry(const struct box_entry *a, const struct box_entry *b)
{
    return a && b && a->now.type == b->now.type && a->now.mode == b->now.mode &&
           a->now.size == b->now.size && a->content.checksum == b->content.checksum &&
           a->base.state == b->base.state && a->base.inode == b->base.inode &&
           a->base.ctime_ns == b->base.ctime_ns;
}

static bool is_below_any(const char *path, const struct strv *folders)
{
    FOR_EACH(folder, folders->items, folders->len)
        if (path_below(path, *folder))
            return true;
    return false;
}

static void graft_changes(const struct graft *graft, const struct strv *parts)
{
    const struct box_view *const views[] = {&graft->after, &graft->before};
    for (size_t i = 0; i < ARRAY_LEN(views); i++) {
        FOR_EACH(entry, views[i]->entries, views[i]->count) {
            const struct box_entry *other = box_view_find(views[!i], entry->path);
            if (!(i ? other != NULL : is_same_entry(entry, other)) &&
                !is_below_any(entry->path, parts))
                graft_path(graft, entry->path, !graft->live || path_below(entry->path, ".git"),
                           false);
        }
    }
}

struct step {
    const struct git_live *job;
    struct git_state then;
    struct strv parts;
    const char *git_target; /* where the repositories' volume is mounted */
    int64_t started_ns;
    uint64_t stamp; /* of the parts in the jail */
    bool is_locked;
    struct policy quiet;
    struct box *fork;
    struct sandbox *sandbox;
    struct graft files;
    struct graft git; /* only if that is another volume */
};

static void free_step(struct step *step)
{
    free_graft(&step->files);
    free_graft(&step->git);
    sandbox_free(&step->sandbox);
    box_close(&step->fork);
    strv_free(&step->parts);
    git_state_free(&step->then);
}

static uint64_t stamp_tree(int top, const char *path)
{
    struct stat st;
    if (fs_stat_beneath(top, path, &st) < 0)
        return 0;
    uint64_t facts[] = {st.st_ino, (uint64_t)st.st_size, (uint64_t)clock_ns_of(st.st_ctim)};
    uint64_t sum = hash_bytes(facts, sizeof(facts));
    AUTO_STRV names = {0};
    if (S_ISDIR(st.st_mode) && strlen(path) < PATH_MAX)
        list_names(top, path, &names);
    FOR_EACH(name, names.items, names.len) {
        AUTO_FREE char *child = path_join(path, *name);
        sum += stamp_tree(top, child);
    }
    return sum;
}

static uint64_t stamp_parts(const struct step *step, int top)
{
    uint64_t sum = 0;
    FOR_EACH(part, step->parts.items, step->parts.len)
        sum += stamp_tree(top, *part);
    return sum;
}

static bool has_moved(const struct step *step, const char *id)
{
    FOR_EACH(repo, step->then.repos.items, step->then.repos.count) {
        AUTO_GIT_REFS seen = {0};
        AUTO_GIT_REFS host = {0};
        AUTO_STRV names = {0};
        git_layer_refs(step->job->request->box, step->then.seen, repo, &seen);
        git_layer_refs(step->job->request->box, id, repo, &host);
        git_refs_differing(&seen, &host, &names);
        if (names.len || !streq(git_refs_get(&seen, "HEAD"), git_refs_get(&host, "HEAD")))
            return true;
    }
    return false;
}

/* Returns 1 if there is a step to make. A new index alone is none: `git status` writes one. */
static int look(struct step *step, struct error *err)
{
    const struct git_live *job = step->job;
    int is_mounted = box_live_begin(job->request->live, err);
    if (is_mounted <= 0)
        return is_mounted;
    step->then = git_state_read(job->request->box);
    step->started_ns = box_live_started_ns(job->request->live);
    const struct box_repos *repos = &step->then.repos;
    if (repos->count) {
        const char *volume = repos->items[0].volume;
        step->git_target = *volume == '/' ? repos->items[0].common_dir : repos->items[0].workspace;
        FOR_EACH(repo, repos->items, repos->count)
            git_layer_list_parts(repo, &step->parts);
        AUTO_FD top = job->open_volume(job->context, step->git_target, false);
        step->stamp = stamp_parts(step, top);
        step->is_locked = git_gate_is_locked(repos->items, top);
    }
    box_live_end(job->request->live);
    AUTO_FREE char *id = NULL;
    if (!repos->count || !step->then.layer)
        return 0;
    if (step->then.is_due || (job->request->retries && step->then.behind->child))
        return 1;
    return git_layer_make(job->request->box, repos, &id, err) < 0 ? -1 : has_moved(step, id);
}

static int open_graft(struct step *step, const char *volume, const char *target,
                      struct graft *graft, struct error *err)
{
    graft->fork = jail_open_volume(sandbox_jail(step->sandbox), target, err);
    return graft->fork < 0 ? -1
                           : box_view_open(step->fork, BOX_PRESENT, volume, &graft->after, err);
}

/* A box that stayed on its own commits would have to take the saves out again that the user has
 * now committed. */
static int step_on_fork(struct step *step, struct error *err)
{
    const struct git_live *job = step->job;
    const struct box_repo *top = &step->then.repos.items[0];
    bool is_apart = *top->volume == '/';
    step->quiet = git_sync_policy(job->policy);
    const struct sandbox_options options = {&step->quiet, .as_stored = true, .on_host = true,
                                            .step = GIT_STEP};
    if (box_fork(job->request->box, BOX_PRESENT, NULL, &step->fork, err) < 0 ||
        box_view_open(step->fork, BOX_PRESENT, BOX_WORKSPACE, &step->files.before, err) < 0 ||
        (is_apart &&
         box_view_open(step->fork, BOX_PRESENT, top->volume, &step->git.before, err) < 0) ||
        git_sync(step->fork, job->policy, GIT_SYNC_PULL, err) < 0 ||
        sandbox_open(step->fork, &options, &step->sandbox, err) < 0 ||
        open_graft(step, BOX_WORKSPACE, top->workspace, &step->files, err) < 0)
        return -1;
    return is_apart ? open_graft(step, top->volume, step->git_target, &step->git, err) : 0;
}

/* The host's new objects do not show in a folder that git in the jail has made or removed. */
static bool graft_objects(const struct graft *graft, const struct box_repo *repo, int64_t since_ns)
{
    AUTO_FREE char *objects = path_join(repo->common_path, "objects");
    struct stat top, st;
    bool is_whole = fstat(graft->fork, &top) == 0;
    for (unsigned i = 0; is_whole && i <= UCHAR_MAX; i++) {
        AUTO_FREE char *folder = xasprintf("%s/%02x", objects, i);
        AUTO_STRV names = {0};
        list_names(graft->fork, folder, &names);
        FOR_EACH(name, names.items, names.len) {
            AUTO_FREE char *path = path_join(folder, *name);
            if (fs_stat_beneath(graft->fork, path, &st) < 0 ||
                !clock_changed_since(&st, &top, since_ns) ||
                fs_stat_beneath(graft->jail, path, &st) == 0)
                continue;
            edit_swap(graft->jail, folder, &(struct edit_version){0},
                      &(struct edit_version){{BOX_FOLDER, 0755}});
            is_whole &= graft_path(graft, path, true, false);
        }
    }
    return is_whole;
}

static enum git_live_result graft_volumes(struct step *step, const struct graft *git,
                                          struct error *err)
{
    FOR_EACH(repo, step->then.repos.items, step->then.repos.count)
        if (!graft_objects(git, repo, step->started_ns))
            return error_set(err, "cannot write the new objects in the box");
    if (git != &step->files)
        graft_changes(git, &step->parts);
    graft_changes(&step->files, git == &step->files ? &step->parts : &(struct strv){0});
    enum git_live_result result = GIT_LIVE_DONE;
    FOR_EACH(part, step->parts.items, step->parts.len)
        if (!graft_path(git, *part, true, true))
            result = error_set(err, "cannot write %s in the box", *part);
    return result;
}

/* Git in the jail must not work with half of the step. */
static enum git_live_result graft_all(struct step *step, struct error *err)
{
    const struct git_live *job = step->job;
    const struct box_repo *top = &step->then.repos.items[0];
    struct graft *git = step->git.fork >= 0 ? &step->git : &step->files;
    step->files.jail = job->open_volume(job->context, top->workspace, false);
    if (git != &step->files)
        git->jail = job->open_volume(job->context, step->git_target, false);
    if (step->files.jail < 0)
        return GIT_LIVE_LATER;
    CLEANUP(git_gate_open) struct git_gate gate;
    int is_closed = git_gate_close(&gate, top, git->jail, step->files.jail, err);
    if (is_closed < 0)
        return GIT_LIVE_FAILED;
    return is_closed && stamp_parts(step, git->jail) == step->stamp ? graft_volumes(step, git, err)
                                                                    : GIT_LIVE_LATER;
}

static int record(const struct step *step, struct error *err)
{
    struct box *box = step->job->request->box;
    AUTO_GIT_STATE next = git_state_read(step->fork);
    FOR_EACH(repo, next.repos.items, next.repos.count) {
        AUTO_GIT_REFS seen = {0};
        AUTO_GIT_REFS host = {0};
        git_layer_refs(box, step->then.seen, repo, &seen);
        git_layer_refs(box, next.seen, repo, &host);
        if (!git_state_commit(&next, repo) || streq(git_refs_commit(&seen), git_refs_commit(&host)))
            continue;
        AUTO_FREE char *folder = text_printable_name(repo->folder);
        buf_printf(step->job->request->news,
                   "the host's repository%s%s has moved on, but the box has work of its own, so "
                   "its HEAD and its files stay where they are\n",
                   *folder ? " in " : "", folder);
        strv_add(&step->job->request->held, repo->folder);
    }
    /* That is what is mounted. */
    free(next.layer);
    next.layer = xstrdup(step->then.layer);
    return git_state_write(&next, box, err) < 0 ? -1 : box_take_present(box, &GIT_STEP, err);
}

static enum git_live_result follow(const struct git_live *job, struct error *err)
{
    CLEANUP(free_step)
    struct step step = {job, .files = {job->request->live, -1, -1}, .git = {NULL, -1, -1}};
    int status = look(&step, err);
    if (status > 0 && step.is_locked)
        return GIT_LIVE_LATER;
    if (status > 0)
        status = step_on_fork(&step, err) < 0 ? -1 : box_live_begin(job->request->live, err);
    if (status <= 0)
        return status;
    /* A new mount has followed the host by itself. */
    bool is_same_mount = box_live_started_ns(job->request->live) == step.started_ns;
    enum git_live_result result = is_same_mount ? graft_all(&step, err) : GIT_LIVE_LATER;
    fd_close(&step.files.jail);
    fd_close(&step.git.jail);
    box_live_end(job->request->live);
    return result == GIT_LIVE_DONE && record(&step, err) < 0 ? GIT_LIVE_FAILED : result;
}

bool git_live_follow(const struct git_live *job)
{
    AUTO_ERROR err = {0};
    enum git_live_result result = follow(job, &err);
    if (result == GIT_LIVE_FAILED)
        buf_printf(job->request->news, "the box cannot follow the host's repository: %s\n",
                   err.message);
    return result != GIT_LIVE_LATER;
}
