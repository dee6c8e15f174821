#include "review/changes/held.h"

#include "common/base/data.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/policy/project.h"
#include "review/changes/scripts.h"

#include <fcntl.h>
#include <strings.h>

enum {
    /* In a larger folder, only dot files are looked at for the scripts that they start. */
    MOST_NAMES = 200,
};

/* Globs cut down for matching one path at a time: what lies below a match is the caller's to add.
 */
struct matcher {
    struct strv globs;
    struct strv exact; /* paths, not globs */
};

#define AUTO_MATCHER CLEANUP(free_matcher) struct matcher

static void free_matcher(struct matcher *matcher)
{
    strv_free(&matcher->globs);
    strv_free(&matcher->exact);
}

static void add_glob(struct matcher *matcher, const char *glob)
{
    AUTO_FREE char *text = xstrdup(glob);
    bool anywhere = !strchr(text, '/');
    if (text_ends_with(text, "/**") || text_ends_with(text, "/"))
        *strrchr(text, '/') = '\0';
    strv_printf(&matcher->globs, "%s%s", anywhere ? "**/" : "", text + (*text == '/'));
}

static void add_globs(struct matcher *matcher, const struct strv *globs)
{
    for (size_t i = 0; i < globs->len; i++)
        add_glob(matcher, globs->items[i]);
}

static bool matches(const struct matcher *matcher, const char *path)
{
    for (size_t i = 0; i < matcher->globs.len; i++)
        if (path_matches(matcher->globs.items[i], path, true))
            return true;
    for (size_t i = 0; i < matcher->exact.len; i++)
        if (strcasecmp(matcher->exact.items[i], path) == 0)
            return true;
    return false;
}

bool review_glob_covers(const struct strv *globs, const char *path)
{
    AUTO_MATCHER matcher = {0};
    add_globs(&matcher, globs);
    AUTO_FREE char *above = xstrdup(path);
    for (char *slash; !matches(&matcher, above); *slash = '\0')
        if (!(slash = strrchr(above, '/')))
            return false;
    return true;
}

static void add_parents(struct strv *to, const struct strv *from)
{
    for (size_t i = 0; i < from->len; i++) {
        AUTO_FREE char *above = xstrdup(from->items[i]);
        for (char *slash; (slash = strrchr(above, '/'));) {
            *slash = '\0';
            if (!streq(above, "**"))
                strv_add_unique(to, above);
        }
    }
}

static void hold_path(struct matcher *held, const char *root, const char *path)
{
    const char *inside = path ? path_below(path, root) : NULL;
    if (inside && *inside && !path_below(inside, ".git"))
        strv_add_unique(&held->exact, inside);
}

/* The host runs whatever its own links lead to, even if that is still to be made. */
static void hold_target(struct matcher *held, const char *root, const char *path)
{
    AUTO_FREE char *real = fs_resolve(path);
    if (!streq(real, path))
        hold_path(held, root, real);
}

static void hold_with_targets(struct matcher *held, const char *root, const char *path)
{
    hold_target(held, root, path);
    AUTO_STRV names = {0};
    fs_list(AT_FDCWD, path, &names, NULL);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *child = path_join(path, names.items[i]);
        struct stat st;
        if (lstat(child, &st) == 0 && S_ISLNK(st.st_mode))
            hold_target(held, root, child);
    }
}

/* For a hooks folder that is the work tree itself. */
static const char *const hook_globs[] = {
    "pre-*",
    "post-*",
    "*-msg",
    "update",
    "proc-receive",
    "reference-transaction",
    "push-to-checkout",
    "sendemail-validate",
    "fsmonitor-watchman",
};

static void hold_what_host_runs(struct matcher *held, const struct review_scan *scan,
                                const char *root)
{
    for (size_t i = 0; i < held->globs.len; i++) {
        const char *tail = text_after(held->globs.items[i], "**/");
        const char *glob = tail ? tail : held->globs.items[i];
        AUTO_FREE char *first = xasprintf("%s/%.*s", root, (int)strcspn(glob, "/"), glob);
        AUTO_FREE char *path = path_join(root, glob);
        if (lstat(first, &(struct stat){0}) == 0)
            hold_with_targets(held, root, path);
    }
    for (size_t i = 0; i < scan->repository_count; i++) {
        const struct strv *runs = &scan->repositories[i]->runs;
        for (size_t j = 0; j < runs->len; j++) {
            hold_path(held, root, runs->items[j]);
            hold_with_targets(held, root, runs->items[j]);
            for (size_t k = 0; streq(runs->items[j], root) && k < ARRAY_LEN(hook_globs); k++)
                strv_add(&held->globs, hook_globs[k]);
        }
    }
}

/* The commands of a .cordon.json run in the jail, so only this counts of what it names. */
static void add_seccomp_profile(struct review_scripts *scripts, const char *file)
{
    AUTO_POLICY_SOURCE project = {0};
    const char *name = policy_project_read(file, &project, NULL) == 0
                           ? json_get_string(project.root, "seccomp")
                           : NULL;
    if (name)
        strv_add_owned(&scripts->found, path_absolute(project.folder, name));
}

/* Reads the host's held files in a folder, and in those below it that lead to held files. */
static void read_held_files(struct review_scripts *scripts, const struct matcher *held,
                            const struct matcher *above_held, const char *folder, const char *cwd)
{
    const char *root = box_workspace(scripts->review->box)->root;
    AUTO_FD fd = fs_open_beneath(scripts->review->root, folder, O_PATH | O_DIRECTORY, 0);
    AUTO_STRV names = {0};
    if (fd < 0 || fs_list(fd, "", &names, NULL) < 0)
        review_scripts_missed(scripts, folder);
    for (size_t i = 0; i < names.len; i++) {
        if (names.len > MOST_NAMES && *names.items[i] != '.')
            continue;
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        AUTO_FREE char *absolute = path_join(root, path);
        if (streq(names.items[i], POLICY_PROJECT_NAME))
            add_seccomp_profile(scripts, absolute);
        else if (matches(held, path))
            review_scripts_of_file(scripts, absolute, cwd);
        else if (matches(above_held, path))
            read_held_files(scripts, held, above_held, path, cwd);
    }
}

static int hold_scripts(const struct review *review, const struct review_scan *scan,
                        struct matcher *held, struct error *err)
{
    const char *root = box_workspace(review->box)->root;
    AUTO_REVIEW_SCRIPTS scripts = {review};
    for (size_t i = 0; i < scan->repository_count; i++) {
        const struct review_repository *repository = scan->repositories[i];
        AUTO_FREE char *cwd = path_absolute(root, repository->path);
        for (size_t j = 0; j < repository->commands.len; j++)
            review_scripts_of_command(&scripts, repository->commands.items[j], cwd);
        for (size_t j = 0; j < repository->runs.len; j++)
            if (!streq(repository->runs.items[j], root))
                review_scripts_of_file(&scripts, repository->runs.items[j], cwd);
    }
    AUTO_MATCHER above_held = {0};
    add_parents(&above_held.globs, &held->globs);
    for (size_t i = 0; i < scan->folder_count; i++) {
        AUTO_FREE char *cwd = path_absolute(root, scan->folders[i]->path);
        read_held_files(&scripts, held, &above_held, scan->folders[i]->path, cwd);
    }
    for (size_t i = 0; i < scripts.found.len; i++) {
        hold_path(held, root, scripts.found.items[i]);
        hold_target(held, root, scripts.found.items[i]);
    }
    return scripts.failure.message ? error_move(err, &scripts.failure) : 0;
}

/* What makes the root a git folder, which cannot be held whole. */
static const char *const git_folder_names[] = {"HEAD",  "commondir", "config", "config.worktree",
                                               "hooks", "objects",   "refs",   NULL};

/* Fills `folders` with those that match, or lie in one that does. */
static void match_folders(const struct matcher *matcher, const struct review_scan *scan,
                          bool git_folders, struct table *folders)
{
    for (size_t i = 1; i < scan->folder_count; i++) {
        const struct review_folder *folder = scan->folders[i];
        if (table_has(folders, folder->parent->path) || (git_folders && folder->is_git_folder) ||
            matches(matcher, folder->path))
            table_put(folders, folder->path, NULL);
    }
}

static bool covers(const struct matcher *matcher, const struct table *folders,
                   const struct review_scan *scan, const char *path)
{
    return table_has(folders, review_scan_parent(scan, path)->path) || table_has(folders, path) ||
           matches(matcher, path);
}

int review_mark_held(struct review *review, const struct review_scan *scan,
                     const struct policy *policy, struct error *err)
{
    AUTO_MATCHER held = {0};
    AUTO_MATCHER noted = {0};
    add_globs(&held, &policy->held);
    add_globs(&noted, &policy->noted);
    hold_what_host_runs(&held, scan, box_workspace(review->box)->root);
    if (hold_scripts(review, scan, &held, err) < 0)
        return -1;
    add_glob(&held, ".git");
    if (scan->folders[0]->is_git_folder)
        strv_add_all(&held.exact, git_folder_names);

    /* A link named .vscode puts any folder's tasks.json where the editor looks for it. */
    AUTO_MATCHER held_links = {0};
    add_parents(&held_links.globs, &held.globs);
    add_parents(&held_links.exact, &held.exact);

    AUTO_TABLE held_folders = {0};
    AUTO_TABLE noted_folders = {0};
    match_folders(&held, scan, true, &held_folders);
    match_folders(&noted, scan, false, &noted_folders);
    for (size_t i = 0; i < review->count; i++) {
        struct review_change *change = &review->changes[i];
        change->held = covers(&held, &held_folders, scan, change->path) ||
                       (change->after.node.type == BOX_LINK && matches(&held_links, change->path));
        change->noted = covers(&noted, &noted_folders, scan, change->path);
    }
    return 0;
}

static void load_list(const cJSON *data, const char *key, struct strv *out)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(data, key))
        if (cJSON_IsString(item))
            strv_add(out, item->valuestring);
}

int review_outputs_load(struct review_outputs *out, struct error *err)
{
    AUTO_JSON *data = NULL;
    if (out->globs.len)
        return 0;
    if (data_load("data/build-outputs.json", &data, err) < 0)
        return -1;
    load_list(data, "globs", &out->globs);
    load_list(data, "folders", &out->folders);
    load_list(data, "documents", &out->documents);
    load_list(data, "tool_homes", &out->tool_homes);
    return 0;
}

void review_outputs_free(struct review_outputs *outputs)
{
    strv_free(&outputs->globs);
    strv_free(&outputs->folders);
    strv_free(&outputs->documents);
    strv_free(&outputs->tool_homes);
}

/* Builds write logs as plain text to their subfolders, and copy documents into deeper ones. */
bool review_outputs_is_document(const struct review_outputs *outputs, const char *path)
{
    const char *slash = strchr(path, '/');
    const char *name = slash && !text_ends_with(path, ".txt") ? slash + 1 : path;
    FOR_EACH(glob, outputs->documents.items, outputs->documents.len)
        if (path_matches(*glob, name, true))
            return true;
    return false;
}

bool review_outputs_in_folder(const struct review_outputs *outputs, const char *path)
{
    while (*path) {
        AUTO_FREE char *name = xstrndup(path, strcspn(path, "/"));
        path += strlen(name);
        path += *path == '/';
        if (strv_contains(&outputs->folders, name))
            return !review_outputs_is_document(outputs, path);
    }
    return false;
}

int review_mark_build_outputs(struct review *review, const struct review_scan *scan,
                              struct error *err)
{
    AUTO_REVIEW_OUTPUTS outputs = {0};
    AUTO_MATCHER matcher = {0};
    AUTO_TABLE folders = {0};
    for (size_t i = 0; i < review->count; i++) {
        struct review_change *change = &review->changes[i];
        bool is_asked = change->ignored || review_scan_parent(scan, change->path)->replaced;
        if (is_asked && !outputs.globs.len) {
            if (review_outputs_load(&outputs, err) < 0)
                return -1;
            add_globs(&matcher, &outputs.globs);
            match_folders(&matcher, scan, false, &folders);
        }
        change->is_build_output = is_asked && (review_outputs_in_folder(&outputs, change->path) ||
                                               covers(&matcher, &folders, scan, change->path));
    }
    return 0;
}

static bool touches_git_settings(const struct review *review)
{
    for (size_t i = 0; i < review->view.count; i++) {
        const struct box_entry *entry = &review->view.entries[i];
        const char *name = path_name(entry->path);
        if (!path_below(entry->path, ".git") || entry->now.type == BOX_FOLDER ||
            strstr(entry->path, "/refs/") || text_ends_with(name, ".sample"))
            continue;
        if ((streq(entry->path, ".git") || strstr(entry->path, "/hooks/") ||
             text_after(name, "config")) &&
            box_view_same_as_base(&review->view, entry, NULL) != 1)
            return true;
    }
    return false;
}

const char *review_describe_git_folder(const struct review *review)
{
    if (!box_workspace(review->box)->git_dir)
        return box_view_find(&review->view, ".git/HEAD")
                   ? "the box made a git repository here; its files can be applied, but its .git "
                     "cannot"
                   : NULL;
    const struct box_entry *top = box_view_find(&review->view, ".git");
    if (top && top->now.type == BOX_ABSENT)
        return "the box deleted .git; yours is untouched, and no apply deletes it";
    if (top && top->covers && top->base.node.type == BOX_FOLDER)
        return "the box replaced .git; yours is untouched, and no apply replaces it";
    return touches_git_settings(review)
               ? "the box changed git's own hooks or settings; those never reach the host"
               : NULL;
}
