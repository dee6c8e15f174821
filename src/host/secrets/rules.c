#include "host/secrets/rules.h"

#include "common/base/fs.h"
#include "common/base/install.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>

int secret_rules_load(const struct policy *policy, struct secret_rules *out, struct error *err)
{
    AUTO_FREE char *file = install_data("data/secrets.json");
    return secret_rules_read(policy, file, out, err);
}

int secret_rules_read(const struct policy *policy, const char *file, struct secret_rules *out,
                      struct error *err)
{
    AUTO_BUF text = {0};
    cJSON *data = NULL;
    if (fs_read_file(AT_FDCWD, file, FS_REGULAR_MAX, &text, err) < 0 ||
        json_parse(buf_str(&text), text.len, 0, &data, err) < 0) {
        error_wrap(err, "cannot tell what is a credential");
        return error_hint(err, "%s comes with cordon; install cordon again", file);
    }
    buf_add_str(&text, PACKAGE_VERSION);
    *out = (struct secret_rules){
        .policy = policy,
        .data = data,
        .files = json_get(data, "files"),
        .folders = json_get(data, "folders"),
        .git = json_get(data, "git"),
        .values = json_get(data, "values"),
        .version = hash_bytes(text.data, text.len),
    };
    const cJSON *token = NULL, *prefix = NULL;
    cJSON_ArrayForEach(token, json_get(out->values, "tokens"))
        cJSON_ArrayForEach(prefix, json_get(token, "prefixes")) {
            const unsigned char *bytes = (const unsigned char *)prefix->valuestring;
            out->token_starts[bytes[0]][bytes[1] / 8] |= (uint8_t)(1 << bytes[1] % 8);
        }
    return 0;
}

void secret_rules_free(struct secret_rules *rules)
{
    json_free(&rules->data);
}

bool secret_is_listed(const cJSON *section, const char *list, const char *name)
{
    bool listed = false;
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(section, list)) {
        bool excepts = *item->valuestring == '!';
        const char *glob = item->valuestring + excepts;
        bool may_match = *glob == '*' || *glob == '[' || (*glob | 0x20) == (*name | 0x20);
        if (listed == excepts && may_match && fnmatch(glob, name, FNM_CASEFOLD) == 0)
            listed = !excepts;
    }
    return listed;
}

/* Words are joined by any punctuation, or as in "githubPat". */
static bool ends_in_words(const char *name, size_t len, const char *words)
{
    const char *at = name + len;
    for (const char *word = words + strlen(words); word-- > words;) {
        if (*word == '_')
            at -= at > name && !isalnum((unsigned char)at[-1]);
        else if (at == name || tolower((unsigned char)*--at) != *word)
            return false;
    }
    /* "compat" and "bypass" are words of their own, but PGPASSWORD is not. */
    enum { UNMISTAKABLE = 6 };
    return at == name || !isalpha((unsigned char)at[-1]) || strlen(words) >= UNMISTAKABLE ||
           (isupper((unsigned char)*at) && islower((unsigned char)at[-1]));
}

bool secret_names_credential(const struct secret_rules *rules, const char *name, size_t len)
{
    const cJSON *words = NULL;
    cJSON_ArrayForEach(words, json_get(rules->values, "names"))
        if (ends_in_words(name, len, words->valuestring))
            return true;
    return false;
}

bool secret_may_name_credential(const struct secret_rules *rules, const char *name)
{
    return policy_list_matches(&rules->policy->host.secret_names, name, FNM_CASEFOLD) ||
           secret_is_listed(rules->values, "bundles", name) ||
           secret_names_credential(rules, name, strlen(name));
}

/* Returns the name without a leading dot, a backup's ending and its suffix, for the caller to free.
 * `suffix` points into that. */
static char *split_name(const struct secret_rules *rules, const char *name, const char **suffix)
{
    char *stem = xstrdup(name + (*name == '.'));
    stem[strcspn(stem, "~")] = '\0';
    char *dot = NULL;
    while ((dot = strrchr(stem, '.'))) {
        *dot = '\0';
        if (!secret_is_listed(rules->files, "backups", dot + 1))
            break;
    }
    *suffix = dot ? dot + 1 : "";
    return stem;
}

enum secret_syntax secret_syntax_of(const struct secret_rules *rules, const char *name,
                                    const struct buf *text)
{
    const char *suffix = NULL;
    AUTO_FREE char *stem = split_name(rules, name, &suffix);
    if (secret_is_listed(rules->files, "templates", name))
        return SECRET_CODE;
    bool is_script = text && text_after(buf_str(text), "#!");
    if (!is_script && (!*suffix || secret_is_listed(rules->files, "settings", suffix)))
        return SECRET_SETTINGS;
    const char *line_end = is_script ? strchrnul(text->data, '\n') : NULL;
    if (secret_is_listed(rules->files, "shell", suffix) ||
        (is_script && memmem(text->data, (size_t)(line_end - text->data), "sh", 2)))
        return SECRET_SETTINGS_IN_CODE;
    return secret_is_listed(rules->files, "settings_in_code", stem) ? SECRET_SETTINGS_IN_CODE
                                                                    : SECRET_CODE;
}

bool secret_is_binary_name(const struct secret_rules *rules, const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && secret_is_listed(rules->files, "binary", dot + 1);
}

bool secret_is_likely_name(const struct secret_rules *rules, const char *name)
{
    const char *suffix = NULL;
    AUTO_FREE char *stem = split_name(rules, name, &suffix);
    return secret_is_listed(rules->files, "settings", suffix) ||
           secret_is_listed(rules->files, "shell", suffix) ||
           (!*suffix && secret_is_listed(rules->files, "stems", stem)) ||
           secret_file_is_named(rules, name, NULL);
}

static bool is_only_public(const struct buf *text)
{
    const char *all = buf_str(text);
    return (strstr(all, "-----BEGIN CERTIFICATE") || strstr(all, " PUBLIC KEY")) &&
           !strstr(all, "PRIVATE");
}

static bool is_in_secret_folder(const struct secret_rules *rules, const char *path)
{
    AUTO_STRV names = {0};
    strv_split(&names, path, strlen(path), '/');
    for (size_t i = 0; i + 1 < names.len; i++)
        if (secret_is_listed(rules->files, "folders", names.items[i]))
            return true;
    return false;
}

bool secret_file_is_named(const struct secret_rules *rules, const char *path,
                          const struct buf *text)
{
    const char *name = path_name(path), *suffix = NULL;
    if (secret_is_listed(rules->files, "templates", name))
        return false;
    AUTO_FREE char *stem = split_name(rules, name, &suffix);
    AUTO_FREE char *original = xasprintf("%s.%s", stem, suffix);
    if (secret_is_listed(rules->files, "always", name) ||
        secret_is_listed(rules->files, "always", original))
        return !text || !is_only_public(text);
    /* "token.c" and a program called "password" are no credentials. */
    if (!text || text_after(buf_str(text), "\177ELF") ||
        secret_syntax_of(rules, name, text) != SECRET_SETTINGS)
        return false;
    return secret_is_listed(rules->files, "stems", stem) || is_in_secret_folder(rules, path);
}
