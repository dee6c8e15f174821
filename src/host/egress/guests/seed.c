#include "host/egress/guests/seed.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/text.h"
#include "host/egress/config/sources.h"
#include "host/secrets/scrub.h"
#include "host/secrets/settings.h"

#include <fcntl.h>

enum {
    DEPTH_MAX = 8,
    FILES_MAX = 5000,     /* in one seed */
    BYTES_MAX = 32 << 20, /* in all */
    FILE_MAX = 16 << 20,
    KNOWN_SECRET_MIN = 8,
};

struct copy {
    struct network_builder *builder;
    const struct secret_rules *rules;
    const cJSON *seed;
    size_t files;
    size_t bytes;
};

static bool is_settings(const char *name)
{
    const char *dot = strrchr(name, '.');
    return text_is_among(dot, (const char *[]){".json", ".jsonc", ".yml", ".yaml", ".toml", NULL});
}

static bool is_listed(const cJSON *list, const char *name)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, list)
        if (name && streq(item->valuestring, name))
            return true;
    return false;
}

/* Carries out the seed's "only" and "add". */
static int edit_json(const struct copy *copy, struct buf *content, struct error *err)
{
    const cJSON *only = json_get(copy->seed, "only"), *add = json_get(copy->seed, "add");
    AUTO_JSON *json = NULL;
    if (!cJSON_IsArray(only) && !cJSON_IsObject(add))
        return 0;
    if (settings_parse_json(content->len ? content->data : "{}", &json, err) < 0)
        return -1;
    for (cJSON *item = json->child, *next; item && cJSON_IsArray(only); item = next) {
        next = item->next;
        if (!is_listed(only, item->string))
            cJSON_Delete(cJSON_DetachItemViaPointer(json, item));
    }
    if (cJSON_IsObject(json) && cJSON_IsObject(add))
        settings_merge(json, add);
    settings_print_json(json, content);
    char *filled = network_builder_fill_workspace(copy->builder, content->data);
    buf_truncate(content, 0);
    buf_add_str(content, filled);
    free(filled);
    return 0;
}

static int clean(const struct copy *copy, const char *name, struct buf *content, struct error *err)
{
    json_decode_file(content);
    if (strlen(buf_str(content)) < content->len)
        return 0;
    const struct strv *known = &copy->builder->secrets;
    for (size_t i = 0; i < known->len; i++) {
        if (strlen(known->items[i]) < KNOWN_SECRET_MIN ||
            !strstr(buf_str(content), known->items[i]))
            continue;
        AUTO_FREE char *text = source_fill(content->data, known->items[i], SECRET_PLACEHOLDER);
        buf_truncate(content, 0);
        buf_add_str(content, text);
    }
    if (is_settings(name) && content->len &&
        scrub_settings(copy->rules, name, json_get(copy->seed, "omit"), content, err) < 0)
        return -1;
    if (!is_settings(name))
        scrub_text(copy->rules, secret_syntax_of(copy->rules, path_name(name), content), content);
    return edit_json(copy, content, err);
}

/* A copy must not cover what the jail sees of the host, such as a workspace among the settings. */
static bool is_hosts(const struct jail_plan *plan, const char *path)
{
    const struct jail_mount *mount = jail_plan_mount_at(plan, path);
    return mount && mount->source && mount->kind != JAIL_MOUNT_WRITABLE;
}

static void copy_file(struct copy *copy, const char *from, const char *to, mode_t mode, int depth)
{
    AUTO_BUF content = {0};
    AUTO_ERROR err = {0};
    bool read = !from || fs_read_file(AT_FDCWD, from, FILE_MAX, &content, &err) == 0;
    if (read && depth && secret_file_is_named(copy->rules, from, &content))
        return;
    if (!read || clean(copy, to, &content, &err) < 0)
        remark("%s is not copied for the guest: %s", from, err.message);
    else if ((copy->bytes += content.len) <= BYTES_MAX)
        jail_plan_put_file(copy->builder->plan, to, &content, 0600 | (mode & 0100));
}

/* Links are followed: they are the user's own, and dotfile managers make many. */
static void copy_tree(struct copy *copy, const char *from, const char *to, int depth)
{
    struct stat st;
    if (stat(from, &st) < 0 || ++copy->files > FILES_MAX || copy->bytes > BYTES_MAX ||
        (!S_ISDIR(st.st_mode) && is_hosts(copy->builder->plan, to)) ||
        path_below(to, copy->builder->workspace))
        return;
    if (S_ISREG(st.st_mode))
        copy_file(copy, from, to, st.st_mode, depth);
    AUTO_STRV names = {0};
    if (S_ISDIR(st.st_mode) && depth < DEPTH_MAX)
        fs_list(AT_FDCWD, from, &names, NULL);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *inner_from = path_join(from, names.items[i]);
        AUTO_FREE char *inner_to = path_join(to, names.items[i]);
        if (!streq(names.items[i], ".git") &&
            !secret_is_listed(copy->rules->folders, "packages", names.items[i]))
            copy_tree(copy, inner_from, inner_to, depth + 1);
    }
}

void guest_add_seeds(struct network_builder *builder, const struct secret_rules *rules)
{
    struct copy copy = {builder, rules};
    cJSON_ArrayForEach(copy.seed, json_get(builder->policy->guest, "seed")) {
        const char *pattern = json_get_string(copy.seed, "from");
        AUTO_FREE char *from = pattern ? source_path(NULL, pattern) : NULL;
        AUTO_FREE char *to = source_path(builder->plan, json_get_string(copy.seed, "to"));
        copy.files = 0;
        if (to && from)
            copy_tree(&copy, from, to, 0);
        if (to && !copy.files && cJSON_IsObject(json_get(copy.seed, "add")) &&
            !is_hosts(builder->plan, to))
            copy_file(&copy, NULL, to, 0, 0);
        if (copy.files > FILES_MAX || (copy.files && copy.bytes > BYTES_MAX))
            remark("%s is not copied whole for the guest: the limits are %d files, and %dM in all",
                   from, FILES_MAX, BYTES_MAX >> 20);
    }
}
