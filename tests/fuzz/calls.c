/* Tool calls that a model printed as text. */
#include "agent/llm/calls/printed.h"
#include "fuzz.h"

static const char TOOLS[] =
    "[{\"name\":\"view\",\"parameters\":{\"properties\":{\"path\":{\"type\":\"string\"},"
    "\"line\":{\"type\":\"integer\"},\"all\":{\"type\":\"boolean\"}}}}]";

static void fuzz(const char *bytes, size_t len)
{
    AUTO_JSON *tools = cJSON_Parse(TOOLS);
    AUTO_BUF text = {0};
    text_add_utf8(&text, bytes, len);
    AUTO_PRINTED printed = {0};
    llm_printed_read(buf_str(&text), &(struct llm_callable){tools}, &printed);
    assert(llm_printed_safe_length(buf_str(&text), tools) <= text.len);
    for (size_t i = 0; i < printed.count; i++) {
        const struct llm_call *call = &printed.calls[i];
        assert(call->name && (call->problem || cJSON_IsObject(call->arguments)));
        if (call->arguments)
            fuzz_check_json(call->arguments);
    }
}
