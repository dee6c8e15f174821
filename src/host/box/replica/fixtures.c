#include "host/box/replica/fixtures.h"

#include "common/base/path.h"
#include "common/base/text.h"

static struct fixture_part *part_at(struct table *fixtures, const char *path, bool above)
{
    const char *name = path_name(path);
    struct table_slot *slot = table_slot(fixtures, path, name == path ? 0 : name - path - 1);
    if (!slot->value)
        slot->value = xcalloc(1, sizeof(struct fixture_folder));
    struct fixture_folder *folder = slot->value;
    size_t at = folder->count;
    while (at && strcmp(folder->items[at - 1].name, name) > 0)
        at--;
    if (at && streq(folder->items[at - 1].name, name)) {
        at--;
    } else {
        (void)PUSH(folder->items, folder->count);
        memmove(&folder->items[at + 1], &folder->items[at],
                (folder->count - 1 - at) * sizeof(*folder->items));
        folder->items[at] = (struct fixture){xstrdup(name)};
    }
    return above ? &folder->items[at].above : &folder->items[at].beneath;
}

/* Adds the parents too, as far as they lie below the first `top` bytes of the path. */
static struct fixture_part *add(struct table *fixtures, const char *path, size_t top, bool above,
                                enum fixture_kind kind)
{
    enum fixture_kind way = kind == FIXTURE_HIDDEN ? FIXTURE_WAY : FIXTURE_FOLDER;
    AUTO_FREE char *parent = xstrdup(path);
    for (char *end; (end = strrchr(parent, '/')) && (size_t)(end - parent) > top;) {
        *end = '\0';
        struct fixture_part *part = part_at(fixtures, parent, above);
        if (part->kind < way)
            part->kind = way;
    }
    struct fixture_part *part = part_at(fixtures, path, above);
    buf_free(&part->content);
    *part = (struct fixture_part){kind};
    return part;
}

static void add_generated(struct table *fixtures, const char *volume,
                          const struct jail_generated *generated)
{
    static const enum fixture_kind kinds[] = {
        [JAIL_GENERATED_HIDE] = FIXTURE_HIDDEN,   [JAIL_GENERATED_FILE] = FIXTURE_FILE,
        [JAIL_GENERATED_FOLDER] = FIXTURE_FOLDER, [JAIL_GENERATED_LINK] = FIXTURE_LINK,
        [JAIL_GENERATED_OWN] = FIXTURE_NONE, /* every copy is the user's */
    };
    if (kinds[generated->kind] == FIXTURE_NONE)
        return;
    AUTO_FREE char *path = path_join(volume, generated->path);
    struct fixture_part *part = add(fixtures, path, strlen(volume), false, kinds[generated->kind]);
    part->mode = generated->mode;
    buf_add(&part->content, buf_str(&generated->content), generated->content.len);
}

static void add_mount(struct table *fixtures, const struct jail_plan *plan,
                      const struct jail_mount *mount)
{
    const char *path = mount->target + 1;
    if (mount->kind == JAIL_MOUNT_VOLUME) {
        const struct jail_volume *volume = &plan->volumes[mount->volume];
        add(fixtures, path, 0, true, FIXTURE_VOLUME)->volume = mount->volume;
        FOR_EACH(generated, volume->generated, volume->generated_count)
            add_generated(fixtures, path, generated);
    } else if (mount->kind == JAIL_MOUNT_TMPFS) {
        add(fixtures, path, 0, true, FIXTURE_TEMPORARY)->mode = 0700;
    } else if (mount->kind == JAIL_MOUNT_FILE) {
        struct fixture_part *part = add(fixtures, path, 0, true, FIXTURE_FILE);
        part->mode = mount->mode ? mount->mode : 0644;
        buf_add(&part->content, buf_str(&mount->content), mount->content.len);
    } else if (mount->source) {
        buf_add_str(&add(fixtures, path, 0, true, FIXTURE_LINK)->content, mount->source);
    }
}

/* A read-only folder becomes a link, unless it holds something of the jail's own. */
static bool holds_own_mount(const struct jail_plan *plan, const struct jail_mount *mount)
{
    for (const struct jail_mount *inner = mount + 1;
         inner < plan->mounts + plan->mount_count && path_below(inner->target, mount->target);
         inner++)
        if (inner->kind == JAIL_MOUNT_VOLUME || inner->kind == JAIL_MOUNT_TMPFS ||
            inner->kind == JAIL_MOUNT_FILE)
            return true;
    return false;
}

void fixtures_add_plan(struct table *fixtures, const struct jail_plan *plan)
{
    const char *linked = NULL;
    FOR_EACH(mount, plan->mounts, plan->mount_count) {
        bool is_bind = mount->kind == JAIL_MOUNT_READ_ONLY || mount->kind == JAIL_MOUNT_WRITABLE;
        if ((linked && path_below(mount->target, linked)) ||
            (mount->kind == JAIL_MOUNT_READ_ONLY && holds_own_mount(plan, mount)))
            continue;
        add_mount(fixtures, plan, mount);
        linked = is_bind || mount->kind == JAIL_MOUNT_LINK ? mount->target : NULL;
    }
}

void fixtures_add_alternates(struct table *fixtures, const char *objects, const char *host)
{
    AUTO_FREE char *packs = path_join(objects, "pack");
    AUTO_FREE char *alternates = path_join(objects, "info/alternates");
    add(fixtures, packs, strlen(objects), false, FIXTURE_FOLDER);
    struct fixture_part *part = add(fixtures, alternates, strlen(objects), true, FIXTURE_FILE);
    part->mode = 0644;
    /* Quoted as in C, since the path may hold a newline. */
    buf_add_char(&part->content, '"');
    for (const char *at = host; *at; at++)
        buf_printf(&part->content, strchr("\n\"\\", *at) ? "\\%03o" : "%c", *at);
    buf_add_str(&part->content, "\"\n");
}

void fixtures_free(struct table *fixtures)
{
    FOR_EACH(slot, fixtures->slots, fixtures->cap) {
        struct fixture_folder *folder = slot->value;
        if (!slot->key)
            continue;
        FOR_EACH(fixture, folder->items, folder->count) {
            free(fixture->name);
            buf_free(&fixture->above.content);
            buf_free(&fixture->beneath.content);
        }
        free(folder->items);
        free(folder);
    }
    table_free(fixtures);
}
