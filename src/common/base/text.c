#include "common/base/text.h"

#include <ctype.h>
#include <unistd.h>

const char *text_after(const char *text, const char *prefix)
{
    size_t len = strlen(prefix);
    return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t len = strlen(text), suffix_len = strlen(suffix);
    return len >= suffix_len && streq(text + len - suffix_len, suffix);
}

bool text_is_among(const char *word, const char *const *names)
{
    for (; word && *names; names++)
        if (streq(word, *names))
            return true;
    return false;
}

const char *text_env(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

void text_add_shell_word(struct buf *out, const char *word)
{
    bool plain = *word != '\0';
    for (const char *at = word; *at; at++)
        plain = plain && (isalnum((unsigned char)*at) || strchr("%+,-./:=@_", *at));
    if (plain) {
        buf_add_str(out, word);
        return;
    }
    buf_add_char(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            buf_add_str(out, "'\\''");
        else
            buf_add_char(out, *word);
    }
    buf_add_char(out, '\'');
}

/* Levenshtein distance, blind to letter case. */
static size_t distance(const char *a, const char *b)
{
    size_t b_len = strlen(b);
    AUTO_FREE size_t *row = xcalloc(b_len + 1, sizeof(*row));
    for (size_t j = 0; j <= b_len; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_len; j++) {
            size_t swap =
                diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));
            size_t skip = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = swap < skip ? swap : skip;
        }
    }
    return row[b_len];
}

const char *text_nearest(const char *word, const char *const *names)
{
    const char *nearest = NULL;
    size_t best = strlen(word) / 2 + 2;
    for (; *names; names++) {
        size_t found = distance(word, *names);
        if (found < best) {
            best = found;
            nearest = *names;
        }
    }
    return nearest;
}

const char *text_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

bool text_wants_colour(int fd)
{
    const char *term = text_env("TERM");
    return isatty(fd) && !text_env("NO_COLOR") && term && !streq(term, "dumb");
}

void text_add_blanked(struct buf *out, const char *text, size_t len, const struct strv *secrets,
                      size_t min)
{
    AUTO_BUF done = {0};
    for (size_t i = 0; i < secrets->len; i++) {
        const char *secret = secrets->items[i];
        size_t secret_len = strlen(secret);
        if (secret_len < min || !len || !memmem(text, len, secret, secret_len))
            continue;
        struct buf next = {0};
        const char *end = text + len;
        for (const char *at; (at = memmem(text, (size_t)(end - text), secret, secret_len));) {
            buf_add(&next, text, (size_t)(at - text));
            buf_add_str(&next, "[key]");
            text = at + secret_len;
        }
        buf_add(&next, text, (size_t)(end - text));
        buf_free(&done);
        done = next;
        text = done.data;
        len = done.len;
    }
    buf_add(out, text, len);
}
