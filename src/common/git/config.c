#include "common/git/config.h"

#include "common/base/fs.h"
#include "common/base/text.h"

#include <ctype.h>

struct reader {
    const char *at;
    const char *end;
    bool had_comment;
};

/* The end reads as a newline, and so does CRLF. */
static int next(struct reader *reader)
{
    if (reader->at == reader->end)
        return '\n';
    if (*reader->at == '\r' && reader->at + 1 < reader->end && reader->at[1] == '\n')
        reader->at++;
    return (unsigned char)*reader->at++;
}

static void skip_comment(struct reader *reader)
{
    reader->had_comment = true;
    while (next(reader) != '\n')
        continue;
}

static bool read_section(struct reader *reader, struct buf *section)
{
    int c = 0;
    buf_truncate(section, 0);
    while (isalnum(c = next(reader)) || c == '-' || c == '.')
        buf_add_char(section, (char)tolower(c));
    if (!section->len || *section->data == '.')
        return false;
    if (c == ']')
        return true;
    while (c == ' ' || c == '\t')
        c = next(reader);
    if (c != '"')
        return false;
    buf_add_char(section, '.');
    while ((c = next(reader)) != '"') {
        c = c == '\\' ? next(reader) : c;
        if (c == '\n' || !c)
            return false;
        buf_add_char(section, (char)c);
    }
    return next(reader) == ']';
}

static const char ESCAPES[] = "tbn\\\"", ESCAPED[] = "\t\b\n\\\"";

static bool read_value(struct reader *reader, struct buf *value)
{
    bool quoted = false;
    size_t solid = 0; /* the length without the spaces at the end */
    for (int c = 0; (c = next(reader)) != '\n';) {
        if (!quoted && (c == '#' || c == ';')) {
            skip_comment(reader);
            break;
        }
        if (!quoted && isspace(c)) {
            if (value->len)
                buf_add_char(value, (char)c);
            continue;
        }
        if (c == '"') {
            quoted = !quoted;
        } else if (c != '\\') {
            buf_add_char(value, (char)c);
        } else if ((c = next(reader)) != '\n') {
            const char *escape = c ? strchr(ESCAPES, c) : NULL;
            if (!escape)
                return false;
            buf_add_char(value, ESCAPED[escape - ESCAPES]);
        }
        solid = value->len;
    }
    buf_truncate(value, solid);
    return !quoted;
}

static bool read_setting(struct reader *reader, int c, const char *section,
                         struct git_settings *settings)
{
    AUTO_BUF key = {0};
    AUTO_BUF value = {0};
    buf_printf(&key, "%s.", section);
    for (; isalnum(c) || c == '-'; c = next(reader))
        buf_add_char(&key, (char)tolower(c));
    while (c == ' ' || c == '\t')
        c = next(reader);
    if (c != '\n' && (c != '=' || !read_value(reader, &value)))
        return false;
    git_settings_add(settings, key.data, c == '=' ? buf_str(&value) : NULL);
    return true;
}

void git_settings_parse(struct git_settings *settings, const char *text, size_t len)
{
    struct reader reader = {text, text + len};
    if (len >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        reader.at += 3;
    AUTO_BUF section = {0};
    bool sound = true;
    while (sound && reader.at < reader.end) {
        int c = next(&reader);
        if (c == '#' || c == ';')
            skip_comment(&reader);
        else if (c == '[')
            sound = read_section(&reader, &section);
        else if (!isspace(c))
            sound = isalpha(c) && section.len && read_setting(&reader, c, section.data, settings);
    }
    settings->had_more = settings->had_more || reader.had_comment || !sound;
}

void git_settings_read(struct git_settings *settings, const char *path)
{
    AUTO_BUF text = {0};
    if (fs_read_regular(path, &text, NULL) == 0)
        git_settings_parse(settings, buf_str(&text), text.len);
}

void git_settings_add(struct git_settings *settings, const char *key, const char *value)
{
    struct git_setting setting = {xstrdup(key), value ? xstrdup(value) : NULL};
    *PUSH(settings->items, settings->count) = setting;
}

const char *git_settings_get(const struct git_settings *settings, const char *key)
{
    for (size_t i = settings->count; i-- > 0;)
        if (streq(settings->items[i].key, key))
            return settings->items[i].value;
    return NULL;
}

static void add_escaped(struct buf *out, const char *text, size_t len, const char *special)
{
    for (size_t i = 0; i < len; i++) {
        if (strchr(special, text[i]))
            buf_printf(out, "\\%c", ESCAPES[strchr(ESCAPED, text[i]) - ESCAPED]);
        else
            buf_add_char(out, text[i]);
    }
}

static void print_section(struct buf *out, const char *key, size_t len)
{
    size_t first = strcspn(key, ".");
    buf_printf(out, "[%.*s", (int)first, key);
    if (first < len) {
        buf_add_str(out, " \"");
        add_escaped(out, key + first + 1, len - first - 1, "\\\"");
        buf_add_char(out, '"');
    }
    buf_add_str(out, "]\n");
}

static size_t section_length(const char *key)
{
    return (size_t)(strrchr(key, '.') - key);
}

void git_settings_print(const struct git_settings *settings, struct buf *out)
{
    for (size_t i = 0; i < settings->count; i++) {
        const char *key = settings->items[i].key, *value = settings->items[i].value;
        size_t len = section_length(key);
        const char *before = i ? settings->items[i - 1].key : NULL;
        if (!before || section_length(before) != len || memcmp(before, key, len) != 0)
            print_section(out, key, len);
        buf_printf(out, "\t%s", key + len + 1);
        if (value) {
            const char *quote = strpbrk(value, " \r\v\f#;") ? "\"" : "";
            buf_printf(out, " = %s", quote);
            add_escaped(out, value, strlen(value), ESCAPED);
            buf_add_str(out, quote);
        }
        buf_add_char(out, '\n');
    }
}

void git_settings_free(struct git_settings *settings)
{
    for (size_t i = 0; i < settings->count; i++) {
        free(settings->items[i].key);
        free(settings->items[i].value);
    }
    free(settings->items);
    *settings = (struct git_settings){0};
}
