#include "host/egress/mirrors/mirror.h"

#include "common/base/text.h"
#include "host/egress/config/sources.h"

#include <errno.h>

static int ask_pip(struct network_builder *builder, const char *command, const char *argument,
                   struct buf *output, struct error *err)
{
    /* Wide, so that the help breaks no URL; and not quiet, or nothing is listed. */
    static const char *const env[] = {"COLUMNS=4000", "PIP_QUIET=0", NULL};
    const char *const ways[][6] = {
        {"pip", command, argument},
        {"pip3", command, argument},
        {"python3", "-m", "pip", command, argument},
    };
    for (size_t i = 0; i < ARRAY_LEN(ways); i++) {
        AUTO_ERROR cause = {0};
        if (mirror_ask(builder, ways[i], env, output, NULL, &cause) == 0)
            return 0;
        if (cause.code != ENOENT)
            return error_move(err, &cause);
    }
    return error_set(err, "pip is not installed outside the workspace");
}

/* `pip config list` prints SECTION.NAME='VALUE', with \n between the items of a list. */
static char *setting(const struct buf *listing, const char *name)
{
    static const char *const sections[] = {":env:", "install", "global"};
    for (size_t i = 0; i < ARRAY_LEN(sections); i++) {
        AUTO_FREE char *start = xasprintf("\n%s.%s=", sections[i], name);
        const char *line = strstr(buf_str(listing), start);
        size_t len = line ? strcspn(line + strlen(start), "\n") : 0;
        if (len > 2) {
            AUTO_FREE char *value = xstrndup(line + strlen(start) + 1, len - 2);
            return source_fill(value, "\\n", " ");
        }
    }
    return NULL;
}

/* The first URL that a tool's help gives for an option. */
static char *url_in_help(const struct buf *help, const char *name, struct error *err)
{
    const char *option = strstr(buf_str(help), name);
    const char *url = option ? strstr(option, "http") : NULL;
    if (url)
        return xstrndup(url, strcspn(url, ")> \n"));
    error_set(err, "the tool does not say which index it uses");
    return NULL;
}

static void allow_each(struct network_builder *builder, const char *variable, const char *urls,
                       const char *kind)
{
    AUTO_STRV outside = {0};
    AUTO_STRV inside = {0};
    if (urls)
        strv_split(&outside, urls, strlen(urls), ' ');
    for (size_t i = 0; i < outside.len; i++) {
        /* uv takes NAME=URL too. */
        const char *url = outside.items[i];
        int name = url[strcspn(url, "=:")] == '=' ? (int)strcspn(url, "=") + 1 : 0;
        struct mirror mirror = {url + name, .netrc = true, .rewrite = true, .kind = kind};
        AUTO_FREE char *mapped = mirror_add(builder, &mirror, NULL);
        strv_printf(&inside, "%.*s%s", name, url, mapped);
    }
    AUTO_FREE char *joined = inside.len ? strv_join(&inside, " ") : NULL;
    network_builder_env(builder, variable, joined);
}

int mirror_allow_pip(struct network_builder *builder, struct error *err)
{
    AUTO_BUF listing = {0};
    buf_add_char(&listing, '\n');
    if (ask_pip(builder, "config", "list", &listing, err) < 0)
        return -1;
    AUTO_FREE char *index = setting(&listing, "index-url");
    AUTO_FREE char *extra = setting(&listing, "extra-index-url");
    AUTO_FREE char *links = setting(&listing, "find-links");
    AUTO_FREE char *trusted = setting(&listing, "trusted-host");
    AUTO_FREE char *cert = setting(&listing, "cert");
    AUTO_FREE char *proxy = setting(&listing, "proxy");
    AUTO_BUF help = {0};
    if (!index && (ask_pip(builder, "download", "--help", &help, err) < 0 ||
                   !(index = url_in_help(&help, "--index-url <", err))))
        return -1;
    allow_each(builder, "PIP_INDEX_URL", index, "pip");
    /* uv reads none of pip's settings, and would go past a mirror. */
    if (!help.len && !strv_contains(&builder->policy->allow, "@uv"))
        network_builder_env(builder, "UV_DEFAULT_INDEX",
                            jail_plan_get_env(builder->plan, "PIP_INDEX_URL"));
    allow_each(builder, "PIP_EXTRA_INDEX_URL", extra, "pip");
    allow_each(builder, "PIP_FIND_LINKS", links, NULL);
    network_builder_env(builder, "PIP_TRUSTED_HOST", trusted);
    network_trust_file(builder, "PIP_CERT", cert);
    /* The jail cannot reach that proxy, and no variable can unset it. */
    network_builder_env(builder, "PIP_CONFIG_FILE", proxy ? "/dev/null" : NULL);
    return 0;
}

#define UV_TOML "${XDG_CONFIG_HOME:-~/.config}/uv/uv.toml#"

int mirror_allow_uv(struct network_builder *builder, struct error *err)
{
    const char *defaults[] = {"$UV_DEFAULT_INDEX", "$UV_INDEX_URL", UV_TOML "index-url",
                              UV_TOML "pip.index-url"};
    AUTO_FREE char *index = NULL;
    for (size_t i = 0; !index && i < ARRAY_LEN(defaults); i++)
        index = source_value(builder->plan, defaults[i]);
    allow_each(builder, "UV_DEFAULT_INDEX", index, "pip");
    allow_each(builder, "UV_EXTRA_INDEX_URL", text_env("UV_EXTRA_INDEX_URL"), "pip");

    AUTO_STRV listed = {0};
    AUTO_BUF more = {0};
    buf_add_str(&more, text_env("UV_INDEX") ?: "");
    source_list(builder->plan, UV_TOML "index.url", &listed);
    for (size_t i = 0; i < listed.len; i++)
        buf_printf(&more, " %s", strchr(listed.items[i], '=') + 1);
    allow_each(builder, "UV_INDEX", more.data, "pip");

    AUTO_FREE char *replaced = source_value(builder->plan, UV_TOML "index.default");
    if (index || (replaced && streq(replaced, "true")))
        return 0;
    AUTO_BUF help = {0};
    if (mirror_ask(builder, (const char *[]){"uv", "sync", "--help", NULL},
                   (const char *[]){"COLUMNS=4000", NULL}, &help, NULL, err) < 0 ||
        !(index = url_in_help(&help, "--default-index <", err)))
        return -1;
    free(mirror_add(builder, &(struct mirror){index, .kind = "pip"}, NULL));
    return 0;
}
