/* What the libFuzzer targets share. Each defines fuzz(), and aborts through assert() where a
 * parser's result breaks what its callers rely on. */
#pragma once

#undef NDEBUG

#include "common/base/json.h"
#include "common/base/text.h"

#include <assert.h>

static void fuzz(const char *bytes, size_t len);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((const char *)data, size);
    return 0;
}

/* Whatever cordon writes as JSON must be JSON that it would read. */
static inline void fuzz_check_json(const cJSON *item)
{
    AUTO_BUF text = {0};
    json_print(&text, item);
    assert(text_is_utf8(text.data, text.len) && !strchr(text.data, '\n'));
    AUTO_JSON *again = cJSON_ParseWithLength(text.data, text.len);
    assert(again);
}
