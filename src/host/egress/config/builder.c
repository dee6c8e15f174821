#include "host/egress/config/builder.h"

#include "common/base/text.h"
#include "host/egress/config/sources.h"

cJSON *network_builder_list(struct network_builder *builder, const char *name)
{
    cJSON *list = cJSON_GetObjectItemCaseSensitive(builder->config, name);
    return list ? list : json_add(builder->config, name, cJSON_CreateArray());
}

char *network_builder_relay(struct network_builder *builder, const struct url *url, cJSON *order)
{
    cJSON *relays = network_builder_list(builder, "relays");
    int port = NETWORK_PROXY_PORT + 1 + cJSON_GetArraySize(relays);
    AUTO_FREE char *origin = url_origin(url);
    /* A mirror keeps its files beside its index rather than below it. */
    bool whole_server = json_get_string(order, "mirror");
    AUTO_FREE char *served = xasprintf("%s%s", origin, whole_server ? "" : url->path);
    json_add_int(order, "port", port);
    json_add_string(order, "url", served);
    json_add_string(order, "placeholder", SECRET_PLACEHOLDER);
    json_add(relays, NULL, order);
    if (json_get_string(order, "secret"))
        strv_add(&builder->secrets, json_get_string(order, "secret"));
    return xasprintf("http://127.0.0.1:%d%s", port, url->path);
}

void network_builder_file(struct network_builder *builder, const char *target, const char *text,
                          mode_t mode)
{
    AUTO_BUF content = {0};
    buf_add_str(&content, text);
    jail_plan_put_file(builder->plan, target, &content, mode);
}

bool network_builder_shows(const struct network_builder *builder, const char *path)
{
    const struct jail_mount *mount = jail_plan_mount_at(builder->plan, path);
    return mount && mount->kind == JAIL_MOUNT_READ_ONLY;
}

void network_builder_env(struct network_builder *builder, const char *name, const char *value)
{
    const struct strv *given = &builder->policy->env;
    for (size_t i = 0; i < given->len; i++) {
        const char *rest = text_after(given->items[i], name);
        if (rest && *rest == '=')
            return;
    }
    if (value)
        jail_plan_set_env(builder->plan, name, value);
}

char *network_builder_fill_workspace(const struct network_builder *builder, const char *text)
{
    AUTO_JSON *list = cJSON_CreateArray();
    AUTO_BUF quoted = {0};
    json_add_string(list, NULL, builder->workspace);
    json_print(&quoted, list->child);
    buf_truncate(&quoted, quoted.len - 1);
    return source_fill(text, "{workspace}", quoted.data + 1);
}
