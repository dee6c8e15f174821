#include "review/changes/script_globs.h"

#include "common/base/buf.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <fnmatch.h>

#define NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
/* The word that stands for whatever ends a command. */
#define END ";"

enum { LONGEST_WORD = 4096 };

static const char *const interpreters[] = {
    "sh",          "bash",    "dash",         "zsh", "fish", "pwsh",      ".",   "source",
    "source_env*", "python",  "python[0-9]*", "uv",  "node", "deno",      "bun", "tsx",
    "ts-node",     "ruby",    "perl",         "php", "lua",  "lua[0-9]*", "awk", "gawk",
    "sed",         "Rscript", "java",         "go",  NULL};
static const char *const command_starts[] = {END,  "do", "then", "else",  "exec",
                                             "if", "!",  "env",  "-exec", NULL};

bool review_script_is_interpreter(const char *word)
{
    for (const char *const *glob = interpreters; *glob; glob++)
        if (fnmatch(*glob, path_name(word), 0) == 0)
            return true;
    return false;
}

static void end_word(struct buf *word, struct strv *words)
{
    if (word->len)
        strv_add(words, word->data);
    buf_truncate(word, 0);
}

/* Quotes and braces go. So does a command's output before a slash, which stands for a folder. */
static void split(const char *text, struct strv *words)
{
    AUTO_BUF word = {0};
    for (const char *at = text; *at; at++) {
        const char *close = text_after(at, "$(") ? at + strcspn(at, ")\n") : NULL;
        if (close && (text_after(close, ")/") || text_after(close, ")\"/"))) {
            at = close;
        } else if (*at == '#' && !word.len) {
            at += strcspn(at, "\n") - 1;
        } else if (strchr(" \t\r\n;|&()`<>", *at) || text_after(at, "\\\n")) {
            end_word(&word, words);
            if (strchr("\n;|&", *at))
                strv_add(words, END);
            at += *at == '\\';
        } else if ((!close && !strchr("\"'{}", *at)) || text_after(at, "{}")) {
            buf_add_char(&word, *at);
        }
    }
    end_word(&word, words);
    strv_add(words, END);
}

/* The word before this one that is no option. */
static const char *governor(const struct strv *words, size_t i)
{
    while (i-- > 0)
        if (*words->items[i] != '-' || streq(words->items[i], "-exec"))
            return words->items[i];
    return END;
}

static bool is_run(const struct strv *words, size_t i)
{
    const char *before = governor(words, i);
    return review_script_is_interpreter(before) || text_is_among(before, command_starts);
}

/* Fills in a variable at its start. The caller frees it. */
static char *expand(const struct table *values, const char *word)
{
    size_t len = *word == '$' ? strspn(word + 1, NAME_CHARS) : 0;
    const struct table_slot *slot = len ? table_find(values, word + 1, len) : NULL;
    const char *value = slot && strlen(slot->value) < LONGEST_WORD ? slot->value : "";
    return xasprintf("%s%s", value, len ? word + 1 + len : word);
}

struct script {
    struct strv words;
    struct table run;    /* the variables whose value is run */
    struct table values; /* of the variables so far; they point into `strings` */
    struct strv strings;
};

static void free_script(struct script *script)
{
    strv_free(&script->words);
    table_free(&script->run);
    table_free(&script->values);
    strv_free(&script->strings);
}

/* Whether the list of files that starts at this word goes into a loop or a command that runs them.
 */
static bool is_list_run(const struct script *script, size_t start)
{
    char *const *words = script->words.items;
    const char *before = start ? words[start - 1] : END;
    if (streq(words[start], "in"))
        return table_has(&script->run, before);
    if (streq(path_name(words[start]), "run-parts"))
        return true;
    if (!streq(words[start], "find") && !streq(words[start], "ls"))
        return false;
    /* The command itself, and the two that may follow it in a pipe. */
    for (size_t i = start + 1, ends = 0; i < script->words.len && ends < 3; i++) {
        const char *ruler = governor(&script->words, i);
        ends += streq(words[i], END);
        if ((streq(words[i], "{") && is_run(&script->words, i)) ||
            (streq(ruler, "xargs") && review_script_is_interpreter(words[i])) ||
            (streq(ruler, "read") && table_has(&script->run, words[i])))
            return true;
    }
    return false;
}

void review_script_globs(const char *text, struct strv *globs)
{
    CLEANUP(free_script) struct script script = {0};
    split(text, &script.words);
    for (size_t i = 0; i < script.words.len; i++) {
        const char *word = text_after(script.words.items[i], "./") ?: script.words.items[i];
        if (*word == '$' && is_run(&script.words, i))
            table_put(&script.run, word + 1, NULL);
    }
    bool is_listed = false;
    for (size_t i = 0; i < script.words.len; i++) {
        const char *word = script.words.items[i];
        size_t len = strspn(word, NAME_CHARS);
        if (len && word[len] == '=') {
            strv_add_owned(&script.strings, expand(&script.values, word + len + 1));
            table_slot(&script.values, word, len)->value =
                script.strings.items[script.strings.len - 1];
        } else if (streq(word, END) || streq(word, "-name") || streq(word, "-exec")) {
            is_listed = false;
        } else if (is_listed || (strpbrk(word, "*?") &&
                                 review_script_is_interpreter(governor(&script.words, i)) && i &&
                                 *script.words.items[i - 1] != '-')) {
            strv_add_owned(globs, expand(&script.values, word));
        } else {
            is_listed = is_list_run(&script, i);
        }
    }
}
