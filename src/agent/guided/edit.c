#include "agent/guided/edit.h"

#include "common/base/text.h"

#include <ctype.h>

#define BLANKS " \t\r"
#define OPERATORS "+-*/%<>=!&|^~?"

/* How many items of both lists together one difference may span. */
enum { MAX_HUNK = 12 };

size_t edit_indent(const char *line)
{
    return strspn(line, " \t");
}

bool edit_is_word_char(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '$' || (byte & 0x80);
}

const char *edit_find_word(const char *text, const char *word)
{
    for (const char *at = text; *word && (at = strstr(at, word)); at++)
        if ((at == text || !edit_is_word_char(at[-1])) && !edit_is_word_char(at[strlen(word)]))
            return at;
    return NULL;
}

/* Past the string that starts at `at`, if it ends on this line; else past one byte. */
static size_t skip_literal(const char *line, size_t at)
{
    if (!strchr("\"'`", line[at]))
        return at + 1;
    for (size_t end = at + 1; line[end]; end++) {
        if (line[end] == line[at])
            return end + 1;
        end += line[end] == '\\' && line[end + 1];
    }
    return at + 1;
}

size_t edit_code_len(const char *line, const char *comment)
{
    size_t len = 0;
    while (line[len] && !text_after(line + len, comment))
        len = skip_literal(line, len);
    while (len && strchr(BLANKS, line[len - 1]))
        len--;
    return len;
}

/* Each token is given with the blanks before it, so that together they are the line. */
static size_t token_end(const char *line, size_t at)
{
    at += strspn(line + at, BLANKS);
    if (!edit_is_word_char(line[at]))
        return at + (strspn(line + at, OPERATORS) ?: line[at] != '\0');
    while (edit_is_word_char(line[at]))
        at++;
    return at;
}

size_t edit_skip_token(const char *line, size_t at)
{
    at = token_end(line, at);
    if (at && !edit_is_word_char(line[at - 1]))
        at += strspn(line + at, "()[]{},;:.\"'");
    return at;
}

void edit_add_normal(struct buf *out, char *const *lines, size_t count, const char *comment)
{
    for (size_t i = 0; i < count; i++) {
        const char *line = lines[i];
        size_t len = edit_code_len(line, comment);
        for (size_t at = 0, end; at < len; at = end) {
            end = skip_literal(line, at);
            if (at < edit_indent(line) || line[at] != ' ' ||
                (edit_is_word_char(line[at - 1]) && edit_is_word_char(line[end])))
                buf_add(out, line + at, end - at);
        }
        if (len)
            buf_add_char(out, '\n');
    }
}

int edit_open_brackets(char *const *lines, size_t count, const char *comment)
{
    int open = 0;
    for (size_t i = 0; i < count; i++) {
        size_t len = edit_code_len(lines[i], comment);
        for (size_t at = 0; at < len; at = skip_literal(lines[i], at))
            open += !!strchr("([{", lines[i][at]) - !!strchr(")]}", lines[i][at]);
    }
    return open;
}

static bool agree_at(const struct strv *old, size_t old_at, const struct strv *new, size_t new_at)
{
    if (old_at >= old->len || new_at >= new->len)
        return old_at == old->len && new_at == new->len;
    return streq(old->items[old_at], new->items[new_at]);
}

bool edit_next_hunk(const struct strv *old, const struct strv *new, struct edit_hunk *hunk)
{
    size_t old_at = hunk->old_end, new_at = hunk->new_end;
    while (old_at < old->len && agree_at(old, old_at, new, new_at))
        old_at++, new_at++;
    if (old_at == old->len && new_at == new->len)
        return false;
    *hunk = (struct edit_hunk){old_at, old->len, new_at, new->len};
    for (size_t span = 1; span <= MAX_HUNK; span++) {
        for (size_t taken = 0; taken <= span; taken++) {
            if (agree_at(old, old_at + taken, new, new_at + span - taken)) {
                hunk->old_end = old_at + taken;
                hunk->new_end = new_at + span - taken;
                return true;
            }
        }
    }
    return true;
}

static void add_tokens(const char *line, struct strv *tokens)
{
    for (size_t at = 0; line[at += strspn(line + at, BLANKS)]; at = token_end(line, at))
        strv_add_owned(tokens, xstrndup(line + at, token_end(line, at) - at));
}

static size_t offset_of_token(const char *line, size_t index)
{
    size_t at = 0;
    while (index--)
        at = token_end(line, at);
    return at;
}

char *edit_first_difference(const char *old, const char *new, size_t *at)
{
    AUTO_STRV old_tokens = {0};
    AUTO_STRV new_tokens = {0};
    add_tokens(old, &old_tokens);
    add_tokens(new, &new_tokens);
    struct edit_hunk hunk = {0};
    if (!edit_next_hunk(&old_tokens, &new_tokens, &hunk))
        return NULL;
    /* One operator for another is the commonest repair, however the two lines go on. */
    if (hunk.old_at < old_tokens.len && strchr(OPERATORS, *old_tokens.items[hunk.old_at]) &&
        hunk.new_at < new_tokens.len && strchr(OPERATORS, *new_tokens.items[hunk.new_at])) {
        hunk.old_end = hunk.old_at + 1;
        hunk.new_end = hunk.new_at + 1;
    }
    *at = offset_of_token(old, hunk.old_at);
    size_t from = offset_of_token(new, hunk.new_at), to = offset_of_token(new, hunk.new_end);
    return xasprintf("%.*s%.*s%s", (int)*at, old, (int)(to - from), new + from,
                     old + offset_of_token(old, hunk.old_end));
}

/* Models restyle a signature, but keep what stands before the name. */
static bool defines(const char *line, const char *name, const char *signature)
{
    line += edit_indent(line);
    signature += edit_indent(signature);
    const char *found = edit_find_word(line, name), *own = edit_find_word(signature, name);
    return found && own && strncmp(line, signature, token_end(signature, 0)) == 0 &&
           !memchr(line, '(', found - line) == !memchr(signature, '(', own - signature) &&
           (found > line || !strchr(line, ';'));
}

void edit_extract_function(const char *reply, const char *name, const char *signature,
                           const char *comment, struct strv *out)
{
    size_t depth = 0, kept = 0;
    for (const char *next; *reply; reply = next + (*next == '\n')) {
        next = strchrnul(reply, '\n');
        AUTO_FREE char *line = xstrndup(reply, next - reply - (next > reply && next[-1] == '\r'));
        size_t indent = edit_indent(line);
        bool is_code = edit_code_len(line, comment) > 0;
        if (!out->len && !defines(line, name, signature))
            continue;
        bool outer = out->len && is_code && indent <= depth;
        /* The end of a signature, a body's brace and a directive stay inside the function. */
        if (outer && !strchr("){#}", line[indent]))
            break;
        depth = out->len ? depth : indent;
        strv_printf(out, "%.*s%s",
                    line[indent] && indent >= depth ? (int)edit_indent(signature) : 0, signature,
                    line + (indent < depth ? indent : depth));
        kept = is_code ? out->len : kept;
        if (outer && line[indent] == '}' && edit_open_brackets(out->items, out->len, comment) <= 0)
            break;
    }
    while (out->len > kept)
        strv_remove(out, out->len - 1);
}
