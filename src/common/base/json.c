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

void json_decode_file(struct buf *content)
{
    const char *start = buf_str(content);
    if (text_after(start, BOM))
        buf_consume(content, strlen(BOM));
    else if (text_after(start, "\xff\xfe") || text_after(start, "\xfe\xff"))
        text_convert(content, "UTF-16", "UTF-8");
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

const cJSON *json_first(const cJSON *object, const char *key)
{
    const cJSON *array = json_get(object, key);
    return array && cJSON_IsArray(array) ? array->child : NULL;
}

bool json_is(const cJSON *object, const char *key, const char *text)
{
    const char *found = json_get_string(object, key);
    return found && streq(found, text);
}

bool json_lists(const cJSON *object, const char *key, const char *text)
{
    for (const cJSON *item = json_first(object, key); item; item = item->next)
        if (cJSON_IsString(item) && streq(item->valuestring, text))
            return true;
    return false;
}

cJSON *json_add(cJSON *parent, const char *key, cJSON *item)
{
    if (!(key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item)))
        alloc_exhausted();
    return item;
}

cJSON *json_add_object(cJSON *parent, const char *key)
{
    return json_add(parent, key, cJSON_CreateObject());
}

cJSON *json_add_array(cJSON *parent, const char *key)
{
    return json_add(parent, key, cJSON_CreateArray());
}

cJSON *json_add_copy(cJSON *parent, const char *key, const cJSON *value)
{
    return json_add(parent, key, value ? cJSON_Duplicate(value, true) : cJSON_CreateNull());
}

cJSON *json_set(cJSON *object, const char *key, cJSON *item)
{
    if (!json_get(object, key))
        return json_add(object, key, item);
    if (!item || !cJSON_ReplaceItemInObjectCaseSensitive(object, key, item))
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

void json_add_strings(cJSON *parent, const char *key, const struct strv *list)
{
    cJSON *array = json_add_array(parent, key);
    FOR_EACH(text, list->items, list->len)
        json_add_string(array, NULL, *text);
}

void json_add_bool(cJSON *parent, const char *key, bool value)
{
    json_add(parent, key, cJSON_CreateBool(value));
}

void json_edit_strings(cJSON *item, void (*edit)(const void *context, struct buf *text),
                       const void *context)
{
    if (cJSON_IsString(item)) {
        struct buf text = {0};
        buf_add_str(&text, item->valuestring);
        edit(context, &text);
        cJSON_free(item->valuestring);
        item->valuestring = buf_take(&text);
    }
    for (cJSON *child = item->child; child; child = child->next)
        json_edit_strings(child, edit, context);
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
