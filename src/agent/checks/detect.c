#include "agent/checks/detect.h"

#include "common/base/data.h"
#include "common/base/path.h"
#include "common/base/text.h"

enum { MAX_FOUND = 4 << 20 };
enum { FOLDER, MANIFEST, KIND, COMMAND, RUNNERS, SOURCES, INSTALL, HOSTS, FIELD_COUNT };

char *detect_way(const struct workspace *workspace, const char *folder)
{
    AUTO_FREE char *common = xstrdup(path_below(workspace->cwd, workspace->root));
    AUTO_STRV steps = {0};
    while (!path_below(folder, common)) {
        AUTO_FREE char *child = common;
        common = path_parent(child);
        strv_add(&steps, "..");
    }
    if (*path_below(folder, common))
        strv_add(&steps, path_below(folder, common));
    return strv_join(&steps, "/");
}

char *detect_in_folder(const struct workspace *workspace, const char *folder, const char *command)
{
    AUTO_FREE char *way = detect_way(workspace, folder);
    AUTO_BUF text = {0};
    if (*way) {
        buf_add_str(&text, *way == '-' ? "cd ./" : "cd ");
        text_add_shell_word(&text, way);
        buf_add_str(&text, " && ");
    }
    buf_add_str(&text, command);
    return buf_take(&text);
}

static void add_found(const struct workspace *workspace, char *line, struct criteria *found)
{
    const char *fields[FIELD_COUNT];
    for (size_t i = 0; i < FIELD_COUNT; i++)
        if (!(fields[i] = strsep(&line, "\t")))
            return;
    const char *folder = streq(fields[FOLDER], ".") ? "" : fields[FOLDER];
    if (*folder && !path_is_plain(folder))
        return;
    AUTO_FREE char *command = detect_in_folder(workspace, folder, fields[COMMAND]);
    struct check *check = criteria_add_check(found, fields[KIND], command);
    check->folder = xstrdup(folder);
    check->manifest = xstrdup(fields[MANIFEST]);
    check->runners = xstrdup(fields[RUNNERS]);
    check->sources = xstrdup(fields[SOURCES]);
    check->install = *fields[INSTALL] ? detect_in_folder(workspace, folder, fields[INSTALL]) : NULL;
    check->hosts = *fields[HOSTS] ? xstrdup(fields[HOSTS]) : NULL;
}

/* The innermost folder that holds the path and has a check of this kind, or NULL. */
static const char *owner_of(const struct criteria *criteria, const char *kind, const char *path)
{
    const char *owner = NULL;
    for (size_t i = 0; i < criteria->check_count; i++) {
        const struct check *check = &criteria->checks[i];
        if (check->folder && check_is(check, kind) && path_below(path, check->folder) &&
            (!owner || strlen(check->folder) > strlen(owner)))
            owner = check->folder;
    }
    return owner;
}

static bool is_aside(const cJSON *asides, const char *folder)
{
    AUTO_FREE char *inside = path_join(folder, "file");
    return data_matches(asides, inside);
}

static void learn_install(struct criteria *criteria, const struct criteria *found)
{
    for (size_t i = 0; i < found->check_count; i++) {
        const struct check *source = &found->checks[i];
        for (size_t j = 0; j < criteria->check_count && !source->dormant && source->hosts; j++) {
            struct check *check = &criteria->checks[j];
            /* Among several projects, the one whose own command starts with the same program. */
            size_t len = strcspn(source->command, " ");
            if (check->hosts && strncmp(check->command, source->command, len) != 0)
                continue;
            free(check->install);
            free(check->hosts);
            check->install = xstrdup_or_null(source->install);
            check->hosts = xstrdup(source->hosts);
        }
    }
}

int detect_checks(const struct runner *runner, const cJSON *asides, struct criteria *criteria,
                  struct error *err)
{
    const struct workspace *workspace = runner->workspace;
    AUTO_BUF output = {0};
    struct runner_script script = {"exec sh " JAIL_SH_ROOT SANDBOX_RUNNERS "/detect.sh \"$1\"",
                                   (const char *[]){workspace->root, NULL}, NULL, &output,
                                   MAX_FOUND};
    int status = runner_script(runner, &script, err);
    if (status < 0)
        return -1;
    if (status != 0 || output.len == MAX_FOUND) {
        error_set(err, "cannot list the workspace's projects (status %d)", status);
        return criteria->checks_given ? (error_clear(err), 0)
                                      : error_hint(err, "give the checks with --verify");
    }
    AUTO_STRV lines = {0};
    AUTO_CRITERIA found = {0};
    strv_split(&lines, buf_str(&output), output.len, '\n');
    for (size_t i = 0; i < lines.len; i++)
        add_found(workspace, lines.items[i], &found);
    const char *start = path_below(workspace->cwd, workspace->root);
    const char *top = owner_of(&found, "test", start) ?: start;
    for (size_t i = 0; i < found.check_count; i++) {
        struct check *check = &found.checks[i];
        const char *below = path_below(check->folder, top);
        check->dormant = !below || is_aside(asides, below);
    }
    if (criteria->checks_given) {
        learn_install(criteria, &found);
        return 0;
    }
    criteria_remove_checks(criteria);
    criteria->checks = TAKE(found.checks);
    criteria->check_count = found.check_count;
    found.check_count = 0;
    return 0;
}

void detect_affected(struct criteria *criteria, const cJSON *asides, const char *path)
{
    const char *owner = owner_of(criteria, "test", path) ?: owner_of(criteria, "build", path);
    for (size_t i = 0; i < criteria->check_count; i++) {
        struct check *check = &criteria->checks[i];
        if (!check->dormant || !check->folder)
            continue;
        bool owns = owner && streq(owner, check->folder);
        bool aside = is_aside(asides, check->folder);
        /* One that cannot run stands in the way only of changes to its own code. */
        if (check->needs)
            check->dormant = aside || !owns || !check_has_source(check, path);
        else
            check->dormant = !owns && (aside || !check_has_source(check, path));
    }
}
