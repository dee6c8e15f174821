#include "common/base/json_scan.h"

#include "common/base/json.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <ctype.h>

/* cJSON before 1.7.19 misreads a longer number. */
enum { LONGEST_NUMBER = 63 };

struct scan {
    const char *text;
    size_t len;
    size_t at;
    size_t copied; /* how much of the text is in `clean` so far */
    bool lossy;
    struct buf *clean;
    struct error *err;
};

static int peek(const struct scan *scan)
{
    return scan->at < scan->len ? (unsigned char)scan->text[scan->at] : -1;
}

static bool accept(struct scan *scan, const char *word)
{
    size_t len = strlen(word);
    if (scan->len - scan->at < len || memcmp(scan->text + scan->at, word, len) != 0)
        return false;
    scan->at += len;
    return true;
}

static void skip_space(struct scan *scan)
{
    for (int c; (c = peek(scan)) == ' ' || c == '\n' || c == '\t' || c == '\r';)
        scan->at++;
}

static int fail(const struct scan *scan, const char *what)
{
    size_t line = 1, column = 1;
    for (size_t i = 0; i < scan->at; i++) {
        column = scan->text[i] == '\n' ? 1 : column + 1;
        line += scan->text[i] == '\n';
    }
    return error_set(scan->err, "line %zu, column %zu: %s", line, column, what);
}

static int unexpected(const struct scan *scan, const char *what)
{
    if (peek(scan) < 0)
        return fail(scan, "the JSON ends too early");
    if (peek(scan) == '/' || peek(scan) == '#')
        return fail(scan, "JSON cannot hold comments");
    return fail(scan, what);
}

/* Deals with `len` bytes of a string that cannot stay as they are. */
static int mend(struct scan *scan, size_t len, const char *replacement, const char *problem)
{
    if (!scan->lossy)
        return fail(scan, problem);
    buf_add(scan->clean, scan->text + scan->copied, scan->at - scan->copied);
    buf_add_str(scan->clean, replacement);
    scan->at += len;
    scan->copied = scan->at;
    return 0;
}

/* The value of the \uXXXX escape at `at`, or -1. */
static long unicode_escape(const struct scan *scan, size_t at)
{
    if (scan->len - at < 6 || memcmp(scan->text + at, "\\u", 2) != 0)
        return -1;
    char digits[5] = {0};
    memcpy(digits, scan->text + at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

static int scan_escape(struct scan *scan)
{
    const char *next = scan->text + scan->at + 1;
    if (scan->len - scan->at >= 2 && *next && strchr("\"\\/bfnrt", *next)) {
        scan->at += 2;
        return 0;
    }
    long code = unicode_escape(scan, scan->at);
    if (code < 0)
        return fail(scan, "a backslash in a string must be doubled or start an escape");
    if (code == 0)
        return mend(scan, 6, "\\ufffd", "a string cannot hold \\u0000");
    if ((code & 0xfc00) == 0xd800 && (unicode_escape(scan, scan->at + 6) & 0xfc00) == 0xdc00)
        scan->at += 6;
    else if ((code & 0xf800) == 0xd800)
        return mend(scan, 6, "\\ufffd", "half of a surrogate pair");
    scan->at += 6;
    return 0;
}

static int scan_string(struct scan *scan)
{
    scan->at++;
    for (int c; (c = peek(scan)) != '"';) {
        int result = 0;
        if (c < 0) {
            result = fail(scan, "the JSON ends inside a string");
        } else if (c == '\\') {
            result = scan_escape(scan);
        } else if (c < 0x20) {
            AUTO_FREE char *escape = xasprintf("\\u%04x", c ? c : 0xfffd);
            result = mend(scan, 1, escape, "a string cannot hold a raw control character");
        } else {
            size_t size =
                c < 0x80 ? 1 : text_utf8_char(scan->text + scan->at, scan->len - scan->at, NULL);
            scan->at += size;
            if (!size)
                result = mend(scan, 1, "\\ufffd", "the text is not UTF-8");
        }
        if (result < 0)
            return -1;
    }
    scan->at++;
    return 0;
}

static bool accept_digits(struct scan *scan)
{
    size_t start = scan->at;
    while (isdigit(peek(scan)))
        scan->at++;
    return scan->at > start;
}

static int scan_number(struct scan *scan)
{
    size_t start = scan->at;
    accept(scan, "-");
    bool good = accept(scan, "0") || accept_digits(scan);
    if (good && accept(scan, "."))
        good = accept_digits(scan);
    if (good && (accept(scan, "e") || accept(scan, "E"))) {
        if (!accept(scan, "+"))
            accept(scan, "-");
        good = accept_digits(scan);
    }
    if (!good)
        return unexpected(scan, "expected a value");
    return scan->at - start > LONGEST_NUMBER ? fail(scan, "the number is too long") : 0;
}

static int note_key(struct scan *scan, size_t start, struct table *keys)
{
    const char *key = scan->text + start + 1;
    size_t len = scan->at - start - 2, known = keys->len;
    AUTO_JSON *decoded = NULL;
    if (memchr(key, '\\', len)) {
        decoded = cJSON_ParseWithLength(key - 1, len + 2);
        if (!decoded)
            alloc_exhausted();
        key = decoded->valuestring;
        len = strlen(key);
    }
    const struct table_slot *slot = table_slot(keys, key, len);
    if (keys->len > known)
        return 0;
    scan->at = start;
    AUTO_FREE char *problem = xasprintf("the key \"%s\" is given twice", slot->key);
    return fail(scan, problem);
}

static int scan_key(struct scan *scan, struct table *keys)
{
    size_t start = scan->at;
    if (peek(scan) != '"')
        return unexpected(scan, "expected a key in double quotes");
    if (scan_string(scan) < 0 || (!scan->lossy && note_key(scan, start, keys) < 0))
        return -1;
    skip_space(scan);
    return accept(scan, ":") ? 0 : unexpected(scan, "expected ':' after the key");
}

static int scan_value(struct scan *scan, int depth);

static int scan_members(struct scan *scan, bool object, int depth)
{
    const char *end = object ? "}" : "]";
    AUTO_TABLE keys = {0};
    if (depth >= JSON_MAX_DEPTH)
        return fail(scan, "the JSON is nested more than 64 deep");
    skip_space(scan);
    if (accept(scan, end))
        return 0;
    for (;;) {
        if ((object && scan_key(scan, &keys) < 0) || scan_value(scan, depth + 1) < 0)
            return -1;
        if (accept(scan, end))
            return 0;
        if (!accept(scan, ","))
            return unexpected(scan, object ? "expected ',' or '}'" : "expected ',' or ']'");
        skip_space(scan);
        if (peek(scan) == *end)
            return fail(scan, "JSON allows no comma after the last item");
    }
}

static int scan_value(struct scan *scan, int depth)
{
    int result = 0;
    skip_space(scan);
    if (peek(scan) == '"')
        result = scan_string(scan);
    else if (accept(scan, "{"))
        result = scan_members(scan, true, depth);
    else if (accept(scan, "["))
        result = scan_members(scan, false, depth);
    else if (!accept(scan, "true") && !accept(scan, "false") && !accept(scan, "null"))
        result = scan_number(scan);
    skip_space(scan);
    return result;
}

int json_scan(const char *text, size_t len, bool lossy, struct buf *clean, struct error *err)
{
    struct scan scan = {.text = text, .len = len, .lossy = lossy, .clean = clean, .err = err};
    if (scan_value(&scan, 0) < 0)
        return -1;
    if (scan.at < len)
        return unexpected(&scan, "more text follows the JSON value");
    buf_add(clean, text + scan.copied, len - scan.copied);
    return 0;
}
