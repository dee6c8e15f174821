#include "review/changes/scan.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "review/changes/git.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { MAX_SETTINGS = 4 * 1024 * 1024, SETTINGS_TIMEOUT_MS = 30000 };

static char *expand(const char *folder, const char *path)
{
    const char *rest = text_after(path, "~/");
    AUTO_FREE char *home = rest ? path_home() : NULL;
    return home ? path_absolute(home, rest) : path_absolute(folder, path);
}

/* Like git, this does without a file that it cannot read. */
static int add_rules(struct review_repository *repository, const char *path, struct error *err)
{
    AUTO_BUF rules = {0};
    AUTO_ERROR failure = {0};
    if (fs_read_file(AT_FDCWD, path, MAX_SETTINGS, &rules, &failure) < 0)
        return failure.code == EFBIG || failure.code == EIO ? error_move(err, &failure) : 0;
    buf_printf(&repository->excludes, "%s\n", buf_str(&rules));
    return 0;
}

static char *default_excludes(void)
{
    const char *config = text_env("XDG_CONFIG_HOME");
    return config ? path_join(config, "git/ignore") : expand("/", "~/.config/git/ignore");
}

/* `git config` runs nothing that a setting names, and reads no file of the work tree unless the
 * user's own settings include one. Without git there are no settings. */
static int list_settings(const struct workspace *site, struct buf *out, struct error *err)
{
    AUTO_FREE char *git = NULL;
    if (host_git_find(site->root, &git, err) < 0)
        return -1;
    if (!git)
        return 0;
    AUTO_BUF errors = {0};
    struct process_call call = {
        .argv = (const char *[]){git, "--git-dir", site->git_dir, "config", "-z", "--list", NULL},
        .cwd = site->root,
        .output = out,
        .errors = &errors,
        .max_output = MAX_SETTINGS,
        .timeout_ms = SETTINGS_TIMEOUT_MS,
    };
    int status = process_run(&call, err);
    if (status <= 0)
        return status;
    return error_set(err, "cannot read git's settings for %s: %.*s", site->root,
                     (int)strcspn(buf_str(&errors), "\n"), buf_str(&errors));
}

static int read_settings(struct review_repository *repository, const struct workspace *site,
                         struct error *err)
{
    AUTO_BUF listing = {0};
    if (list_settings(site, &listing, err) < 0)
        return -1;
    AUTO_STRV settings = {0};
    strv_split(&settings, buf_str(&listing), listing.len, '\0');
    AUTO_FREE char *excludes = default_excludes();
    for (size_t i = 0; i < settings.len; i++) {
        char *value = settings.items[i];
        const char *key = strsep(&value, "\n");
        if (!value || !*value)
            continue;
        if (streq(key, "core.excludesfile")) {
            free(excludes);
            excludes = expand(site->root, value);
        } else if (streq(key, "core.ignorecase")) {
            repository->ignore_case = streq(value, "true");
        } else if (streq(key, "extensions.objectformat")) {
            repository->hash = streq(value, "sha256") ? REVIEW_SHA256 : REVIEW_SHA1;
        } else if (streq(key, "core.hookspath") || streq(key, "core.fsmonitor")) {
            strv_add_owned(&repository->runs, expand(site->root, value));
        } else if (text_after(key, "include") && text_ends_with(key, ".path")) {
            strv_add_owned(&repository->runs, expand(site->common_dir, value));
        }
        /* An alias runs only when it is asked for. */
        if (!text_after(key, "alias."))
            strv_add(&repository->commands, value);
    }
    repository->git_dir = xstrdup(site->git_dir);
    repository->common_dir = xstrdup(site->common_dir);
    strv_add_owned(&repository->runs, path_join(site->common_dir, "hooks"));
    AUTO_FREE char *local = path_join(site->common_dir, "info/exclude");
    if (add_rules(repository, excludes, err) < 0 || add_rules(repository, local, err) < 0)
        return error_wrap(err, "git's ignore rules");
    return 0;
}

static bool has_patterns(const struct buf *rules)
{
    AUTO_STRV lines = {0};
    strv_split(&lines, buf_str(rules), rules->len, '\n');
    for (size_t i = 0; i < lines.len; i++)
        if (*lines.items[i] != '#')
            return true;
    return false;
}

static int add_repository(struct review_scan *scan, struct review_folder *folder,
                          const struct workspace *site, struct error *err)
{
    struct review_repository *repository = xcalloc(1, sizeof(*repository));
    *PUSH(scan->repositories, scan->repository_count) = repository;
    repository->path = xstrdup(folder->path);
    folder->repository = repository;
    if (site->git_dir && read_settings(repository, site, err) < 0)
        return -1;
    folder->has_rules = has_patterns(&repository->excludes);
    return 0;
}

/* One that is broken counts as a plain folder. */
static void add_nested_repository(const struct review *review, struct review_scan *scan,
                                  struct review_folder *folder)
{
    AUTO_FREE char *path = path_join(box_workspace(review->box)->root, folder->path);
    AUTO_WORKSPACE site = {0};
    if (workspace_find(path, &site, NULL) == 0 && site.git_dir && streq(site.root, path))
        add_repository(scan, folder, &site, NULL);
}

/* `host` is the folder's descriptor, or -1 if the host has none. */
static bool holds(const struct review *review, const struct review_folder *folder, int host,
                  const char *name)
{
    AUTO_FREE char *path = path_join(folder->path, name);
    const struct box_entry *entry = box_view_find(&review->view, path);
    struct stat st;
    return (entry && entry->now.type != BOX_ABSENT) ||
           (host >= 0 && (fstatat(host, name, &st, AT_SYMLINK_NOFOLLOW) == 0 || errno == EIO));
}

static int inspect(const struct review *review, struct review_scan *scan,
                   struct review_folder *folder, struct error *err)
{
    struct stat st;
    AUTO_FD host = fs_open_beneath(review->root, folder->path, O_PATH, 0);
    if (host < 0 && errno == EIO)
        return error_sys(err, "cannot look at %s", folder->path);
    const struct box_entry *entry = box_view_find(&review->view, folder->path);
    bool other_on_host = host >= 0 && fstat(host, &st) == 0 && !S_ISDIR(st.st_mode);
    bool other_in_box = entry && entry->now.type != BOX_FOLDER && entry->now.type != BOX_ABSENT;
    if (!folder->replaced && (other_on_host || other_in_box))
        folder->replaced = folder;

    if (!folder->parent) {
        if (add_repository(scan, folder, box_workspace(review->box), err) < 0)
            return -1;
    } else if (!folder->replaced && host >= 0 &&
               fstatat(host, ".git", &st, AT_SYMLINK_NOFOLLOW) == 0) {
        add_nested_repository(review, scan, folder);
    }
    folder->has_rules = folder->has_rules || holds(review, folder, host, ".gitignore");
    folder->is_git_folder =
        holds(review, folder, host, "HEAD") &&
        (holds(review, folder, host, "commondir") ||
         (holds(review, folder, host, "objects") && holds(review, folder, host, "refs")));
    return 0;
}

static struct review_folder *add_folder(struct review_scan *scan, struct review_folder *parent,
                                        struct table_slot *slot)
{
    struct review_folder *folder = xcalloc(1, sizeof(*folder));
    if (parent)
        *folder = *parent;
    folder->path = slot->key;
    folder->parent = parent;
    slot->value = folder;
    *PUSH(scan->folders, scan->folder_count) = folder;
    return folder;
}

struct review_folder *review_scan_parent(const struct review_scan *scan, const char *path)
{
    const char *slash = strrchr(path, '/');
    const struct table_slot *slot =
        table_find(&scan->folders_by_path, path, slash ? (size_t)(slash - path) : 0);
    return slot ? slot->value : NULL;
}

int review_scan_take(const struct review *review, struct review_scan *out, struct error *err)
{
    struct review_folder *root = add_folder(out, NULL, table_slot(&out->folders_by_path, "", 0));
    if (inspect(review, out, root, err) < 0)
        return -1;
    for (size_t i = 0; i < review->count; i++) {
        const char *path = review->changes[i].path;
        if (review_scan_parent(out, path))
            continue;
        struct review_folder *folder = root;
        for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
            struct table_slot *slot =
                table_slot(&out->folders_by_path, path, (size_t)(slash - path));
            if (slot->value)
                folder = slot->value;
            else if (inspect(review, out, folder = add_folder(out, folder, slot), err) < 0)
                return -1;
        }
    }
    return 0;
}

void review_scan_free(struct review_scan *scan)
{
    for (size_t i = 0; i < scan->folder_count; i++)
        free(scan->folders[i]);
    for (size_t i = 0; i < scan->repository_count; i++) {
        struct review_repository *repository = scan->repositories[i];
        free(repository->path);
        free(repository->git_dir);
        free(repository->common_dir);
        strv_free(&repository->commands);
        buf_free(&repository->excludes);
        strv_free(&repository->runs);
        free(repository);
    }
    free(scan->folders);
    free(scan->repositories);
    table_free(&scan->folders_by_path);
    *scan = (struct review_scan){0};
}
