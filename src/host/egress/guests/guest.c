#include "host/egress/guests/guest.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/egress/config/sources.h"
#include "host/egress/guests/seed.h"
#include "host/secrets/scrub.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define WRAPPERS NETWORK_FILES "/bin"

struct guest {
    struct network_builder *builder;
    char *store; /* where the history lies */
    bool throwaway;
};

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

/* Format 1 kept a guest's whole folder. What is still kept moves out of that, through no link. */
static void take_over(int store, const char *pattern, const char *name)
{
    AUTO_FREE char *parent = path_parent(pattern);
    AUTO_FREE char *whole = stored_name(parent);
    AUTO_FREE char *old = path_join(whole, path_name(pattern));
    AUTO_FD folder = *whole ? fs_open_parent(store, old) : -1;
    struct stat st;
    if (folder >= 0 && fstatat(folder, path_name(old), &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        (S_ISDIR(st.st_mode) || S_ISREG(st.st_mode)))
        (void)!renameat(folder, path_name(old), store, name);
}

static int make_kept(const struct guest *guest, const char *pattern, const char *name, bool is_file,
                     struct error *err)
{
    if (fs_make_folders(AT_FDCWD, guest->store, 0700, err) < 0)
        return -1;
    AUTO_FD store = open(guest->store, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (faccessat(store, name, F_OK, 0) < 0)
        take_over(store, pattern, name);
    int made = is_file ? mknodat(store, name, S_IFREG | 0600, 0) : mkdirat(store, name, 0700);
    return made < 0 && errno != EEXIST ? error_sys(err, "cannot make %s/%s", guest->store, name)
                                       : 0;
}

/* git in the jail would otherwise offer to commit what the guest puts there. */
static void ignore_in_git(struct network_builder *builder, const char *target)
{
    AUTO_FREE char *file = path_join(target, ".gitignore");
    if (path_below(target, builder->workspace))
        network_builder_file(builder, file, "*\n", 0644);
}

static int keep(const struct guest *guest, const char *pattern, const char *target, bool is_file,
                struct error *err)
{
    struct network_builder *builder = guest->builder;
    AUTO_FREE char *name = stored_name(pattern);
    if (!target || !*name)
        return error_usage(err, "a guest cannot keep %s: it must be a folder of its own", pattern);
    /* There the files are the project's. */
    if (path_below(builder->workspace, target) || (is_file && guest->throwaway))
        return 0;
    AUTO_FREE char *stored = path_join(guest->store, name);
    if (!builder->only_shown && make_kept(guest, pattern, name, is_file, err) < 0)
        return -1;
    if (guest->throwaway)
        plan_add_volume(builder->plan, target, target, stored);
    else
        jail_plan_add(builder->plan, JAIL_MOUNT_WRITABLE, target, stored);
    if (!is_file)
        ignore_in_git(builder, target);
    return 0;
}

static void add_private(struct network_builder *builder, const char *pattern)
{
    AUTO_FREE char *target = *pattern == '.' ? path_absolute(builder->workspace, pattern)
                                             : source_path(builder->plan, pattern);
    const struct jail_mount *around = target ? jail_plan_mount_at(builder->plan, target) : NULL;
    if (!target || (around && streq(around->target, target) && around->kind == JAIL_MOUNT_VOLUME))
        return;
    plan_add_volume(builder->plan, target, target, NULL);
    ignore_in_git(builder, target);
}

static int add_folders(const struct guest *guest, struct error *err)
{
    struct network_builder *builder = guest->builder;
    const cJSON *settings = builder->policy->guest, *item = NULL;
    cJSON_ArrayForEach(item, json_get(settings, "private"))
        add_private(builder, item->valuestring);
    const char *lists[] = {"keep", "keep_files", "keep_in_workspace"};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        cJSON_ArrayForEach(item, json_get(settings, lists[i])) {
            if (!json_get_string(settings, "name"))
                return error_usage(err, "the policy's \"guest\" has no \"name\"");
            AUTO_FREE char *target = streq(lists[i], "keep_in_workspace")
                                         ? path_join(builder->workspace, item->valuestring)
                                         : source_path(builder->plan, item->valuestring);
            if (keep(guest, item->valuestring, target, streq(lists[i], "keep_files"), err) < 0)
                return -1;
        }
    return 0;
}

/* Variables of the host or of a .env that the jail may not see, unless they hold a credential. */
static void carry(struct network_builder *builder, const struct secret_rules *rules,
                  const char *source)
{
    AUTO_STRV found = {0};
    source_list(builder->plan, source, &found);
    for (size_t i = 0; i < found.len; i++) {
        bool goes = scrub_looks_secret(rules, found.items[i]);
        char *name = found.items[i], *value = strchr(name, '=');
        *value++ = '\0';
        if (!goes)
            network_builder_env(builder, name, value);
    }
}

/* Some guests take settings only as arguments. The script drops its own folder from PATH and goes
 * on to the real program. */
static void add_wrapper(struct network_builder *builder)
{
    const cJSON *guest = builder->policy->guest, *item = NULL;
    const char *program = json_get_string(guest, "program");
    const char *path = jail_plan_get_env(builder->plan, "PATH");
    cJSON_ArrayForEach(item, json_get(guest, "arguments"))
        strv_add_owned(&builder->arguments,
                       network_builder_fill_workspace(builder, item->valuestring));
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

int guest_prepare(struct network_builder *builder, const char *keep_folder, bool throwaway,
                  struct error *err)
{
    const cJSON *settings = builder->policy->guest, *item = NULL;
    AUTO_SECRET_RULES rules = {0};
    if (!settings || !settings->child)
        return 0;
    if (secret_rules_load(builder->policy, &rules, err) < 0)
        return -1;
    cJSON_ArrayForEach(item, json_get(settings, "carry"))
        carry(builder, &rules, item->valuestring);
    cJSON_ArrayForEach(item, json_get(settings, "env")) {
        const char *text = item->valuestring;
        bool is_source = strchr(text, '#') && strchr("$/~.", *text);
        AUTO_FREE char *value =
            is_source ? source_value(builder->plan, text) : source_path(builder->plan, text);
        if (!is_source || !jail_plan_get_env(builder->plan, item->string))
            network_builder_env(builder, item->string, value || is_source ? value : text);
    }
    add_wrapper(builder);
    AUTO_FREE char *store = xasprintf("%s/guests/%s", keep_folder ?: "(state)",
                                      json_get_string(settings, "name") ?: "");
    if (add_folders(&(struct guest){builder, store, throwaway}, err) < 0)
        return -1;
    guest_add_seeds(builder, &rules);
    return 0;
}
