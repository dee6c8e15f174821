#include "proxy/config.h"

#include "common/base/data.h"
#include "common/base/text.h"
#include "common/base/thread.h"
#include "proxy/address.h"
#include "proxy/confine.h"
#include "proxy/indexes.h"
#include "proxy/proxy.h"
#include "proxy/relay.h"
#include "proxy/resolver.h"

#include <errno.h>

static const struct in6_addr LOOPBACK = {.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};

/* Programs that say "localhost" may try either address; not every machine has the second. */
static int listen_on_localhost(struct net_server *server, struct net_inside *inside, int port,
                               const struct net_service *service)
{
    if (net_server_listen(server, inside, &LOOPBACK, port, service) < 0)
        return -1;
    bool taken = net_server_listen(server, inside, &in6addr_loopback, port, service) < 0 &&
                 errno == EADDRINUSE;
    return taken ? -1 : 0;
}

static int add_rules(struct net_server *server, const cJSON *rules, bool mirror, struct error *err)
{
    const cJSON *rule = NULL;
    cJSON_ArrayForEach(rule, rules)
        if (net_allowlist_add(&server->allowlist, rule->valuestring, mirror, err) < 0)
            return -1;
    return 0;
}

static int add_relay(struct net_server *server, const cJSON *entry, struct error *err)
{
    struct net_relay *relay = xmalloc(sizeof(*relay));
    *relay = (struct net_relay){
        .port = (int)json_get_int(entry, "port", 0),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .next = server->relays,
        .placeholder = json_get_string(entry, "placeholder"),
        .routes = json_get(entry, "routes"),
        .headers = json_get(entry, "headers"),
        .header_secrets = json_get(entry, "header_secrets"),
        .requests = json_get(entry, "requests"),
        .inference = server->inference,
        .mirror = json_get_string(entry, "mirror"),
        .follow = json_get_bool(entry, "follow", false),
        .rewrite = json_get_bool(entry, "rewrite", false),
    };
    server->relays = relay;
    net_relay_set_key(relay, entry);
    if (!url_parse(json_get_string(entry, "url"), &relay->url))
        return error_set(err, "a relay has no URL");
    struct net_service service = {.serve = net_serve_relay, .relay = relay};
    if (net_server_listen(server, &server->inside, &LOOPBACK, relay->port, &service) < 0)
        return error_sys(err, "cannot open port %d in the jail for a relay", relay->port);
    return 0;
}

/* The port in the jail that a port of the host leads to, or the reverse; 0 if there is none. */
static int published_as(const cJSON *config, int port, bool from_host)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(config, "publish")) {
        int outer = 0, inner = 0;
        policy_parse_ports(item->valuestring, &outer, &inner, NULL);
        if (port == (from_host ? outer : inner))
            return from_host ? inner : outer;
    }
    return 0;
}

static int add_forward(struct net_server *server, const cJSON *config, const char *ports,
                       struct error *err)
{
    int port = 0;
    struct net_service service = {net_serve_forward, "localhost"};
    if (policy_parse_ports(ports, &port, &service.port, err) < 0)
        return -1;
    if (published_as(config, service.port, true) == port)
        return error_usage(err, "port %d is forwarded and published in a circle", port);
    if (listen_on_localhost(server, &server->inside, port, &service) == 0)
        return 0;
    error_sys(err, "cannot forward port %d", port);
    return error_hint(err, "give it another number in the jail: --forward PORT:%d", service.port);
}

static int add_publish(struct net_server *server, const char *ports, struct error *err)
{
    int port = 0;
    struct net_service service = {net_serve_publish, "localhost"};
    if (policy_parse_ports(ports, &port, &service.port, err) < 0)
        return -1;
    if (listen_on_localhost(server, NULL, port, &service) == 0)
        return 0;
    error_sys(err, "cannot publish port %d", port);
    return error_hint(err, "give it another number on the host: --publish PORT:%d", service.port);
}

/* No lookup precedes a connection to an address, and programs keep "localhost" from the proxy. So
 * these hosts get a listener under their own address. Where that fails, the proxy still serves
 * them.
 */
static void add_stand_in(struct net_server *server, const cJSON *config, size_t index)
{
    const struct policy_rule *rule = &server->allowlist.entries[index].rule;
    bool localhost = rule->kind == POLICY_RULE_NAME && streq(rule->host, "localhost");
    bool loopback = net_host_is_loopback(rule->host);
    if (!localhost && (rule->kind != POLICY_RULE_ADDRESS || rule->bits != 128))
        return;
    if (!loopback &&
        (!IN6_IS_ADDR_V4MAPPED(&rule->address) || net_scope_of(&rule->address) == NET_RESERVED ||
         net_inside_add_address(&server->inside, &rule->address, index + 1) < 0))
        return;
    /* This rule alone counts: what is forwarded meets no address guard, and "*" covers any host. */
    const struct net_allowlist alone = {&server->allowlist.entries[index], 1};
    int ports[NET_PORTS_MAX];
    size_t count = net_allowed_ports(&alone, rule->host, ports);
    for (size_t i = 0; i < count; i++) {
        struct net_service service = {loopback ? net_serve_forward : net_serve_direct, rule->host,
                                      ports[i]};
        if (published_as(config, ports[i], false))
            continue;
        if (localhost)
            listen_on_localhost(server, &server->inside, ports[i], &service);
        else
            net_server_listen(server, &server->inside, &rule->address, ports[i], &service);
    }
}

static int add_proxy(struct net_server *server, const cJSON *config, int port, struct error *err)
{
    if (add_rules(server, json_get(config, "allow"), false, err) < 0 ||
        add_rules(server, json_get(config, "mirrors"), true, err) < 0)
        return -1;
    server->indexes = net_indexes_new(json_get(config, "indexes"), &server->upstream);
    if (net_server_listen(server, &server->inside, &LOOPBACK, port,
                          &(struct net_service){net_serve_proxy}) < 0)
        return error_sys(err, "cannot open port %d in the jail for the proxy", port);
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(config, "relays"))
        if (add_relay(server, item, err) < 0)
            return -1;
    return net_resolver_start(server, err);
}

/* Reads what it will not be allowed to read later, and adds to `readable` what has to wait. */
static int load_for_proxy(struct net_server *server, const cJSON *config, struct strv *readable,
                          struct error *err)
{
    AUTO_STRV trust = {0};
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(config, "trust"))
        strv_add_owned(&trust, text_unescape_path(item->valuestring));
    if (net_upstream_load(&server->upstream, &trust, err) < 0 ||
        data_load("data/relay.json", &server->inference, err) < 0)
        return -1;
    net_upstream_add_files(readable);
    return 0;
}

int net_carry_out(struct net_server *server, const cJSON *config, struct error *err)
{
    AUTO_FREE char *log = text_unescape_path(json_get_string(config, "log"));
    int proxy = (int)json_get_int(config, "proxy", 0);
    AUTO_STRV readable = {0};
    net_confine_add_system(&readable);
    if (net_server_init(server, err) < 0 || net_log_open(log, &server->log, err) < 0 ||
        (proxy && load_for_proxy(server, config, &readable, err) < 0) ||
        net_confine(&readable, err) < 0 || (proxy && add_proxy(server, config, proxy, err) < 0))
        return -1;
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, json_get(config, "forward"))
        if (add_forward(server, config, item->valuestring, err) < 0)
            return -1;
    cJSON_ArrayForEach(item, json_get(config, "publish"))
        if (add_publish(server, item->valuestring, err) < 0)
            return -1;
    for (size_t i = 0; i < server->allowlist.count; i++)
        add_stand_in(server, config, i);
    if (thread_start(net_server_run, server) < 0)
        return error_sys(err, "cannot start a thread");
    return 0;
}
