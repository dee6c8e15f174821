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
    bool summarised;    /* ask to see the reasoning */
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

struct llm_picture {
    char *type; /* such as "image/png" */
    char *base64;
};

/* The user's side of a turn, in this order. */
struct llm_user_side {
    const struct llm_result *results;
    size_t result_count;
    const struct llm_picture *pictures; /* only with `text` */
    size_t picture_count;
    const char *text; /* or NULL */
    bool markable;    /* the last message must end in a block that can take a cache mark */
};

struct llm_format {
    const char *name;
    const char *path;   /* below the base URL; "*" stands for the model */
    const char *query;  /* or NULL */
    const char *header; /* one more, or NULL */
    bool lines;         /* an event a line, rather than server-sent events */
    bool done_is_whole; /* "[DONE]" alone marks a whole reply */
    enum { LLM_MARKS_NEVER, LLM_MARKS_BY_MODEL, LLM_MARKS_ALWAYS } cache_marks;

    /* Adds the members that may differ from one request to the next. */
    void (*options)(const struct llm_request *request, cJSON *body);
    /* Adds the members that are fixed for a chat, with the array of messages last. `tools` is NULL
     * or has objects with "name", "description" and "parameters". */
    void (*begin)(cJSON *body, const char *system, const cJSON *tools, bool marked);
    void (*add_user)(cJSON *messages, const struct llm_user_side *side);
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

/* {"type", "text"} */
cJSON *llm_wire_text(cJSON *blocks, const char *text);
void llm_wire_mark(cJSON *block);
/* The picture as a data: URL. */
void llm_wire_picture(cJSON *parent, const char *key, const struct llm_picture *picture);
/* The tokens of thinking that the effort stands for, well within the cap on the reply. */
int64_t llm_wire_budget(const struct llm_request *request);

/* Chat Completions' shape, which Ollama has copied. */
void llm_wire_chat_begin(cJSON *body, const char *system, const cJSON *tools, bool marked);
