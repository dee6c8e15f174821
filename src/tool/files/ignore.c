#include "tool/files/ignore.h"

#include "common/base/path.h"
#include "common/base/strv.h"
#include "common/base/text.h"
#include "common/git/config.h"
#include "common/git/folder.h"
#include "common/git/index.h"
#include "tool/files/document.h"

#include <pthread.h>

enum { RULES_FILE_MAX = 1 << 20, INDEX_FILE_MAX = 512 << 20 };

struct rule {
    char *glob;
    bool negated;
    bool folders_only;
    bool anchored;
    char first, last; /* the bytes that a match must start and end with, or 0 */
};

struct files_ignore {
    struct files_ignore *parent;
    size_t prefix_len; /* of the folder's path and a slash */
    struct rule *rules;
    size_t count;
    /* Only at the top. The index is read when a rule first matches. */
    pthread_mutex_t lock;
    char *unread_git; /* the folder that holds it */
    size_t hash_len;
    struct strv tracked; /* sorted */
};

static void add_rule(struct files_ignore *set, char *line)
{
    size_t len = strlen(line);
    len -= len && line[len - 1] == '\r';
    while (len && line[len - 1] == ' ' && !(len > 1 && line[len - 2] == '\\'))
        len--;
    struct rule rule = {.negated = *line == '!', .folders_only = len && line[len - 1] == '/'};
    line[len - rule.folders_only] = '\0';
    if (*line == '#')
        return;
    line += rule.negated;
    rule.anchored = strchr(line, '/') != NULL;
    line += *line == '/';
    if (!*line)
        return;
    char last = line[strlen(line) - 1];
    rule.first = strchr("*?[\\", *line) ? '\0' : *line;
    rule.last = strchr("*?]", last) ? '\0' : last;
    /* To git, two stars at the end match what is in a folder but not the folder itself. */
    rule.glob = xasprintf("%s%s", line, text_ends_with(line, "/**") ? "/*" : "");
    *PUSH(set->rules, set->count) = rule;
}

static void add_rules(struct files_ignore *set, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_absolute(folder, name);
    AUTO_BUF text = {0};
    if (files_read_regular(path, RULES_FILE_MAX, &text) < 0)
        return;
    size_t skip = text_after(buf_str(&text), FILES_UTF8_BOM) ? strlen(FILES_UTF8_BOM) : 0;
    AUTO_STRV lines = {0};
    strv_split(&lines, buf_str(&text) + skip, text.len - skip, '\n');
    for (size_t i = 0; i < lines.len; i++)
        add_rule(set, lines.items[i]);
}

static void read_settings(struct git_settings *settings, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_absolute(folder, name);
    git_settings_read(settings, path);
}

static void add_repository_rules(struct files_ignore *set, const char *folder)
{
    set->unread_git = git_folder_of(folder);
    AUTO_FREE char *common = git_common_folder(set->unread_git);
    AUTO_FREE char *home = path_home();
    if (home) {
        AUTO_FREE char *xdg = path_absolute(home, text_env("XDG_CONFIG_HOME") ?: ".config");
        AUTO_FREE char *usual = path_join(xdg, "git/ignore");
        AUTO_GIT_SETTINGS settings = {0};
        read_settings(&settings, xdg, "git/config");
        read_settings(&settings, home, ".gitconfig");
        read_settings(&settings, common, "config");
        const char *excludes = git_settings_get(&settings, "core.excludesfile") ?: usual;
        const char *in_home = text_after(excludes, "~/");
        add_rules(set, in_home ? home : folder, in_home ? in_home : excludes);
    }
    add_rules(set, common, "info/exclude");
    set->hash_len = git_hash_length(common);
}

struct files_ignore *files_ignore_load(struct files_ignore *parent, const char *folder)
{
    struct files_ignore *set = xmalloc(sizeof(*set));
    *set = (struct files_ignore){
        .parent = parent,
        .prefix_len = strlen(folder) + !streq(folder, "/"),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!parent)
        add_repository_rules(set, folder);
    add_rules(set, folder, ".gitignore");
    return set;
}

bool files_ignore_matches(const struct files_ignore *set, const char *path, bool folder)
{
    const char *name = path_name(path);
    char last = name[strlen(name) - 1];
    for (; set; set = set->parent) {
        for (size_t i = set->count; i--;) {
            const struct rule *rule = &set->rules[i];
            const char *subject = rule->anchored ? path + set->prefix_len : name;
            if ((!rule->last || rule->last == last) && (!rule->first || rule->first == *subject) &&
                (folder || !rule->folders_only) && path_matches(rule->glob, subject, false))
                return !rule->negated;
        }
    }
    return false;
}

/* Returns the name of the file that this one builds on, or NULL. */
static char *add_tracked(struct files_ignore *set, const char *git, const char *name)
{
    AUTO_FREE char *path = path_join(git, name);
    AUTO_BUF bytes = {0};
    if (files_read_regular(path, INDEX_FILE_MAX, &bytes) < 0)
        return NULL;
    struct git_index index = {(const unsigned char *)bytes.data, bytes.len, set->hash_len};
    git_index_list(&index, NULL, &set->tracked);
    return git_index_shared_name(&index);
}

static const char *first_from(const struct strv *names, const char *path)
{
    size_t low = 0, high = names->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(names->items[middle], path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < names->len ? names->items[low] : "";
}

bool files_ignore_is_tracked(struct files_ignore *set, const char *path, bool folder)
{
    while (set->parent)
        set = set->parent;
    pthread_mutex_lock(&set->lock);
    AUTO_FREE char *git = TAKE(set->unread_git);
    AUTO_FREE char *shared = git ? add_tracked(set, git, "index") : NULL;
    if (shared) {
        free(add_tracked(set, git, shared));
        strv_sort(&set->tracked);
    }
    pthread_mutex_unlock(&set->lock);

    path += set->prefix_len;
    AUTO_FREE char *prefix = folder ? xasprintf("%s/", path) : NULL;
    return streq(first_from(&set->tracked, path), path) ||
           (prefix && text_after(first_from(&set->tracked, prefix), prefix));
}

void files_ignore_free(struct files_ignore *set)
{
    if (!set)
        return;
    for (size_t i = 0; i < set->count; i++)
        free(set->rules[i].glob);
    free(set->rules);
    free(set->unread_git);
    strv_free(&set->tracked);
    free(set);
}
