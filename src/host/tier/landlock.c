/* The jail has no namespaces. Its commands work in a replica, under Landlock and init's broker. */
#include "common/wire/landlock.h"

#include "common/base/data.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/wire/mark.h"
#include "common/wire/tool.h"
#include "host/box/replica/replica.h"
#include "host/jail/diagnose/diagnose.h"
#include "host/plan/builder.h"
#include "host/policy/image_key.h"
#include "host/tier/editable.h"
#include "host/tier/grants.h"
#include "host/tier/tier.h"

#include <fcntl.h>
#include <sys/statvfs.h>

struct landlock {
    cJSON *rules;
    struct replica *replica;
    struct setup_landlock setup;
    bool is_started;
};

static int check_kernel(struct error *err)
{
    if (!LANDLOCK_KNOWS_ARCHITECTURE)
        return error_set(err, "the Landlock tier runs only on x86-64, AArch64 and 64-bit RISC-V");
    int abi = landlock_abi();
    if (abi >= LANDLOCK_OLDEST_ABI)
        return 0;
    if (abi < 0 && errno == EOPNOTSUPP) {
        error_set(err, "Landlock is switched off in this kernel");
        return error_hint(err, "add landlock to lsm= on the kernel's command line");
    }
    if (abi < 0)
        error_sys(err, "Landlock is not in this kernel, or an outer filter hides it");
    else
        error_set(err, "this kernel's Landlock has ABI %d, and cordon needs %d", abi,
                  LANDLOCK_OLDEST_ABI);
    return error_hint(err, "use Linux 5.19 or later with CONFIG_SECURITY_LANDLOCK=y");
}

static int probe(const char *state, struct error *err)
{
    AUTO_ERROR problem = {0};
    (void)state;
    return check_kernel(&problem) < 0 || diagnose_listener(&problem) < 0 ? error_move(err, &problem)
                                                                         : 0;
}

static int check(const struct policy *policy, struct error *err)
{
    const struct {
        bool is_asked;
        const char *option;
        const char *reason;
    } refused[] = {
        {policy->image && !streq(policy->image, IMAGE_NONE), "--image",
         "it takes a mount namespace to change the root"},
        {policy->as_root, "--as-root", "it takes a user namespace to be another user"},
        {policy->workspace_at, "--workspace-at", "it takes a mount namespace to add a path"},
        {policy->gpu, "--gpu", "it allows only the ioctls that it knows to be harmless"},
        {policy->device.len, "--device", "it allows only the ioctls that it knows to be harmless"},
        {policy->limits.tmp.asked && policy->limits.tmp.value + policy->limits.tmp.percent &&
             !policy->limits.best_effort,
         "--tmp", "it mounts no tmpfs; --disk counts temporary files too"},
    };
    FOR_EACH(item, refused, ARRAY_LEN(refused)) {
        if (!item->is_asked)
            continue;
        error_set(err, "the Landlock tier cannot enforce %s: %s", item->option, item->reason);
        return error_hint(err, "drop it, or use --tier namespaces");
    }
    return check_kernel(err);
}

/* A toolchain is read-only, so a tool must find an empty folder where it has to write. */
static void make_private(struct tier_jail *site, const char *name)
{
    struct jail_plan *plan = site->plan;
    AUTO_FREE char *path =
        plan_may_exist(site->builder, name) ? plan_expand(site->builder, name) : NULL;
    AUTO_FREE char *real = path ? plan_resolve(site->builder, path, NULL) : NULL;
    const struct jail_mount *mount = real ? jail_plan_mount_at(plan, real) : NULL;
    if (!mount || mount->kind != JAIL_MOUNT_VOLUME || !plan->volumes[mount->volume].is_toolchain)
        return;
    if (!streq(mount->target, real)) {
        plan_add_generated(plan, mount, real)->kind = JAIL_GENERATED_HIDE;
        return;
    }
    free(TAKE(plan->volumes[mount->volume].source));
    plan->volumes[mount->volume].is_toolchain = false;
}

/* A short path, since the address of a Unix socket in it has room for only 108 bytes. */
static char *make_tmp(const char *root, struct error *err)
{
    struct statvfs fs;
    bool runs_programs = statvfs("/tmp", &fs) == 0 && !(fs.f_flag & ST_NOEXEC);
    AUTO_FREE char *replica = path_parent(root);
    const char *places[] = {runs_programs ? "/tmp" : replica, replica};
    FOR_EACH(place, places, ARRAY_LEN(places)) {
        AUTO_FREE char *path = path_join(*place, "cordon-XXXXXX");
        if (mkdtemp(path))
            return fs_resolve(path);
    }
    error_sys(err, "cannot make a temporary folder in %s", replica);
    return NULL;
}

static void add_variables(const struct tier_jail *site, struct landlock *landlock)
{
    const struct jail_plan *plan = site->plan;
    struct strv *env = &landlock->setup.env;
    strv_printf(env, JAIL_ROOT_VARIABLE "=%s", plan->root);
    const char *tmp = jail_plan_get_env(plan, "TMPDIR");
    if (!tmp || streq(tmp, "/tmp"))
        strv_printf(env, "TMPDIR=%s", landlock->setup.tmp);
    /* The jail has no UDP. */
    strv_add(env, "RES_OPTIONS=use-vc");
    /* Java heeds neither HOME nor TMPDIR, and announces the variable that would reach every JVM. */
    const cJSON *item = NULL;
    AUTO_FREE char *home = jail_plan_locate(plan, plan->home);
    cJSON_ArrayForEach(item, json_get(landlock->rules, "java_options"))
        strv_printf(env, "%s=-Duser.home=%s -Djava.io.tmpdir=%s %s", item->valuestring, home,
                    landlock->setup.tmp, jail_plan_get_env(plan, item->valuestring) ?: "");
    /* These name a toolchain to write in it. */
    FOR_EACH(name, site->policy->host.scratch.items, site->policy->host.scratch.len) {
        const char *value = **name == '$' ? jail_plan_get_env(plan, *name + 1) : NULL;
        const struct jail_mount *mount = value ? jail_plan_mount_at(plan, value) : NULL;
        if (mount && mount->kind == JAIL_MOUNT_VOLUME && plan->volumes[mount->volume].is_toolchain)
            strv_printf(env, "%s=%s%s", *name + 1, plan->root, value);
    }
    cJSON_ArrayForEach(item, json_get(landlock->rules, "stand_ins")) {
        const struct jail_mount *mount = jail_plan_mount_at(plan, item->valuestring);
        if (mount && mount->kind == JAIL_MOUNT_FILE && !jail_plan_get_env(plan, item->string))
            strv_printf(env, "%s=%s%s", item->string, plan->root, item->valuestring);
    }
    AUTO_STRV folders = {0};
    editable_find(site->builder, plan, json_get(landlock->rules, "editable"), &folders);
    AUTO_FREE char *imports = strv_join(&folders, ":");
    if (folders.len)
        strv_printf(env, "PYTHONPATH+=%s", imports);
}

static int prepare(struct tier_jail *site, struct error *err)
{
    if (jail_plan_image(site->plan)) {
        error_set(err, "the Landlock tier cannot enforce --image, and box '%s' is in one",
                  box_name(site->box));
        return error_hint(err, "add --image none, or use --tier namespaces");
    }
    struct landlock *landlock = site->own = xcalloc(1, sizeof(*landlock));
    if (data_load("data/landlock.json", &landlock->rules, err) < 0 ||
        replica_open(box_workspace_folder(site->box), box_name(site->box), &landlock->replica,
                     err) < 0)
        return -1;
    site->plan->root = xstrdup(replica_root(landlock->replica));
    const cJSON *name = NULL;
    cJSON_ArrayForEach(name, json_get(landlock->rules, "caches"))
        make_private(site, name->valuestring);
    const cJSON *downloads = site->has_proxy ? json_get(landlock->rules, "downloads") : NULL;
    cJSON_ArrayForEach(name, downloads)
        make_private(site, name->valuestring);

    struct setup_landlock *setup = &landlock->setup;
    if (!(setup->tmp = make_tmp(site->plan->root, err)))
        return -1;
    setup->mark = mark_new();
    setup->lock = replica_lock_fd(landlock->replica);
    replica_set_jail(landlock->replica, setup->mark, setup->tmp);
    grants_to_write(site->plan, &setup->writable);
    strv_add(&setup->writable, setup->tmp);
    add_variables(site, landlock);
    return 0;
}

/* SQLite puts its journal beside a symbolic link's target, where nothing may be made. */
static void link_writable_files(const struct jail_plan *plan)
{
    AUTO_FD root = open(plan->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    FOR_EACH(mount, plan->mounts, plan->mount_count) {
        struct stat st;
        if (mount->kind != JAIL_MOUNT_WRITABLE || lstat(mount->source, &st) < 0 ||
            !S_ISREG(st.st_mode))
            continue;
        AUTO_FD parent = fs_open_parent(root, mount->target + 1);
        const char *name = path_name(mount->target);
        if (parent >= 0 && unlinkat(parent, name, 0) == 0 &&
            linkat(AT_FDCWD, mount->source, parent, name, 0) < 0)
            (void)!symlinkat(mount->source, parent, name);
    }
}

/* The upper layer starts first: a file that the host saves during the copy has no known base. */
static int show(struct tier_jail *site, struct jail *jail, struct error *err)
{
    struct landlock *landlock = site->own;
    const struct replica_view view = {site->plan, site->stacks,
                                      box_workspace(site->box)->common_dir, jail_plan_is_tracked,
                                      site->builder};
    CLEANUP(setup_free_grants) struct setup_grants grants = {0};
    if (box_upper_start(site->top, jail_cgroup(jail), err) < 0 ||
        replica_fill(landlock->replica, &view, &grants.readable, err) < 0)
        return -1;
    link_writable_files(site->plan);
    grants_to_read(site->plan, landlock->rules, &grants);
    return jail_grant(jail, &grants, err);
}

static int start(struct tier_jail *site, struct jail_config *config, struct jail **out,
                 struct error *err)
{
    struct landlock *landlock = site->own;
    config->landlock = &landlock->setup;
    if (jail_start(config, out, err) < 0)
        return -1;
    landlock->is_started = true;
    return show(site, *out, err);
}

static void note_hidden(void *context, const char *path, const struct buf *content, mode_t mode)
{
    const struct tier_jail *site = context;
    const struct jail_mount *mount = jail_plan_mount_at(site->plan, path);
    (void)content, (void)mode;
    if (mount && mount->kind == JAIL_MOUNT_VOLUME)
        box_upper_hide(site->top, site->plan->volumes[mount->volume].name,
                       path_below(path, mount->target));
}

/* What the host has saved since the last copy may be a credential. */
static int mount(struct tier_jail *site, struct jail *jail, struct error *err)
{
    const struct plan_listener listener = {note_hidden, site};
    int updated = jail_plan_update(site->builder, &listener, true, err);
    site->builder->listener = NULL;
    return updated < 0 ? -1 : show(site, jail, err);
}

static void release(struct tier_jail *site)
{
    AUTO_FREE struct landlock *landlock = TAKE(site->own);
    if (!landlock)
        return;
    if (landlock->setup.tmp && !landlock->is_started)
        fs_remove_tree(AT_FDCWD, landlock->setup.tmp, NULL);
    replica_close(landlock->replica, box_is_throwaway(site->box));
    json_free(&landlock->rules);
    free(landlock->setup.tmp);
    strv_free(&landlock->setup.env);
    strv_free(&landlock->setup.writable);
}

const struct tier tier_landlock = {"landlock", probe, check, NULL, prepare, start, mount, release};
