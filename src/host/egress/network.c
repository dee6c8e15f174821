#include "host/egress/network.h"

#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/path.h"
#include "common/base/process.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "common/netrules/protocol.h"
#include "common/netrules/rule.h"
#include "common/wire/helper.h"
#include "common/wire/json.h"
#include "host/egress/guests/guest.h"
#include "host/egress/mirrors/mirror.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ANSWER_MS = 60 * 1000, REFUSALS_SHOWN = 12 };

/* What cordon-net, its TLS library and the C library's resolver read. */
static const char *const variables_to_pass[] = {
    "http_proxy",      "HTTP_PROXY",  "https_proxy", "HTTPS_PROXY",  "all_proxy",
    "ALL_PROXY",       "no_proxy",    "NO_PROXY",    "SSL_CERT_DIR", "OPENSSL_CONF",
    "OPENSSL_MODULES", "LOCALDOMAIN", "RES_OPTIONS", NULL,
};

struct network {
    cJSON *config; /* until they are sent */
    cJSON *logins;
    pid_t pid;
    int control;
    int log;           /* in its place, for network_follow(); else 0 */
    cJSON *refused;    /* all so far */
    struct strv fresh; /* what network_take_refused() has yet to give */
};

static void add_proxy(struct network_builder *builder)
{
    static const char *const variables[] = {"http_proxy", "HTTP_PROXY", "https_proxy",
                                            "HTTPS_PROXY"};
    AUTO_FREE char *proxy = xasprintf("http://127.0.0.1:%d", NETWORK_PROXY_PORT);
    json_add_int(builder->config, "proxy", NETWORK_PROXY_PORT);
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        jail_plan_set_env(builder->plan, variables[i], proxy);
    /* The names under which a server in the jail announces itself. */
    static const char local[] = "localhost,127.0.0.1,::1,0.0.0.0,cordon";
    network_builder_env(builder, "no_proxy", local);
    network_builder_env(builder, "NO_PROXY", local);
    AUTO_FREE char *resolv = jail_plan_image(builder->plan) ? xstrdup("/etc/resolv.conf")
                                                            : realpath("/etc/resolv.conf", NULL);
    if (resolv && (path_below(resolv, "/etc") || network_builder_shows(builder, resolv)))
        network_builder_file(builder, resolv, "nameserver " NETWORK_RESOLVER "\n", 0444);
    network_trust_environment(builder);
}

static void add_list(struct network_builder *builder, const char *name, const struct strv *items)
{
    for (size_t i = 0; i < items->len; i++)
        if (*items->items[i] != '@')
            json_add_string(network_builder_list(builder, name), NULL, items->items[i]);
}

bool network_has_proxy(const struct policy *policy)
{
    return policy->allow.len || policy->asks_for_hosts || (policy->relay && policy->relay->child);
}

static int fill_builder(struct network_builder *builder, struct error *err)
{
    const struct policy *policy = builder->policy;
    if (network_has_proxy(policy))
        add_proxy(builder);
    add_list(builder, "allow", &policy->allow);
    add_list(builder, "forward", &policy->forward);
    add_list(builder, "publish", &policy->publish);
    if (network_add_relays(builder, err) < 0)
        return -1;
    for (size_t i = 0; i < policy->allow.len; i++)
        if (*policy->allow.items[i] == '@' &&
            mirror_allow(builder, policy->allow.items[i] + 1, err) < 0)
            return -1;
    return 0;
}

int network_prepare(const struct policy *policy, const char *keep_folder, bool throwaway,
                    struct jail_plan *plan, struct network **out, struct error *err)
{
    AUTO_JSON *config = cJSON_CreateObject();
    AUTO_JSON *logins = cJSON_CreateArray();
    struct network_builder builder = {policy, plan->volumes[0].source,   plan, config,
                                      logins, .only_shown = !keep_folder};
    int result =
        fill_builder(&builder, err) ?: guest_prepare(&builder, keep_folder, throwaway, err);
    strv_free(&builder.secrets);
    strv_free(&builder.arguments);
    if (result < 0)
        return -1;
    *out = config->child ? xmalloc(sizeof(**out)) : NULL;
    if (*out)
        **out = (struct network){TAKE(config), TAKE(logins), .control = -1,
                                 .refused = cJSON_CreateArray()};
    return 0;
}

static int ask(struct network *network, const cJSON *question, cJSON **answer, struct error *err)
{
    if (channel_send_json(network->control, question, err) == 0 &&
        channel_receive_json(network->control, clock_deadline(ANSWER_MS), answer, err) == 0)
        return 0;
    kill(network->pid, SIGKILL);
    fd_close(&network->control);
    return error_wrap(err, "cordon-net failed");
}

int network_start(struct network *network, pid_t init, int user_ns, int net_ns,
                  const char *box_folder, struct error *err)
{
    if (!network)
        return 0;
    const struct helper helper = {"cordon-net", init, (int[]){user_ns, net_ns}, 2,
                                  variables_to_pass};
    network->control = helper_start(&helper, &network->pid, err);
    if (network->control < 0)
        return -1;

    AUTO_JSON *config = TAKE(network->config);
    AUTO_JSON *answer = NULL;
    AUTO_FREE char *log = path_join(box_folder, NETWORK_LOG);
    json_add_path(config, "log", log);
    if (ask(network, config, &answer, err) < 0)
        return -1;
    if (!json_get_string(answer, "error"))
        return 0;
    fd_close(&network->control);
    error_set(err, "%s", json_get_string(answer, "error"));
    const char *hint = json_get_string(answer, "hint");
    return hint ? error_hint(err, "%s", hint) : -1;
}

int network_control(const struct network *network)
{
    return network ? network->control : -1;
}

void network_renew_logins(struct network *network, const struct jail_plan *plan)
{
    for (cJSON *login = network ? network->logins->child : NULL; login; login = login->next) {
        AUTO_JSON *message = network_renew_login(plan, login);
        if (message)
            channel_send_json(network->control, message, NULL);
    }
}

struct network *network_follow(const char *box_folder)
{
    AUTO_FREE char *path = path_join(box_folder, NETWORK_LOG);
    AUTO_FD log = open(path, O_RDONLY | O_CLOEXEC);
    if (log < 0 || lseek(log, 0, SEEK_END) < 0)
        return NULL;
    struct network *network = xmalloc(sizeof(*network));
    *network =
        (struct network){.control = -1, .log = fd_take(&log), .refused = cJSON_CreateArray()};
    return network;
}

static cJSON *read_refused(int log)
{
    cJSON *refused = cJSON_CreateArray();
    AUTO_BUF text = {0};
    AUTO_STRV lines = {0};
    struct stat st;
    /* A full log starts anew. */
    if (fstat(log, &st) == 0 && st.st_size < lseek(log, 0, SEEK_CUR))
        lseek(log, 0, SEEK_SET);
    fd_read_all(log, &text, 2 * NETWORK_LOG_MAX);
    strv_split(&lines, buf_str(&text), text.len, '\n');
    FOR_EACH(line, lines.items, lines.len) {
        AUTO_JSON *entry = NULL;
        if (json_parse(*line, strlen(*line), 0, &entry, NULL) < 0 ||
            !json_is(entry, "decision", "refused") || !json_get_string(entry, "host"))
            continue;
        AUTO_FREE char *host =
            policy_join_host(json_get_string(entry, "host"), (int)json_get_int(entry, "port", 0));
        cJSON *refusal = json_add_object(refused, NULL);
        json_add_string(refusal, "host", host);
        json_add_string(refusal, "reason", json_get_string(entry, "reason"));
        json_add_string(refusal, "allow", json_get_string(entry, "allow"));
    }
    return refused;
}

static void fetch_refused(struct network *network)
{
    AUTO_ERROR err = {0};
    AUTO_JSON *question = cJSON_CreateObject();
    AUTO_JSON *answer = network->log ? read_refused(network->log) : NULL;
    if (network->control >= 0 && ask(network, question, &answer, &err) < 0)
        remark("the jail has lost its network: %s", err.message);
    const cJSON *refusal = NULL;
    cJSON_ArrayForEach(refusal, answer) {
        network_add_refusal(network->refused, refusal);
        strv_add_unique(&network->fresh, json_get_string(refusal, "host"));
    }
}

void network_take_refused(struct network *network, struct strv *hosts)
{
    if (!network)
        return;
    fetch_refused(network);
    strv_extend(hosts, &network->fresh);
    strv_free(&network->fresh);
}

static void report_refused(const cJSON *refused)
{
    AUTO_STRV rules = {0};
    int count = 0;
    for (const cJSON *refusal = refused->child; refusal && count++ < REFUSALS_SHOWN;
         refusal = refusal->next) {
        const char *reason = json_get_string(refusal, "reason");
        const char *rule = json_get_string(refusal, "allow");
        AUTO_BUF line = {0};
        buf_printf(&line, "refused %s", json_get_string(refusal, "host"));
        if (reason)
            buf_printf(&line, " (%s)", reason);
        if (rule) {
            buf_add_str(&line, "; to allow it: --allow ");
            text_add_shell_word(&line, rule);
            strv_add_unique(&rules, rule);
        }
        remark("%s", line.data);
    }
    if (cJSON_GetArraySize(refused) > REFUSALS_SHOWN)
        remark("more hosts were refused; `cordon log --network` lists them all");
    if (rules.len)
        remark("`cordon policy allow %s` remembers %s for this workspace",
               rules.len == 1 ? rules.items[0] : "HOST", rules.len == 1 ? "it" : "one");
}

void network_let_go(struct network *network)
{
    if (!network)
        return;
    fetch_refused(network);
    fd_close(&network->control);
    network->pid = 0;
}

void network_stop(struct network **network)
{
    AUTO_FREE struct network *ending = TAKE(*network);
    if (!ending)
        return;
    fetch_refused(ending);
    if (ending->control >= 0)
        shutdown(ending->control, SHUT_RDWR);
    fd_close(&ending->control);
    if (ending->log)
        fd_close(&ending->log);
    if (ending->pid > 0)
        process_wait(ending->pid);
    report_refused(ending->refused);
    json_free(&ending->config);
    json_free(&ending->logins);
    json_free(&ending->refused);
    strv_free(&ending->fresh);
}
