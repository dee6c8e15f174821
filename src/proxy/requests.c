#include "proxy/requests.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/netrules/url.h"

#include <fnmatch.h>

enum { DECODINGS_MAX = 3 };

static bool climbs(const char *path)
{
    for (const char *at = path; *at; at += strspn(at, "/\\")) {
        size_t len = strcspn(at, "/\\;");
        if (len == 2 && at[0] == '.' && at[1] == '.')
            return true;
        at += strcspn(at, "/\\");
    }
    return false;
}

bool net_relay_covers(const char *base, const char *target)
{
    size_t base_len = strlen(base) - text_ends_with(base, "/");
    if (*target != '/' || strchr(target, '#') || strncmp(target, base, base_len) != 0 ||
        (target[base_len] && !strchr("/?", target[base_len])))
        return false;
    AUTO_FREE char *path = xstrndup(target, strcspn(target, "?"));
    for (int i = 0; i < DECODINGS_MAX; i++) {
        AUTO_FREE char *encoded = path;
        path = url_decode(encoded, strlen(encoded));
    }
    return !climbs(path);
}

bool net_request_is_listed(const cJSON *list, const char *method, const char *rest)
{
    AUTO_FREE char *path = url_decode(rest, strcspn(rest, "?"));
    /* A server might end the path at one of these, or decode it again. */
    if (strpbrk(path, "?#;%\\") || strstr(rest, "%00"))
        return false;
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, list) {
        const char *glob = strstr(item->valuestring, " /");
        AUTO_FREE char *methods =
            glob ? xstrndup(item->valuestring, (size_t)(glob - item->valuestring)) : NULL;
        if (glob && fnmatch(methods, method, 0) == 0 &&
            path_matches(glob + 2, path + (*path == '/'), false))
            return true;
    }
    return false;
}

static bool is_prefix(const cJSON *rules, const char *component, size_t len)
{
    AUTO_FREE char *name = xstrndup(component, len);
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(rules, "prefixes"))
        if (fnmatch(item->valuestring, name, 0) == 0)
            return true;
    return false;
}

bool net_request_is_inference(const cJSON *rules, const char *method, const char *rest)
{
    for (size_t len; *rest == '/' && is_prefix(rules, rest + 1, len = strcspn(rest + 1, "/?"));)
        rest += 1 + len;
    return net_request_is_listed(json_get(rules, "requests"), method, rest);
}
