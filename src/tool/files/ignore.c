#include "tool/files/ignore.h"

#include "common/base/path.h"
#include "common/base/strv.h"
#include "common/base/text.h"
#include "common/git/index.h"
#include "tool/files/document.h"
#include "tool/files/glob.h"

#include <pthread.h>
#include <strings.h>

enum { RULES_FILE_MAX = 1 << 20, INDEX_FILE_MAX = 512 << 20, SHA1_SIZE = 20, SHA256_SIZE = 32 };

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
    rule.glob = xstrdup(line);
    *PUSH(set->rules, set->count) = rule;
}

static void read_lines(const char *folder, const char *name, struct strv *lines)
{
    AUTO_FREE char *path = path_absolute(folder, name);
    AUTO_BUF text = {0};
    if (files_read_regular(path, RULES_FILE_MAX, &text) < 0)
        return;
    size_t skip = text_after(buf_str(&text), FILES_UTF8_BOM) ? strlen(FILES_UTF8_BOM) : 0;
    strv_split(lines, buf_str(&text) + skip, text.len - skip, '\n');
}

static void add_rules(struct files_ignore *set, const char *folder, const char *name)
{
    AUTO_STRV lines = {0};
    read_lines(folder, name, &lines);
    for (size_t i = 0; i < lines.len; i++)
        add_rule(set, lines.items[i]);
}

/* Follows a one-line file that names a folder, or else returns `fallback`; both from `folder`. */
static char *follow_pointer(const char *folder, const char *name, const char *prefix,
                            const char *fallback)
{
    AUTO_STRV lines = {0};
    read_lines(folder, name, &lines);
    const char *target = lines.len ? text_after(lines.items[0], prefix) : NULL;
    return path_absolute(folder, target ? target : fallback);
}

/* Replaces `value` if this configuration file sets the key. */
static void read_setting(const char *folder, const char *name, const char *section, const char *key,
                         char **value)
{
    AUTO_STRV lines = {0};
    read_lines(folder, name, &lines);
    bool in_section = false;
    for (size_t i = 0; i < lines.len; i++) {
        const char *line = lines.items[i] + strspn(lines.items[i], " \t");
        if (*line == '[')
            in_section = strncasecmp(line, section, strlen(section)) == 0;
        if (!in_section || strncasecmp(line, key, strlen(key)) != 0)
            continue;
        line += strlen(key);
        line += strspn(line, " \t=\"");
        size_t len = strcspn(line, "\"#;\r");
        while (len && (line[len - 1] == ' ' || line[len - 1] == '\t'))
            len--;
        free(*value);
        *value = xstrndup(line, len);
    }
}

static void add_repository_rules(struct files_ignore *set, const char *folder)
{
    AUTO_FREE char *git = follow_pointer(folder, ".git", "gitdir: ", ".git");
    AUTO_FREE char *common = follow_pointer(git, "commondir", "", ".");
    AUTO_FREE char *home = path_home();
    if (home) {
        const char *xdg = text_env("XDG_CONFIG_HOME");
        AUTO_FREE char *settings = path_absolute(home, xdg ? xdg : ".config");
        AUTO_FREE char *excludes = path_join(settings, "git/ignore");
        read_setting(settings, "git/config", "[core]", "excludesfile", &excludes);
        read_setting(home, ".gitconfig", "[core]", "excludesfile", &excludes);
        read_setting(common, "config", "[core]", "excludesfile", &excludes);
        const char *in_home = text_after(excludes, "~/");
        add_rules(set, in_home ? home : folder, in_home ? in_home : excludes);
    }
    add_rules(set, common, "info/exclude");
    AUTO_FREE char *hash = NULL;
    read_setting(common, "config", "[extensions]", "objectformat", &hash);
    set->hash_len = hash && streq(hash, "sha256") ? SHA256_SIZE : SHA1_SIZE;
    set->unread_git = TAKE(git);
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
                (folder || !rule->folders_only) && files_glob_matches(rule->glob, subject))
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
    git_index_names(&index, &set->tracked);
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
