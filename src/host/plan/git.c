/* Git inside a jail: the user's name and habits, and none of their credentials. Git itself is not
 * run, since that is slow and would obey the repository. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/secrets/scrub.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>

/* Git's own limit on nested includes is 10. */
enum { INCLUDE_DEPTH_MAX = 10, INCLUDES_MAX = 256 };

static bool is_include(const struct git_setting *setting)
{
    return setting->value &&
           (streq(setting->key, "include.path") ||
            (text_after(setting->key, "includeif.") && text_ends_with(setting->key, ".path")));
}

/* A path as the configuration file `file` gives it. */
static char *locate(const struct plan_builder *builder, const char *file, const char *value)
{
    if (text_after(value, "~/") && builder->host_home)
        return path_join(builder->host_home, value + 2);
    AUTO_FREE char *folder = path_parent(file);
    return *value == '/' ? xstrdup(value) : path_join(folder, value);
}

struct scrubber {
    struct plan_builder *builder;
    const char *folder; /* the git folder at hand */
    struct table seen;  /* real paths of files */
};

/* The scan has hidden all that git does not read by default. */
static void keep_included(struct plan_builder *builder, const char *real)
{
    for (size_t i = 0; i < builder->secret_count; i++)
        if (builder->secrets[i].untracked && streq(builder->secrets[i].path, real)) {
            free(builder->secrets[i].path);
            free(builder->secrets[i].why);
            builder->secrets[i--] = builder->secrets[--builder->secret_count];
        }
}

static int scrub_config(struct scrubber *scrubber, const char *path, int depth, struct error *err)
{
    struct plan_builder *builder = scrubber->builder;
    struct stat st;
    AUTO_FREE char *real = stat(path, &st) < 0 ? NULL : realpath(path, NULL);
    bool in_git = real && path_below(real, scrubber->folder);
    if (in_git && depth && S_ISREG(st.st_mode))
        keep_included(builder, real);
    /* Only what the jail would see anyway is read, wherever a link or an include points. */
    if (!real || !(in_git || plan_in_project(builder, real)) || !plan_host_mount(builder, real) ||
        plan_is_shown(builder, real) || plan_is_secret(builder, real, PLAN_CREDENTIAL) ||
        table_has(&scrubber->seen, real))
        return 0;
    table_put(&scrubber->seen, real, NULL);
    AUTO_BUF text = {0};
    AUTO_BUF clean = {0};
    if (fs_read_regular(real, &text, NULL) < 0) {
        if (errno == ENOENT || errno == EACCES || !S_ISREG(st.st_mode))
            return 0;
        error_sys(err, "cannot take the credentials out of %s", real);
        return error_hint(err, "name it with --show or --hide");
    }
    buf_add(&clean, buf_str(&text), text.len);
    scrub_git_config(&builder->rules, &clean);
    if (!buf_equal(&text, &clean) && plan_put_scrubbed(builder, real, &clean, st.st_mode, err) < 0)
        return -1;
    AUTO_GIT_SETTINGS settings = {0};
    git_settings_parse(&settings, buf_str(&text), text.len);
    for (size_t i = 0; depth < INCLUDE_DEPTH_MAX && i < settings.count; i++) {
        AUTO_FREE char *included =
            is_include(&settings.items[i]) ? locate(builder, path, settings.items[i].value) : NULL;
        if (included && scrub_config(scrubber, included, depth + 1, err) < 0)
            return -1;
    }
    return 0;
}

int plan_scrub_repositories(struct plan_builder *builder, struct error *err)
{
    const char *files[] = {"config", "config.worktree"};
    struct scrubber scrubber = {builder};
    int result = 0;
    for (size_t i = 0; i < builder->repositories.len; i++) {
        scrubber.folder = builder->repositories.items[i];
        for (size_t j = 0; result == 0 && j < ARRAY_LEN(files); j++) {
            AUTO_FREE char *file = path_join(scrubber.folder, files[j]);
            result = scrub_config(&scrubber, file, 0, err);
        }
    }
    table_free(&scrubber.seen);
    return result;
}

static bool git_dir_matches(const struct plan_builder *builder, const char *file,
                            const char *pattern, bool any_case)
{
    if (!builder->site->git_dir)
        return false;
    bool placed = *pattern == '/' || text_after(pattern, "~/") || text_after(pattern, "./");
    AUTO_FREE char *start = placed ? locate(builder, file, pattern) : xasprintf("/**/%s", pattern);
    AUTO_FREE char *whole = xasprintf("%s%s", start, text_ends_with(pattern, "/") ? "**" : "");
    /* The git folder's path is free of links, and the pattern's start may not be. */
    AUTO_FREE char *glob = plan_resolve(builder, whole, NULL);
    return glob && path_matches(glob, builder->site->git_dir, any_case);
}

static bool remote_matches(const struct plan_builder *builder, const char *pattern)
{
    if (!builder->site->common_dir)
        return false;
    AUTO_FREE char *file = path_join(builder->site->common_dir, "config");
    AUTO_GIT_SETTINGS own = {0};
    git_settings_read(&own, file);
    for (size_t i = 0; i < own.count; i++)
        if (own.items[i].value && fnmatch("remote.*.url", own.items[i].key, 0) == 0 &&
            path_matches(pattern, own.items[i].value, false))
            return true;
    return false;
}

static bool include_applies(const struct plan_builder *builder, const char *file, const char *key)
{
    const char *rest = text_after(key, "includeif."), *pattern = NULL;
    if (!rest)
        return true;
    AUTO_FREE char *condition = xstrdup(rest);
    char *last = strrchr(condition, '.');
    if (last)
        *last = '\0';
    if ((pattern = text_after(condition, "gitdir:")))
        return git_dir_matches(builder, file, pattern, false);
    if ((pattern = text_after(condition, "gitdir/i:")))
        return git_dir_matches(builder, file, pattern, true);
    pattern = text_after(condition, "hasconfig:remote.*.url:");
    return pattern && remote_matches(builder, pattern);
}

static void read_own_settings(const struct plan_builder *builder, const char *file, int depth,
                              int *budget, struct git_settings *out)
{
    AUTO_GIT_SETTINGS found = {0};
    if (depth <= INCLUDE_DEPTH_MAX && (*budget)-- > 0)
        git_settings_read(&found, file);
    for (size_t i = 0; i < found.count; i++) {
        const struct git_setting *setting = &found.items[i];
        if (is_include(setting) && include_applies(builder, file, setting->key)) {
            AUTO_FREE char *included = locate(builder, file, setting->value);
            read_own_settings(builder, included, depth + 1, budget, out);
        } else if (policy_list_matches(&builder->policy->git.keep, setting->key, FNM_CASEFOLD)) {
            scrub_git_setting(&builder->rules, setting, out);
        }
    }
}

/* The user's global list of ignored files or of attributes goes to a place of the jail's own. */
static void carry_file(struct plan_builder *builder, struct git_settings *settings, const char *key,
                       const char *name, const char *folder, const char *home)
{
    const char *value = git_settings_get(settings, key);
    if (!policy_list_matches(&builder->policy->git.keep, key, FNM_CASEFOLD) ||
        (value ? *value != '/' && *value != '~' : !folder))
        return;
    AUTO_FREE char *path = value ? locate(builder, "/", value) : path_join(folder, name);
    AUTO_BUF text = {0};
    if (fs_read_regular(path, &text, NULL) < 0)
        return;
    AUTO_FREE char *real = plan_resolve(builder, path, NULL);
    AUTO_FREE char *place = xasprintf("%s/.gitconfig.%s", home, name);
    if (real && !plan_is_secret(builder, real, PLAN_CREDENTIAL)) {
        jail_plan_put_file(builder->plan, place, &text, 0644);
        git_settings_add(settings, key, place);
    }
}

static char *own_folder(const struct plan_builder *builder)
{
    const char *xdg = text_env("XDG_CONFIG_HOME");
    if (xdg)
        return path_join(xdg, "git");
    return builder->host_home ? path_join(builder->host_home, ".config/git") : NULL;
}

void plan_read_git_settings(struct plan_builder *builder)
{
    const char *global = text_env("GIT_CONFIG_GLOBAL");
    AUTO_FREE char *folder = own_folder(builder);
    AUTO_STRV files = {0};
    if (global)
        strv_add(&files, global);
    if (!global && folder)
        strv_printf(&files, "%s/config", folder);
    if (!global && builder->host_home)
        strv_printf(&files, "%s/.gitconfig", builder->host_home);
    int budget = INCLUDES_MAX;
    for (size_t i = 0; i < files.len; i++)
        read_own_settings(builder, files.items[i], 0, &budget, &builder->git);
}

void plan_add_git_settings(struct plan_builder *builder)
{
    AUTO_FREE char *folder = own_folder(builder);
    struct git_settings *settings = &builder->git;
    carry_file(builder, settings, "core.excludesfile", "ignore", folder, builder->home);
    carry_file(builder, settings, "core.attributesfile", "attributes", folder, builder->home);

    const struct strv *fixed = &builder->policy->git.set;
    for (size_t i = 0; i < fixed->len; i++) {
        size_t len = strcspn(fixed->items[i], "=");
        AUTO_FREE char *key = xstrndup(fixed->items[i], len);
        git_settings_add(settings, key, fixed->items[i] + len + 1);
    }
    /* No copy has the ctime that the index holds, so git would read every file. */
    if (builder->policy->tier && streq(builder->policy->tier, "landlock"))
        git_settings_add(settings, "core.trustCtime", "false");
    AUTO_BUF text = {0};
    git_settings_print(settings, &text);
    AUTO_FREE char *place = path_join(builder->home, ".gitconfig");
    if (text.len && !plan_is_secret(builder, place, PLAN_HIDE) &&
        !strv_contains(&builder->named, place))
        jail_plan_put_file(builder->plan, place, &text, 0644);
}
