#include "cli/policy_report.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "host/plan/make.h"

#include <fnmatch.h>

static const char WITHHELD[] = "(not shown)";

static const char *const MOUNT_KINDS[] = {
    [JAIL_MOUNT_READ_ONLY] = "read-only",
    [JAIL_MOUNT_WRITABLE] = "writable",
    [JAIL_MOUNT_VOLUME] = "copy-on-write",
    [JAIL_MOUNT_TMPFS] = "temporary",
    [JAIL_MOUNT_MASK] = "hidden",
    [JAIL_MOUNT_FILE] = "generated",
    [JAIL_MOUNT_LINK] = "link",
    [JAIL_MOUNT_DEVICE] = "device",
    [JAIL_MOUNT_PROC] = "proc",
    [JAIL_MOUNT_DEV] = "devices",
};

static const char *const GENERATED_KINDS[] = {
    [JAIL_GENERATED_HIDE] = "hidden",
    [JAIL_GENERATED_FILE] = "generated",
    [JAIL_GENERATED_FOLDER] = "generated",
    [JAIL_GENERATED_LINK] = "link",
};

/* One path of the jail, whether a mount or a generated entry puts it there. */
struct entry {
    char *path;
    const char *kind;
    const char *source; /* a link's target, or where a bind comes from if that is elsewhere */
    uint64_t size;
    const char *reason;
};

struct entries {
    struct entry *items;
    size_t count;
};

#define AUTO_ENTRIES CLEANUP(free_entries) struct entries

static void free_entries(struct entries *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        free(entries->items[i].path);
    free(entries->items);
}

static int compare_entries(const void *a, const void *b)
{
    return path_compare(((const struct entry *)a)->path, ((const struct entry *)b)->path);
}

static void add_generated(struct entries *entries, const char *target,
                          const struct jail_volume *volume)
{
    for (size_t i = 0; i < volume->generated_count; i++) {
        const struct jail_generated *generated = &volume->generated[i];
        if (generated->kind == JAIL_GENERATED_OWN || jail_plan_is_in_advance(generated))
            continue;
        *PUSH(entries->items, entries->count) = (struct entry){
            path_join(target, generated->path), GENERATED_KINDS[generated->kind],
            generated->kind == JAIL_GENERATED_LINK ? buf_str(&generated->content) : NULL,
            .reason = generated->reason};
    }
}

static struct entries list_entries(const struct jail_plan *plan)
{
    struct entries entries = {0};
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct jail_mount *mount = &plan->mounts[i];
        struct entry entry = {xstrdup(mount->target), MOUNT_KINDS[mount->kind], NULL, mount->size,
                              mount->reason};
        if (mount->source && !streq(mount->source, mount->target))
            entry.source = mount->source;
        if (mount->kind == JAIL_MOUNT_FILE && !mount->content.len)
            entry.kind = "hidden";
        if (mount->kind == JAIL_MOUNT_VOLUME && !plan->volumes[mount->volume].source)
            entry.kind = mount->target[1] ? "private" : "image";
        *PUSH(entries.items, entries.count) = entry;
        if (mount->kind == JAIL_MOUNT_VOLUME)
            add_generated(&entries, mount->target, &plan->volumes[mount->volume]);
    }
    if (entries.count)
        qsort(entries.items, entries.count, sizeof(*entries.items), compare_entries);
    return entries;
}

/* The names in the workspace that are hidden although the host does not have them yet. */
static void list_reserved(const struct jail_plan *plan, struct strv *names)
{
    const struct jail_volume *workspace = &plan->volumes[0];
    for (size_t i = 0; i < workspace->generated_count; i++)
        if (jail_plan_is_in_advance(&workspace->generated[i]))
            strv_add(names, workspace->generated[i].path);
}

/* NAME=VALUE, or any rule of `env`, as it may be printed. The caller frees it. */
static char *printable_variable(const struct policy *policy, const char *variable)
{
    size_t len = strcspn(variable, "=");
    AUTO_FREE char *name = xstrndup(variable, len);
    if (variable[len] && policy_list_matches(&policy->host.secret_names, name, FNM_CASEFOLD))
        return xasprintf("%s=%s", name, WITHHELD);
    return xstrdup(variable);
}

static void list_variables(const struct policy *policy, const struct strv *all, struct strv *out)
{
    for (size_t i = 0; i < all->len; i++)
        strv_add_owned(out, printable_variable(policy, all->items[i]));
}

static cJSON *plan_json(const struct policy *policy, const struct jail_plan *plan)
{
    cJSON *root = cJSON_CreateObject();
    json_add_path(root, "workspace", plan->volumes[0].source);
    json_add_path(root, "cwd", plan->cwd);
    json_add_path(root, "home", plan->home);
    cJSON *paths = json_add(root, "paths", cJSON_CreateArray());
    AUTO_ENTRIES entries = list_entries(plan);
    for (size_t i = 0; i < entries.count; i++) {
        const struct entry *entry = &entries.items[i];
        cJSON *item = json_add(paths, NULL, cJSON_CreateObject());
        json_add_path(item, "path", entry->path);
        json_add_string(item, "kind", entry->kind);
        if (entry->source)
            json_add_path(item, "source", entry->source);
        if (entry->reason)
            json_add_string(item, "reason", entry->reason);
        if (entry->size)
            json_add_int(item, "size", (int64_t)entry->size);
    }
    AUTO_STRV names = {0};
    list_reserved(plan, &names);
    cJSON *reserved = json_add(root, "reserved", cJSON_CreateArray());
    for (size_t i = 0; i < names.len; i++)
        json_add_path(reserved, NULL, names.items[i]);
    cJSON *env = json_add(root, "env", cJSON_CreateArray());
    AUTO_STRV variables = {0};
    list_variables(policy, &plan->env, &variables);
    strv_sort(&variables);
    for (size_t i = 0; i < variables.len; i++)
        json_add_path(env, NULL, variables.items[i]);
    return root;
}

cJSON *cli_policy_json(const struct policy *policy, const struct jail_plan *plan)
{
    cJSON *root = cJSON_CreateObject();
    json_add_path(root, "name", policy->name);
    cJSON *files = json_add(root, "files", cJSON_CreateArray());
    for (size_t i = 0; i < policy->files.len; i++)
        json_add_path(files, NULL, policy->files.items[i]);
    AUTO_STRV rules = {0};
    list_variables(policy, &policy->env, &rules);
    AUTO_STRV image_rules = {0};
    list_variables(policy, &policy->image_env, &image_rules);
    struct policy printable = *policy;
    printable.image_env = image_rules;
    printable.env = rules;
    json_add(root, "policy", policy_to_json(&printable));
    json_add(root, "plan", plan_json(policy, plan));
    return root;
}

static void add_row(struct buf *out, const char *label, const char *text)
{
    AUTO_FREE char *safe = text_printable_name(text);
    if (label)
        buf_printf(out, "  %-15s%s\n", label, safe);
    else
        buf_printf(out, "  %s\n", safe);
}

static void add_rows(struct buf *out, const char *label, const struct strv *list)
{
    for (size_t i = 0; i < list->len; i++)
        add_row(out, label, list->items[i]);
}

static void add_paths(struct buf *out, const struct jail_plan *plan)
{
    AUTO_ENTRIES entries = list_entries(plan);
    for (size_t i = 0; i < entries.count; i++) {
        const struct entry *entry = &entries.items[i];
        AUTO_BUF text = {0};
        AUTO_FREE char *size = entry->size ? units_format_size(entry->size) : NULL;
        buf_add_str(&text, entry->path);
        if (entry->source)
            buf_printf(&text, streq(entry->kind, "link") ? " -> %s" : " (from %s)", entry->source);
        if (size)
            buf_printf(&text, " (up to %s)", size);
        if (entry->reason)
            buf_printf(&text, " (%s)", entry->reason);
        add_row(out, entry->kind, text.data);
    }
}

/* The members of an object as rows, under `label` or else under their own names. */
static void add_members(struct buf *out, const char *label, const cJSON *object)
{
    for (const cJSON *member = object ? object->child : NULL; member; member = member->next) {
        AUTO_BUF text = {0};
        if (label)
            buf_printf(&text, "%s: ", member->string);
        if (cJSON_IsString(member))
            buf_add_str(&text, member->valuestring);
        else
            json_print(&text, member);
        add_row(out, label ? label : member->string, buf_str(&text));
    }
}

static void add_wrapped(struct buf *out, const char *title, const struct strv *words)
{
    enum { WIDTH = 80 };
    buf_printf(out, "\n%s\n ", title);
    for (size_t i = 0, column = 1; i < words->len; i++) {
        AUTO_FREE char *word = text_printable_name(words->items[i]);
        if (column > 1 && column + strlen(word) >= WIDTH) {
            buf_add_str(out, "\n ");
            column = 1;
        }
        buf_printf(out, " %s", word);
        column += 1 + strlen(word);
    }
    buf_add_str(out, words->len ? "\n" : " none\n");
}

void cli_policy_text(const struct policy *policy, const struct jail_plan *plan, struct buf *out)
{
    buf_add_str(out, "policy\n");
    add_row(out, "name", policy->name);
    if (policy->description)
        add_row(out, "description", policy->description);
    add_rows(out, "file", &policy->files);
    add_row(out, "seccomp", policy->seccomp);

    buf_add_str(out, "\npaths\n");
    add_paths(out, plan);
    AUTO_STRV reserved = {0};
    list_reserved(plan, &reserved);
    add_wrapped(out, "hidden as soon as the host saves them", &reserved);

    buf_add_str(out, "\nenvironment\n");
    AUTO_STRV variables = {0};
    list_variables(policy, &plan->env, &variables);
    strv_sort(&variables);
    add_rows(out, NULL, &variables);

    buf_add_str(out, "\nnetwork\n");
    size_t before = out->len;
    add_rows(out, "allow", &policy->allow);
    add_rows(out, "forward", &policy->forward);
    add_rows(out, "publish", &policy->publish);
    add_members(out, "relay", policy->relay);
    if (out->len == before)
        add_row(out, NULL, "only the jail's own loopback");

    AUTO_JSON *all = policy_to_json(policy);
    const char *sections[] = {"limits", "guest", "agent"};
    for (size_t i = 0; i < ARRAY_LEN(sections); i++) {
        const cJSON *section = json_get(all, sections[i]);
        if (section)
            buf_printf(out, "\n%s\n", sections[i]);
        add_members(out, NULL, section);
    }
    add_wrapped(out, "held back by apply", &policy->held);
    add_wrapped(out, "pointed out by apply", &policy->noted);
}
