#include "tool/index/terse.h"

#include "common/base/text.h"
#include "tool/index/outline.h"

#include <ctype.h>

static size_t keyword_length(const char *at)
{
    size_t len = strcspn(at, " ");
    return at[len] && index_is_listed(" def fn func function ", at, len) ? len + 1 : 0;
}

static size_t self_length(const char *at)
{
    return text_after(at, "self, ")  ? strlen("self, ")
           : text_after(at, "self)") ? strlen("self")
                                     : 0;
}

static size_t module_length(const char *at)
{
    size_t len = strspn(at, "abcdefghijklmnopqrstuvwxyz_.");
    bool type = len > 1 && at[len - 1] == '.' && isupper((unsigned char)at[len]) &&
                islower((unsigned char)at[len + 1]);
    return type && *at != '.' ? len : 0;
}

static bool is_optional_space(const char *signature, const char *at)
{
    return *at == ' ' && at > signature &&
           (strchr(",:=|", at[-1]) || (at - signature > 1 && text_after(at - 2, "->")) ||
            text_after(at, " ->") || text_after(at, " = ") || text_after(at, " | "));
}

void index_add_terse(struct buf *out, const char *signature)
{
    const char *end = strchr(signature, '\0'), *parameters = strchrnul(signature, '(');
    /* Two classes of one name are often told apart by their bases alone. */
    bool is_class = text_after(signature, "class ");
    for (const char *at = signature; at < end;) {
        size_t implied = is_optional_space(signature, at);
        if (at < parameters && (at == signature || at[-1] == ' '))
            implied = keyword_length(at);
        else if (at > parameters && at - 1 == parameters)
            implied = self_length(at);
        if (!implied && !is_class && at > parameters && !index_is_word_byte(at[-1]))
            implied = module_length(at);
        const char *next = implied ? at + implied : index_skip_literal(at, end);
        if (!implied)
            buf_add(out, at, (size_t)(next - at));
        at = next;
    }
}
