/* The part of text.h that needs libunistring, which cordon-init does not link. */
#include "common/base/text.h"

#include <ctype.h>
#include <iconv.h>
#include <unistr.h>

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

size_t text_utf8_char(const char *bytes, size_t len, uint32_t *code)
{
    ucs4_t ignored;
    int size = len ? u8_mbtoucr(code ? code : &ignored, (const uint8_t *)bytes, len) : 0;
    return size < 0 ? 0 : size;
}

bool text_is_utf8(const char *bytes, size_t len)
{
    return !len || !u8_check((const uint8_t *)bytes, len);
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

bool text_convert(struct buf *bytes, const char *from, const char *to)
{
    iconv_t converter = iconv_open(to, from);
    if ((intptr_t)converter == -1)
        return false;
    AUTO_BUF converted = {0};
    size_t left = bytes->len, room = 2 * left;
    char *in = bytes->data, *out = buf_reserve(&converted, room);
    bool whole = !left || iconv(converter, &in, &left, &out, &room) == 0;
    iconv_close(converter);
    if (whole) {
        buf_truncate(bytes, 0);
        buf_add(bytes, converted.data, (size_t)(out - converted.data));
    }
    return whole;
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
