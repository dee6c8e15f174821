#include "proxy/allowlist.h"

#include "common/base/text.h"
#include "proxy/address.h"

int net_allowlist_add(struct net_allowlist *list, const char *text, bool mirror, struct error *err)
{
    struct net_entry entry = {.mirror = mirror};
    if (policy_parse_rule(text, &entry.rule, err) < 0)
        return -1;
    *PUSH(list->entries, list->count) = entry;
    return 0;
}

static bool covers_port(const struct policy_rule *rule, int port)
{
    if (rule->port == POLICY_WEB_PORTS)
        return port == 80 || port == 443;
    return rule->port == POLICY_ANY_PORT || rule->port == port;
}

static bool covers_address(const struct policy_rule *rule, const struct in6_addr *address)
{
    if (rule->kind == POLICY_RULE_NAME && streq(rule->host, "localhost")) {
        AUTO_FREE char *text = policy_format_address(address);
        return streq(text, "127.0.0.1") || streq(text, "::1");
    }
    return rule->kind == POLICY_RULE_ADDRESS &&
           policy_address_within(address, &rule->address, rule->bits);
}

static bool covers_host(const struct policy_rule *rule, const char *host)
{
    struct in6_addr address;
    if (rule->kind == POLICY_RULE_DOMAIN && !*rule->host)
        return true;
    if (policy_parse_address(host, &address))
        return covers_address(rule, &address);
    if (rule->kind == POLICY_RULE_DOMAIN)
        return strlen(host) > strlen(rule->host) && text_ends_with(host, rule->host) &&
               host[strlen(host) - strlen(rule->host) - 1] == '.';
    return rule->kind == POLICY_RULE_NAME && streq(host, rule->host);
}

bool net_allows_host(const struct net_allowlist *list, const char *host, int port)
{
    for (size_t i = 0; i < list->count; i++)
        if (covers_host(&list->entries[i].rule, host) && covers_port(&list->entries[i].rule, port))
            return true;
    return false;
}

static size_t add_port(int *ports, size_t count, int port)
{
    for (size_t i = 0; i < count; i++)
        if (ports[i] == port)
            return count;
    if (count < NET_PORTS_MAX)
        ports[count++] = port;
    return count;
}

size_t net_allowed_ports(const struct net_allowlist *list, const char *host,
                         int ports[NET_PORTS_MAX])
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct policy_rule *rule = &list->entries[i].rule;
        if (!covers_host(rule, host))
            continue;
        if (rule->port > 0)
            count = add_port(ports, count, rule->port);
        else
            count = add_port(ports, add_port(ports, count, 443), 80);
    }
    return count;
}

bool net_allows_address(const struct net_allowlist *list, const char *host, int port,
                        const struct in6_addr *address, bool own)
{
    enum net_scope scope = net_scope_of(address);
    if (scope == NET_PUBLIC && !own)
        return true;
    for (size_t i = 0; i < list->count; i++) {
        const struct policy_rule *rule = &list->entries[i].rule;
        /* The rule for the name has already chosen the port, unless this one names its own. */
        if (covers_address(rule, address) && (rule->port <= 0 || rule->port == port))
            return true;
        if (list->entries[i].mirror && covers_host(rule, host) && covers_port(rule, port) &&
            scope != NET_LINK_LOCAL && scope != NET_RESERVED)
            return true;
    }
    return false;
}
