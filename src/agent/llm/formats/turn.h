/* One reply while it arrives. A wire format fills it from events; it needs no connection. */
#pragma once

#include "agent/llm/calls/call.h"
#include "agent/llm/formats/failure.h"

enum { LLM_TURN_MAX = 4 << 20, LLM_PARTS_MAX = 1024 };

struct llm_format;

/* A block, an item or a call, as the format has them. */
struct llm_part {
    int64_t index;   /* the server's number for it */
    cJSON *item;     /* its native form so far */
    struct buf body; /* its text, or a call's arguments */
    struct buf signature;
    bool is_call;
    bool had_nul; /* arguments that came as an object held \u0000 */
    char *id;
    char *name;
};

/* -1 where the server has not said. */
struct llm_counts {
    int64_t input; /* the whole prompt */
    int64_t cache_read;
    int64_t cache_write;
    int64_t output;
    double cost;
};

enum llm_stop { LLM_STOP_NONE, LLM_STOP_WHOLE, LLM_STOP_LENGTH, LLM_STOP_WINDOW, LLM_STOP_REFUSED };

/* A row of a format's table of stop reasons, which ends in {NULL, what any other reason means}. */
struct llm_stop_name {
    const char *name;
    enum llm_stop stop;
};

struct llm_turn {
    const struct llm_format *format;
    struct buf text;
    struct buf reasoning;
    struct llm_part *parts;
    size_t part_count;
    size_t call_count;
    cJSON *extra; /* an object for the format's own use */
    struct llm_counts counts;
    enum llm_stop stop;
    char *stop_name;
    bool ended;    /* the format's terminal marker has come */
    bool too_long; /* past one of the limits above */
    struct llm_failure failure;

    size_t events;
    size_t kept;
    size_t event_len;
    bool event_has_nul;
};

#define AUTO_TURN CLEANUP(llm_turn_free) struct llm_turn

void llm_turn_init(struct llm_turn *turn, const struct llm_format *format);
/* Takes one event; fits `struct llm_stream`, with the turn as `data`. */
void llm_turn_event(void *data, const char *text, size_t len, bool is_error);
void llm_turn_free(struct llm_turn *turn);

/* For the formats. Text may be NULL, and what they keep counts towards LLM_TURN_MAX. */

void llm_turn_append(struct llm_turn *turn, struct buf *to, const char *text);
/* Copies a value of the present event, which the caller then owns. */
cJSON *llm_turn_copy(struct llm_turn *turn, const cJSON *value);
/* A part whose item is a copy of `item`, or an empty object. Valid until the next is added. */
struct llm_part *llm_turn_add_part(struct llm_turn *turn, int64_t index, const cJSON *item);
/* The latest part with that index, or NULL. */
struct llm_part *llm_turn_find_part(struct llm_turn *turn, int64_t index);
/* Makes the part a call, or adds to it. `arguments` is a fragment of JSON or the whole value. */
void llm_turn_set_call(struct llm_turn *turn, struct llm_part *part, const char *id,
                       const char *name, const cJSON *arguments);
void llm_turn_stop(struct llm_turn *turn, const char *name, const struct llm_stop_name *names);
/* Sets the count if the object has it. */
void llm_turn_count(int64_t *count, const cJSON *object, const char *key);
/* Takes the cost, if a gateway has added it to the usage. */
void llm_turn_cost(struct llm_turn *turn, const cJSON *usage);
/* Records the error that an object of the event describes. */
void llm_turn_fail(struct llm_turn *turn, const cJSON *error);
