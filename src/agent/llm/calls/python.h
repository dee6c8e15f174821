/* Calls in Python's syntax, as Llama prints them: literals only, and nothing is evaluated. */
#pragma once

#include "common/base/json.h"

/* Reads `(key=literal, ...)` at *at into an object and moves past it. Returns NULL, and leaves *at
 * where reading stopped, if the text is anything else. */
cJSON *llm_python_arguments(const char **at);
