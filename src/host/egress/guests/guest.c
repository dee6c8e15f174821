#include "host/egress/guests/guest.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/egress/guests/seed.h"
#include "host/secrets/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define WRAPPERS NETWORK_FILES "/bin"

static int fill(struct network_builder *builder, const char *folder, const char *target,
                struct error *err)
{
    if (fs_make_folders(AT_FDCWD, folder, 0700, err) < 0)
        return -1;
    /* git in the jail would otherwise offer to commit what the guest keeps there. */
    AUTO_FREE char *ignore = path_join(folder, ".gitignore");
    if (path_below(target, builder->workspace))
        return fs_replace_file(AT_FDCWD, ignore, "*\n", 2, 0600, false, err);
    const cJSON *seed = NULL;
    cJSON_ArrayForEach(seed, json_get(builder->policy->guest, "seed")) {
        AUTO_FREE char *to = settings_path(builder->plan, json_get_string(seed, "to"));
        const char *rest = to ? path_below(to, target) : NULL;
        AUTO_FREE char *path = rest ? path_join(folder, rest) : NULL;
        if (path && guest_seed_copy(builder, seed, path, err) < 0)
            return -1;
    }
    return 0;
}

/* A folder is filled aside and then renamed, so cordon never writes where a guest has been. */
static int make_kept(struct network_builder *builder, const char *folder, const char *target,
                     struct error *err)
{
    if (access(folder, F_OK) == 0)
        return 0;
    AUTO_FREE char *suffix = fs_random_name(8);
    AUTO_FREE char *aside = xasprintf("%s.new-%s", folder, suffix);
    int result = fill(builder, aside, target, err);
    if (result == 0 && rename(aside, folder) < 0 && errno != ENOTEMPTY && errno != EEXIST)
        result = error_sys(err, "cannot make %s", folder);
    fs_remove_tree(AT_FDCWD, aside, NULL);
    return result;
}

/* "${XDG_DATA_HOME:-~/.local/share}/tool" is stored as "local-share-tool", whatever that holds. */
static char *stored_name(const char *pattern)
{
    const char *fallback = strstr(pattern, ":-");
    struct buf name = {0};
    for (const char *at = fallback ? fallback + 2 : pattern; *(at += strspn(at, "~/.${}"));) {
        int len = (int)strcspn(at, "/}");
        buf_printf(&name, "%s%.*s", name.len ? "-" : "", len, at);
        at += len;
    }
    return buf_take(&name);
}

static int keep(struct network_builder *builder, const char *home, const char *pattern,
                const char *target, bool make, struct error *err)
{
    AUTO_FREE char *name = stored_name(pattern);
    if (!target || !*name || path_below(builder->workspace, target))
        return error_usage(err,
                           "a guest cannot keep %s: it must be a folder of its own, which "
                           "does not hold the workspace",
                           pattern);
    AUTO_FREE char *folder = path_join(home, name);
    if (make && make_kept(builder, folder, target, err) < 0)
        return -1;
    jail_plan_add(builder->plan, JAIL_MOUNT_WRITABLE, target, folder);
    return 0;
}

static bool is_kept(const struct jail_plan *plan, const char *path)
{
    const struct jail_mount *mount = jail_plan_mount_at(plan, path);
    return mount && mount->kind == JAIL_MOUNT_WRITABLE;
}

static int add_folders(struct network_builder *builder, const char *keep_folder, struct error *err)
{
    const cJSON *guest = builder->policy->guest, *item = NULL;
    const char *name = json_get_string(guest, "name");
    if (!name)
        return error_usage(err, "the policy's \"guest\" has no \"name\"");
    AUTO_FREE char *home = xasprintf("%s/guests/%s", keep_folder ? keep_folder : "(state)", name);
    cJSON_ArrayForEach(item, json_get(guest, "keep")) {
        AUTO_FREE char *target = settings_path(builder->plan, item->valuestring);
        if (keep(builder, home, item->valuestring, target, keep_folder, err) < 0)
            return -1;
    }
    cJSON_ArrayForEach(item, json_get(guest, "keep_in_workspace")) {
        AUTO_FREE char *target = path_join(builder->workspace, item->valuestring);
        if (keep(builder, home, item->valuestring, target, keep_folder, err) < 0)
            return -1;
    }
    cJSON_ArrayForEach(item, json_get(guest, "seed")) {
        AUTO_FREE char *to = settings_path(builder->plan, json_get_string(item, "to"));
        AUTO_FREE char *text =
            to && !is_kept(builder->plan, to) ? guest_seed_text(builder, item) : NULL;
        if (text)
            network_builder_file(builder, to, text, 0444);
    }
    return 0;
}

/* Some guests take settings only as arguments. The script drops its own folder from PATH and goes
 * on to the real program. */
static void add_wrapper(struct network_builder *builder)
{
    const cJSON *guest = builder->policy->guest, *item = NULL;
    const char *program = json_get_string(guest, "program");
    const char *path = jail_plan_get_env(builder->plan, "PATH");
    cJSON_ArrayForEach(item, json_get(guest, "arguments"))
        strv_add(&builder->arguments, item->valuestring);
    if (!program || !path || !builder->arguments.len)
        return;
    AUTO_BUF script = {0};
    buf_add_str(&script, "#!/bin/sh\nPATH=");
    text_add_shell_word(&script, path);
    buf_add_str(&script, "\nexec ");
    text_add_shell_word(&script, program);
    for (size_t i = 0; i < builder->arguments.len; i++) {
        buf_add_char(&script, ' ');
        text_add_shell_word(&script, builder->arguments.items[i]);
    }
    buf_add_str(&script, " \"$@\"\n");
    AUTO_FREE char *target = path_join(WRAPPERS, program);
    AUTO_FREE char *longer = xasprintf(WRAPPERS ":%s", path);
    network_builder_file(builder, target, script.data, 0555);
    jail_plan_set_env(builder->plan, "PATH", longer);
}

int guest_prepare(struct network_builder *builder, const char *keep_folder, struct error *err)
{
    const cJSON *guest = builder->policy->guest, *item = NULL;
    if (!guest || !guest->child)
        return 0;
    cJSON_ArrayForEach(item, json_get(guest, "env")) {
        AUTO_FREE char *path = settings_path(builder->plan, item->valuestring);
        network_builder_env(builder, item->string, path ? path : item->valuestring);
    }
    add_wrapper(builder);
    return add_folders(builder, keep_folder, err);
}
