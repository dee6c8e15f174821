#include "host/policy/image_key.h"

#include "common/base/path.h"
#include "common/base/text.h"

#define HEX "0123456789abcdef"
#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { NAME_MAX_LEN = 255, TAG_MAX_LEN = 128 };

static bool is_made_of(const char *text, const char *letters, size_t shortest, size_t longest)
{
    size_t len = strspn(text, letters);
    return !text[len] && len >= shortest && len <= longest;
}

bool policy_is_digest(const char *text)
{
    const char *small = text_after(text, "sha256:"), *large = text_after(text, "sha512:");
    return small ? is_made_of(small, HEX, 64, 64) : large && is_made_of(large, HEX, 128, 128);
}

static bool is_repository(const char *name)
{
    if (!is_made_of(name, LOWER "._-/", 1, NAME_MAX_LEN) || !path_is_plain(name))
        return false;
    return strchr(LOWER, *name) != NULL;
}

static int spell_remote(const char *text, char **out, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(text);
    char *digest = copy, *name = strsep(&digest, "@");
    char *tag = strchr(path_name(name), ':');
    if (tag)
        *tag++ = '\0';
    /* As Docker has it, the first component is a host only if it looks like one. */
    const char *host = IMAGE_DEFAULT_REGISTRY;
    size_t first = strcspn(name, "/");
    if (name[first] && (strcspn(name, ".:") < first || text_after(name, "localhost/")))
        host = strsep(&name, "/");
    if (streq(host, "index.docker.io") || streq(host, "registry-1.docker.io"))
        host = IMAGE_DEFAULT_REGISTRY;
    const char *fault =
        !is_made_of(host, LOWER UPPER ".-:[]", 1, NAME_MAX_LEN) ? "its registry is no HOST[:PORT]"
        : !is_repository(name) ? "a name has only lower-case letters, digits and ._-/"
        : tag && !is_made_of(tag, LOWER UPPER "._-", 1, TAG_MAX_LEN)
            ? "a tag has 1 to 128 letters, digits and ._-"
        : digest && !policy_is_digest(digest) ? "a digest is sha256: and 64 hex digits"
                                              : NULL;
    if (fault) {
        error_usage(err, "'%s' names no image: %s", text, fault);
        return error_hint(err, "write [REGISTRY/]NAME[:TAG], oci:FOLDER[:TAG] or ./ARCHIVE");
    }
    bool official = streq(host, IMAGE_DEFAULT_REGISTRY) && !strchr(name, '/');
    *out = xasprintf("%s/%s%s%c%s", host, official ? "library/" : "", name, digest ? '@' : ':',
                     digest ?: tag ?: "latest");
    return 0;
}

static bool looks_like_file(const char *text)
{
    static const char *const endings[] = {".tar", ".tar.gz", ".tgz", ".tar.zst"};
    for (size_t i = 0; i < ARRAY_LEN(endings); i++)
        if (text_ends_with(text, endings[i]))
            return true;
    return *text == '/' || *text == '.' || *text == '~';
}

int policy_spell_image(const char *text, const char *folder, char **out, struct error *err)
{
    const char *layout = text_after(text, IMAGE_LAYOUT);
    const char *path = layout ?: text_after(text, IMAGE_ARCHIVE) ?: text_after(text, "oci-archive:");
    const char *id = text_after(text, IMAGE_ID) ?: text;
    if (!path && looks_like_file(text))
        path = text;
    if (path && !*path)
        return error_usage(err, "'%s' lacks its path", text);
    if (path) {
        /* A shell leaves a tilde after a colon as it is. */
        AUTO_FREE char *home = text_after(path, "~/") ? path_home() : NULL;
        AUTO_FREE char *whole = home ? path_absolute(home, path + 2) : path_absolute(folder, path);
        *out = xasprintf("%s%s", layout ? IMAGE_LAYOUT : IMAGE_ARCHIVE, whole);
    } else if (is_made_of(id, HEX, IMAGE_SHORT_ID_DIGITS, IMAGE_ID_DIGITS)) {
        *out = xasprintf(IMAGE_ID "%s", id);
    } else if (streq(text, IMAGE_NONE)) {
        *out = xstrdup(text);
    } else {
        return spell_remote(text_after(text, "docker://") ?: text, out, err);
    }
    return 0;
}

static int merge(const struct policy_key *key, const struct policy_source *source,
                 const cJSON *value, void *field, struct error *err)
{
    (void)key;
    char *spelled = NULL;
    if (!cJSON_IsString(value) || !*value->valuestring)
        return error_usage(err, "expected the name of an image");
    if (policy_spell_image(value->valuestring, source->folder, &spelled, err) < 0)
        return -1;
    alloc_free_pointer(field);
    *(char **)field = spelled;
    return 0;
}

static cJSON *describe(const struct policy_key *key, const void *field)
{
    return policy_kind_text.describe(key, field);
}

const struct policy_kind policy_kind_image = {merge, describe, alloc_free_pointer};
