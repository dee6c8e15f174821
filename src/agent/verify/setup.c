#include "agent/verify/setup.h"

#include "agent/checks/detect.h"
#include "agent/checks/shell_words.h"
#include "agent/verify/downloads.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/pattern/pattern.h"

#include <inttypes.h>

enum { MAX_MANIFEST = 64 << 20 };

/* The starting state, with what earlier boxes have downloaded. */
static int fork_origin(const struct verifier *verifier, struct box **out, struct error *err)
{
    if (box_fork(verifier->origin.box, verifier->origin.snapshot, NULL, out, err) < 0)
        return -1;
    downloads_give(verifier, *out, &(struct box_step){"agent", "downloads"});
    return 0;
}

static int prepare(struct verifier *verifier, enum stage_kind kind, const struct strv *commands,
                   struct prepared *out, struct error *err)
{
    AUTO_BOX *start = NULL;
    AUTO_STAGE stage = {0};
    if (fork_origin(verifier, commands->len ? &start : &stage.fork, err) < 0 ||
        (start && (stage_open_at(verifier, kind, start, box_head(start), &verifier->setup_policy,
                                 &stage, err) < 0 ||
                   stage_set_up(&stage, commands, err) < 0)))
        return -1;
    if (start && kind == STAGE_BASELINE && !stage.failed_setup)
        downloads_keep(verifier, stage.fork, &stage.volumes);
    *out = (struct prepared){.snapshot = box_head(stage.fork),
                             .volumes = stage.volumes,
                             .failed = stage.failed_setup,
                             .failure = stage.setup_failure};
    out->box = stage.fork;
    stage = (struct stage){0};
    return 0;
}

int setup_base(struct verifier *verifier, struct error *err)
{
    return verifier->base.box ? 0
                              : prepare(verifier, STAGE_BASELINE, &verifier->criteria->setup,
                                        &verifier->base, err);
}

static char *hash_manifests(const struct patch *patch)
{
    AUTO_BUF stamps = {0};
    for (size_t i = 0; i < patch->count; i++) {
        if (!patch->changes[i].is_manifest || patch->changes[i].role == ROLE_PRODUCT)
            continue;
        AUTO_FREE char *stamp = patch_stamp(patch, patch->changes[i].path);
        buf_add_str(&stamps, stamp);
    }
    return stamps.len ? xasprintf("%016" PRIx64, hash_bytes(stamps.data, stamps.len)) : NULL;
}

void setup_note_copied(struct verifier *verifier, const struct patch *patch)
{
    char *state = hash_manifests(patch);
    if (state)
        strv_add_owned(&verifier->changed.states, state);
}

/* They are found afresh, since the patch may add the manifest itself. */
static int list_installs(struct verifier *verifier, struct strv *commands, struct error *err)
{
    AUTO_STAGE stage = {0};
    AUTO_CRITERIA found = {0};
    if (stage_open_at(verifier, STAGE_DEPENDENCIES, verifier->origin.box, verifier->origin.snapshot,
                      &verifier->check_policy, &stage, err) < 0 ||
        detect_checks(&stage.runner, NULL, &found, err) < 0)
        return -1;
    for (size_t i = 0; i < verifier->patch->count; i++) {
        const struct change *change = &verifier->patch->changes[i];
        for (size_t j = 0; j < found.check_count && change->is_manifest; j++)
            if (found.checks[j].install && path_below(change->path, found.checks[j].folder) &&
                check_has_source(&found.checks[j], change->path))
                strv_add_unique(commands, found.checks[j].install);
    }
    return 0;
}

int setup_dependencies(struct verifier *verifier, const struct patch *patch, struct error *err)
{
    const struct strv *given = &verifier->criteria->setup;
    AUTO_FREE char *state = hash_manifests(patch);
    if (state && strv_contains(&verifier->changed.states, state))
        return 0;
    verifier_drop_prepared(&verifier->changed);
    if (state && verifier->rebuild == REBUILD_WORKS)
        verifier->rebuild = REBUILD_UNKNOWN;
    verifier->patch = patch;
    AUTO_STRV installs = {0};
    if (!stage_count_changes(verifier, STAGE_DEPENDENCIES))
        return 0;
    if (!given->len && verifier->setup_policy.allow.len &&
        list_installs(verifier, &installs, err) < 0)
        return -1;
    if (!given->len && !installs.len)
        return 0;
    if (prepare(verifier, STAGE_DEPENDENCIES, given->len ? given : &installs, &verifier->changed,
                err) < 0)
        return -1;
    setup_note_copied(verifier, patch);
    return 1;
}

static int add_resolved(const struct roles *roles, const struct box_view *before,
                        const struct box_view *after, const struct box_entry *entry,
                        struct resolution *out, struct error *err)
{
    bool is_lock = roles_match(roles, "locks", entry->path);
    if (entry->now.type != BOX_FILE || entry->now.size > MAX_MANIFEST ||
        !(is_lock || roles_match(roles, "manifests", entry->path)))
        return 0;
    const struct box_entry *earlier = box_view_find(before, entry->path);
    AUTO_BUF old = {0};
    AUTO_BUF new = {0};
    if ((earlier && earlier->now.type == BOX_FILE &&
         box_view_read(before, earlier, &old, err) < 0) ||
        (!earlier && entry->base.kept && box_view_read_base(after, entry, &old, err) < 0) ||
        box_view_read(after, entry, &new, err) < 0)
        return -1;
    if (buf_equal(&old, &new))
        return 0;
    struct resolved_file *file = PUSH(out->files, out->count);
    *file = (struct resolved_file){xstrdup(entry->path), .old_len = is_lock ? 0 : old.len};
    buf_add(&file->versions, buf_str(&old), file->old_len);
    buf_add(&file->versions, buf_str(&new), new.len);
    return 0;
}

int setup_resolve(struct verifier *verifier, const struct patch *patch, const char *command,
                  const char *folder, struct resolution *out, struct error *err)
{
    static const struct box_step step = {"agent", "dependencies", NULL};
    AUTO_STAGE stage = {0};
    AUTO_STRV commands = {0};
    AUTO_VIEW before = {0};
    AUTO_VIEW after = {0};
    strv_add(&commands, command);
    verifier->patch = patch;
    AUTO_BOX *start = NULL;
    if (fork_origin(verifier, &start, err) < 0 ||
        stage_open_at(verifier, STAGE_DEPENDENCIES, start, box_head(start), &verifier->setup_policy,
                      &stage, err) < 0 ||
        sandbox_snapshot(stage.runner.sandbox, &step, err) < 0 ||
        box_view_open(stage.fork, box_head(stage.fork), BOX_WORKSPACE, &before, err) < 0 ||
        stage_set_up(&stage, &commands, err) < 0 ||
        box_view_open(stage.fork, box_head(stage.fork), BOX_WORKSPACE, &after, err) < 0)
        return -1;
    if (stage.failed_setup) {
        out->failure = TAKE(stage.setup_failure.text);
        return 0;
    }
    FOR_EACH(entry, after.entries, after.count) {
        AUTO_FREE char *parent = path_parent(entry->path);
        if (path_below(folder, parent) &&
            add_resolved(&verifier->roles, &before, &after, entry, out, err) < 0)
            return -1;
    }
    return 0;
}

void setup_free_resolution(struct resolution *resolution)
{
    FOR_EACH(file, resolution->files, resolution->count) {
        free(file->path);
        buf_free(&file->versions);
    }
    free(resolution->files);
    free(resolution->failure);
}

/* 1 if each command only installs other people's packages, or the project as a link to itself. */
static int only_installs(const struct verifier *verifier, struct error *err)
{
    AUTO_PATTERN *installer = NULL;
    AUTO_SHELL_COMMANDS commands = {0};
    if (pattern_compile(json_get(verifier->roles.rules, "installers"), true, &installer, err) < 0)
        return -1;
    for (size_t i = 0; i < verifier->criteria->setup.len; i++)
        shell_words_split(verifier->criteria->setup.items[i], &commands);
    for (size_t i = 0; i < commands.count; i++) {
        AUTO_FREE char *line = strv_join(&commands.items[i].words, " ");
        if (!pattern_find(installer, line, strlen(line)))
            return 0;
    }
    return 1;
}

/* 1 if the set-up wrote nothing into the workspace but dependencies and what records them. */
static int built_nothing(const struct verifier *verifier, struct error *err)
{
    const struct roles *roles = &verifier->roles;
    AUTO_VIEW view = {0};
    if (box_view_open(verifier->base.box, verifier->base.snapshot, BOX_WORKSPACE, &view, err) < 0)
        return -1;
    for (size_t i = 0; i < view.count; i++) {
        const char *path = view.entries[i].path;
        if (view.entries[i].now.type == BOX_FILE && !roles_in_dependencies(roles, path) &&
            !roles_match(roles, "install_records", path) && !roles_match(roles, "locks", path) &&
            !roles_match(roles, "manifests", path) && !box_view_find(&verifier->origin.view, path))
            return 0;
    }
    return 1;
}

/* A manifest that changes in more than its dependencies may make an install build something. */
static bool changes_scripts(const struct patch *patch)
{
    for (size_t i = 0; i < patch->count; i++)
        if (patch->changes[i].is_manifest && !patch->changes[i].is_plain)
            return true;
    return false;
}

int setup_plan_rebuild(struct verifier *verifier, struct error *err)
{
    const struct strv *setup = &verifier->criteria->setup;
    if (!setup->len || verifier->rebuild > REBUILD_NEEDLESS)
        return 0;
    int needless = changes_scripts(verifier->patch) ? 0 : only_installs(verifier, err);
    needless = needless > 0 ? built_nothing(verifier, err) : needless;
    if (needless < 0)
        return -1;
    verifier->rebuild = needless ? REBUILD_NEEDLESS : REBUILD_WORKS;
    if (needless || !verifier->privileged)
        return 0;
    /* If it fails offline even without the patch's code, that says nothing about the patch. */
    bool adds = verifier->changed.box && !verifier->changed.failed;
    const struct prepared *from =
        adds || verifier->base.failed ? &verifier->changed : &verifier->base;
    AUTO_STAGE control = {.again = true};
    if (!from->box || stage_open_at(verifier, STAGE_BASELINE, from->box, from->snapshot,
                                    &verifier->check_policy, &control, err) < 0)
        return from->box ? -1 : 0;
    if (stage_set_up(&control, setup, err) < 0)
        return -1;
    if (!control.failed_setup)
        return 0;
    verifier->rebuild = REBUILD_IMPOSSIBLE;
    report_remark(verifier->report,
                  "`%s` cannot run again without its hosts, and the patch's code never gets those; "
                  "the checks use what it made of the starting state",
                  control.failed_setup);
    return 0;
}

struct copy {
    const struct verifier *verifier;
    struct box *from, *to;
    int snapshot;
    bool (*wanted)(const struct copy *copy, const char *volume, const struct box_entry *entry);
    struct table own;
};

static int copy_volumes(const struct copy *copy, const struct strv *volumes,
                        const struct box_step *step, struct error *err)
{
    const char *repository = box_workspace(copy->to)->common_dir;
    for (size_t i = 0; i < volumes->len; i++) {
        const char *volume = volumes->items[i];
        AUTO_VIEW view = {0};
        AUTO_STRV paths = {0};
        if (repository && streq(volume, repository))
            continue;
        if (box_view_open(copy->from, copy->snapshot, volume, &view, err) < 0)
            return -1;
        for (size_t j = 0; j < view.count; j++)
            if (copy->wanted(copy, volume, &view.entries[j]))
                strv_add(&paths, view.entries[j].path);
        if (paths.len && box_rewrite_paths(copy->to, volume, &view, &paths, step, err) < 0)
            return -1;
    }
    return 0;
}

/* A lock file follows its manifest. The box keeps its own commits, and gains what was fetched. */
static bool is_from_setup(const struct copy *copy, const char *volume,
                          const struct box_entry *entry)
{
    const struct verifier *verifier = copy->verifier;
    if (!streq(volume, BOX_WORKSPACE) || roles_match(&verifier->roles, "locks", entry->path))
        return true;
    if (path_below(entry->path, ".git"))
        return path_below(entry->path, ".git/modules") || path_below(entry->path, ".git/lfs");
    return !table_has(&copy->own, entry->path);
}

int setup_copy(const struct verifier *verifier, const struct prepared *from,
               const struct patch *patch, const struct box_step *step, struct error *err)
{
    struct copy copy = {verifier, from->box, patch->box, from->snapshot, is_from_setup};
    for (size_t i = 0; i < patch->count; i++)
        if (patch->changes[i].role != ROLE_PRODUCT)
            table_put(&copy.own, patch->changes[i].path, NULL);
    int copied = copy_volumes(&copy, &from->volumes, step, err);
    table_free(&copy.own);
    return copied;
}

/* The other volumes are toolchains' folders. */
static bool is_cache(const struct copy *copy, const char *volume, const struct box_entry *entry)
{
    const struct roles *roles = &copy->verifier->roles;
    if (streq(volume, BOX_WORKSPACE))
        return roles_match(roles, "caches", entry->path);
    return !streq(volume, BOX_HOME) || roles_match(roles, "home_caches", entry->path);
}

int setup_keep_caches(struct verifier *verifier, const struct stage *stage, struct error *err)
{
    static const struct box_step step = {"agent", "caches", NULL};
    if (verifier->shared)
        return 0;
    if (verifier->check_policy.allow.len)
        downloads_keep(verifier, stage->fork, &stage->volumes);
    struct copy copy = {verifier, stage->fork, verifier->base.box, box_head(stage->fork), is_cache};
    return copy_volumes(&copy, &stage->volumes, &step, err);
}
