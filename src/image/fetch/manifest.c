#include "image/fetch/manifest.h"

#include "common/base/text.h"
#include "host/policy/image_key.h"

#include <sys/utsname.h>

enum { NAMES_SHOWN = 20 };

/* Go's name for it, which is the kernel's unless it is listed here. */
static char *own_architecture(void)
{
    static const char *const names[][2] = {
        {"x86_64", "amd64"}, {"aarch64", "arm64"},       {"i686", "386"},
        {"armv", "arm"},     {"loongarch64", "loong64"},
    };
    struct utsname machine = {0};
    uname(&machine);
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (text_after(machine.machine, names[i][0]))
            return xstrdup(names[i][1]);
    return xstrdup(machine.machine);
}

static bool runs_here(const cJSON *platform)
{
    AUTO_FREE char *own = own_architecture();
    return json_is(platform, "os", "linux") && json_is(platform, "architecture", own);
}

static void add_platform(struct strv *names, const cJSON *platform)
{
    AUTO_FREE char *name = xasprintf("%.20s/%.20s", json_get_string(platform, "os") ?: "unknown",
                                     json_get_string(platform, "architecture") ?: "unknown");
    /* Attestations pose as this platform. */
    if (names->len < NAMES_SHOWN && !streq(name, "unknown/unknown"))
        strv_add_unique(names, name);
}

static int refuse_platforms(const struct strv *names, struct error *err)
{
    AUTO_FREE char *own = own_architecture();
    AUTO_FREE char *all = strv_join(names, ", ");
    error_set(err, "it is for the architecture %s, and this machine is linux/%s",
              *all ? all : "unknown", own);
    return error_hint(err,
                      "use an image that was built for this machine; cordon emulates no other");
}

int manifest_read_descriptor(const cJSON *item, struct descriptor *out, struct error *err)
{
    const char *digest = json_get_string(item, "digest");
    int64_t size = json_get_int(item, "size", -1);
    if (!digest || !policy_is_digest(digest) || size < 0)
        return error_set(err, "its manifest has an entry without a valid digest and size");
    *out = (struct descriptor){digest, (uint64_t)size};
    return 0;
}

int manifest_choose_platform(const cJSON *index, struct descriptor *out, struct error *err)
{
    AUTO_STRV others = {0};
    const cJSON *best = NULL;
    int best_rank = 0;
    for (const cJSON *entry = json_first(index, "manifests"); entry; entry = entry->next) {
        const cJSON *platform = json_get(entry, "platform");
        /* A variant may ask for a newer processor. */
        int rank = !platform ? 1 : !runs_here(platform) ? 0 : json_get(platform, "variant") ? 2 : 3;
        add_platform(&others, platform);
        if (rank > best_rank) {
            best = entry;
            best_rank = rank;
        }
    }
    if (best)
        return manifest_read_descriptor(best, out, err);
    return others.len ? refuse_platforms(&others, err) : error_set(err, "its index lists no image");
}

static const char *tag_of(const cJSON *entry)
{
    return json_get_string(json_get(entry, "annotations"), "org.opencontainers.image.ref.name")
               ?: "";
}

int manifest_keep_tag(cJSON *index, const char *tag, struct error *err)
{
    AUTO_STRV tags = {0};
    for (const cJSON *entry = json_first(index, "manifests"); entry; entry = entry->next)
        if (tags.len < NAMES_SHOWN || streq(tag_of(entry), tag ?: "latest"))
            strv_add_unique(&tags, tag_of(entry));
    if (!tag && tags.len <= 1)
        return 0;
    if (!strv_contains(&tags, tag ?: "latest")) {
        AUTO_FREE char *all = strv_join(&tags, ", ");
        if (tag)
            error_set(err, "it has no tag '%s'", tag);
        else
            error_set(err, "it holds several images");
        return error_hint(err, "write oci:FOLDER:TAG; the tags are: %s", all);
    }
    cJSON *entries = cJSON_GetObjectItemCaseSensitive(index, "manifests");
    for (cJSON *entry = entries->child, *next; entry; entry = next) {
        next = entry->next;
        if (!streq(tag_of(entry), tag ?: "latest"))
            cJSON_Delete(cJSON_DetachItemViaPointer(entries, entry));
    }
    return 0;
}

int manifest_read_config(const cJSON *config, struct strv *diff_ids, struct strv *env,
                         struct error *err)
{
    const cJSON *rootfs = json_get(config, "rootfs");
    if (!json_is(rootfs, "type", "layers"))
        return error_set(err, "it is not a container image: its configuration has no root");
    if (!runs_here(config)) {
        AUTO_STRV names = {0};
        add_platform(&names, config);
        return refuse_platforms(&names, err);
    }
    for (const cJSON *id = json_first(rootfs, "diff_ids"); id; id = id->next) {
        if (!cJSON_IsString(id) || !policy_is_digest(id->valuestring))
            return error_set(err, "its configuration names a layer by no valid digest");
        if (diff_ids->len == MANIFEST_MAX_LAYERS)
            return error_set(err, "it has more than the limit of %d layers", MANIFEST_MAX_LAYERS);
        strv_add(diff_ids, id->valuestring);
    }
    for (const cJSON *item = json_first(json_get(config, "config"), "Env"); item; item = item->next)
        if (cJSON_IsString(item) && *item->valuestring != '=' && strchr(item->valuestring, '='))
            strv_add(env, item->valuestring);
    return 0;
}
