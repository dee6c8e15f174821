#include "agent/loop/install.h"

#include "agent/loop/session.h"
#include "agent/verify/setup.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <ctype.h>

enum { MAX_PACKAGES = 50, MAX_NAME = 200 };

/* Standard input has the old version, of $2 bytes, and then the new one. The model may have changed
 * more in a manifest than the package manager was shown. */
static const char merge[] =
    "scratch=$(mktemp -d) && trap 'rm -rf \"$scratch\"' EXIT && cat >\"$scratch/both\" || exit\n"
    "head -c \"$2\" \"$scratch/both\" >\"$scratch/old\"\n"
    "tail -c \"+$(($2 + 1))\" \"$scratch/both\" >\"$scratch/new\"\n"
    "if [ \"$2\" = 0 ] || cmp -s \"$1\" \"$scratch/old\"; then exec cat \"$scratch/new\" >\"$1\"; "
    "fi\n"
    "git merge-file -p \"$1\" \"$scratch/old\" \"$scratch/new\" >\"$scratch/both\" &&\n"
    "    cat \"$scratch/both\" >\"$1\"";

/* A name and a version, but no option, path or URL. */
static bool is_package(const char *text)
{
    if (strlen(text) > MAX_NAME || strstr(text, "..") || strstr(text, "@.") || strstr(text, "@/") ||
        strstr(text, "@~/") || !(isalnum((unsigned char)*text) || *text == '@'))
        return false;
    while (isalnum((unsigned char)*text) || (*text && strchr("@/._-+^~<>=!*,[]", *text)))
        text++;
    return !*text;
}

/* Returns false after saying in `answer` what is wrong. */
static bool make_command(const struct workspace *workspace, const char *folder,
                         const cJSON *arguments, struct buf *command, struct buf *answer)
{
    AUTO_STRV packages = {0};
    for (const cJSON *item = json_first(arguments, "packages"); item; item = item->next) {
        const char *names = cJSON_GetStringValue(item) ?: "?";
        strv_split(&packages, names, strlen(names), ' ');
    }
    if (!path_below(folder, workspace->root) || packages.len > MAX_PACKAGES) {
        buf_printf(answer, "install takes up to %d packages, and a folder of the project.",
                   MAX_PACKAGES);
        return false;
    }
    if (!streq(folder, workspace->cwd)) {
        buf_add_str(command, "cd " JAIL_SH_ROOT);
        text_add_shell_word(command, folder);
        buf_add_str(command, " && ");
    }
    buf_printf(command, "sh " JAIL_SH_ROOT SANDBOX_RUNNERS "/install.sh %s",
               json_get_bool(arguments, "dev", false) ? "dev" : "main");
    FOR_EACH(package, packages.items, packages.len) {
        if (!is_package(*package)) {
            buf_printf(answer,
                       "\"%.100s\" is not a package of the registry. Give names, each with a "
                       "version if you like, but no option, path or URL.",
                       *package);
            return false;
        }
        buf_add_char(command, ' ');
        text_add_shell_word(command, *package);
    }
    return true;
}

/* Returns 1 after saying in `answer` why it could not. */
static int take_files(struct session *session, const struct resolution *resolution,
                      struct buf *answer, struct error *err)
{
    const struct runner *runner = session_runner(session, err);
    if (!runner)
        return -1;
    FOR_EACH(file, resolution->files, resolution->count) {
        AUTO_FREE char *path = path_join(runner->workspace->root, file->path);
        AUTO_FREE char *size = xasprintf("%zu", file->old_len);
        struct runner_script script = {merge, (const char *[]){path, size, NULL}, &file->versions};
        int status = runner_script(runner, &script, err);
        if (status > 0)
            buf_printf(answer,
                       "The change to %s does not merge with yours. Add the dependency to it "
                       "yourself, and call install again with no packages.",
                       file->path);
        if (status != 0)
            return status < 0 ? -1 : 1;
    }
    return 0;
}

static int set_up(struct session *session, struct buf *answer, struct error *err)
{
    struct verifier *verifier = &session->verifier;
    if (session_scan(session, err) < 0 || setup_dependencies(verifier, &session->patch, err) < 0)
        return -1;
    const struct prepared *changed = &verifier->changed;
    if (changed->failed) {
        buf_printf(answer, "`%s` failed, so nothing was changed:\n%s", changed->failed,
                   changed->failure.text);
        return 1;
    }
    if (!changed->box) {
        buf_add_str(answer, "No manifest declares a new dependency that the set-up could install. "
                            "A path, a URL or a script does not count.");
        return 1;
    }
    return session_install(session, changed, err) < 0 ? -1 : 0;
}

int install_packages(void *context, const cJSON *arguments, struct buf *answer, struct error *err)
{
    struct session *session = context;
    AUTO_BUF command = {0};
    AUTO_RESOLUTION resolution = {0};
    const struct workspace *workspace = box_workspace(session->box);
    AUTO_FREE char *folder =
        path_absolute(workspace->cwd, json_get_string(arguments, "path") ?: ".");
    if (!make_command(workspace, folder, arguments, &command, answer))
        return 1;
    if (toolbox_stop(session->tools, err) < 0 || session_scan(session, err) < 0 ||
        setup_resolve(&session->verifier, &session->patch, command.data,
                      path_below(folder, workspace->root), &resolution, err) < 0)
        return -1;
    if (resolution.failure) {
        buf_printf(answer, "The package manager failed, so nothing was changed:\n%s",
                   resolution.failure);
        return 1;
    }
    int before = box_head(session->box);
    int status = take_files(session, &resolution, answer, err) ?: set_up(session, answer, err);
    if (status != 0)
        return status < 0 || toolbox_rollback(session->tools, before, err) < 0 ? -1 : 1;
    buf_add_str(answer, "Installed.");
    FOR_EACH(file, resolution.files, resolution.count)
        buf_printf(answer, " %s is updated.", file->path);
    buf_add_str(answer, " The sandbox was restarted: background processes and /tmp are gone.");
    return 0;
}
