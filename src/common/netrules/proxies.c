#include "common/netrules/proxies.h"

#include "common/base/text.h"
#include "common/netrules/rule.h"

static const char *const VARIABLES[2][4] = {
    {"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"},
    {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"},
};

static int load_proxy(const char *const *variables, struct url *out, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(VARIABLES[0]); i++) {
        const char *value = text_env(variables[i]);
        if (!value)
            continue;
        AUTO_FREE char *text = xasprintf("%s%s", strstr(value, "://") ? "" : "http://", value);
        if (url_parse(text, out) && (url_is_http(out) || text_after(out->scheme, "socks")))
            return 0;
        /* The value may hold a password. */
        error_usage(err, "%s is not the URL of a proxy", variables[i]);
        return error_hint(err, "write http://[USER:PASSWORD@]HOST:PORT, or https:// or socks5://");
    }
    return 0;
}

int net_proxies_load(struct net_proxies *proxies, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(VARIABLES); i++)
        if (load_proxy(VARIABLES[i], &proxies->urls[i], err) < 0)
            return -1;
    proxies->no_proxy = text_env("no_proxy") ? text_env("no_proxy") : text_env("NO_PROXY");
    return 0;
}

static bool exemption_covers(const char *entry, const char *host, int port)
{
    AUTO_POLICY_RULE rule = {0};
    struct in6_addr address;
    if (policy_parse_rule(entry + (*entry == '.'), &rule, NULL) < 0 ||
        rule.kind == POLICY_RULE_TOOL || (rule.port > 0 && rule.port != port))
        return false;
    if (rule.kind == POLICY_RULE_ADDRESS)
        return policy_parse_address(host, &address) &&
               policy_address_within(&address, &rule.address, rule.bits);
    AUTO_FREE char *suffix = xasprintf(".%s", rule.host);
    return !*rule.host || streq(host, rule.host) || text_ends_with(host, suffix);
}

bool net_no_proxy_covers(const char *list, const char *host, int port)
{
    AUTO_FREE char *copy = xstrdup(list);
    for (char *rest = copy, *entry; (entry = strsep(&rest, ", \t"));)
        if (exemption_covers(entry, host, port))
            return true;
    return false;
}

const struct url *net_proxies_choose(const struct net_proxies *proxies, const char *host, int port,
                                     bool plain_http)
{
    const struct url *proxy = &proxies->urls[!plain_http];
    if (!proxy->host || (proxies->no_proxy && net_no_proxy_covers(proxies->no_proxy, host, port)))
        return NULL;
    return proxy;
}

void net_proxies_free(struct net_proxies *proxies)
{
    for (size_t i = 0; i < ARRAY_LEN(proxies->urls); i++)
        url_free(&proxies->urls[i]);
}
