#include "agent/verify/detect.h"

#include "common/base/data.h"
#include "common/base/path.h"
#include "common/base/text.h"

/* In the order in which they run. */
enum { INSTALL, BUILD, LINT, TEST, KIND_COUNT };
static const char *const kinds[KIND_COUNT] = {"install", "build", "lint", "test"};

struct finding {
    const char *manifest;
    char *folder; /* from the current one: "", "../" and so on */
    const char *commands[KIND_COUNT];
};

/* 1 if the rule's condition, a shell command, holds in the folder. */
static int holds(const struct runner *runner, const char *folder, const cJSON *rule,
                 struct error *err)
{
    const char *condition = json_get_string(rule, "when");
    if (!condition)
        return 1;
    struct runner_script test = {.text = "cd \"./$1\" && eval \"$2\"",
                                 .arguments = (const char *[]){folder, condition, NULL}};
    int status = runner_script(runner, &test, err);
    return status < 0 ? -1 : status == 0;
}

static int read_manifest(const struct runner *runner, const cJSON *manifest, struct finding *found,
                         struct error *err)
{
    int present = holds(runner, found->folder, manifest, err);
    for (size_t kind = 0; present > 0 && kind < KIND_COUNT; kind++) {
        const cJSON *choice;
        cJSON_ArrayForEach(choice, json_get(manifest, kinds[kind])) {
            int fits = found->commands[kind] ? 0 : holds(runner, found->folder, choice, err);
            if (fits < 0)
                return -1;
            if (fits)
                found->commands[kind] = json_get_string(choice, "run");
        }
    }
    found->manifest = json_get_string(manifest, "name");
    return present < 0 ? -1 : 0;
}

/* The nearest manifest with tests wins over a nearer one without. */
static int search(const struct runner *runner, const cJSON *manifests, struct finding *best,
                  struct error *err)
{
    const char *below = path_below(runner->workspace->cwd, runner->workspace->root);
    AUTO_STRV levels = {0};
    strv_split(&levels, below, strlen(below), '/');
    AUTO_BUF up = {0};
    for (size_t level = 0; level <= levels.len; level++, buf_add_str(&up, "../")) {
        const cJSON *manifest;
        cJSON_ArrayForEach(manifest, manifests) {
            if (best->commands[TEST])
                return 0;
            AUTO_FREE char *folder = xstrdup(buf_str(&up));
            struct finding found = {.folder = folder};
            if (read_manifest(runner, manifest, &found, err) < 0)
                return -1;
            if (found.commands[TEST] || (!best->folder && found.commands[BUILD])) {
                free(best->folder);
                *best = found;
                folder = NULL;
            }
        }
    }
    return 0;
}

static char *command_of(const struct finding *found, size_t kind)
{
    if (!found->commands[kind])
        return NULL;
    if (!*found->folder)
        return xstrdup(found->commands[kind]);
    return xasprintf("cd %.*s && %s", (int)strlen(found->folder) - 1, found->folder,
                     found->commands[kind]);
}

int detect_checks(const struct runner *runner, struct task *task, char **manifest, char **install,
                  struct error *err)
{
    AUTO_JSON *rules = NULL;
    if (data_load("data/manifests.json", &rules, err) < 0)
        return -1;
    struct finding found = {0};
    if (search(runner, json_get(rules, "manifests"), &found, err) < 0 ||
        search(runner, json_get(rules, "otherwise"), &found, err) < 0) {
        free(found.folder);
        return -1;
    }
    while (task->criteria.check_count)
        task_remove_check(task, 0);
    for (size_t kind = BUILD; kind < KIND_COUNT; kind++) {
        AUTO_FREE char *command = command_of(&found, kind);
        if (command)
            task_add_check(task, kinds[kind], command);
    }
    *manifest = found.manifest ? xasprintf("%s%s", found.folder, found.manifest) : NULL;
    *install = command_of(&found, INSTALL);
    free(found.folder);
    return 0;
}
