#include "common/netrules/rule.h"

#include "common/base/text.h"
#include "common/base/units.h"

#include <arpa/inet.h>

enum { NAME_MAX_LEN = 253, LABEL_MAX_LEN = 63, MAPPED_BITS = 96 };

static const char DIGITS[] = "0123456789";
static const char *const TOOLS[] = {"pip", "uv", "npm", "yarn", "cargo", "go", "maven", NULL};

bool policy_parse_address(const char *text, struct in6_addr *out)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    if (inet_pton(AF_INET, text, &address.s6_addr[12]) != 1 &&
        inet_pton(AF_INET6, text, &address) != 1)
        return false;
    *out = address;
    return true;
}

char *policy_format_address(const struct in6_addr *address)
{
    char text[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(address))
        return xstrdup(inet_ntop(AF_INET, &address->s6_addr[12], text, sizeof(text)));
    return xstrdup(inet_ntop(AF_INET6, address, text, sizeof(text)));
}

bool policy_address_within(const struct in6_addr *address, const struct in6_addr *range, int bits)
{
    int whole = bits / 8;
    return memcmp(address, range, (size_t)whole) == 0 &&
           (bits % 8 == 0 ||
            !((address->s6_addr[whole] ^ range->s6_addr[whole]) >> (8 - bits % 8)));
}

/* Resolvers read a name that ends in a number as an address. */
static bool is_number(const char *label)
{
    const char *hex = text_after(label, "0x");
    return hex ? !hex[strspn(hex, "0123456789abcdef")] : !label[strspn(label, DIGITS)];
}

static bool is_name(const char *name)
{
    for (const char *label = name;;) {
        size_t len = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (len == 0 || len > LABEL_MAX_LEN || *label == '-')
            return false;
        if (label[len] != '.')
            return !label[len] && !is_number(label) && strlen(name) <= NAME_MAX_LEN;
        label += len + 1;
    }
}

char *policy_host(const char *text, size_t len)
{
    if (len == 0 || memchr(text, 0, len))
        return NULL;
    AUTO_FREE char *host = xstrndup(text, len);
    struct in6_addr address;
    if (policy_parse_address(host, &address))
        return policy_format_address(&address);
    if (host[len - 1] == '.')
        host[len - 1] = 0;
    for (char *at = host; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    return is_name(host) ? TAKE(host) : NULL;
}

static bool parse_port(const char *text, int *port)
{
    int64_t value = 0;
    if (text[strspn(text, DIGITS)] || units_parse_int(text, 1, 65535, &value, NULL) < 0)
        return false;
    *port = (int)value;
    return true;
}

/* Ends `text` after its host, and sets `port` to the text after the colon or to NULL. Returns the
 * host without brackets, or NULL. */
static char *cut_port(char *text, char **port)
{
    char *colon = strchr(text, ':');
    *port = NULL;
    if (*text == '[') {
        char *close = strchr(text, ']');
        if (!close || !colon || colon > close || (close[1] && close[1] != ':'))
            return NULL;
        *port = close[1] ? close + 2 : NULL;
        *close = 0;
        return text + 1;
    }
    if (colon && colon == strrchr(text, ':')) {
        *port = colon + 1;
        *colon = 0;
    }
    return text;
}

char *policy_split_host(const char *text, size_t len, int *port)
{
    if (memchr(text, 0, len))
        return NULL;
    AUTO_FREE char *copy = xstrndup(text, len);
    char *port_text = NULL;
    const char *host = cut_port(copy, &port_text);
    if (!host || (port_text && !parse_port(port_text, port)))
        return NULL;
    return policy_host(host, strlen(host));
}

char *policy_join_host(const char *host, int port)
{
    AUTO_FREE char *shown = strchr(host, ':') ? xasprintf("[%s]", host) : xstrdup(host);
    return port ? xasprintf("%s:%d", shown, port) : TAKE(shown);
}

static int parse_tool(const char *name, struct policy_rule *out, struct error *err)
{
    for (const char *const *tool = TOOLS; *tool; tool++) {
        if (streq(*tool, name)) {
            *out = (struct policy_rule){.kind = POLICY_RULE_TOOL, .host = xstrdup(name)};
            return 0;
        }
    }
    error_usage(err, "'@%s' is not a tool that cordon can ask", name);
    return error_hint(
        err, "the tools are @pip, @npm, @cargo, @go, @maven, @uv and @yarn; or name a host");
}

static bool parse_range(char *text, struct policy_rule *rule)
{
    char *slash = strchr(text, '/');
    int skipped = strchr(text, ':') ? 0 : MAPPED_BITS;
    int64_t bits = 128 - skipped;
    if (slash && units_parse_int(slash + 1, 0, bits, &bits, NULL) < 0)
        return false;
    AUTO_FREE char *address = xstrndup(text, strcspn(text, "/"));
    if (!policy_parse_address(address, &rule->address))
        return false;
    rule->kind = POLICY_RULE_ADDRESS;
    rule->bits = skipped + (int)bits;
    rule->host = policy_format_address(&rule->address);
    return true;
}

static bool parse_pattern(char *text, struct policy_rule *rule)
{
    if (parse_range(text, rule))
        return true;
    const char *domain = streq(text, "*") ? "" : text_after(text, "*.");
    const char *name = domain ? domain : text;
    struct in6_addr address;
    rule->kind = domain ? POLICY_RULE_DOMAIN : POLICY_RULE_NAME;
    rule->host = streq(text, "*") ? xstrdup("") : policy_host(name, strlen(name));
    return rule->host && !policy_parse_address(rule->host, &address);
}

static int explain_bad_rule(const char *text, struct error *err)
{
    const char *url = strstr(text, "://");
    error_usage(err, "'%s' is not a host", text);
    if (url)
        return error_hint(err, "leave out the scheme and the path, as in example.org:8443");
    for (const char *at = text; *at; at++)
        if (*at & 0x80)
            return error_hint(err, "write an international name in its xn-- form");
    return error_hint(err, "write HOST, HOST:PORT, *.DOMAIN, ADDRESS/BITS or @TOOL, one at a time");
}

int policy_parse_rule(const char *text, struct policy_rule *out, struct error *err)
{
    if (*text == '@')
        return parse_tool(text + 1, out, err);
    AUTO_FREE char *copy = xstrdup(text);
    AUTO_POLICY_RULE rule = {.port = POLICY_WEB_PORTS};
    char *port = NULL;
    char *pattern = cut_port(copy, &port);
    if (!pattern || strstr(text, "://") || !parse_pattern(pattern, &rule))
        return explain_bad_rule(text, err);
    if (port && streq(port, "*"))
        rule.port = POLICY_ANY_PORT;
    else if (port && !parse_port(port, &rule.port))
        return error_usage(err, "the port in '%s' is neither * nor a number from 1 to 65535", text);
    *out = rule;
    rule.host = NULL;
    return 0;
}

void policy_rule_free(struct policy_rule *rule)
{
    free(TAKE(rule->host));
}

int policy_parse_ports(const char *text, int *listen, int *target, struct error *err)
{
    const char *colon = strchr(text, ':');
    AUTO_FREE char *first = xstrndup(text, strcspn(text, ":"));
    int ports[2];
    if (!parse_port(first, &ports[0]) || !parse_port(colon ? colon + 1 : first, &ports[1])) {
        error_usage(err, "'%s' is not a port from 1 to 65535", text);
        return error_hint(err, "write PORT, or PORT:PORT with the one to listen on first");
    }
    *listen = ports[0];
    *target = ports[1];
    return 0;
}
