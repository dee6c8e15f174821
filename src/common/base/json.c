#include "common/base/json.h"

#include "common/base/fs.h"
#include "common/base/json_scan.h"
#include "common/base/text.h"

static const char BOM[] = "\xef\xbb\xbf";

void json_free(cJSON **item)
{
    cJSON_Delete(*item);
    *item = NULL;
}

int json_parse(const char *text, size_t len, int flags, cJSON **out, struct error *err)
{
    if (len >= strlen(BOM) && memcmp(text, BOM, strlen(BOM)) == 0) {
        text += strlen(BOM);
        len -= strlen(BOM);
    }
    AUTO_BUF clean = {0};
    if (json_scan(text, len, flags & JSON_LOSSY, &clean, err) < 0)
        return -1;
    cJSON *item = cJSON_ParseWithLength(clean.data, clean.len);
    if (!item)
        return error_set(err, "the JSON is too large to hold");
    *out = item;
    return 0;
}

static uint32_t utf16_unit(const char *bytes, bool big_endian)
{
    return (uint32_t)(unsigned char)bytes[!big_endian] << 8 | (unsigned char)bytes[big_endian];
}

static void add_code_point(struct buf *out, uint32_t code)
{
    static const unsigned char lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buf_add_char(out, (char)(lead[more] | code >> (6 * more)));
    while (more--)
        buf_add_char(out, (char)(0x80 | (code >> (6 * more) & 0x3f)));
}

void json_decode_file(struct buf *content)
{
    if (text_after(buf_str(content), BOM)) {
        buf_consume(content, strlen(BOM));
        return;
    }
    bool big_endian = text_after(buf_str(content), "\xfe\xff");
    if ((!big_endian && !text_after(buf_str(content), "\xff\xfe")) || content->len % 2)
        return;
    struct buf out = {0};
    for (size_t at = 2; at < content->len; at += 2) {
        uint32_t code = utf16_unit(content->data + at, big_endian);
        uint32_t low = at + 2 < content->len ? utf16_unit(content->data + at + 2, big_endian) : 0;
        if ((code & 0xfc00) == 0xd800 && (low & 0xfc00) == 0xdc00) {
            code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
            at += 2;
        }
        add_code_point(&out, code);
    }
    buf_free(content);
    *content = out;
}

int json_read_file(int dir, const char *path, size_t max, cJSON **out, struct error *err)
{
    AUTO_BUF content = {0};
    if (fs_read_file(dir, path, max, &content, err) < 0)
        return -1;
    json_decode_file(&content);
    if (json_parse(buf_str(&content), content.len, 0, out, err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

const cJSON *json_get(const cJSON *object, const char *key)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const char *json_get_string(const cJSON *object, const char *key)
{
    const cJSON *item = json_get(object, key);
    return item && cJSON_IsString(item) ? item->valuestring : NULL;
}

int64_t json_get_int(const cJSON *object, const char *key, int64_t fallback)
{
    const cJSON *item = json_get(object, key);
    if (!item || !cJSON_IsNumber(item) ||
        !(item->valuedouble >= -0x1p53 && item->valuedouble <= 0x1p53))
        return fallback;
    int64_t value = (int64_t)item->valuedouble;
    return (double)value == item->valuedouble ? value : fallback;
}

bool json_get_bool(const cJSON *object, const char *key, bool fallback)
{
    const cJSON *item = json_get(object, key);
    return cJSON_IsBool(item) ? cJSON_IsTrue(item) : fallback;
}

cJSON *json_add(cJSON *parent, const char *key, cJSON *item)
{
    if (!(key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item)))
        alloc_exhausted();
    return item;
}

void json_add_bytes(cJSON *parent, const char *key, const char *bytes, size_t len)
{
    AUTO_BUF text = {0};
    text_add_utf8(&text, bytes, len);
    json_add(parent, key, cJSON_CreateString(buf_str(&text)));
}

void json_add_string(cJSON *parent, const char *key, const char *text)
{
    if (text)
        json_add_bytes(parent, key, text, strlen(text));
    else
        json_add(parent, key, cJSON_CreateNull());
}

void json_add_path(cJSON *parent, const char *key, const char *path)
{
    AUTO_FREE char *escaped = path ? text_escape_path(path) : NULL;
    json_add_string(parent, key, escaped);
}

void json_add_int(cJSON *parent, const char *key, int64_t value)
{
    json_add(parent, key, cJSON_CreateNumber((double)value));
}

void json_add_bool(cJSON *parent, const char *key, bool value)
{
    json_add(parent, key, cJSON_CreateBool(value));
}

void json_print(struct buf *out, const cJSON *item)
{
    char *text = cJSON_PrintUnformatted(item);
    if (!text)
        alloc_exhausted();
    text_add_utf8(out, text, strlen(text));
    cJSON_free(text);
}

int json_write_line(int fd, const cJSON *item)
{
    AUTO_BUF line = {0};
    json_print(&line, item);
    buf_add_char(&line, '\n');
    return fd_write_all(fd, line.data, line.len);
}
