#include "host/sandbox/git_step.h"

#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/interrupt.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/id.h"
#include "common/git/safe.h"
#include "host/box/applied.h"
#include "host/sandbox/git_state.h"
#include "host/workspace/host_git.h"

#include <fcntl.h>

enum { TIMEOUT_MS = 10 * 60 * 1000, OUTPUT_MAX = 256 << 20, INDEX_MAX = 1 << 30 };

int git_step_open(struct sandbox *sandbox, struct box *box, const struct box_repo *repo,
                  struct git_step *out, struct error *err)
{
    *out = (struct git_step){sandbox, box, repo, .err = err};
    if (install_read_data("data/git-follow.sh", &out->script, err) < 0)
        return -1;
    if (box_view_open(box, box_head(box), repo->volume, &out->git, err) < 0)
        return -1;
    /* What `git gc` in the box took for garbage may be part of the host's commits. */
    AUTO_FREE char *objects = path_join(repo->common_path, "objects");
    AUTO_STRV deleted = {0};
    for (size_t i = 0; i < out->git.count; i++)
        if (out->git.entries[i].now.type == BOX_ABSENT &&
            path_below(out->git.entries[i].path, objects))
            strv_add(&deleted, out->git.entries[i].path);
    return deleted.len ? sandbox_forget(sandbox, repo->volume, &deleted, &GIT_STEP, err) : 0;
}

void git_step_free(struct git_step *step)
{
    box_view_close(&step->git);
    buf_free(&step->script);
    strv_free(&step->conflicts);
    free(TAKE(step->failure));
}

static int capture(struct git_step *step, const char *const *args, const struct buf *input,
                   struct buf *output, struct buf *errors)
{
    AUTO_STRV argv = {0};
    AUTO_STRV env = {0};
    if (!streq(args[0], "git"))
        strv_add_all(&argv, GIT_ARGS("sh", "-c", buf_str(&step->script), "sh"));
    strv_add_all(&argv, args);
    git_safe_variables(&env);
    strv_add(&env, "GIT_LITERAL_PATHSPECS=1");
    strv_printf(&env, "git_folder=%s", step->repo->git_dir);
    strv_printf(&env, "objects=%s/objects", step->repo->common_dir);
    AUTO_FREE char *cwd = path_join(step->repo->workspace, step->repo->folder);
    const struct jail_command command = {
        .argv = (const char *const *)argv.items,
        .env = (const char *const *)env.items,
        .cwd = cwd,
        .input = input,
        .timeout_ms = TIMEOUT_MS,
        .cancel_fd = interrupt_fd(),
    };
    int status = sandbox_capture(step->sandbox, &command, OUTPUT_MAX, output, errors, step->err);
    return status >= 0 && interrupt_seen(command.cancel_fd) ? error_set(step->err, "interrupted")
                                                            : status;
}

int git_step_run(struct git_step *step, const char *const *args, const struct buf *input,
                 struct buf *output)
{
    AUTO_BUF said = {0};
    AUTO_BUF paths = {0};
    int status = capture(step, args, input, output, &said);
    if (status <= 0)
        return status;
    if (capture(step, GIT_ARGS("conflicts"), NULL, &paths, NULL) < 0)
        return -1;
    strv_free(&step->conflicts);
    strv_split(&step->conflicts, paths.data, paths.len, '\0');
    free(step->failure);
    step->failure = paths.len ? xasprintf("both it and the box changed %s", paths.data)
                              : xasprintf("git failed (%s)", host_git_quote(&said));
    return 1;
}

static int list(const void *context, const char *const *args, struct buf *output)
{
    struct git_step *const *step = context;
    AUTO_STRV argv = {0};
    strv_add(&argv, "git");
    strv_add_all(&argv, args);
    return git_step_run(*step, (const char *const *)argv.items, NULL, output);
}

int git_step_refs(struct git_step *step, struct git_refs *out)
{
    return git_refs_list(list, &step, out);
}

bool git_step_is_lost(struct git_step *step, const char *commit)
{
    return *commit &&
           capture(step, GIT_ARGS("git", "rev-list", "--objects", "--quiet", "--no-walk", commit),
                   NULL, NULL, NULL) > 0;
}

int git_step_begin(struct git_step *step)
{
    return sandbox_snapshot(step->sandbox, &GIT_STEP, step->err) < 0 ? -1 : box_head(step->box);
}

int git_step_go_back(struct git_step *step, int snapshot)
{
    return sandbox_rollback(step->sandbox, snapshot, step->err) < 0 ? -1 : 0;
}

int git_step_join(struct git_step *step, const char *base, const char *box, const char *host,
                  const char *ref, bool pull, char **fork, char **target)
{
    AUTO_BUF output = {0};
    int status = git_step_run(step, GIT_ARGS("join", base, box, host, ref, pull ? "yes" : ""), NULL,
                              &output);
    if (status != 0)
        return status;
    char *rest = output.data;
    char **results[] = {fork, target};
    for (size_t i = 0; i < ARRAY_LEN(results); i++) {
        const char *id = strsep(&rest, " \n");
        if (!id || (*id && !git_is_object_id(id, strlen(id))))
            return error_set(step->err, "git gave no commit id");
        free(*results[i]);
        *results[i] = xstrdup(id);
    }
    return 0;
}

/* Adds those that are new to `seen`. */
static int list_changed(struct git_step *step, const char *old, const char *new, struct table *seen,
                        struct strv *names)
{
    AUTO_BUF output = {0};
    AUTO_STRV found = {0};
    int status =
        streq(old, new) ? 0 : git_step_run(step, GIT_ARGS("changed", old, new), NULL, &output);
    strv_split(&found, output.data, output.len, '\0');
    for (size_t i = 0; i < found.len; i++) {
        if (path_is_plain(found.items[i]) && !table_has(seen, found.items[i]))
            strv_add(names, found.items[i]);
        table_put(seen, found.items[i], NULL);
    }
    return status;
}

/* Whether the box decides what is at the path, so that the host's version does not show. */
static bool decides(const struct box_view *files, const char *path)
{
    return box_view_find(files, path) || box_view_covers(files, path);
}

static void add_name(struct buf *list, const char *name)
{
    buf_add(list, name, strlen(name) + 1);
}

/* Whether the host's file is what the box has put there. */
static bool is_applied(const struct git_step *step, const char *path)
{
    AUTO_FREE char *on_host = path_join(step->repo->workspace, path);
    AUTO_BUF applied = {0};
    AUTO_BUF host = {0};
    struct stat st;
    return box_applied_read(step->box, path, &applied) && lstat(on_host, &st) == 0 &&
           S_ISREG(st.st_mode) && fs_read_file(AT_FDCWD, on_host, applied.len, &host, NULL) == 0 &&
           buf_equal(&applied, &host);
}

/* Whether the box's version was made from the very file that the host has now. */
static bool builds_on_host(const struct git_step *step, const struct box_view *files,
                           const char *name)
{
    AUTO_FREE char *path = path_join(step->repo->folder, name);
    AUTO_FREE char *on_host = path_join(step->repo->workspace, path);
    const struct box_entry *entry = box_view_find(files, path);
    AUTO_BUF base = {0};
    AUTO_BUF host = {0};
    struct stat st;
    return entry &&
           (entry->now.type == BOX_FILE ||
            (entry->now.type == BOX_ABSENT && is_applied(step, path))) &&
           entry->base.state == BOX_BASE_KNOWN && lstat(on_host, &st) == 0 && S_ISREG(st.st_mode) &&
           (uint64_t)st.st_size == entry->base.node.size &&
           box_view_read_base(files, entry, &base, NULL) == 0 &&
           fs_read_file(AT_FDCWD, on_host, base.len, &host, NULL) == 0 && buf_equal(&base, &host);
}

static void list_held(const struct git_step *step, const struct box_view *files, struct strv *paths)
{
    for (size_t i = 0; i < files->count; i++) {
        const struct box_entry *entry = &files->entries[i];
        if (path_below(entry->path, step->repo->folder) && git_state_is_copy(files, entry))
            strv_add(paths, entry->path);
    }
}

struct merge {
    const char *fork, *box, *host;
    struct box_view files;
    struct strv names;   /* where the host's commit differs from what the box has been seeing */
    struct strv unknown; /* those of them that are there only for their merge base */
    struct strv kept;    /* those of them that stay as the box has them */
};

static int merge_names(struct git_step *step, const struct merge *merge)
{
    AUTO_BUF all = {0};
    AUTO_BUF own = {0};
    AUTO_BUF kept = {0};
    AUTO_STRV forgotten = {0};
    list_held(step, &merge->files, &forgotten);
    for (size_t i = 0; i < merge->names.len; i++) {
        const char *name = merge->names.items[i];
        AUTO_FREE char *path = path_join(step->repo->folder, name);
        if (strv_contains(&merge->kept, name)) {
            add_name(&kept, name);
        } else if (decides(&merge->files, path)) {
            add_name(&own, name);
            add_name(&all, name);
            strv_add(&forgotten, path);
        } else if (!streq(merge->fork, merge->box)) {
            add_name(&all, name);
        }
    }
    int status = all.len ? git_step_run(step, GIT_ARGS("receive", "kept"), &kept, NULL) : 0;
    if (status == 0 && all.len)
        status = git_step_run(step, GIT_ARGS("stash", merge->box, merge->fork), &own, NULL);
    if (status == 0 && forgotten.len)
        status = sandbox_forget(step->sandbox, BOX_WORKSPACE, &forgotten, &GIT_STEP, step->err);
    if (status != 0 || !all.len)
        return status;
    return git_step_run(step, GIT_ARGS("unstash", merge->host, merge->fork), &all, NULL);
}

static void free_merge(struct merge *merge)
{
    box_view_close(&merge->files);
    strv_free(&merge->names);
    strv_free(&merge->unknown);
    strv_free(&merge->kept);
}

/* A tracked file that the host changed in the middle of a command has no merge base but git's. */
static int list_unknown(struct git_step *step, struct merge *merge, const struct table *seen)
{
    AUTO_TABLE tracked = {0};
    AUTO_STRV all = {0};
    int status = 0;
    for (size_t i = 0; status == 0 && i < merge->files.count; i++) {
        const struct box_entry *entry = &merge->files.entries[i];
        const char *name = path_below(entry->path, step->repo->folder);
        if (!name || entry->base.state != BOX_BASE_UNKNOWN || entry->now.type == BOX_FOLDER ||
            table_has(seen, name) || path_below(name, ".git"))
            continue;
        if (!all.len)
            status = list_changed(step, "", merge->host, &tracked, &all);
        if (table_has(&tracked, name))
            strv_add(&merge->unknown, name);
    }
    strv_extend(&merge->names, &merge->unknown);
    return status;
}

/* Git sees no change where the box has taken back what it applied and the host has committed. */
static void keep_reversals(const struct git_step *step, struct merge *merge)
{
    FOR_EACH(name, merge->names.items, merge->names.len) {
        AUTO_FREE char *path = path_join(step->repo->folder, *name);
        const struct box_entry *entry = box_view_find(&merge->files, path);
        if (entry && is_applied(step, path) && builds_on_host(step, &merge->files, *name) &&
            box_view_same_as_base(&merge->files, entry, NULL) == 0)
            strv_add(&merge->kept, *name);
    }
}

static int merge_files(struct git_step *step, struct merge *merge, const struct table *seen)
{
    int start = git_step_begin(step);
    if (start < 0 || box_view_open(step->box, start, BOX_WORKSPACE, &merge->files, step->err) < 0)
        return -1;
    if (streq(merge->fork, merge->box))
        keep_reversals(step, merge);
    int status = list_unknown(step, merge, seen);
    if (status == 0)
        status = merge_names(step, merge);
    if (status <= 0 || !step->conflicts.len)
        return status;
    /* Git also sees a conflict where the box has edited uncommitted work of the user's further. */
    for (size_t i = 0; i < step->conflicts.len; i++) {
        const char *name = step->conflicts.items[i];
        if (!strv_contains(&merge->unknown, name) && !builds_on_host(step, &merge->files, name))
            return 1;
    }
    strv_extend(&merge->kept, &step->conflicts);
    return git_step_go_back(step, start) < 0 ? -1 : merge_names(step, merge);
}

int git_step_merge_files(struct git_step *step, const char *shown, const char *fork,
                         const char *box, const char *host)
{
    CLEANUP(free_merge) struct merge merge = {fork, box, host};
    AUTO_TABLE seen = {0};
    int status = list_changed(step, box, host, &seen, &merge.names);
    if (status == 0 && !streq(shown, box))
        status = list_changed(step, shown, host, &seen, &merge.names);
    return status != 0 ? status : merge_files(step, &merge, &seen);
}

static int send_index(struct git_step *step, const char *name, const char *layer)
{
    AUTO_FREE char *index = path_join(step->repo->git_path, "index");
    AUTO_FREE char *path = layer ? git_layer_path(step->box, layer, index) : NULL;
    AUTO_BUF content = {0};
    struct stat st = {0};
    if (path && stat(path, &st) == 0 && S_ISREG(st.st_mode) &&
        fs_read_file(AT_FDCWD, path, INDEX_MAX, &content, step->err) < 0)
        return -1;
    AUTO_FREE char *time = xasprintf("%lld", (long long)st.st_mtim.tv_sec);
    return git_step_run(step, GIT_ARGS("receive", name, time), &content, NULL);
}

int git_step_merge_index(struct git_step *step, const char *fork, const char *old, const char *new,
                         bool *has_own)
{
    AUTO_BUF output = {0};
    int status = send_index(step, "old", old);
    if (status == 0)
        status = send_index(step, "new", new);
    if (status == 0)
        status = git_step_run(step, GIT_ARGS("merge_index", fork), NULL, &output);
    *has_own = *has_own || output.len;
    return status;
}

/* Makes each entry that `before` lacks its own merge base. */
static int settle(struct git_step *step, const struct box_view *before)
{
    AUTO_VIEW after = {0};
    AUTO_STRV paths = {0};
    int head = git_step_begin(step);
    if (head < 0 || box_view_open(step->box, head, BOX_WORKSPACE, &after, step->err) < 0)
        return -1;
    for (size_t i = 0; i < after.count; i++) {
        struct box_entry *entry = &after.entries[i];
        AUTO_BUF content = {0};
        if (box_view_find(before, entry->path) || path_below(entry->path, ".git"))
            continue;
        if ((entry->now.size && box_view_read(&after, entry, &content, step->err) < 0) ||
            box_view_set_base(&after, entry, 0, buf_str(&content), content.len, step->err) < 0)
            return -1;
        entry->base.node = entry->now;
        strv_add(&paths, entry->path);
    }
    return sandbox_rebase(step->sandbox, &after, &paths, &GIT_STEP, step->err);
}

int git_step_hold(struct git_step *step, const char *shown, const char *host)
{
    AUTO_TABLE seen = {0};
    AUTO_STRV names = {0};
    AUTO_VIEW files = {0};
    AUTO_BUF exposed = {0};
    int status = list_changed(step, shown, host, &seen, &names);
    if (status != 0)
        return status;
    int start = git_step_begin(step);
    if (start < 0 || box_view_open(step->box, start, BOX_WORKSPACE, &files, step->err) < 0)
        return -1;
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(step->repo->folder, names.items[i]);
        if (!decides(&files, path) && !is_applied(step, path))
            add_name(&exposed, names.items[i]);
    }
    if (!exposed.len)
        return 0;
    status = git_step_run(step, GIT_ARGS("hold"), &exposed, NULL);
    if (status == 0)
        return settle(step, &files);
    return status < 0 || git_step_go_back(step, start) < 0 ? -1 : 1;
}
