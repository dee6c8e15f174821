/* A call's arguments: from a model's text to an object with the types that the tool asks for. */
#pragma once

#include "agent/llm/llm.h"

/* The tool of that name among objects with "name", "description" and "parameters"; or NULL. */
const cJSON *llm_tool_find(const cJSON *tools, const char *name, size_t len);
bool llm_schema_requires(const cJSON *schema, const char *name);

/* Whether JSON text has the escape for NUL, which parsing would turn into another character. */
bool llm_arguments_hold_nul(const char *text, size_t len);

/* Both set either the arguments or the problem of a call that has its name. */
void llm_arguments_read(struct llm_call *call, const cJSON *tools, const char *text, size_t len);
/* Takes `value` over; it may be NULL. */
void llm_arguments_set(struct llm_call *call, const cJSON *tools, cJSON *value);

/* Replaces the arguments by a problem. */
void llm_call_reject(struct llm_call *call, const char *format, ...) PRINTF(2, 3);
void llm_call_reject_nul(struct llm_call *call);
void llm_calls_free(struct llm_call *calls, size_t count);
