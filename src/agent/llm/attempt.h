/* One request and its stream, shown to a listener as it arrives. */
#pragma once

#include "agent/llm/chat.h"
#include "agent/llm/transport/stream.h"

struct llm_attempt {
    const struct llm_chat *chat;
    const struct llm_listener *listener;
    struct llm_turn turn; /* has a stop or a failure afterwards, unless cancelled */
    bool cancelled;

    struct llm_stream stream;
    struct buf shown; /* the prose that the listener has had */
    size_t text_at;   /* how far the turn's text has been dealt with */
    size_t reasoning_at;
    bool reasons; /* the last that the listener had was reasoning */
    enum { LLM_AT_START, LLM_IN_THINK, LLM_IN_PROSE } phase;
};

#define AUTO_ATTEMPT CLEANUP(llm_attempt_free) struct llm_attempt

void llm_attempt_run(struct llm_attempt *attempt, const struct llm_chat *chat,
                     const struct llm_listener *listener, const struct buf *body);
/* Shows what was held back of the reply's prose. */
void llm_attempt_show_rest(struct llm_attempt *attempt, const char *prose);
void llm_attempt_free(struct llm_attempt *attempt);

bool llm_is_cancelled(const struct llm_listener *listener);
