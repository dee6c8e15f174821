/* A tool call, and the reading of its arguments from a model's text. */
#pragma once

#include "common/base/json.h"

enum { LLM_CALLS_MAX = 128 }; /* in one reply */

struct llm_call {
    char *id;
    char *name;       /* as the model gave it, so it may be no tool's */
    cJSON *arguments; /* an object, not checked against any schema; or NULL */
    char *problem;    /* why `arguments` is NULL, worded for the model: send it as the result */
};

/* The tool of that name among objects with "name", "description" and "parameters"; or NULL. */
const cJSON *llm_tool_find(const cJSON *tools, const char *name, size_t len);

/* Whether JSON text has the escape for NUL, which parsing would turn into another character. */
bool llm_arguments_hold_nul(const char *text, size_t len);

/* Both set either the arguments or the problem. */
void llm_arguments_read(struct llm_call *call, const char *text, size_t len);
/* Takes `value` over; it may be NULL. */
void llm_arguments_set(struct llm_call *call, cJSON *value);

/* Replaces the arguments by a problem. */
void llm_call_reject(struct llm_call *call, const char *format, ...) PRINTF(2, 3);
void llm_call_reject_nul(struct llm_call *call);
void llm_calls_free(struct llm_call *calls, size_t count);
