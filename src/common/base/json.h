/* The one wrapper over cJSON. It reads only RFC 8259 JSON, where cJSON alone would cut strings at
 * \u0000 and accept duplicate keys and trailing bytes, and it writes only valid UTF-8. Parse and
 * add strings through it; use cJSON directly for the rest. Getters take NULL and return borrowed
 * values. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"
#include "common/base/strv.h"

#include <cJSON.h>
#include <stdint.h>

enum { JSON_MAX_DEPTH = 64 };

enum json_flags {
    /* For a model's output. What a C string cannot hold (\u0000, a lone surrogate, bytes that are
     * not UTF-8) becomes U+FFFD, raw control characters in strings are taken, and keys may repeat.
     */
    JSON_LOSSY = 1,
};

#define AUTO_JSON CLEANUP(json_free) cJSON
void json_free(cJSON **item);

/* A leading UTF-8 BOM is skipped. An error gives the line and the column. */
int json_parse(const char *text, size_t len, int flags, cJSON **out, struct error *err);

/* Reads a file that a person may have written: see json_decode_file(). An error names the file, and
 * its code is ENOENT if there is none. */
int json_read_file(int dir, const char *path, size_t max, cJSON **out, struct error *err);
/* Turns a file's bytes into UTF-8 without a BOM, if a BOM says that they are UTF-8 or UTF-16.
 * Broken UTF-16 stays as it is. */
void json_decode_file(struct buf *content);

const cJSON *json_get(const cJSON *object, const char *key);
/* NULL unless the member is a string. */
const char *json_get_string(const cJSON *object, const char *key);
/* `fallback` unless the member is a whole number that a double holds exactly. */
int64_t json_get_int(const cJSON *object, const char *key, int64_t fallback);
bool json_get_bool(const cJSON *object, const char *key, bool fallback);
/* The first element, or NULL unless the member is an array that has one. */
const cJSON *json_first(const cJSON *object, const char *key);
/* Whether the member is that string, and whether it is an array that holds it. */
bool json_is(const cJSON *object, const char *key, const char *text);
bool json_lists(const cJSON *object, const char *key, const char *text);

/* Each adds to an object, or to an array when `key` is NULL. json_add() takes `item` over and
 * returns it. A NULL string becomes null. */
cJSON *json_add(cJSON *parent, const char *key, cJSON *item);
cJSON *json_add_object(cJSON *parent, const char *key);
cJSON *json_add_array(cJSON *parent, const char *key);
cJSON *json_add_copy(cJSON *parent, const char *key, const cJSON *value);
void json_add_string(cJSON *parent, const char *key, const char *text);
void json_add_strings(cJSON *parent, const char *key, const struct strv *list);
void json_add_bytes(cJSON *parent, const char *key, const char *bytes, size_t len);
/* With the reversible escape of text_escape_path(). */
void json_add_path(cJSON *parent, const char *key, const char *path);
/* Exact for values below 10^15; store larger ones as strings. */
void json_add_int(cJSON *parent, const char *key, int64_t value);
void json_add_bool(cJSON *parent, const char *key, bool value);
/* As json_add(), in the place of any member with that key. */
cJSON *json_set(cJSON *object, const char *key, cJSON *item);

/* Lets `edit` change each string value in the item. */
void json_edit_strings(cJSON *item, void (*edit)(const void *context, struct buf *text),
                       const void *context);

/* Adds the item as one line, without the newline. */
void json_print(struct buf *out, const cJSON *item);
/* Writes the item as one line and a newline. Returns -1 and sets errno on failure. */
int json_write_line(int fd, const cJSON *item);
