/* Tool calls that a model printed as text, in the forms of Qwen, Hermes, Llama, Mistral and
 * gpt-oss. */
#pragma once

#include "agent/llm/calls/call.h"

/* Starts as {0}. */
struct llm_printed {
    struct buf prose; /* the text without its calls, its <think> block and outer white space */
    struct llm_call *calls;
    size_t count;
};

#define AUTO_PRINTED CLEANUP(llm_printed_free) struct llm_printed

struct llm_callable {
    const cJSON *tools; /* as for llm_tool_find(); with NULL, no calls are sought */
    /* May be NULL. Whether a name that is not among those means one of them. */
    bool (*means_tool)(void *data, const char *name);
    void *data;
};

/* Text that is marked as a call, or names a tool, but cannot be read becomes a call with a problem;
 * it is never completed. The calls have no ids. */
void llm_printed_read(const char *text, const struct llm_callable *callable,
                      struct llm_printed *out);
void llm_printed_free(struct llm_printed *printed);

/* For text that is still growing: how much of its start cannot be part of a call. */
size_t llm_printed_safe_length(const char *text, const cJSON *tools);
