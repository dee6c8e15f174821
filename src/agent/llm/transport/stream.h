/* Cuts a body that arrives in any pieces into events: server-sent events, or one a line. */
#pragma once

#include "common/base/buf.h"

enum { LLM_EVENT_MAX = 8 << 20 };

/* Starts as {0} with the first three members set. */
struct llm_stream {
    bool lines;
    /* `text` ends in NUL. `is_error` is set when the framing itself calls the event an error. */
    void (*event)(void *data, const char *text, size_t len, bool is_error);
    void *data;

    struct buf line;
    struct buf payload;
    struct buf stray; /* lines that belong to no event, as in a plain JSON or HTML body */
    bool is_error;
    bool after_cr;
    bool begun;
};

#define AUTO_STREAM CLEANUP(llm_stream_free) struct llm_stream

/* False once an event is larger than LLM_EVENT_MAX. */
bool llm_stream_add(struct llm_stream *stream, const char *bytes, size_t len);
/* For a body that ended in good order: gives what is left, stray lines included, as events. */
void llm_stream_end(struct llm_stream *stream);
void llm_stream_free(struct llm_stream *stream);
