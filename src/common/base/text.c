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

const char *text_env(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

size_t text_utf8_char(const char *bytes, size_t len, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (!len)
        return 0;
    uint32_t value = (unsigned char)bytes[0];
    size_t size = value < 0x80 ? 1 : value < 0xc0 ? 0 : value < 0xe0 ? 2 : value < 0xf0 ? 3 : 4;
    if (!size || size > len || value > 0xf4)
        return 0;
    if (size > 1)
        value &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if (!is_continuation(bytes[i]))
            return 0;
        value = value << 6 | ((unsigned char)bytes[i] & 0x3f);
    }
    if (value < smallest[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    if (code)
        *code = value;
    return size;
}

bool text_is_utf8(const char *bytes, size_t len)
{
    for (size_t at = 0, size; at < len; at += size) {
        size = text_utf8_char(bytes + at, len - at, NULL);
        if (!size)
            return false;
    }
    return true;
}

size_t text_utf8_cut(const char *bytes, size_t len, size_t max)
{
    if (len <= max)
        return len;
    size_t cut = max;
    while (cut && max - cut < 3 && is_continuation(bytes[cut]))
        cut--;
    return is_continuation(bytes[cut]) ? max : cut;
}

void text_add_utf8(struct buf *out, const char *bytes, size_t len)
{
    size_t start = 0;
    for (size_t at = 0; at < len;) {
        size_t size = bytes[at] ? text_utf8_char(bytes + at, len - at, NULL) : 0;
        if (size) {
            at += size;
            continue;
        }
        buf_add(out, bytes + start, at - start);
        buf_add_str(out, "\xef\xbf\xbd");
        start = ++at;
    }
    if (start < len)
        buf_add(out, bytes + start, len - start);
}

static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x202a && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void add_visible(struct buf *out, const char *bytes, size_t len, bool keep_layout)
{
    for (size_t at = 0; at < len;) {
        uint32_t code = 0;
        size_t size = text_utf8_char(bytes + at, len - at, &code);
        if (size && (!is_control(code) || (keep_layout && (code == '\n' || code == '\t')))) {
            buf_add(out, bytes + at, size);
            at += size;
        } else {
            buf_printf(out, "\\x%02x", (unsigned char)bytes[at++]);
        }
    }
}

void text_add_printable(struct buf *out, const char *bytes, size_t len)
{
    add_visible(out, bytes, len, true);
}

char *text_printable_name(const char *name)
{
    struct buf out = {0};
    add_visible(&out, name, strlen(name), false);
    return buf_take(&out);
}

char *text_escape_path(const char *path)
{
    struct buf out = {0};
    for (size_t at = 0, len = strlen(path); at < len;) {
        size_t size = text_after(path + at, "\\x") ? 0 : text_utf8_char(path + at, len - at, NULL);
        if (size)
            buf_add(&out, path + at, size);
        else
            buf_printf(&out, "\\x%02x", (unsigned char)path[at]);
        at += size ? size : 1;
    }
    return buf_take(&out);
}

char *text_unescape_path(const char *escaped)
{
    struct buf out = {0};
    while (*escaped) {
        const char *hex = text_after(escaped, "\\x");
        if (hex && isxdigit((unsigned char)hex[0]) && isxdigit((unsigned char)hex[1])) {
            const char digits[] = {hex[0], hex[1], '\0'};
            buf_add_char(&out, (char)strtol(digits, NULL, 16));
            escaped = hex + 2;
        } else {
            buf_add_char(&out, *escaped++);
        }
    }
    return buf_take(&out);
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
