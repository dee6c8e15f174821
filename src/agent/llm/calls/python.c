#include "agent/llm/calls/python.h"

#include "common/base/text.h"

#include <ctype.h>

static void skip_space(const char **at)
{
    *at += strspn(*at, " \t\r\n");
}

static bool take(const char **at, const char *token)
{
    skip_space(at);
    const char *rest = text_after(*at, token);
    *at = rest ? rest : *at;
    return rest;
}

/* Restates an escape in JSON's terms, so that the JSON reader decodes it. */
static bool add_escape(struct buf *json, const char **at)
{
    char letter = *(*at)++;
    size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (digits) {
        AUTO_FREE char *hex = xstrndup(*at, digits);
        unsigned long code = strtoul(hex, NULL, 16);
        if (strspn(hex, "0123456789abcdefABCDEF") != digits || !code || code > 0x10ffff)
            return false;
        *at += digits;
        if (code > 0xffff)
            buf_printf(json, "\\u%04lx", 0xd7c0 + (code >> 10));
        buf_printf(json, "\\u%04lx", code > 0xffff ? 0xdc00 + (code & 0x3ff) : code);
    } else if (strchr("\\\"bfnrt", letter)) {
        buf_printf(json, "\\%c", letter);
    } else if (letter == '\'') {
        buf_add_char(json, letter);
    } else if (letter != '\n') {
        buf_printf(json, "\\\\%c", letter);
    }
    return true;
}

static cJSON *read_string(const char **at)
{
    size_t width = (*at)[1] == **at && (*at)[2] == **at ? 3 : 1;
    const char *quote = *at;
    AUTO_BUF json = {0};
    buf_add_char(&json, '"');
    for (*at += width; strncmp(*at, quote, width) != 0;) {
        char byte = **at;
        if (!byte || (byte == '\\' && !(*at)[1]))
            return NULL;
        (*at)++;
        if (byte == '"')
            buf_add_str(&json, "\\\"");
        else if (byte != '\\')
            buf_add_char(&json, byte);
        else if (!add_escape(&json, at))
            return NULL;
    }
    *at += width;
    buf_add_char(&json, '"');
    cJSON *value = NULL;
    (void)json_parse(json.data, json.len, JSON_LOSSY, &value, NULL);
    return value;
}

static char *read_word(const char **at, const char *also)
{
    const char *start = *at;
    while (isalnum((unsigned char)**at) || (**at && strchr(also, **at)))
        (*at)++;
    return xstrndup(start, (size_t)(*at - start));
}

static cJSON *read_scalar(const char **at)
{
    AUTO_FREE char *word = read_word(at, "+-.");
    if (streq(word, "None"))
        return cJSON_CreateNull();
    word[0] = (char)tolower((unsigned char)word[0]);
    cJSON *value = NULL;
    (void)json_parse(word, strlen(word), 0, &value, NULL);
    return value;
}

static cJSON *read_value(const char **at, int depth);

/* `separator` stands between a key and its value; a list has none. */
static cJSON *read_members(const char **at, const char *separator, const char *close, int depth)
{
    AUTO_JSON *members = separator ? cJSON_CreateObject() : cJSON_CreateArray();
    while (!take(at, close)) {
        AUTO_FREE char *key = NULL;
        if (separator && (**at == '"' || **at == '\'')) {
            AUTO_JSON *quoted = read_string(at);
            key = xstrdup(quoted ? quoted->valuestring : "");
        } else if (separator) {
            key = read_word(at, "_");
        }
        if (key && (!*key || !take(at, separator)))
            return NULL;
        cJSON *value = read_value(at, depth + 1);
        if (!value)
            return NULL;
        json_add(members, key, value);
        if (!take(at, ",") && **at != *close)
            return NULL;
    }
    return TAKE(members);
}

static cJSON *read_value(const char **at, int depth)
{
    if (depth >= JSON_MAX_DEPTH)
        return NULL;
    if (take(at, "["))
        return read_members(at, NULL, "]", depth);
    if (take(at, "("))
        return read_members(at, NULL, ")", depth);
    if (take(at, "{"))
        return read_members(at, ":", "}", depth);
    return **at == '"' || **at == '\'' ? read_string(at) : read_scalar(at);
}

cJSON *llm_python_arguments(const char **at)
{
    return take(at, "(") ? read_members(at, "=", ")", 0) : NULL;
}
