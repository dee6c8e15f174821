/* Why a request failed, as far as the status and the shape of the error say. */
#pragma once

#include "common/base/json.h"

enum llm_failure_kind {
    LLM_FAILURE_NONE,
    LLM_FAILURE_FINAL,
    LLM_FAILURE_KEY,
    LLM_FAILURE_NOT_FOUND,
    LLM_FAILURE_PASSING,
    LLM_FAILURE_UNREACHABLE,
    LLM_FAILURE_STALLED,
    LLM_FAILURE_GARBLED,
    LLM_FAILURE_EMPTY,    /* the model wrote nothing, or nothing that the server could read */
    LLM_FAILURE_OVERFLOW, /* only a fresh conversation can help */
};

/* Ways in which a server differs from the API that it copies, or a model from the newest. */
enum llm_quirk {
    LLM_QUIRK_NO_TOOLS = 1,
    LLM_QUIRK_NO_STREAM_OPTIONS = 2,
    LLM_QUIRK_COMPLETION_TOKENS = 4,
    LLM_QUIRK_JOINED_RESULTS = 8, /* no message of the user's may follow a result */
    LLM_QUIRK_NO_CACHE_MARKS = 16,
    LLM_QUIRK_NO_SUMMARY = 32,      /* of the model's reasoning */
    LLM_QUIRK_THINKING_BUDGET = 64, /* it takes tokens, or only a switch, in place of an effort */
    LLM_QUIRK_NO_THINKING = 128,
};

struct llm_failure {
    enum llm_failure_kind kind;
    char *message; /* may quote the key */
    char *body;    /* the server's whole error, or NULL */
    const char *hint;
    int64_t wait_ms; /* how long the server asks us to wait, or -1 */
};

/* The first failure is the cause: both do nothing if there is one already. */
void llm_failure_set(struct llm_failure *failure, enum llm_failure_kind kind, const char *format,
                     ...) PRINTF(3, 4);
/* `status` is 0 for an error in mid-stream. The body need not be JSON. */
void llm_failure_read(struct llm_failure *failure, long status, const char *body, size_t len);
void llm_failure_clear(struct llm_failure *failure);
