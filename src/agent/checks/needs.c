#include "agent/checks/needs.h"

#include "common/base/path.h"
#include "common/base/text.h"

#include <ctype.h>

/* A package that a manifest lists, or the project's own where it must be installed to be found. Any
 * other may be a module that the task is to write. */
static const char is_declared[] =
    "cd \"$1\" || exit\n"
    "[ \"$2\" = pytest ] || [ -d \"src/$2\" ] && exit\n"
    "cat package.json pyproject.toml setup.py setup.cfg requirements*.txt Pipfile Gemfile |\n"
    "    grep -Eiv '^[[:space:]]*\"?(name|description)\"? *[=:]' | tr _ - |\n"
    "    grep -Eiq \"(^|[\\\"' ])(py|python-)?$(echo \"$2\" | tr _ -)(\\$|[]\\\"' <>=~![;])\"";

/* A program that a command or a recipe starts. Any other name may be a shell function that the task
 * is to write. */
static const char is_started[] = "cd \"$1\" && { echo \"$3\"; cat [Mm]akefile GNUmakefile *.mk "
                                 "package.json; } | grep -Fqw -- \"$2\"";

static bool is_in_name(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '-';
}

bool needs_is_mentioned(const struct strv *texts, const char *name)
{
    for (size_t i = 0; i < texts->len && *name; i++) {
        const char *text = texts->items[i];
        for (const char *at = text; (at = strstr(at, name)); at++)
            if ((at == text || !is_in_name(at[-1])) && !is_in_name(at[strlen(name)]))
                return true;
    }
    return false;
}

bool needs_network(const struct runner *runner, const struct run *run)
{
    AUTO_FREE char *found = failures_find_need(runner->rules, run->text, "network");
    return found;
}

static char *name_hosts(const struct check *check, const char *option)
{
    const char *list = check && check->hosts ? check->hosts : "HOST";
    AUTO_STRV hosts = {0};
    AUTO_BUF text = {0};
    strv_split(&hosts, list, strlen(list), ' ');
    for (size_t i = 0; i < hosts.len; i++) {
        buf_printf(&text, "%s%s ", i ? " " : "", option);
        if (*hosts.items[i] == '@')
            buf_add_str(&text, hosts.items[i]);
        else
            text_add_shell_word(&text, hosts.items[i]);
    }
    return buf_take(&text);
}

char *needs_setup_hosts(const struct criteria *criteria)
{
    const struct check *check = NULL;
    for (size_t i = 0; i < criteria->check_count && !check; i++)
        if (criteria->checks[i].hosts && !criteria->checks[i].dormant)
            check = &criteria->checks[i];
    return name_hosts(check, "--setup-allow");
}

static char *name_cure(const struct check *check, const char *what, const char *name)
{
    AUTO_FREE char *hosts = name_hosts(check, "--setup-allow");
    AUTO_BUF text = {0};
    buf_printf(&text, "`%s` needs the %s %s; give --setup ", check->command, what, name);
    if (check->install) {
        text_add_shell_word(&text, check->install);
        buf_printf(&text, " %s", hosts);
    } else {
        buf_add_str(&text, "CMD to install it, or --ro DIR to show it");
    }
    return buf_take(&text);
}

bool needs_ran_nothing(const struct results *results)
{
    return results->run.status != 0 && results_counts(results).ran <= 0;
}

int needs_find(const struct runner *runner, const struct check *check,
               const struct results *results, const struct strv *instructions, char **out,
               struct error *err)
{
    const struct workspace *workspace = runner->workspace;
    AUTO_FREE char *toolchain = failures_find_need(runner->rules, results->run.text, "toolchain");
    AUTO_FREE char *tool = failures_find_need(runner->rules, results->run.text, "runner");
    AUTO_FREE char *program = failures_find_need(runner->rules, results->run.text, "program");
    AUTO_FREE char *package = failures_find_need(runner->rules, results->run.text, "package");
    *out = NULL;
    if (needs_network(runner, &results->run)) {
        AUTO_FREE char *hosts = name_hosts(check, "--allow");
        *out = xasprintf("`%s` needs the network; give %s", check->command, hosts);
    } else if (toolchain) {
        *out = name_cure(&(struct check){.command = check->command}, "program", toolchain);
    } else if (tool) {
        *out = name_cure(check, "program", tool);
    } else if (package || (program && !needs_is_mentioned(instructions, program))) {
        AUTO_FREE char *folder =
            check->folder ? path_join(workspace->root, check->folder) : xstrdup(workspace->cwd);
        struct runner_script look = {
            package ? is_declared : is_started,
            (const char *[]){folder, package ?: program, check->command, NULL}};
        int status = runner_script(runner, &look, err);
        if (status < 0)
            return -1;
        if (status == 0)
            *out = name_cure(check, package ? "package" : "program", package ?: program);
    }
    return 0;
}
