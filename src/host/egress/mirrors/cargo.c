#include "host/egress/mirrors/mirror.h"

#include "common/base/text.h"
#include "host/egress/config/sources.h"

#include <ctype.h>
#include <unistd.h>

/* cargo reads this for every folder, below the settings of the user and the project. */
#define CONFIG "/.cargo/config.toml"
#define SPARSE "sparse+"

enum { REPLACEMENTS_MAX = 16 };

struct cargo {
    struct network_builder *builder;
    cJSON *settings;
    struct buf config;
};

/* `cargo config` is not stable yet. It also parses the file of tokens, when given that. */
static int ask_settings(struct cargo *cargo, struct error *err)
{
    static const char *const env[] = {"RUSTC_BOOTSTRAP=1", "RUSTUP_AUTO_INSTALL=0", NULL};
    AUTO_FREE char *tokens = source_path(NULL, "${CARGO_HOME:-~/.cargo}/credentials.toml");
    const char *argv[] = {"cargo",         "-Zunstable-options", "config", "get",
                          "--format=json", "--config",           tokens,   NULL};
    if (!tokens || access(tokens, R_OK) < 0)
        argv[5] = NULL;
    return mirror_ask_json(cargo->builder, argv, env, &cargo->settings, err);
}

/* cargo names its default index only when it fails to reach it, and with a proxy of no known kind
 * it fails without sending anything. */
static int allow_default(struct cargo *cargo, struct error *err)
{
    static const char *const argv[] = {"cargo", "search", "--registry=crates-io", "x", NULL};
    static const char *const env[] = {"CARGO_HTTP_PROXY=none://none",
                                      "CARGO_NET_RETRY=0",
                                      "CARGO_NET_OFFLINE=false",
                                      "RUSTUP_AUTO_INSTALL=0",
                                      "no_proxy=",
                                      "NO_PROXY=",
                                      NULL};
    AUTO_BUF errors = {0};
    if (mirror_ask(cargo->builder, argv, env, NULL, &errors, err) < 0)
        return -1;
    const char *start = strstr(buf_str(&errors), "https://");
    const char *end = start ? strstr(start, "config.json") : NULL;
    if (!end)
        return error_set(err, "cargo does not say which index it uses");
    AUTO_FREE char *url = xstrndup(start, (size_t)(end - start));
    free(mirror_add(cargo->builder, &(struct mirror){url, .kind = "cargo"}, NULL));
    return 0;
}

static char *registry_variable(const char *name, const char *setting)
{
    char *variable = xasprintf("CARGO_REGISTRIES_%s_%s", name, setting);
    for (char *at = variable; *at; at++)
        *at = *at == '-' ? '_' : (char)toupper((unsigned char)*at);
    return variable;
}

static const char *entry_setting(const struct cargo *cargo, const char *table, const char *name,
                                 const char *setting)
{
    AUTO_FREE char *variable = registry_variable(name, setting);
    if (streq(table, "registries") && text_env(variable))
        return text_env(variable);
    return json_get_string(json_get(json_get(cargo->settings, table), name), setting);
}

/* A JSON string is a TOML string too. */
static void add_setting(struct buf *config, const char *table, const char *name,
                        const char *setting, const char *value)
{
    AUTO_JSON *quoted_name = cJSON_CreateString(name);
    AUTO_JSON *quoted_value = cJSON_CreateString(value);
    buf_printf(config, "%s.", table);
    json_print(config, quoted_name);
    buf_printf(config, ".%s = ", setting);
    json_print(config, quoted_value);
    buf_add_char(config, '\n');
}

static char *allow_index(struct cargo *cargo, const char *index, const char *token, bool *relayed)
{
    const char *sparse = text_after(index, SPARSE);
    struct mirror mirror = {sparse ? sparse : index, sparse ? token : NULL, .rewrite = true,
                            .kind = sparse ? "cargo" : NULL};
    AUTO_FREE char *inside = mirror_add(cargo->builder, &mirror, relayed);
    return xasprintf("%s%s", sparse ? SPARSE : "", inside);
}

static bool is_replacement(const struct cargo *cargo, const char *name)
{
    const cJSON *source = NULL;
    cJSON_ArrayForEach(source, json_get(cargo->settings, "source")) {
        const char *other = json_get_string(source, "replace-with");
        if (other && streq(other, name))
            return true;
    }
    return false;
}

/* The relay only ever replaces a source, so Cargo.lock keeps the real URL. */
static void allow_registry(struct cargo *cargo, const char *name)
{
    const char *index = entry_setting(cargo, "registries", name, "index");
    if (!index)
        return;
    bool relayed = false;
    AUTO_FREE char *inside =
        allow_index(cargo, index, entry_setting(cargo, "registries", name, "token"), &relayed);
    bool renamed = relayed && !is_replacement(cargo, name) && !strchr(index, '@');
    AUTO_FREE char *alias = xasprintf("%s%s", renamed ? "cordon-relay-" : "", name);
    if (renamed) {
        AUTO_FREE char *original = xasprintf("cordon-original-%s", name);
        add_setting(&cargo->config, "registries", name, "index", index);
        add_setting(&cargo->config, "source", original, "registry", index);
        add_setting(&cargo->config, "source", original, "replace-with", alias);
    }
    add_setting(&cargo->config, "registries", alias, "index", inside);
    if (!relayed)
        return;
    AUTO_FREE char *index_variable = registry_variable(alias, "index");
    AUTO_FREE char *token_variable = registry_variable(alias, "token");
    AUTO_FREE char *provider_variable = registry_variable(alias, "credential-provider");
    network_builder_env(cargo->builder, index_variable, inside);
    network_builder_env(cargo->builder, token_variable, SECRET_PLACEHOLDER);
    network_builder_env(cargo->builder, provider_variable, "cargo:token");
}

static void allow_replacements(struct cargo *cargo)
{
    const char *name = "crates-io";
    for (int i = 0; name && i < REPLACEMENTS_MAX; i++) {
        const char *index = entry_setting(cargo, "source", name, "registry");
        const char *next = entry_setting(cargo, "source", name, "replace-with");
        AUTO_FREE char *inside = index && !next ? allow_index(cargo, index, NULL, NULL) : NULL;
        if (inside)
            add_setting(&cargo->config, "source", name, "registry", inside);
        if (next && !index)
            add_setting(&cargo->config, "source", name, "replace-with", next);
        name = next && !streq(next, "crates-io") ? next : NULL;
    }
}

int mirror_allow_cargo(struct network_builder *builder, struct error *err)
{
    struct cargo cargo = {builder};
    if (ask_settings(&cargo, err) < 0)
        return -1;
    AUTO_JSON *settings = cargo.settings;
    if (!entry_setting(&cargo, "source", "crates-io", "replace-with") &&
        allow_default(&cargo, err) < 0)
        return -1;
    allow_replacements(&cargo);
    const cJSON *registry = NULL;
    cJSON_ArrayForEach(registry, json_get(settings, "registries"))
        if (registry->string)
            allow_registry(&cargo, registry->string);
    if (cargo.config.len)
        network_builder_file(builder, CONFIG, cargo.config.data, 0444);
    buf_free(&cargo.config);

    const cJSON *http = json_get(settings, "http");
    if (!text_env("CARGO_HTTP_CAINFO"))
        network_trust_file(builder, "CARGO_HTTP_CAINFO", json_get_string(http, "cainfo"));
    AUTO_FREE char *proxy = xasprintf("http://127.0.0.1:%d", NETWORK_PROXY_PORT);
    network_builder_env(builder, "CARGO_HTTP_PROXY", json_get(http, "proxy") ? proxy : NULL);
    return 0;
}
