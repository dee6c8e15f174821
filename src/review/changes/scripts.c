#include "review/changes/scripts.h"

#include "common/base/fs.h"
#include "common/base/json.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/layers/access.h"
#include "review/changes/script_globs.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>

enum {
    LONGEST_SCRIPT = 256 * 1024,
    DEEPEST = 8,
    /* So many words after an interpreter may be its script. In JSON they are on other lines. */
    REACH = 8,
};

#define SEPARATORS " \t\r\n\"'`;|&<>()[]{},:=!@\\"

static const char *const importers[] = {"import", "from", "require", "require_relative", NULL};
/* What may be left off the name of a module. */
static const char *const endings[] = {"",     ".py", "/__main__.py", ".js", ".mjs",
                                      ".cjs", ".ts", ".rb",          NULL};
static const char *const package_managers[] = {"npm", "yarn", "pnpm", "bun", NULL};
static const struct {
    const char *program;
    const char *file;
} task_runners[] = {{"make", "Makefile"}, {"make", "GNUmakefile"}, {"make", "makefile"},
                    {"just", "justfile"}, {"just", "Justfile"},    {"task", "Taskfile.yml"},
                    {"rake", "Rakefile"}};
/* These name files without running them. */
static const char *const passive_files[] = {
    "*.sample",  "*.md",    "*.mdc", "*.txt", "*.xml", "*.iml", "launch.json",
    "worktrees", ".direnv", ".hg",   ".jj",   ".sl",   ".git",  NULL};

/* A text that is being read. */
struct source {
    struct review_scripts *scripts;
    const char *cwd;
    const char *own_folder;
    char *entered; /* the folder after the latest `cd`, or NULL */
    const char *previous;
    int interpreter_reach;
};

static bool is_like(const char *name, const char *const *globs)
{
    for (; *globs; globs++)
        if (fnmatch(*globs, name, 0) == 0)
            return true;
    return false;
}

void review_scripts_missed(struct review_scripts *scripts, const char *path)
{
    /* What the user cannot open, or is no script, the host does not run. */
    if (!box_access_found_nothing() && errno != EACCES && errno != ENAMETOOLONG &&
        errno != EINVAL && errno != EFBIG)
        error_sys(&scripts->failure, "cannot tell what %s starts", path);
}

static bool read_file(struct review_scripts *scripts, const char *path, struct buf *out)
{
    if (fs_read_regular(path, out, NULL) == 0)
        return true;
    review_scripts_missed(scripts, path);
    return false;
}

static bool is_new(struct review_scripts *scripts, const char *key)
{
    bool was_seen = table_has(&scripts->seen, key);
    table_put(&scripts->seen, key, NULL);
    return !was_seen;
}

static const struct review_change *change_at(const struct review_scripts *scripts, const char *path)
{
    const char *inside = path_below(path, box_workspace(scripts->review->box)->root);
    return inside ? review_find(scripts->review, inside) : NULL;
}

/* Takes the file if it is there, and is run either by an interpreter or by its own mode. */
static bool take(struct source *source, const char *path, bool is_interpreted)
{
    struct review_scripts *scripts = source->scripts;
    const struct review_change *change = change_at(scripts, path);
    struct stat st = {0};
    if (stat(path, &st) < 0)
        review_scripts_missed(scripts, path);
    mode_t mode = S_ISREG(st.st_mode) ? st.st_mode : 0;
    if (change && review_version_is_blob(&change->after))
        mode |= S_IFREG | change->after.node.mode;
    if (!mode || !(is_interpreted || mode & S_IXUSR))
        return false;
    strv_add_unique(&scripts->found, path);
    if (path_below(path, box_workspace(scripts->review->box)->root))
        review_scripts_of_file(scripts, path, source->cwd);
    return true;
}

static bool take_in(struct source *source, const char *folder, const char *name,
                    bool is_interpreted)
{
    AUTO_FREE char *start = path_absolute(folder, name);
    bool any = false;
    for (size_t i = 0; endings[i] && (i == 0 || is_interpreted); i++) {
        AUTO_FREE char *path = xasprintf("%s%s", start, endings[i]);
        any = take(source, path, is_interpreted) || any;
    }
    return any;
}

static bool take_name(struct source *source, const char *name, bool is_interpreted)
{
    const char *const folders[] = {source->cwd, source->own_folder, source->entered};
    bool any = false;
    for (size_t i = 0; i < ARRAY_LEN(folders) && folders[i]; i++)
        any = take_in(source, folders[i], name, is_interpreted) || any;
    return any;
}

/* The caller frees it. */
static char *module_path(const char *module)
{
    char *path = xstrdup(module + (strchr(module, '/') ? 0 : strspn(module, ".")));
    for (char *dot = path; !strchr(module, '/') && (dot = strchr(dot, '.'));)
        *dot = '/';
    return path;
}

/* A script's helpers lie in its own folder. What it imports from elsewhere is the project itself.
 */
static bool take_import(struct source *source, const char *module)
{
    AUTO_FREE char *path = module_path(module);
    return !streq(source->own_folder, source->cwd) && !text_after(path, "..") &&
           take_in(source, source->own_folder, path, true);
}

/* A variable or a command's output at the start of a path stands for one of the known folders. */
static bool take_word(struct source *source, const char *word)
{
    bool is_interpreted = source->interpreter_reach > 0;
    const char *slash = strchr(word, '/');
    if (slash && (*word == '$' || *word == '/') &&
        take_name(source, slash + strspn(slash, "/"), is_interpreted))
        return true;
    if (streq(source->previous, "-m")) {
        AUTO_FREE char *path = module_path(word);
        return take_name(source, path, true);
    }
    if (text_is_among(source->previous, importers))
        return take_import(source, word);
    return (slash || is_interpreted) && take_name(source, word, is_interpreted);
}

static char *package_script(const struct buf *text, const char *name)
{
    AUTO_JSON *package = NULL;
    json_parse(buf_str(text), text->len, JSON_LOSSY, &package, NULL);
    return xstrdup_or_null(json_get_string(json_get(package, "scripts"), name));
}

/* Most changes to package.json run nothing, so it counts only if this very script has changed. */
static void take_package_script(struct source *source, const char *name)
{
    const char *cwd = source->entered ? source->entered : source->cwd;
    AUTO_FREE char *path = path_join(cwd, "package.json");
    const struct review_change *change = change_at(source->scripts, path);
    AUTO_BUF host = {0};
    AUTO_BUF box = {0};
    read_file(source->scripts, path, &host);
    if (change && review_version_fits(&change->after))
        review_version_read(&change->after, &box, &source->scripts->failure);
    for (const char *const *prefix = (const char *[]){"pre", "", "post", NULL}; *prefix; prefix++) {
        AUTO_FREE char *key = xasprintf("%s%s", *prefix, name);
        AUTO_FREE char *before = package_script(&host, key);
        AUTO_FREE char *after = package_script(&box, key);
        if (after && !(before && streq(before, after)))
            strv_add_unique(&source->scripts->found, path);
        if (before)
            review_scripts_of_command(source->scripts, before, cwd);
    }
}

static void read_word(struct source *source, const char *word)
{
    if (streq(source->previous, "cd")) {
        free(source->entered);
        source->entered = path_absolute(source->cwd, word);
    }
    source->interpreter_reach = take_word(source, word) ? 0 : source->interpreter_reach - 1;
    if (review_script_is_interpreter(word))
        source->interpreter_reach = REACH;
    source->previous = word;
}

/* Reads the recipe of a target, or with "" of the first one, and those of its prerequisites. */
static void take_target(struct source *source, const char *file, const char *target)
{
    AUTO_FREE char *key = xasprintf("%s:%s", file, target);
    AUTO_BUF text = {0};
    AUTO_STRV lines = {0};
    if (!is_new(source->scripts, key) || !read_file(source->scripts, file, &text))
        return;
    strv_split(&lines, buf_str(&text), text.len, '\n');
    for (size_t i = 0; i < lines.len; i++) {
        const char *line = lines.items[i], *colon = line + strcspn(line, ":=");
        const char *rest = text_after(line, target);
        if (*colon != ':' || colon[1] == '=' || strchr(".# \t", *line) || !rest ||
            (*target && !strchr(" :", *rest)))
            continue;
        AUTO_STRV needed = {0};
        strv_split(&needed, colon + 1, strcspn(colon + 1, "#"), ' ');
        for (size_t j = 0; j < needed.len; j++)
            take_target(source, file, needed.items[j]);
        while (i + 1 < lines.len && strchr(" \t", *lines.items[i + 1]))
            review_scripts_of_command(source->scripts, lines.items[++i], source->cwd);
        return;
    }
}

/* The name of a task may hold a colon, so its arguments go by spaces. */
static void read_task_call(struct source *source, const char *program, const char *rest)
{
    bool runs_tasks = text_is_among(program, package_managers);
    for (size_t i = 0; i < ARRAY_LEN(task_runners); i++)
        runs_tasks = runs_tasks || streq(program, task_runners[i].program);
    if (!runs_tasks)
        return;
    AUTO_STRV words = {0};
    strv_split(&words, rest, strcspn(rest, "\r\n\"'`;|&<>)"), ' ');
    for (size_t i = 0; i < words.len && i < REACH && text_is_among(program, package_managers); i++)
        take_package_script(source, words.items[i]);
    for (size_t i = 0; i < ARRAY_LEN(task_runners); i++) {
        if (!streq(program, task_runners[i].program))
            continue;
        AUTO_FREE char *file = path_join(source->cwd, task_runners[i].file);
        strv_add_unique(&source->scripts->found, file);
        for (size_t j = 0; j < words.len || j == 0; j++)
            take_target(source, file, words.len ? words.items[j] : "");
    }
}

static void read_line(struct source *source, const char *line, struct strv *words)
{
    /* A comment, or a rule of what an agent may run. */
    if (line[strspn(line, " \t")] == '#' || strstr(line, "\"Bash("))
        return;
    for (const char *at = line; *at;) {
        const char *end = strchr("\"'", *at) ? strchr(at + 1, *at) : NULL;
        AUTO_FREE char *quoted = end ? xstrndup(at + 1, (size_t)(end - at - 1)) : NULL;
        if (quoted && strchr(quoted, ' '))
            take_word(source, quoted);
        size_t len = strcspn(at, SEPARATORS);
        if (len) {
            strv_add_owned(words, xstrndup(at, len));
            read_word(source, words->items[words->len - 1]);
            read_task_call(source, path_name(source->previous), at + len);
        }
        at += len ? len : 1;
    }
}

/* Takes the files that match, or lie in a folder that does, whether the host has them or the box.
 */
static void take_matches(struct source *source, const char *folder, const char *pattern)
{
    const struct review *review = source->scripts->review;
    const char *root = box_workspace(review->box)->root;
    AUTO_FREE char *absolute = path_absolute(folder, pattern);
    const char *inside = path_below(absolute, root);
    if (!inside || !*inside || streq(inside, "*"))
        return;
    AUTO_FREE char *with_content = path_join(inside, "**");
    FOR_EACH(change, review->changes, review->count) {
        if (!path_matches(with_content, change->path, false))
            continue;
        AUTO_FREE char *path = path_join(root, change->path);
        take(source, path, true);
    }
    /* Those that have not changed may start one that has. */
    AUTO_FREE char *children = path_join(absolute, "*");
    glob_t found = {0};
    glob(strpbrk(inside, "*?[") ? absolute : children, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        take(source, found.gl_pathv[i], true);
    globfree(&found);
}

static void take_globs(struct source *source, const char *text)
{
    AUTO_STRV globs = {0};
    review_script_globs(text, &globs);
    FOR_EACH(pattern, globs.items, globs.len) {
        const char *const folders[] = {source->cwd, source->own_folder, source->entered};
        if (!(*pattern)[strspn(*pattern, "./")])
            continue;
        if (**pattern == '/')
            take_matches(source, "/", *pattern);
        for (size_t i = 0; i < ARRAY_LEN(folders) && folders[i]; i++)
            take_matches(source, folders[i], *pattern + strspn(*pattern, "/"));
    }
}

static void read_text(struct review_scripts *scripts, const char *text, const char *own_folder,
                      const char *cwd)
{
    struct source source = {scripts, cwd, own_folder, .previous = ""};
    AUTO_STRV lines = {0};
    AUTO_STRV words = {0};
    bool is_task = false;
    strv_split(&lines, text, strlen(text), '\n');
    for (size_t i = 0; i < lines.len; i++) {
        /* The tasks of mise run only when they are asked for. */
        if (*lines.items[i] == '[' && !strchr(lines.items[i], ' '))
            is_task = text_after(lines.items[i], "[tasks");
        if (!is_task)
            read_line(&source, lines.items[i], &words);
        if (!strpbrk(lines.items[i] + strlen(lines.items[i]) - 1, "\\,["))
            source.interpreter_reach = 0;
    }
    take_globs(&source, text);
    free(source.entered);
}

void review_scripts_of_command(struct review_scripts *scripts, const char *command, const char *cwd)
{
    AUTO_FREE char *key = xasprintf("%s\n%s", cwd, command);
    if (is_new(scripts, key))
        read_text(scripts, command, cwd, cwd);
}

static bool is_run_on_demand(const char *path, const struct buf *text)
{
    return streq(path_name(path), "tasks.json") && !strstr(buf_str(text), "folderOpen");
}

void review_scripts_of_file(struct review_scripts *scripts, const char *path, const char *cwd)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real)
        review_scripts_missed(scripts, path);
    if (!real || scripts->depth == DEEPEST || is_like(path_name(path), passive_files) ||
        !is_new(scripts, real))
        return;
    scripts->depth++;
    AUTO_BUF text = {0};
    AUTO_STRV names = {0};
    AUTO_FREE char *folder = path_parent(real);
    if (!read_file(scripts, real, &text) && fs_list(AT_FDCWD, real, &names, NULL) < 0)
        review_scripts_missed(scripts, path);
    if (text.len <= LONGEST_SCRIPT && !is_run_on_demand(real, &text))
        read_text(scripts, buf_str(&text), folder, cwd);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *child = path_join(real, names.items[i]);
        review_scripts_of_file(scripts, child, cwd);
    }
    scripts->depth--;
}

void review_scripts_free(struct review_scripts *scripts)
{
    error_clear(&scripts->failure);
    strv_free(&scripts->found);
    table_free(&scripts->seen);
}
