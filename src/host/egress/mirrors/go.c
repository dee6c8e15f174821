#include "host/egress/mirrors/mirror.h"

#include "common/base/text.h"

/* Entries are parted by "," or "|", and a host alone means HTTPS. */
static char *allow_proxies(struct network_builder *builder, const char *list)
{
    struct buf inside = {0};
    for (const char *at = list; *at;) {
        int len = (int)strcspn(at, ",|");
        AUTO_FREE char *entry = xstrndup(at, (size_t)len);
        bool bare = strchr(entry, '.') && !strstr(entry, ":/") && *entry != '/';
        AUTO_FREE char *url = xasprintf("%s%s", bare ? "https://" : "", entry);
        AUTO_FREE char *mapped =
            mirror_add(builder, &(struct mirror){url, .netrc = true, .redirects = true}, NULL);
        buf_printf(&inside, "%s%.1s", mapped, at + len);
        at += len + (at[len] != 0);
    }
    return buf_take(&inside);
}

/* NAME[+KEY] [URL] */
static char *allow_checksums(struct network_builder *builder, const char *setting)
{
    const char *space = strchr(setting, ' ');
    if (!*setting || streq(setting, "off"))
        return xstrdup(setting);
    AUTO_FREE char *url = space ? xstrdup(space + strspn(space, " "))
                                : xasprintf("https://%.*s", (int)strcspn(setting, "+"), setting);
    bool relayed = false;
    AUTO_FREE char *mapped = mirror_add(builder, &(struct mirror){url, .netrc = true}, &relayed);
    return relayed ? xasprintf("%.*s %s", (int)strcspn(setting, " "), setting, mapped)
                   : xstrdup(setting);
}

int mirror_allow_go(struct network_builder *builder, struct error *err)
{
    static const char *const argv[] = {"go",        "env",       "-json",     "GOPROXY", "GOSUMDB",
                                       "GONOPROXY", "GONOSUMDB", "GOPRIVATE", NULL};
    AUTO_JSON *settings = NULL;
    if (mirror_ask_json(builder, argv, (const char *[]){"GOTOOLCHAIN=local", NULL}, &settings,
                        err) < 0)
        return -1;
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, settings) {
        const char *value = cJSON_GetStringValue(item);
        if (!item->string || !value || !*value)
            continue;
        AUTO_FREE char *inside = streq(item->string, "GOPROXY")   ? allow_proxies(builder, value)
                                 : streq(item->string, "GOSUMDB") ? allow_checksums(builder, value)
                                                                  : xstrdup(value);
        network_builder_env(builder, item->string, inside);
    }
    return 0;
}
