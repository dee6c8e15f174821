#include "host/policy/config.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/policy/keys.h"
#include "host/policy/project.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

static const char WORKSPACES[] = "workspaces";

char *policy_config_path(const char *name)
{
    AUTO_FREE char *folder = path_xdg("XDG_CONFIG_HOME", ".config");
    return folder ? path_join(folder, name) : NULL;
}

static int check_choice(const struct policy_source *source, const cJSON *section, struct error *err)
{
    const cJSON *choice = json_get(section, "policy");
    if (!choice || (cJSON_IsString(choice) && *choice->valuestring))
        return 0;
    error_usage(err, "policy: expected the name of a policy or of a file");
    policy_source_blame(source, choice, err);
    return -1;
}

static int check_shape(const struct policy_source *source, struct error *err)
{
    const cJSON *all = json_get(source->root, WORKSPACES);
    if (all && !cJSON_IsObject(all)) {
        error_usage(err, "%s: expected an object with a folder's path for each key", WORKSPACES);
        policy_source_blame(source, all, err);
        return -1;
    }
    for (const cJSON *section = all ? all->child : NULL; section; section = section->next) {
        const char *key = section->string;
        if (!cJSON_IsObject(section) || (*key != '/' && *key != '$' && !text_after(key, "~/"))) {
            error_usage(err, "%s: \"%s\" must be an absolute path, and hold an object", WORKSPACES,
                        key);
            policy_source_blame(source, section, err);
            return -1;
        }
        if (check_choice(source, section, err) < 0)
            return -1;
    }
    return check_choice(source, source->root, err);
}

enum match { MATCH_NONE, MATCH_BELOW, MATCH_EXACT };

static enum match match_workspace(const char *key, const char *workspace)
{
    AUTO_FREE char *name = text_unescape_path(key);
    bool below = text_ends_with(name, "/**");
    if (below)
        name[strlen(name) - 2] = '\0';
    AUTO_FREE char *path = policy_expand_path(name);
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    const char *rest = real ? path_below(workspace, real) : NULL;
    if (!rest)
        return MATCH_NONE;
    return below ? MATCH_BELOW : *rest ? MATCH_NONE : MATCH_EXACT;
}

static void choose_sections(struct policy_config *config, const char *workspace)
{
    *PUSH(config->sections, config->section_count) = config->source.root;
    const cJSON *all = workspace ? json_get(config->source.root, WORKSPACES) : NULL;
    for (enum match match = MATCH_BELOW; all && match <= MATCH_EXACT; match++)
        for (const cJSON *section = all->child; section; section = section->next)
            if (text_ends_with(section->string, "/**") == (match == MATCH_BELOW) &&
                match_workspace(section->string, workspace) == match)
                *PUSH(config->sections, config->section_count) = section;
}

/* A home that cannot be searched holds no settings; a file that cannot be read does. */
static bool is_absent(const char *file)
{
    struct stat st;
    return lstat(file, &st) < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES);
}

int policy_config_read(const char *workspace, struct policy_config *out, struct error *err)
{
    AUTO_POLICY_CONFIG config = {0};
    AUTO_FREE char *file = policy_config_path(POLICY_CONFIG_NAME);
    if (file && !is_absent(file)) {
        if (policy_source_read(file, POLICY_FROM_CONFIG, &config.source, err) < 0 ||
            check_shape(&config.source, err) < 0)
            return -1;
        choose_sections(&config, workspace);
    }
    *out = config;
    config = (struct policy_config){0};
    return 0;
}

const cJSON *policy_config_choice(const struct policy_config *config)
{
    const cJSON *choice = NULL;
    for (size_t i = config->section_count; !choice && i-- > 0;)
        choice = json_get(config->sections[i], "policy");
    return choice;
}

static int merge_section(const struct policy_source *file, const cJSON *section,
                         struct policy *policy, struct error *err)
{
    const char *foreign[] = {"policy", section == file->root ? WORKSPACES : NULL, NULL};
    return policy_merge(policy, file, section, foreign, err);
}

int policy_config_merge(const struct policy_config *config, const struct policy_source *project,
                        struct policy *policy, struct error *err)
{
    if (config->source.file)
        strv_add(&policy->files, config->source.file);
    if ((config->section_count &&
         merge_section(&config->source, config->sections[0], policy, err) < 0) ||
        (project && policy_project_merge(project, policy, err) < 0))
        return -1;
    for (size_t i = 1; i < config->section_count; i++)
        if (merge_section(&config->source, config->sections[i], policy, err) < 0)
            return -1;
    return 0;
}

void policy_config_free(struct policy_config *config)
{
    policy_source_free(&config->source);
    free(config->sections);
}

static int check_section(const struct policy_source *source, const cJSON *section,
                         struct error *err)
{
    AUTO_POLICY scratch = {0};
    return merge_section(source, section, &scratch, err);
}

static int check_all(const struct policy_source *source, struct error *err)
{
    if (check_shape(source, err) < 0 || check_section(source, source->root, err) < 0)
        return -1;
    const cJSON *all = json_get(source->root, WORKSPACES);
    for (const cJSON *section = all ? all->child : NULL; section; section = section->next)
        if (check_section(source, section, err) < 0)
            return -1;
    return 0;
}

static void add_choice(struct strv *policies, const cJSON *section)
{
    const char *name = json_get_string(section, "policy");
    if (name)
        strv_add_unique(policies, name);
}

int policy_config_check(const char *file, struct strv *policies, struct error *err)
{
    AUTO_POLICY_SOURCE source = {0};
    if (policy_source_read(file, POLICY_FROM_CONFIG, &source, err) < 0 ||
        check_all(&source, err) < 0)
        return -1;
    add_choice(policies, source.root);
    const cJSON *all = json_get(source.root, WORKSPACES);
    for (const cJSON *section = all ? all->child : NULL; section; section = section->next)
        add_choice(policies, section);
    return 0;
}

static cJSON *member_or_new(cJSON *object, const char *key, cJSON *(*create)(void))
{
    cJSON *member = cJSON_GetObjectItemCaseSensitive(object, key);
    return member ? member : json_add(object, key, create());
}

static cJSON *allow_list(cJSON *root, const char *workspace)
{
    cJSON *all = member_or_new(root, WORKSPACES, cJSON_CreateObject);
    cJSON *section = NULL;
    for (cJSON *other = all->child; other; other = other->next)
        if (match_workspace(other->string, workspace) == MATCH_EXACT)
            section = other;
    if (!section) {
        AUTO_FREE char *escaped = text_escape_path(workspace);
        /* The slash keeps a folder that is named "**" from standing for its neighbours. */
        AUTO_FREE char *key = xasprintf(text_ends_with(escaped, "/**") ? "%s/" : "%s", escaped);
        section = member_or_new(all, key, cJSON_CreateObject);
    }
    cJSON *list = member_or_new(section, "allow", cJSON_CreateArray);
    if (cJSON_IsArray(list))
        return list;
    cJSON *single = cJSON_DetachItemViaPointer(section, list);
    list = json_add(section, "allow", cJSON_CreateArray());
    json_add(list, NULL, single);
    return list;
}

/* Whether the list leaves `host` allowed. */
static bool allows(const cJSON *list, const char *host)
{
    bool allowed = false;
    for (const cJSON *item = list->child; item; item = item->next) {
        const char *text = cJSON_IsString(item) ? item->valuestring : "";
        if (streq(text, "!*") || streq(text + (*text == '!'), host))
            allowed = *text != '!';
    }
    return allowed;
}

/* Writes through a link, as dotfile managers expect, and keeps the mode. */
static int write_config(const char *file, const cJSON *root, struct error *err)
{
    AUTO_FREE char *real = realpath(file, NULL);
    struct stat st = {.st_mode = 0600};
    if (real && (stat(real, &st) < 0 || access(real, W_OK) < 0))
        return error_sys(err, "cannot write %s", file);
    char *printed = cJSON_Print(root);
    if (!printed)
        alloc_exhausted();
    /* Tabs within strings are escaped, so each of these is cJSON's layout. */
    AUTO_BUF text = {0};
    for (const char *at = printed; *at; at++) {
        if (*at == '\t')
            buf_add_str(&text, at[-1] == ':' ? " " : "  ");
        else
            buf_add_char(&text, *at);
    }
    buf_add_char(&text, '\n');
    cJSON_free(printed);
    return fs_replace_file(AT_FDCWD, real ? real : file, text.data, text.len, st.st_mode & 0777,
                           true, err);
}

static int check_hosts(const struct strv *hosts, struct error *err)
{
    AUTO_JSON *flags = cJSON_CreateObject();
    for (size_t i = 0; i < hosts->len; i++) {
        const char *host = hosts->items[i];
        if (*host == '!' || !text_is_utf8(host, strlen(host)))
            return error_usage(err, "'%s' is not a host", host);
        policy_add_option(flags, "allow", host);
    }
    AUTO_POLICY scratch = {0};
    AUTO_POLICY_SOURCE source = {POLICY_FROM_FILE, xstrdup("/")};
    return merge_section(&source, flags, &scratch, err);
}

int policy_config_allow(const char *workspace, const struct strv *hosts, struct error *err)
{
    if (check_hosts(hosts, err) < 0)
        return -1;
    AUTO_FREE char *file = policy_config_path(POLICY_CONFIG_NAME);
    if (!file) {
        error_set(err, "there is no home folder to keep settings in");
        return error_hint(err, "set HOME or XDG_CONFIG_HOME");
    }
    AUTO_FREE char *folder = path_parent(file);
    if (fs_make_folders(AT_FDCWD, folder, 0700, err) < 0)
        return -1;
    /* The file is replaced, so the lock that orders two writers is the folder's. */
    AUTO_FD lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || (flock(lock, LOCK_EX) < 0 && errno != EBADF && errno != ENOLCK))
        return error_sys(err, "cannot lock %s", folder);

    AUTO_POLICY_CONFIG config = {0};
    if (policy_config_read(workspace, &config, err) < 0)
        return -1;
    if (!config.source.root)
        config.source.root = cJSON_CreateObject();
    if (check_all(&config.source, err) < 0)
        return -1;
    cJSON *list = allow_list(config.source.root, workspace);
    int added = 0;
    for (size_t i = 0; i < hosts->len; i++) {
        if (!allows(list, hosts->items[i])) {
            json_add_string(list, NULL, hosts->items[i]);
            added++;
        }
    }
    return added && write_config(file, config.source.root, err) < 0 ? -1 : added;
}
