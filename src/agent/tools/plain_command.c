#include "agent/tools/plain_command.h"

#include "common/base/text.h"

#include <string.h>

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.+-"

/* Bash's own words, but for `true` and `false`, whose programs do the same. */
static const char reserved[] =
    " . alias bg bind break builtin caller case cd command compgen complete compopt continue coproc"
    " declare dirs disown do done echo elif else enable esac eval exec exit export fc fg fi for"
    " function getopts hash help history if in jobs kill let local logout mapfile popd printf pushd"
    " pwd read readarray readonly return select set shift shopt source suspend test then time times"
    " trap type typeset ulimit umask unalias unset until wait while ";

/* Start-up files, options and exported functions. */
static bool configures_bash(const struct strv *env)
{
    for (size_t i = 0; i < env->len; i++)
        if (text_after(env->items[i], "BASH") || text_after(env->items[i], "SHELLOPTS="))
            return true;
    return false;
}

bool plain_command_split(const char *text, const struct strv *env, struct strv *words)
{
    /* A first word with a slash may be a script with no #! line, which is for bash to read. */
    size_t name_len = strspn(text, NAME_BYTES);
    if (!name_len || (text[name_len] && text[name_len] != ' ') ||
        text[strspn(text, NAME_BYTES " /,:=@%")] || configures_bash(env))
        return false;
    AUTO_FREE char *name = xasprintf(" %.*s ", (int)name_len, text);
    if (strstr(reserved, name))
        return false;
    strv_split(words, text, strlen(text), ' ');
    return true;
}
