/* What a failed command may have missed, going by the words of its arguments and its output. */
#include "host/plan/builder.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/secrets/settings.h"

#include <unistd.h>

/* How the TMPDIR of a jail without mounts starts. */
#define LANDLOCK_TMP "/tmp/cordon-"

enum { HINTS_MAX = 3, WORDS_MAX = 2000, VARIABLE_MIN = 4 };

/* Where a program keeps what it needs besides itself. */
static const char *const STATE_FOLDERS[] = {"~/.local/state/", "~/.local/share/", "~/.config/",
                                            "~/.cache/", "~/."};

struct explainer {
    struct plan_builder *builder;
    bool for_user;
    struct strv words;
    struct strv hints;
};

static void add_words(struct strv *words, const char *text)
{
    static const char between[] = " \t\r\n\"'`:,;()<>[]{}=|&$\033";
    for (size_t len; *(text += strspn(text, between)) && words->len < WORDS_MAX; text += len) {
        len = strcspn(text, between);
        AUTO_FREE char *word = xstrndup(text, len - (len > 2 && text[len - 1] == '.'));
        strv_add_unique(words, word);
    }
}

static void add_hint(struct explainer *explainer, const char *fact, const char *option,
                     const char *path)
{
    AUTO_BUF hint = {0};
    buf_printf(&hint, "%s\nhint: if the command needs it, %s %s ", fact,
               explainer->for_user ? "add" : "only the user can add", option);
    text_add_shell_word(&hint, path);
    if (explainer->hints.len < HINTS_MAX)
        strv_add_unique(&explainer->hints, hint.data);
}

static char *locate(const struct plan_builder *builder, const char *word)
{
    const char *root = builder->plan->root;
    if (root && path_below(word, root))
        return path_absolute("/", path_below(word, root));
    return text_after(word, "~/") ? plan_expand(builder, word)
                                  : path_absolute(builder->site->cwd, word);
}

/* A program that finds no .env complains of a variable instead. */
static bool sets_named_variable(const struct explainer *explainer, const char *path)
{
    AUTO_BUF text = {0};
    AUTO_STRV lines = {0};
    fs_read_regular(path, &text, NULL);
    strv_split(&lines, buf_str(&text), text.len, '\n');
    for (size_t i = 0; i < lines.len; i++) {
        AUTO_FREE char *value = NULL;
        AUTO_FREE char *name = settings_split_line(lines.items[i], &value);
        if (name && *value && *value != '=' && strlen(name) >= VARIABLE_MIN &&
            !name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789")] &&
            strv_contains(&explainer->words, name))
            return true;
    }
    return false;
}

static bool is_mentioned(const struct explainer *explainer, const char *path)
{
    const struct plan_builder *builder = explainer->builder;
    struct stat st;
    bool in_work_tree = path_below(path, builder->site->workspace) && !strstr(path, "/.git/");
    bool by_name = in_work_tree && stat(path, &st) == 0 && S_ISREG(st.st_mode);
    for (size_t i = 0; i < explainer->words.len; i++) {
        const char *word = explainer->words.items[i];
        AUTO_FREE char *named = locate(builder, word);
        if ((named && path_below(named, path)) || (by_name && streq(word, path_name(path))))
            return true;
    }
    return by_name && sets_named_variable(explainer, path);
}

static void explain_hidden(struct explainer *explainer)
{
    struct plan_builder *builder = explainer->builder;
    for (size_t i = 0; i < builder->secret_count && explainer->hints.len < HINTS_MAX; i++) {
        const struct plan_secret *secret = &builder->secrets[i];
        const struct jail_mount *mount = jail_plan_mount_at(builder->plan, secret->path);
        bool is_hidden = plan_generated_at(builder, secret->path) || (mount && mount->reason) ||
                         (secret->untracked && plan_covers(builder, secret, secret->path));
        if (secret->secrecy != PLAN_CREDENTIAL || !is_hidden ||
            !is_mentioned(explainer, secret->path))
            continue;
        const char *name = path_below(secret->path, builder->site->workspace) ?: secret->path;
        AUTO_FREE char *fact = xasprintf("%s is hidden from the jail: %s", name, secret->why);
        AUTO_FREE char *glob = policy_escape_glob(name);
        add_hint(explainer, fact, "--show", glob);
    }
}

/* The real path, if the host has it and the jail has neither it nor anything below it. */
static char *find_missing(const struct plan_builder *builder, const char *path)
{
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    const struct jail_mount *mount = real ? jail_plan_mount_at(builder->plan, real) : NULL;
    bool is_private =
        mount && (mount->kind == JAIL_MOUNT_VOLUME || mount->kind == JAIL_MOUNT_TMPFS);
    if (!real || (mount && (mount->source || !is_private)) || plan_generated_at(builder, real) ||
        plan_is_secret(builder, real, PLAN_CREDENTIAL) ||
        path_below(builder->site->state_dir, real) ||
        (builder->plan->root && text_after(real, LANDLOCK_TMP)))
        return NULL;
    /* The host's programs would not run in an image. */
    if (mount && streq(mount->target, "/") && !path_below(real, builder->host_home ?: "/home"))
        return NULL;
    for (size_t i = 0; i < builder->plan->mount_count; i++)
        if (path_below(builder->plan->mounts[i].target, real))
            return NULL;
    struct stat st;
    return stat(real, &st) == 0 && (S_ISDIR(st.st_mode) || S_ISREG(st.st_mode)) ? TAKE(real) : NULL;
}

/* Returns whether the path leads through a link of the project. */
static bool explain_link(struct explainer *explainer, const char *path)
{
    const struct plan_builder *builder = explainer->builder;
    const char *rest = path_below(path, builder->site->workspace);
    for (const char *end = rest; end && *end; end += *end == '/') {
        end = strchrnul(end, '/');
        AUTO_FREE char *link = xstrndup(path, (size_t)(end - path));
        struct stat st;
        AUTO_FREE char *target =
            lstat(link, &st) == 0 && S_ISLNK(st.st_mode) ? find_missing(builder, link) : NULL;
        if (!target)
            continue;
        AUTO_FREE char *fact = xasprintf("%.*s is a link to %s, which the jail does not show",
                                         (int)(end - rest), rest, target);
        add_hint(explainer, fact, "--ro", target);
        return true;
    }
    return false;
}

static void explain_missing(struct explainer *explainer, const char *path, const char *option)
{
    AUTO_FREE char *real = find_missing(explainer->builder, path);
    AUTO_FREE char *fact = real ? xasprintf("the jail does not show the host's %s", real) : NULL;
    if (real)
        add_hint(explainer, fact, option, real);
}

static void explain_program(struct explainer *explainer, const char *const *argv)
{
    const struct plan_builder *builder = explainer->builder;
    AUTO_STRV words = {0};
    bool is_shell = argv[1] && argv[2] && *argv[1] == '-' && text_ends_with(argv[0], "sh");
    add_words(&words, argv[is_shell ? 2 : 0]);
    const char *name = words.len ? path_name(words.items[0]) : "";
    /* git's settings are made for the jail. */
    for (size_t i = 0; *name && *name != '.' && !streq(name, "git") && i < ARRAY_LEN(STATE_FOLDERS);
         i++) {
        AUTO_FREE char *spelled = xasprintf("%s%s", STATE_FOLDERS[i], name);
        AUTO_FREE char *path = plan_expand(builder, spelled);
        explain_missing(explainer, path, "--cow");
    }
    const char *path = jail_plan_get_env(builder->plan, "PATH");
    AUTO_STRV folders = {0};
    strv_split(&folders, path, strlen(path), ':');
    for (size_t i = 0; *name && i < folders.len; i++) {
        AUTO_FREE char *program = path_join(folders.items[i], name);
        if (*program == '/' && access(program, X_OK) == 0) {
            explain_missing(explainer, folders.items[i], "--ro");
            break;
        }
    }
}

/* Without mounts, what is private lies elsewhere, and its usual path is closed. */
static void explain_moved(struct explainer *explainer, const char *output)
{
    const struct plan_builder *builder = explainer->builder;
    const struct jail_plan *plan = builder->plan;
    AUTO_STRV words = {0};
    if (plan->root && strstr(output, "cannot open shared object file"))
        strv_add(&explainer->hints, "under the Landlock tier, a program that was built on the host "
                                    "cannot load the workspace's libraries\n"
                                    "hint: build it afresh in the jail");
    if (plan->root && strcasestr(output, "permission denied"))
        add_words(&words, output);
    FOR_EACH(word, words.items, words.len) {
        const struct jail_mount *mount =
            path_below(*word, plan->root) ? NULL : jail_plan_mount_at(plan, *word);
        if (mount && mount->kind == JAIL_MOUNT_VOLUME && !plan->volumes[mount->volume].is_toolchain)
            strv_printf(&explainer->hints,
                        "under the Landlock tier, commands work in a copy of %s\n"
                        "hint: use a relative path, or put $CORDON_ROOT before it",
                        mount->target);
        else if (mount && mount->kind == JAIL_MOUNT_TMPFS && !text_after(*word, LANDLOCK_TMP))
            strv_printf(&explainer->hints, "the Landlock tier has no %s\nhint: use $TMPDIR",
                        mount->target);
        else
            continue;
        return;
    }
}

char *jail_plan_explain(struct plan_builder *builder, const char *const *argv, const char *output,
                        bool for_user)
{
    struct explainer explainer = {builder, for_user};
    for (size_t i = 0; argv[i]; i++)
        add_words(&explainer.words, argv[i]);
    add_words(&explainer.words, output);
    plan_forget_secrets(builder);
    plan_find_listed_secrets(builder);
    plan_scan_for_secrets(builder);
    explain_moved(&explainer, output);
    explain_hidden(&explainer);
    for (size_t i = 0; i < explainer.words.len; i++) {
        AUTO_FREE char *path = locate(builder, explainer.words.items[i]);
        if (path && !explain_link(&explainer, path) && for_user && !plan_in_project(builder, path))
            explain_missing(&explainer, path, "--ro");
    }
    if (for_user && argv[0] && !explainer.hints.len)
        explain_program(&explainer, argv);
    char *text = explainer.hints.len ? strv_join(&explainer.hints, "\n") : NULL;
    strv_free(&explainer.words);
    strv_free(&explainer.hints);
    return text;
}
