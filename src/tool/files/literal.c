#include "tool/files/literal.h"

#include "common/base/text.h"

#include <ctype.h>

/* Each takes a pointer to the start of something and returns what follows it, or NULL if it is
 * syntax that might change the meaning of the rest. */

static const char *skip_escape(const char *at)
{
    bool known = !isalnum((unsigned char)at[1]) || strchr("bBdDhHsSwWtAzZ", at[1]);
    return at[1] && known ? at + 2 : NULL;
}

static const char *skip_class(const char *at)
{
    at += at[1] == '^' ? 2 : 1;
    for (const char *first = at; at && *at;) {
        if (*at == ']' && at != first)
            return at + 1;
        if (text_after(at, "[:")) {
            at += 2 + strspn(at + 2, "^abcdefghijklmnopqrstuvwxyz");
            at = text_after(at, ":]");
        } else {
            at = *at == '\\' ? skip_escape(at) : at + 1;
        }
    }
    return NULL;
}

static const char *skip_group(const char *at)
{
    for (int depth = 0; at && *at;) {
        if (*at == '(' && (at[1] == '*' || (at[1] == '?' && !strchr(":=!<>", at[2]))))
            return NULL;
        depth += (*at == '(') - (*at == ')');
        if (!depth)
            return at + 1;
        at = *at == '\\' ? skip_escape(at) : *at == '[' ? skip_class(at) : at + 1;
    }
    return NULL;
}

/* Also gives the byte that the atom stands for, or 0 if it is not one plain character. */
static const char *skip_atom(const char *at, char *byte)
{
    *byte = '\0';
    if (*at == '(')
        return skip_group(at);
    if (*at == '[')
        return skip_class(at);
    if (*at == '\\') {
        *byte = ispunct((unsigned char)at[1]) ? at[1] : '\0';
        return skip_escape(at);
    }
    if (isascii(*at) && !strchr(".^$", *at))
        *byte = *at;
    return at + 1;
}

/* What only looks like a count in braces is skipped as well, which is safe. */
static const char *skip_quantifiers(const char *at)
{
    while (at && *at && strchr("*+?{", *at)) {
        bool braces = *at++ == '{';
        at += braces ? strspn(at, "0123456789, }") : 0;
    }
    return at;
}

static const char *longest_in_branch(const char *at, struct buf *best)
{
    AUTO_BUF run = {0};
    while (at && *at && *at != '|') {
        char byte;
        const char *end = skip_atom(at, &byte);
        bool brace = *at == '{';
        at = skip_quantifiers(brace ? at : end);
        if (byte && !brace && at == end)
            buf_add_char(&run, byte);
        else
            buf_truncate(&run, 0);
        if (run.len > best->len) {
            buf_truncate(best, 0);
            buf_add(best, run.data, run.len);
        }
    }
    return at;
}

void files_required_literals(const char *pattern, struct strv *out)
{
    AUTO_STRV found = {0};
    const char *at = text_after(pattern, "(?i)") ? pattern + strlen("(?i)") : pattern;
    do {
        AUTO_BUF best = {0};
        at = longest_in_branch(at, &best);
        if (!at || !best.len)
            return;
        strv_add(&found, best.data);
    } while (*at++);
    strv_extend(out, &found);
}
