#include "agent/checks/scripts.h"

#include "agent/checks/shell_words.h"
#include "common/base/data.h"
#include "common/base/path.h"
#include "common/base/text.h"

enum { MAX_DEPTH = 5, MAX_LOOKS = 64, MAX_TEXT = 1 << 20 };

enum source { FROM_USER, FROM_RECIPE, FROM_SCRIPT };

struct search {
    const struct runner *runner;
    const cJSON *rules;
    struct criteria *criteria;
    int looks; /* into the jail */
    struct error *err;
};

/* Where a piece of shell text came from and runs. */
struct place {
    const char *folder;
    enum source source;
    int depth;
};

static int scan(struct search *search, const char *text, struct place place);

static bool is_a(const struct search *search, const char *kind, const char *word)
{
    return data_matches(json_get(search->rules, kind), word);
}

/* NULL if it lies outside the workspace. */
static char *resolve(const struct search *search, const char *folder, const char *word)
{
    /* A script finds its neighbours through a variable, as in "$(dirname "$0")/lib.sh". */
    if (*word == '$' && strchr(word, '/'))
        word = strchr(word, '/') + 1;
    AUTO_FREE char *absolute = path_absolute(folder, word);
    const char *path = path_below(absolute, search->runner->workspace->root);
    return path && *path ? xstrdup(path) : NULL;
}

static int look(struct search *search, const char *folder, const char *script,
                const char *const *words, struct buf *out)
{
    if (search->looks++ >= MAX_LOOKS)
        return 0;
    AUTO_FREE char *text = xasprintf("cd \"$1\" && shift && %s", script);
    AUTO_STRV arguments = {0};
    strv_add(&arguments, folder);
    strv_add_all(&arguments, words);
    struct runner_script call = {text, (const char *const *)arguments.items, NULL, out, MAX_TEXT};
    return runner_script(search->runner, &call, search->err) < 0 ? -1 : 0;
}

static int follow_file(struct search *search, const char *word, bool shell, struct place place)
{
    AUTO_FREE char *path = resolve(search, place.folder, word);
    if (!path)
        return 0;
    strv_add_unique(&search->criteria->scripts, path);
    AUTO_FREE char *absolute = path_join(search->runner->workspace->root, path);
    AUTO_BUF text = {0};
    if (look(search, "/", "[ -f \"$1\" ] && head -c 262144 \"$1\"",
             (const char *[]){absolute, NULL}, &text) < 0)
        return -1;
    AUTO_FREE char *first = xstrndup(buf_str(&text), strcspn(buf_str(&text), "\n"));
    if (!shell && !text_ends_with(path, ".sh") && !(text_after(first, "#!") && strstr(first, "sh")))
        return 0;
    AUTO_FREE char *beside = path_parent(absolute);
    place.source = FROM_SCRIPT;
    if (scan(search, buf_str(&text), place) < 0)
        return -1;
    if (streq(beside, place.folder) || !strstr(buf_str(&text), "dirname"))
        return 0;
    place.folder = beside;
    return scan(search, buf_str(&text), place);
}

static int note_targets(struct search *search, const char *const *arguments, const char *start,
                        const char *folder)
{
    AUTO_BUF output = {0};
    AUTO_STRV names = {0};
    if (look(search, start,
             "LC_ALL=C make -nk --debug=b \"$@\" | "
             "sed -n 's/^ *Successfully remade target file .\\(.*\\)..$/\\1/p'",
             arguments, &output) < 0)
        return -1;
    strv_split(&names, buf_str(&output), output.len, '\n');
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = resolve(search, folder, names.items[i]);
        if (path)
            strv_add_unique(&search->criteria->targets, path);
    }
    return 0;
}

static int follow_make(struct search *search, const char *const *words, struct place place)
{
    AUTO_FREE char *folder = xstrdup(place.folder);
    for (const char *const *word = words; word[0] && word[1]; word++) {
        if (streq(*word, "-C")) {
            AUTO_FREE char *above = folder;
            folder = path_absolute(above, word[1]);
        } else if (streq(*word, "-f")) {
            AUTO_FREE char *path = resolve(search, folder, word[1]);
            if (path)
                strv_add_unique(&search->criteria->scripts, path);
        }
    }
    AUTO_BUF recipes = {0};
    /* The dry run has followed any make that a recipe calls. */
    if (place.source != FROM_RECIPE &&
        (note_targets(search, words + 1, place.folder, folder) < 0 ||
         look(search, place.folder, "make -n --no-print-directory \"$@\"", words + 1, &recipes) <
             0))
        return -1;
    return scan(search, buf_str(&recipes), (struct place){folder, FROM_RECIPE, place.depth});
}

static int follow_package_script(struct search *search, const char *const *words,
                                 struct place place)
{
    static const char *const stages[] = {"pre", "", "post"};
    words++;
    while (*words && (**words == '-' || streq(*words, "run") || streq(*words, "run-script")))
        words++;
    AUTO_BUF text = {0};
    AUTO_JSON *package = NULL;
    if (look(search, place.folder, "[ -f package.json ] && cat package.json",
             (const char *[]){NULL}, &text) < 0)
        return -1;
    if (!*words || json_parse(buf_str(&text), text.len, JSON_LOSSY, &package, NULL) < 0)
        return 0;
    for (size_t i = 0; i < ARRAY_LEN(stages); i++) {
        AUTO_FREE char *name = xasprintf("%s%s", stages[i], streq(*words, "t") ? "test" : *words);
        const char *script = json_get_string(json_get(package, "scripts"), name);
        /* It counts as the user's own command, since it may well call make. */
        if (script &&
            scan(search, script, (struct place){place.folder, FROM_USER, place.depth}) < 0)
            return -1;
    }
    return 0;
}

/* Steps over assignments, keywords and programs that only start another. */
static const char *const *program_of(const struct search *search,
                                     const struct shell_command *command)
{
    const char *const *word = (const char *const *)command->words.items;
    while (word[1] &&
           (is_a(search, "wrappers", *word) || strchr(*word, '=') || strchr("-0123456789", **word)))
        word++;
    return word;
}

/* `decides`: if the command runs a file, that file's exit status is the check's. */
static int follow_program(struct search *search, const char *const *words, bool decides,
                          struct place place)
{
    if (is_a(search, "make", *words))
        return follow_make(search, words, place);
    if (is_a(search, "package_managers", *words))
        return follow_package_script(search, words, place);
    bool sourced = streq(*words, ".") || streq(*words, "source");
    bool shell = sourced || is_a(search, "shells", *words);
    const char *const *file = words;
    if (shell || is_a(search, "interpreters", *words)) {
        for (file++; *file && (**file == '-' || streq(*file, "run")); file++) {
            bool inline_code = text_ends_with(*file, "c") && (*file)[1] != '-';
            if (file[1] && inline_code)
                return shell ? scan(search, file[1], place) : 0;
            if (file[1] && streq(*file, "-m")) {
                AUTO_FREE char *module = xasprintf("%s.py", file[1]);
                for (char *dot = module; (dot = strchr(dot, '.')) != strrchr(module, '.');)
                    *dot = '/';
                return decides ? follow_file(search, module, false, place) : 0;
            }
        }
    } else if (!strchr(*words, '/')) {
        return 0;
    }
    if (!*file)
        return 0;
    /* A recipe that gives a program files to work on is building something. */
    if (place.source == FROM_RECIPE && file[1] && *file[1] != '-' && strchr(file[1], '.'))
        decides = false;
    if (decides || sourced || is_a(search, "check_names", path_name(*file)))
        return follow_file(search, *file, shell, place);
    return 0;
}

static void note_mentions(struct search *search, const struct strv *words, struct place place)
{
    for (size_t i = 0; i < words->len; i++) {
        const char *word = words->items[i];
        /* pytest names one test as FILE::NAME. */
        AUTO_FREE char *file = xstrndup(word, strcspn(word, ":"));
        AUTO_FREE char *path = *file == '-' ? NULL : resolve(search, place.folder, file);
        if (!path)
            continue;
        if (place.depth == 1)
            strv_add_unique(&search->criteria->named, path);
        /* A recipe names every source file, and src/check.c is rarely a test. */
        if ((place.source != FROM_RECIPE || !strchr(word, '/')) &&
            is_a(search, "check_names", path_name(path)))
            strv_add_unique(&search->criteria->scripts, path);
    }
}

static int scan(struct search *search, const char *text, struct place place)
{
    if (place.depth++ == MAX_DEPTH)
        return 0;
    AUTO_SHELL_COMMANDS commands = {0};
    shell_words_split(text, &commands);
    size_t compared = 0;
    for (size_t i = 0; i < commands.count; i++)
        if (is_a(search, "comparisons", *program_of(search, &commands.items[i])))
            compared = i;
    AUTO_FREE char *folder = xstrdup(place.folder);
    const char *start = place.folder;
    for (size_t i = 0; i < commands.count; i++) {
        const struct shell_command *command = &commands.items[i];
        const char *const *words = program_of(search, command);
        if (i && command->depth < commands.items[i - 1].depth) {
            free(folder);
            folder = xstrdup(start);
        }
        if (streq(*words, "cd") && words[1] && !strchr(words[1], '$')) {
            AUTO_FREE char *before = folder;
            folder = path_absolute(before, words[1]);
            continue;
        }
        place.folder = folder;
        note_mentions(search, &command->words, place);
        note_mentions(search, &command->inputs, place);
        bool decides = !command->captured && i >= compared &&
                       (place.source != FROM_SCRIPT || i + 1 == commands.count);
        if (follow_program(search, words, decides, place) < 0)
            return -1;
    }
    return 0;
}

int scripts_find(const struct runner *runner, const cJSON *rules, struct criteria *criteria,
                 struct error *err)
{
    struct search search = {runner, rules, criteria, 0, err};
    struct place place = {runner->workspace->cwd, FROM_USER, 0};
    for (size_t i = 0; i < criteria->check_count; i++, search.looks = 0)
        if (!criteria->checks[i].dormant && scan(&search, criteria->checks[i].command, place) < 0)
            return -1;
    for (size_t i = 0; i < criteria->setup.len; i++, search.looks = 0)
        if (scan(&search, criteria->setup.items[i], place) < 0)
            return -1;
    return 0;
}
