#include "review/commits/submodules.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/folder.h"
#include "review/commits/import.h"

#include <fcntl.h>
#include <unistd.h>

enum { POINTER_MAX = 8192 };

/* The absolute path that a version of a `.git` file points to, or NULL. */
static char *read_pointer(const struct review_commits *commits, const struct review_change *change,
                          const struct review_version *version)
{
    AUTO_BUF text = {0};
    if (!commits->count || !streq(path_name(change->path), ".git") ||
        version->node.type != BOX_FILE || version->node.size > POINTER_MAX ||
        review_version_read(version, &text, NULL) < 0 || !text_after(buf_str(&text), "gitdir: "))
        return NULL;
    buf_truncate(&text, strcspn(text.data, "\r\n"));
    AUTO_FREE char *file = path_join(commits->repos[0].host->workspace, change->path);
    AUTO_FREE char *folder = path_parent(file);
    return path_absolute(folder, text.data + strlen("gitdir: "));
}

/* What follows the repository's folder `name` in a path, or NULL. */
static const char *below(const char *path, const char *repository, const char *name)
{
    AUTO_FREE char *folder = path_join(repository, name);
    const char *rest = path ? path_below(path, folder) : NULL;
    return rest && *rest ? rest : NULL;
}

static const struct box_repo *find_repo(const struct review_commits *commits, const char *git_dir)
{
    for (size_t i = 0; i < commits->count; i++)
        if (streq(commits->repos[i].host->git_dir, git_dir))
            return commits->repos[i].host;
    return NULL;
}

/* The folder itself stays as it is: git keeps an empty one for a submodule. */
static void leave_out(struct review *review, const struct review_change *pointer, bool is_held)
{
    AUTO_FREE char *folder = path_parent(pointer->path);
    for (size_t i = 0; i < review->count; i++) {
        struct review_change *change = &review->changes[i];
        const char *rest = path_below(change->path, folder);
        if (rest && (*rest || !is_held)) {
            change->selected = false;
            change->held = is_held;
            change->named = change->named && is_held;
        }
    }
    /* A new folder above it comes only for the sake of something else in it. */
    const struct review_change *end = review->changes + review->count;
    for (struct review_change *above = pointer->parent;
         !is_held && above && above->implied && above->before.node.type == BOX_ABSENT;
         above = above->parent) {
        above->selected = false;
        for (const struct review_change *in = above + 1;
             in < end && path_below(in->path, above->path); in++)
            above->selected = above->selected || in->selected;
    }
}

void review_submodules_select(struct review_commits *commits)
{
    struct review *review = commits->review;
    for (size_t i = 0; commits->count && i < review->count; i++) {
        const struct box_repo *top = commits->repos[0].host;
        const struct review_change *change = &review->changes[i];
        AUTO_FREE char *before = read_pointer(commits, change, &change->before);
        AUTO_FREE char *after = read_pointer(commits, change, &change->after);
        const struct box_repo *moved = after && !before ? find_repo(commits, after) : NULL;
        if (below(after, top->common_dir, "worktrees") && access(after, F_OK) < 0) {
            leave_out(review, change, false);
        } else if (moved && moved != top && change->named) {
            commits->stops_paths = true;
            error_clear(&commits->obstacle);
            error_set(&commits->obstacle, "the box has moved the submodule %s", moved->folder);
            error_hint(&commits->obstacle,
                       "move it back in the box, and do the 'git mv' on the host");
        } else if (!change->selected && below(after ? after : before, top->git_dir, "modules")) {
            leave_out(review, change, true);
        }
    }
}

struct place {
    const struct review_commits *commits;
    const char *folder;
    struct error *err;
};

static int ask_jail(const void *context, const char *const *args, struct buf *output)
{
    const struct place *place = context;
    const struct review_git_call call = {
        .args = args, .folder = place->folder, .output = output, .may_fail = true};
    return review_git_run(place->commits->git, &call, place->err);
}

/* A repository that the host kept from an earlier checkout keeps its refs. */
static int copy_refs(const struct box_repo *repo, const struct git_refs *box, struct error *err)
{
    AUTO_GIT_REFS host = {0};
    AUTO_STRV names = {0};
    AUTO_BUF updates = {0};
    if (host_git_refs(repo, &host, err) < 0)
        return -1;
    git_refs_differing(box, &host, &names);
    for (size_t i = 0; i < names.len; i++) {
        const char *name = names.items[i];
        if (!*git_refs_get(&host, name) &&
            (text_after(name, "refs/heads/") || text_after(name, "refs/tags/") ||
             text_after(name, "refs/remotes/")))
            buf_printf(&updates, "create %s %s\n", name, git_refs_get(box, name));
    }
    const char *branch = git_refs_current(box), *commit = git_refs_commit(box);
    bool is_on_branch =
        text_after(branch, "refs/heads/") &&
        (!*git_refs_get(&host, branch) || streq(git_refs_get(&host, branch), commit));
    if (host_git(repo, GIT_ARGS("update-ref", "--stdin"), &updates, NULL, err) < 0 ||
        host_git(repo,
                 is_on_branch ? GIT_ARGS("symbolic-ref", "HEAD", branch)
                              : GIT_ARGS("update-ref", "--no-deref", "HEAD", commit),
                 NULL, NULL, err) < 0)
        return -1;
    return host_git(repo, GIT_ARGS("read-tree", "HEAD"), NULL, NULL, err);
}

/* Git cannot work in the repository while its work tree is set and missing, so that comes last. */
static int make_repo(const struct box_repo *top, const struct box_repo *repo, struct error *err)
{
    const char *format = git_hash_length(top->common_dir) == 32 ? "sha256" : "sha1";
    AUTO_FREE char *config = path_join(repo->git_dir, "config");
    if (access(config, F_OK) == 0) {
        host_git_agrees(top, GIT_ARGS("config", "--file", config, "--unset", "core.worktree"));
        return 0;
    }
    if (fs_make_folders(AT_FDCWD, repo->git_dir, 0777, err) < 0)
        return -1;
    return host_git(repo, GIT_ARGS("init", "-q", "--bare", "--object-format", format), NULL, NULL,
                    err);
}

static int configure(const struct box_repo *top, const struct box_repo *repo, const char *url,
                     struct error *err)
{
    /* Relative, so that the project can be moved. */
    AUTO_BUF tree = {0};
    const char *inside = path_below(repo->git_dir, repo->workspace);
    for (const char *at = inside; at; at = strchr(at + 1, '/'))
        buf_add_str(&tree, "../");
    buf_printf(&tree, "%s%s%s", inside ? "" : repo->workspace, inside ? "" : "/", repo->folder);
    const char *const settings[][2] = {
        {"core.bare", "false"},
        {"core.worktree", tree.data},
        {"remote.origin.url", url},
        {"remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*"},
    };
    AUTO_FREE char *config = path_join(repo->git_dir, "config");
    for (size_t i = 0; i < ARRAY_LEN(settings); i++)
        if (host_git(top,
                     GIT_ARGS("config", "--file", config, "--", settings[i][0], settings[i][1]),
                     NULL, NULL, err) < 0)
            return -1;
    return 0;
}

static int import_one(const struct review_commits *commits, const struct box_repo *repo, char **url,
                      struct error *err)
{
    const struct place place = {commits, repo->folder, err};
    AUTO_GIT_REFS refs = {0};
    AUTO_BUF listing = {0};
    AUTO_BUF origin = {0};
    AUTO_BUF pack = {0};
    int status = git_refs_list(ask_jail, &place, &refs);
    if (status == 0)
        status = ask_jail(&place, GIT_ARGS("config", "remote.origin.url"), &origin);
    if (status == 0)
        status = ask_jail(
            &place, GIT_ARGS("rev-parse", "--branches", "--tags", "--remotes", "HEAD"), &listing);
    if (status == 0)
        status = review_import_pack(commits, repo->folder, &listing, &pack, err);
    if (status != 0)
        return status < 0 ? -1 : error_set(err, "git cannot read it in the box");
    *url = xstrndup(buf_str(&origin), strcspn(buf_str(&origin), "\n"));
    AUTO_BUF tips = {0};
    buf_printf(&tips, "%s\n", git_refs_commit(&refs));
    if (make_repo(commits->repos->host, repo, err) < 0 ||
        review_import_objects(commits, repo, &pack, &tips, &(struct buf){0}, err) < 0 ||
        copy_refs(repo, &refs, err) < 0)
        return -1;
    return configure(commits->repos->host, repo, *url, err);
}

/* The settings that a submodule is registered in, and its name there. */
static void add_to_plan(cJSON *plan, const struct box_repo *top, const char *git_dir,
                        const char *url)
{
    const char *name = below(git_dir, top->git_dir, "modules");
    for (const char *nested; (nested = strstr(name, "/modules/"));)
        name = nested + strlen("/modules/");
    AUTO_FREE char *above = xstrndup(git_dir, (size_t)(name - git_dir) - strlen("/modules/"));
    AUTO_FREE char *config =
        path_join(streq(above, top->git_dir) ? top->common_dir : above, "config");
    AUTO_FREE char *key = xasprintf("submodule.%s.url", name);
    cJSON *list = cJSON_GetObjectItem(plan, "submodules");
    list = list ? list : json_add(plan, "submodules", cJSON_CreateArray());
    if (host_git_agrees(top, GIT_ARGS("config", "--file", config, key)))
        return;
    cJSON *item = json_add(list, NULL, cJSON_CreateObject());
    json_add_path(item, "config", config);
    json_add_path(item, "key", key);
    json_add_path(item, "url", url);
}

int review_submodules_import(struct review_commits *commits, cJSON *plan, struct error *err)
{
    const struct review *review = commits->review;
    for (size_t i = 0; commits->count && i < review->count; i++) {
        const struct box_repo *top = commits->repos[0].host;
        const struct review_change *change = &review->changes[i];
        AUTO_FREE char *git_dir = read_pointer(commits, change, &change->after);
        const char *rest = below(git_dir, top->git_dir, "modules");
        if (!rest || !review_is_written(change) || find_repo(commits, git_dir))
            continue;
        AUTO_FREE char *folder = path_parent(change->path);
        AUTO_FREE char *path =
            xasprintf("%s%smodules/%s", top->git_path, *top->git_path ? "/" : "", rest);
        AUTO_FREE char *url = NULL;
        const struct box_repo repo = {top->workspace, folder, git_dir, git_dir,
                                      top->volume,    path,   path};
        /* Git refuses a submodule's repository inside another's, where it could pass for hooks. */
        for (size_t j = 1; j < commits->count; j++) {
            const char *other = commits->repos[j].host->git_dir;
            if (path_below(git_dir, other) && !below(git_dir, other, "modules"))
                return error_set(err, "the repository of %s lies inside %s", folder, other);
        }
        if (review_import_open_jail(commits, err) < 0 ||
            import_one(commits, &repo, &url, err) < 0) {
            error_wrap(err, "cannot take over the submodule %s", folder);
            return error_hint(err, "apply without --held, then run 'git submodule update --init'");
        }
        add_to_plan(plan, top, git_dir, url);
    }
    return 0;
}

int review_submodules_register(const struct workspace *workspace, const cJSON *plan, bool is_active,
                               struct error *err)
{
    AUTO_BOX_REPOS repos = box_repos_find(workspace);
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(repos.count ? plan : NULL, "submodules")) {
        AUTO_FREE char *config = text_unescape_path(json_get_string(item, "config"));
        AUTO_FREE char *key = text_unescape_path(json_get_string(item, "key"));
        AUTO_FREE char *url = text_unescape_path(json_get_string(item, "url"));
        if (!is_active)
            host_git_agrees(repos.items, GIT_ARGS("config", "--file", config, "--unset", key));
        else if (host_git(repos.items, GIT_ARGS("config", "--file", config, "--", key, url), NULL,
                          NULL, err) < 0)
            return -1;
    }
    return 0;
}
