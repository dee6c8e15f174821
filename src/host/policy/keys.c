#include "host/policy/keys.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/policy/image_key.h"
#include "host/policy/network_keys.h"

#include <fnmatch.h>

static int check_variable(const char *text, struct error *err)
{
    size_t len = strcspn(text, "=");
    if (!len || strcspn(text, text[len] ? " \t\n*?[" : " \t\n") < len)
        return error_usage(err, "'%s' is not NAME, a glob of names, or NAME=VALUE", text);
    return 0;
}

static int check_relative(const char *text, struct error *err)
{
    if (*text == '/' || text_after(text, "~/") || text_after(text, "./") || strstr(text, "../"))
        return error_usage(err, "'%s' must start with a name in the workspace", text);
    return 0;
}

static int check_git_setting(const char *text, struct error *err)
{
    size_t len = strcspn(text, "=");
    if (!text[len] || *text == '.' || strcspn(text, ".") + 1 >= len || strcspn(text, "\n") < len)
        return error_usage(err, "'%s' is not SECTION.NAME=VALUE", text);
    return 0;
}

static int check_tier(const char *text, struct error *err)
{
    if (!text_is_among(text, (const char *[]){"namespaces", "landlock", "auto", NULL}))
        return error_usage(err, "'%s' is not namespaces, landlock or auto", text);
    return 0;
}

static int check_mode(const char *text, struct error *err)
{
    if (!text_is_among(text, (const char *[]){"auto", "tools", "guided", NULL}))
        return error_usage(err, "'%s' is not auto, tools or guided", text);
    return 0;
}

static int check_duration(const char *text, struct error *err)
{
    int64_t ms = 0;
    return units_parse_duration(text, &ms, err);
}

#define AT(field) offsetof(struct policy, field)

static const char AGENT[] = "agent";

static const struct policy_key keys[] = {
    {"", "description", &policy_kind_text, AT(description)},
    {"", "ro", &policy_kind_paths, AT(ro)},
    {"", "cow", &policy_kind_paths, AT(cow)},
    {"", "device", &policy_kind_paths, AT(device), .is_personal = true},
    {"", "gpu", &policy_kind_switch, AT(gpu), .is_personal = true},
    {"", "hide", &policy_kind_globs, AT(hide)},
    {"", "hide_untracked", &policy_kind_rules, AT(hide_untracked), .check = check_relative},
    {"", "show", &policy_kind_globs, AT(show)},
    {"", "env", &policy_kind_rules, AT(env), .check = check_variable},
    {"", "image_env", &policy_kind_rules, AT(image_env), .check = check_variable,
     .is_personal = true},
    {"", "image", &policy_kind_image, AT(image)},
    {"", "as_root", &policy_kind_switch, AT(as_root)},
    {"", "workspace_at", &policy_kind_text, AT(workspace_at)},

    {"", "allow", &policy_kind_words, AT(allow), .check = policy_check_rule},
    {"", "forward", &policy_kind_words, AT(forward), .check = policy_check_ports},
    {"", "publish", &policy_kind_words, AT(publish), .check = policy_check_ports},
    {"", "relay", &policy_kind_object, AT(relay), .check_object = policy_check_relays,
     .is_personal = true},
    {"", "guest", &policy_kind_object, AT(guest), .check_object = policy_check_guest,
     .is_personal = true},

    {"", "tier", &policy_kind_text, AT(tier), "CORDON_TIER", check_tier, .is_personal = true},
    {"", "seccomp", &policy_kind_file, AT(seccomp), "CORDON_SECCOMP"},
    {"", "held", &policy_kind_words, AT(held)},
    {"", "noted", &policy_kind_words, AT(noted)},

    {"limits", "memory", &policy_kind_size, AT(limits.memory), "CORDON_MEMORY"},
    {"limits", "cpus", &policy_kind_cpus, AT(limits.cpus), "CORDON_CPUS"},
    {"limits", "pids", &policy_kind_count, AT(limits.pids), "CORDON_PIDS"},
    {"limits", "disk", &policy_kind_size, AT(limits.disk), "CORDON_DISK"},
    {"limits", "tmp", &policy_kind_size, AT(limits.tmp), "CORDON_TMP"},
    {"limits", "image_size", &policy_kind_size, AT(limits.image_size), "CORDON_IMAGE_SIZE"},
    {"limits", "timeout", &policy_kind_duration, AT(limits.timeout_ms), "CORDON_TIMEOUT"},
    {"limits", "best_effort", &policy_kind_switch, AT(limits.best_effort), "CORDON_BEST_EFFORT"},
    {"limits", "cgroup", &policy_kind_text, AT(limits.cgroup), "CORDON_CGROUP",
     .is_personal = true},

    {"host", "system", &policy_kind_paths, AT(host.system)},
    {"host", "public_only", &policy_kind_paths, AT(host.public_only)},
    {"host", "toolchains", &policy_kind_paths, AT(host.toolchains)},
    {"host", "path_roots", &policy_kind_paths, AT(host.path_roots)},
    {"host", "install_marks", &policy_kind_words, AT(host.install_marks)},
    {"host", "never_whole", &policy_kind_paths, AT(host.never_whole)},
    {"host", "scratch", &policy_kind_paths, AT(host.scratch)},
    {"host", "dotfiles", &policy_kind_paths, AT(host.dotfiles)},
    {"host", "credentials", &policy_kind_globs, AT(host.credentials)},
    {"host", "scrub", &policy_kind_globs, AT(host.scrub)},
    {"host", "secret_names", &policy_kind_rules, AT(host.secret_names)},

    {"git", "keep", &policy_kind_rules, AT(git.keep)},
    {"git", "drop", &policy_kind_rules, AT(git.drop)},
    {"git", "set", &policy_kind_words, AT(git.set), .check = check_git_setting},
    {"git", "repositories", &policy_kind_globs, AT(git.repositories)},

    {AGENT, "provider", &policy_kind_text_member, AT(agent)},
    {AGENT, "model", &policy_kind_text_member, AT(agent)},
    {AGENT, "base_url", &policy_kind_text_member, AT(agent), .is_personal = true},
    {AGENT, "headers", &policy_kind_headers_member, AT(agent), .is_personal = true},
    {AGENT, "embed_url", &policy_kind_text_member, AT(agent), .is_personal = true},
    {AGENT, "embed_model", &policy_kind_text_member, AT(agent)},
    {AGENT, "embed_time", &policy_kind_text_member, AT(agent), .check = check_duration},
    {AGENT, "diagnostics", &policy_kind_switch_member, AT(agent)},
    {AGENT, "mcp_servers", &policy_kind_servers_member, AT(agent)},
    {AGENT, "verify", &policy_kind_commands_member, AT(agent)},
    {AGENT, "setup", &policy_kind_commands_member, AT(agent)},
    {AGENT, "setup_allow", &policy_kind_commands_member, AT(agent), .check = policy_check_rule},
    {AGENT, "service", &policy_kind_commands_member, AT(agent)},
    {AGENT, "ready", &policy_kind_commands_member, AT(agent)},
    {AGENT, "protect", &policy_kind_commands_member, AT(agent)},
    {AGENT, "context_tokens", &policy_kind_count_member, AT(agent)},
    {AGENT, "reply_tokens", &policy_kind_count_member, AT(agent)},
    {AGENT, "effort", &policy_kind_text_member, AT(agent)},
    {AGENT, "temperature", &policy_kind_number_member, AT(agent)},
    {AGENT, "idle_timeout", &policy_kind_text_member, AT(agent), .check = check_duration},
    {AGENT, "tries", &policy_kind_count_member, AT(agent)},
    {AGENT, "check_timeout", &policy_kind_text_member, AT(agent), .check = check_duration},
    {AGENT, "mode", &policy_kind_text_member, AT(agent), .check = check_mode},
    {AGENT, "max_steps", &policy_kind_count_member, AT(agent)},
    {AGENT, "max_tokens", &policy_kind_count_member, AT(agent)},
    {AGENT, "max_cost", &policy_kind_amount_member, AT(agent)},
    {AGENT, "attempts", &policy_kind_count_member, AT(agent)},
    {AGENT, "allow_test_edits", &policy_kind_switch_member, AT(agent)},
    {AGENT, "allow_unproven", &policy_kind_switch_member, AT(agent)},
    {AGENT, "allow_old_failures", &policy_kind_switch_member, AT(agent)},
};

/* A NULL section stands for any. */
static const struct policy_key *find_key(const char *section, const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (streq(keys[i].name, name) && (!section || streq(keys[i].section, section)))
            return &keys[i];
    return NULL;
}

static bool is_section(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (*name && streq(keys[i].section, name))
            return true;
    return false;
}

static int unknown_key(const char *section, const char *name, const char *const *foreign,
                       struct error *err)
{
    error_usage(err, "unknown key \"%s%s%s\"", section, *section ? "." : "", name);
    AUTO_STRV names = {0};
    strv_add_all(&names, foreign);
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        if (streq(keys[i].section, section))
            strv_add(&names, keys[i].name);
        else if (!*section)
            strv_add_unique(&names, keys[i].section);
    }
    const struct policy_key *elsewhere = find_key(NULL, name);
    if (elsewhere && *elsewhere->section)
        return error_hint(err, "\"%s\" belongs inside \"%s\"", name, elsewhere->section);
    if (elsewhere)
        return error_hint(err, "\"%s\" belongs outside \"%s\"", name, section);
    const char *nearest = text_nearest(name, (const char *const *)names.items);
    if (nearest)
        return error_hint(err, "did you mean \"%s\"?", nearest);
    AUTO_FREE char *all = strv_join(&names, ", ");
    return error_hint(err, "the keys here are: %s", all);
}

static char *with_replaced(const char *text, char from, char to)
{
    char *copy = xstrdup(text);
    for (char *at = copy; (at = strchr(at, from)); at++)
        *at = to;
    return copy;
}

static int merge_value(struct policy *policy, const struct policy_source *source,
                       const struct policy_key *key, const cJSON *value, struct error *err)
{
    if (key->kind->merge(key, source, value, (char *)policy + key->offset, err) == 0)
        return 0;
    if (source->origin == POLICY_FROM_ENVIRONMENT)
        return error_wrap(err, "%s", key->variable);
    if (source->origin != POLICY_FROM_FLAGS)
        return error_wrap(err, "%s%s%s", key->section, *key->section ? "." : "", key->name);
    AUTO_FREE char *option = with_replaced(key->name, '_', '-');
    return error_wrap(err, "--%s", option);
}

/* "host" and "git" decide what is shown of the user's machine. */
static int check_origin(const struct policy_source *source, const struct policy_key *key,
                        struct error *err)
{
    bool personal = key->is_personal || streq(key->section, "host") || streq(key->section, "git");
    if (!personal || (streq(key->section, AGENT) ? source->origin == POLICY_FROM_CONFIG
                                                 : source->origin != POLICY_FROM_PROJECT))
        return 0;
    error_usage(err, "%s%s%s could give your keys away, so this file cannot set it", key->section,
                *key->section ? "." : "", key->name);
    return error_hint(err, "it belongs in config.json");
}

static int merge_section(struct policy *policy, const struct policy_source *source,
                         const char *section, const cJSON *object, const char *const *foreign,
                         struct error *err)
{
    for (const cJSON *member = object->child; member; member = member->next) {
        const char *name = member->string;
        const struct policy_key *key = find_key(section, name);
        int result = 0;
        if (key) {
            result =
                check_origin(source, key, err) ?: merge_value(policy, source, key, member, err);
        } else if (!*section && is_section(name)) {
            result = cJSON_IsObject(member) ? 0 : error_usage(err, "%s: expected an object", name);
            if (result == 0 &&
                merge_section(policy, source, name, member, (const char *[]){NULL}, err) < 0)
                return -1;
        } else if (!text_is_among(name, foreign)) {
            result = unknown_key(section, name, foreign, err);
        }
        if (result < 0) {
            policy_source_blame(source, member, err);
            return -1;
        }
    }
    return 0;
}

static bool globs_overlap(const char *a, const char *b)
{
    return path_matches(a, b, false) || path_matches(b, a, false);
}

/* `show` beats `hide`, but not from a weaker source. */
static void cancel_shown(struct policy *policy, const cJSON *hide)
{
    for (const cJSON *item = cJSON_IsArray(hide) ? hide->child : NULL; item; item = item->next)
        if (!cJSON_IsArray(item))
            cancel_shown(policy, item);
    for (size_t i = policy->show.len; cJSON_IsString(hide) && i-- > 0;)
        if (globs_overlap(policy->show.items[i], hide->valuestring))
            strv_remove(&policy->show, i);
}

int policy_merge(struct policy *policy, const struct policy_source *source, const cJSON *object,
                 const char *const *foreign, struct error *err)
{
    cancel_shown(policy, json_get(object, "hide"));
    if (merge_section(policy, source, "", object, foreign, err) < 0)
        return -1;
    /* The variables that are shipped with the host's system describe that system. */
    const cJSON *env = json_get(object, "env");
    if (!env || json_get(object, "image_env") ||
        (source->origin == POLICY_FROM_SHIPPED && json_get(json_get(object, "host"), "system")))
        return 0;
    return merge_value(policy, source, find_key("", "image_env"), env, err);
}

int policy_merge_environment(struct policy *policy, const char *cwd, struct error *err)
{
    AUTO_POLICY_SOURCE source = {POLICY_FROM_ENVIRONMENT, xstrdup(cwd)};
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        const char *text = keys[i].variable ? text_env(keys[i].variable) : NULL;
        AUTO_JSON *value = text ? cJSON_CreateString(text) : NULL;
        if (value && merge_value(policy, &source, &keys[i], value, err) < 0)
            return -1;
    }
    return 0;
}

static cJSON *section_of(cJSON *root, const struct policy_key *key)
{
    if (!*key->section)
        return root;
    cJSON *section = cJSON_GetObjectItemCaseSensitive(root, key->section);
    return section ? section : json_add(root, key->section, cJSON_CreateObject());
}

bool policy_add_option(cJSON *flags, const char *option, const char *value)
{
    AUTO_FREE char *name = with_replaced(option, '-', '_');
    const struct policy_key *key = find_key(NULL, name);
    if (!key)
        return false;
    cJSON *section = section_of(flags, key);
    /* Not json_add_string(): a path may hold any bytes. */
    cJSON *item = key->kind == &policy_kind_switch ? cJSON_CreateTrue() : cJSON_CreateString(value);
    if (key->kind->is_list) {
        cJSON *list = cJSON_GetObjectItemCaseSensitive(section, name);
        json_add(list ? list : json_add(section, name, cJSON_CreateArray()), NULL, item);
    } else {
        cJSON_DeleteItemFromObjectCaseSensitive(section, name);
        json_add(section, name, item);
    }
    return true;
}

cJSON *policy_to_json(const struct policy *policy)
{
    cJSON *root = cJSON_CreateObject();
    json_add(root, "extends", cJSON_CreateArray());
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        cJSON *value = keys[i].kind->describe(&keys[i], (const char *)policy + keys[i].offset);
        if (value)
            json_add(section_of(root, &keys[i]), keys[i].name, value);
    }
    return root;
}

void policy_free(struct policy *policy)
{
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (keys[i].kind->clear)
            keys[i].kind->clear((char *)policy + keys[i].offset);
    free(policy->name);
    strv_free(&policy->files);
    strv_free(&policy->project_paths);
    *policy = (struct policy){0};
}

bool policy_list_matches(const struct strv *globs, const char *name, int flags)
{
    for (size_t i = globs->len; i-- > 0;) {
        bool negated = *globs->items[i] == '!';
        if (fnmatch(globs->items[i] + negated, name, flags) == 0)
            return !negated;
    }
    return false;
}
