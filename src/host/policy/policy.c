/* Finds the policy that counts, follows its `extends`, and merges the other settings over it. */
#include "host/policy/policy.h"

#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/policy/config.h"
#include "host/policy/keys.h"
#include "host/policy/project.h"

#include <fcntl.h>
#include <unistd.h>

enum { EXTENDS_DEPTH_MAX = 16, FILES_MAX = 256 };

struct loader {
    struct policy *policy;
    const char *fallback;
    char *shipped;    /* the folders that names are looked up in */
    char *own;        /* or NULL */
    struct strv open; /* the files being merged, the outermost first */
};

#define AUTO_LOADER CLEANUP(loader_free) struct loader

static void loader_free(struct loader *loader)
{
    free(loader->shipped);
    free(loader->own);
    strv_free(&loader->open);
}

static void add_names(struct strv *names, const char *folder)
{
    AUTO_STRV files = {0};
    if (!folder || fs_list(AT_FDCWD, folder, &files, NULL) < 0)
        return;
    for (size_t i = 0; i < files.len; i++) {
        char *file = files.items[i];
        if (text_ends_with(file, ".json") && !text_after(file, "seccomp")) {
            *strrchr(file, '.') = '\0';
            strv_add_unique(names, file);
        }
    }
}

static int unknown_name(const struct loader *loader, const char *name, struct error *err)
{
    AUTO_STRV names = {0};
    add_names(&names, loader->own);
    add_names(&names, loader->shipped);
    error_usage(err, "there is no policy named '%s'", name);
    if (!names.len)
        return error_hint(err, "%s comes with cordon; install cordon again", loader->shipped);
    const char *nearest = text_nearest(name, (const char *const *)names.items);
    if (nearest)
        return error_hint(err, "did you mean '%s'?", nearest);
    AUTO_FREE char *all = strv_join(&names, ", ");
    return error_hint(err, "the names are: %s; for a file, write ./%s", all, name);
}

/* A name is never looked up in the workspace. A user's policy takes the place of the shipped one of
 * its name, except for those that it extends. */
static int locate(const struct loader *loader, const char *name, const char *folder, char **file,
                  struct error *err)
{
    if (strchr(name, '/') || text_ends_with(name, ".json"))
        return policy_locate_file(folder, name, file, err);
    const char *folders[] = {loader->own, loader->shipped};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        AUTO_FREE char *path = folders[i] ? xasprintf("%s/%s.json", folders[i], name) : NULL;
        struct stat st;
        if (!path || lstat(path, &st) < 0)
            continue;
        free(*file);
        *file = TAKE(path);
        if (!strv_contains(&loader->open, *file))
            break;
    }
    return *file ? 0 : unknown_name(loader, name, err);
}

static int merge_file(struct loader *loader, const char *file, enum policy_origin origin,
                      struct error *err);

/* `member` of `source` is what gave the name, if a file did. */
static int merge_named(struct loader *loader, const char *name, const struct policy_source *source,
                       const cJSON *member, struct error *err)
{
    AUTO_FREE char *file = NULL;
    int result = locate(loader, name, source->folder, &file, err);
    if (result == 0 && strv_contains(&loader->open, file))
        result = error_usage(err, "%s extends itself", file);
    if (result == 0 &&
        (loader->open.len >= EXTENDS_DEPTH_MAX || loader->policy->files.len >= FILES_MAX))
        result = error_usage(err, "extends goes past the limit of %d levels or %d files",
                             EXTENDS_DEPTH_MAX, FILES_MAX);
    if (result == 0 && source->file && access(file, R_OK) < 0)
        result = error_sys(err, "cannot read %s", file);
    if (result < 0) {
        policy_source_blame(source, member, err);
        return -1;
    }
    if (strv_contains(&loader->policy->files, file))
        return 0;
    bool shipped = path_below(file, loader->shipped) != NULL;
    return merge_file(loader, file, shipped ? POLICY_FROM_SHIPPED : POLICY_FROM_FILE, err);
}

static int merge_parents(struct loader *loader, const struct policy_source *source,
                         struct error *err)
{
    const cJSON *extends = json_get(source->root, "extends");
    if (!extends) {
        if (source->origin == POLICY_FROM_SHIPPED)
            return 0;
        /* A replacement of a shipped policy builds on that one. */
        AUTO_FREE char *twin = path_join(loader->shipped, path_name(source->file));
        bool replaces = loader->own && streq(source->folder, loader->own) && !access(twin, F_OK);
        return merge_named(loader, replaces ? twin : loader->fallback, source, NULL, err);
    }
    bool list = cJSON_IsArray(extends);
    for (const cJSON *item = list ? extends->child : extends; item;
         item = list ? item->next : NULL) {
        if (!cJSON_IsString(item) || !*item->valuestring) {
            error_usage(err, "extends: expected a name, a file or a list of them");
            policy_source_blame(source, extends, err);
            return -1;
        }
        if (merge_named(loader, item->valuestring, source, extends, err) < 0)
            return -1;
    }
    return 0;
}

static int merge_file(struct loader *loader, const char *file, enum policy_origin origin,
                      struct error *err)
{
    AUTO_POLICY_SOURCE source = {0};
    if (policy_source_read(file, origin, &source, err) < 0)
        return -1;
    strv_add(&loader->open, file);
    if (merge_parents(loader, &source, err) < 0)
        return -1;
    strv_remove(&loader->open, loader->open.len - 1);
    strv_add(&loader->policy->files, file);
    free(TAKE(loader->policy->description));
    return policy_merge(loader->policy, &source, source.root, (const char *[]){"extends", NULL},
                        err);
}

static int merge_chosen(struct loader *loader, const struct policy_request *request,
                        const struct policy_config *config, struct error *err)
{
    const char *name = request->name;
    const cJSON *choice = name ? NULL : policy_config_choice(config);
    const struct policy_source *chooser = &config->source;
    const cJSON *project =
        name || !request->project ? NULL : policy_project_choice(request->project);
    if (project && choice == json_get(config->source.root, "policy")) {
        choice = project;
        chooser = request->project;
    }
    loader->policy->name = xstrdup(name ? name : choice ? choice->valuestring : request->fallback);
    AUTO_POLICY_SOURCE flags = {POLICY_FROM_FLAGS, xstrdup(request->cwd)};
    return merge_named(loader, loader->policy->name, choice ? chooser : &flags, choice, err);
}

/* Whatever an apply wrote to one of these files would count at the next start. */
static void hold_own_files(struct policy *policy, const struct loader *loader,
                           const char *workspace)
{
    AUTO_STRV files = {0};
    AUTO_FREE char *settings = policy_config_path("");
    for (size_t i = 0; i < policy->files.len; i++)
        if (!path_below(policy->files.items[i], loader->shipped))
            strv_add(&files, policy->files.items[i]);
    if (!path_below(policy->seccomp, loader->shipped))
        strv_add(&files, policy->seccomp);
    if (settings)
        strv_add(&files, settings);
    for (size_t i = 0; i < files.len; i++) {
        AUTO_FREE char *real = access(files.items[i], F_OK) ? NULL : realpath(files.items[i], NULL);
        const char *rest = path_below(real ? real : files.items[i], workspace);
        if (!rest)
            continue;
        AUTO_FREE char *literal = policy_escape_glob(rest);
        bool folder = settings && i == files.len - 1;
        strv_add_owned(&policy->held, path_join(literal, folder ? "**" : ""));
    }
}

static struct loader start_loading(struct policy *policy, const char *fallback)
{
    struct loader loader = {policy, fallback, install_data("policy"),
                            policy_config_path("policies")};
    policy->seccomp = path_join(loader.shipped, "seccomp.json");
    return loader;
}

int policy_load(const struct policy_request *request, struct policy *out, struct error *err)
{
    AUTO_POLICY policy = {0};
    AUTO_POLICY_CONFIG config = {0};
    AUTO_LOADER loader = start_loading(&policy, request->fallback);
    AUTO_POLICY_SOURCE flags = {POLICY_FROM_FLAGS, xstrdup(request->cwd),
                                .below = path_below(request->cwd, request->workspace)};
    if (policy_config_read(request->workspace, &config, err) < 0 ||
        merge_chosen(&loader, request, &config, err) < 0 ||
        policy_config_merge(&config, request->project, &policy, err) < 0 ||
        policy_merge_environment(&policy, request->cwd, err) < 0 ||
        (request->flags &&
         policy_merge(&policy, &flags, request->flags, (const char *[]){NULL}, err) < 0))
        return -1;
    hold_own_files(&policy, &loader, request->workspace);
    *out = policy;
    policy = (struct policy){0};
    return 0;
}

bool policy_exists(const char *name)
{
    AUTO_POLICY unused = {0};
    AUTO_LOADER loader = start_loading(&unused, NULL);
    AUTO_STRV names = {0};
    add_names(&names, loader.own);
    add_names(&names, loader.shipped);
    return strv_contains(&names, name);
}

int policy_load_alone(const char *name, const char *fallback, const char *cwd, struct policy *out,
                      struct error *err)
{
    AUTO_POLICY policy = {.name = xstrdup(name)};
    AUTO_LOADER loader = start_loading(&policy, fallback);
    AUTO_POLICY_SOURCE flags = {POLICY_FROM_FLAGS, xstrdup(cwd)};
    if (merge_named(&loader, name, &flags, NULL, err) < 0)
        return -1;
    *out = policy;
    policy = (struct policy){0};
    return 0;
}
