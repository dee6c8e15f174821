/* What a wire format provides. It turns neutral values into its own JSON and its events into a
 * turn; history, retries and limits are the same for all. */
#pragma once

#include "agent/llm/turn.h"

struct llm;

struct llm_result {
    char *id;
    char *name;
    char *text; /* NULL while the call is open */
    bool failed;
    bool id_invented;
};

struct llm_format {
    const char *path;       /* below the base URL; "*" stands for the model */
    const char *query;      /* or NULL */
    const char *key_header; /* NULL: a bearer token */
    const char *header;     /* one more, or NULL */
    bool lines;             /* an event a line, rather than server-sent events */
    bool done_is_whole;     /* "[DONE]" alone marks a whole reply */
    /* Spliced into the last block of a user's message to ask for caching up to there, or NULL. */
    const char *cache_mark;

    /* Asks a server that is not the provider's own about its models; may be NULL. */
    int (*probe)(struct llm *llm, struct error *err);
    /* Adds the members that may differ from one request to the next. */
    void (*options)(const struct llm *llm, const char *chat_id, cJSON *body);
    /* Adds the members that are fixed for a chat, with the array of messages last. `tools` is NULL
     * or has objects with "name", "description" and "parameters". */
    void (*begin)(cJSON *body, const char *system, const cJSON *tools);
    /* Adds the user's side of a turn: results, then `text` unless it is NULL. */
    void (*add_user)(cJSON *messages, const struct llm_result *results, size_t count,
                     const char *text);
    /* Adds a reply of plain text that came from another model. NULL: {"role", "content"}. */
    void (*add_assistant)(cJSON *messages, const char *text);

    void (*event)(struct llm_turn *turn, const cJSON *event);
    /* Adds a whole turn as it is to be replayed. Every call has a name and valid arguments by now,
     * and an id unless `optional_ids` is set. */
    void (*finish)(struct llm_turn *turn, cJSON *messages);
    bool optional_ids;
};

extern const struct llm_format llm_openai, llm_responses, llm_anthropic, llm_gemini, llm_ollama;

/* Shared by the formats, in wire.c. Each returns what it added, and `key` is as for json_add(). */

cJSON *llm_wire_object(cJSON *parent, const char *key);
cJSON *llm_wire_array(cJSON *parent, const char *key);
cJSON *llm_wire_copy(cJSON *parent, const char *key, const cJSON *value);
/* Takes `value` over, and puts it in the place of any member with that key. */
cJSON *llm_wire_set(cJSON *object, const char *key, cJSON *value);
/* {"role", "content"}, with no content if it is NULL. */
cJSON *llm_wire_message(cJSON *messages, const char *role, const char *content);
/* A tool's name and description, and its schema under `schema_key`. */
cJSON *llm_wire_tool(cJSON *parent, const char *key, const cJSON *tool, const char *schema_key);
bool llm_wire_is(const cJSON *object, const char *key, const char *value);
/* The first element of an array, or NULL. */
const cJSON *llm_wire_first(const cJSON *object, const char *key);

/* Chat Completions' shapes, which other formats have copied. */
void llm_wire_chat_begin(cJSON *body, const char *system, const cJSON *tools);
/* A result names its tool under `name_key`, unless that is NULL. */
void llm_wire_chat_user(cJSON *messages, const struct llm_result *results, size_t count,
                        const char *text, const char *name_key);
