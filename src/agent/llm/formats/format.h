/* What a wire format provides. It turns neutral values into its own JSON and its events into a
 * turn; history, retries and limits are the same for all. */
#pragma once

#include "agent/llm/formats/turn.h"

/* What a request asks for besides the conversation. */
struct llm_request {
    const char *model;
    const char *chat_id;
    int64_t context_tokens;
    int64_t reply_tokens;
    const char *effort; /* or NULL */
    double temperature; /* negative: not set */
    bool own_server;    /* the provider's own service, rather than a copy of its API */
    unsigned quirks;

    bool varied;              /* sample widely; only for a server that continues replies */
    bool started;             /* the last message is the start of the reply */
    const char *const *stops; /* ends in NULL; only with `started` */
};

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

    /* Adds the members that may differ from one request to the next. */
    void (*options)(const struct llm_request *request, cJSON *body);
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

/* Shared by the formats, in messages.c. */

/* {"role", "content"}, with no content if it is NULL. */
cJSON *llm_wire_message(cJSON *messages, const char *role, const char *content);
/* A tool's name and description, and its schema under `schema_key`. */
cJSON *llm_wire_tool(cJSON *parent, const char *key, const cJSON *tool, const char *schema_key);
void llm_wire_temperature(const struct llm_request *request, cJSON *object);
/* The temperature, the stops and the rest, under the names that the local servers share. */
void llm_wire_sampling(const struct llm_request *request, cJSON *object);

/* Chat Completions' shapes, which other formats have copied. */
void llm_wire_chat_begin(cJSON *body, const char *system, const cJSON *tools);
/* A result names its tool under `name_key`, unless that is NULL. */
void llm_wire_chat_user(cJSON *messages, const struct llm_result *results, size_t count,
                        const char *text, const char *name_key);
