/* Talking to a model: five wire formats behind one interface. A `struct llm` is a client, which
 * holds the key and the connection; a `struct llm_chat` is one append-only conversation. Text that
 * is passed in is copied, and need not be UTF-8. Nothing here prints. */
#pragma once

#include "agent/llm/calls/call.h"
#include "common/base/error.h"
#include "common/base/json.h"

#include <stdint.h>

struct llm;
struct llm_chat;

/* Choosing a model. */

/* NULL or 0 leaves the choice to the environment, then to `fallback`, then to the defaults. */
struct llm_settings {
    const char *provider;
    const char *model;
    const char *base_url;
    const char *effort;      /* how long the model may reason, in the provider's words */
    const char *temperature; /* a decimal number; not sent unless set */
    int64_t context_tokens;  /* the window */
    int64_t reply_tokens;    /* the cap on one reply */
    int64_t idle_timeout_ms; /* how long a server may send nothing */
    int64_t tries;           /* for one request, the first included */
    bool needs_cost;         /* fail rather than go on with replies whose cost is not known */
    const cJSON *headers;    /* an object of strings; only in `fallback` */
    struct strv unstored;    /* secrets that the model may see; only in `fallback` */
    const struct llm_settings *fallback; /* from the user's configuration file */
};

/* What was chosen. None of it holds a key. */
struct llm_info {
    const char *provider;
    const char *model;
    const char *base_url;
    const char *reason;     /* such as "ANTHROPIC_API_KEY is set" */
    int64_t context_tokens; /* always set */
    int64_t reply_tokens;   /* always set; a prompt may take the rest of the window */
    bool context_guessed;   /* neither the settings, the server nor models.json gave the window */
    bool priced;            /* replies will have a known cost */
    bool is_vendors;        /* the server is the provider's own service */
    bool sees_pictures;
    bool continues_replies; /* the server takes the `start` of a `struct llm_sample` */
};

/* Wrong or missing settings are a usage error. The server may be asked for its models and their
 * limits. A client does not survive fork(): open another in the child. */
int llm_open(const struct llm_settings *settings, struct llm **out, struct error *err);
/* Fails if nothing answers at the base URL. It costs no tokens. */
int llm_check_reachable(struct llm *llm, struct error *err);
const struct llm_info *llm_info(const struct llm *llm);
/* False once it is known that tools must be described to this model in the prompt. */
bool llm_takes_tools(const struct llm *llm);
/* Adds the text with every provider's key from the environment blanked. */
void llm_redact(const struct llm *llm, struct buf *out, const char *text, size_t len);
/* What must be blanked in all that is stored or shown: those keys, and the settings' `unstored`. */
const struct strv *llm_unstored(const struct llm *llm);
void llm_close(struct llm *llm);

/* Conversations. */

struct llm_tool {
    const char *name;
    const char *description;
    const cJSON *schema; /* an object schema */
};

/* Is given each entry as it is appended: one line of JSON without its newline, an object whose
 * "entry" is "start", "user", "picture", "assistant" or "result". It holds no key. */
struct llm_journal {
    void (*write)(void *data, const char *line, size_t len);
    void *data;
};

/* The system prompt and the tools are fixed for the conversation. `journal` may be NULL, and is
 * copied. The client must outlive the chat. To compact, free the chat and start another. */
struct llm_chat *llm_chat_new(struct llm *llm, const char *system, const struct llm_tool *tools,
                              size_t tool_count, const struct llm_journal *journal);

/* Rebuilds a conversation: call it on each saved entry in order, with *chat NULL at first. A
 * "start" entry replaces *chat. Restored entries are not journalled again. Turns that another
 * provider or model wrote are replayed from their text and calls, without signatures. */
int llm_chat_restore(struct llm *llm, struct llm_chat **chat, const cJSON *entry,
                     const struct llm_journal *journal, struct error *err);
void llm_chat_free(struct llm_chat *chat);

/* Calls that are still open are first answered as interrupted. May follow results or other text. */
void llm_chat_add_user(struct llm_chat *chat, const char *text);
/* Answers the oldest open call: results go in the order of the calls. */
void llm_chat_add_result(struct llm_chat *chat, const char *text, bool failed);
/* Adds a picture to the next message, if the model sees pictures. `type` is a media type, and
 * `name` says what it is of. Unlike text, it may come between results. */
void llm_chat_add_picture(struct llm_chat *chat, const char *name, const char *type,
                          const char *base64);
/* How many calls of the last reply have no result yet. */
size_t llm_chat_open_calls(const struct llm_chat *chat);
/* Whether the last entry is a reply without calls, so that text must be added before sending. */
bool llm_chat_is_answered(const struct llm_chat *chat);

/* The size of the next prompt: the server's last count, plus an estimate for what came since. */
int64_t llm_chat_tokens(const struct llm_chat *chat);
int64_t llm_estimate_tokens(const char *text, size_t len);

/* Asking. */

/* A count is -1 and the cost is negative where it is not known. Start a sum at LLM_NO_USAGE. */
struct llm_usage {
    int64_t input_tokens;  /* the whole prompt, cached or not */
    int64_t cached_tokens; /* the part of it that was read from the cache */
    int64_t output_tokens; /* reasoning included */
    double cost_usd;
};

#define LLM_NO_USAGE ((struct llm_usage){-1, -1, -1, -1})
void llm_usage_add(struct llm_usage *sum, const struct llm_usage *more);

/* Any member may be NULL or 0. Text is valid UTF-8, but untrusted. */
struct llm_listener {
    /* Prose as it arrives. What may be a call printed as text is held back. */
    void (*text)(void *data, const char *text, size_t len);
    /* A length of 0 ends it. */
    void (*reasoning)(void *data, const char *text, size_t len);
    /* The reply so far is dropped, and the request is sent again after the wait. */
    void (*retry)(void *data, const char *why, int64_t wait_ms);
    /* For the user, such as that the server seems to have cut the prompt. */
    void (*warning)(void *data, const char *text);
    /* Whether the name in a call printed as bare JSON means a tool, though none has it. */
    bool (*means_tool)(void *data, const char *name);
    /* Asked after every signal and at least ten times a second. */
    bool (*cancelled)(void *data);
    int64_t deadline; /* passing it cancels too */
    void *data;
};

enum llm_end {
    LLM_COMPLETE, /* has text or calls, and was appended to the chat; no other end is */
    LLM_CUT_OFF,  /* reached `reply_tokens`: ask for a shorter reply */
    LLM_OVERFLOW, /* the prompt does not fit the window: compact */
    LLM_REFUSED,  /* the model or a content filter declined */
    LLM_EMPTY,    /* nothing usable in several tries: add a nudge; it never means "done" */
    LLM_CANCELLED,
};

struct llm_reply {
    enum llm_end end;
    char *text;             /* never NULL; without reasoning and without calls printed as text */
    char *reasoning;        /* what the server showed of it, or NULL */
    char *detail;           /* the server's words on any other end, or NULL */
    struct llm_call *calls; /* only when complete */
    size_t call_count;
    struct llm_usage usage;    /* failed tries included */
    int64_t estimated_tokens;  /* prompt and reply, for a budget when the server gives no counts */
    double estimated_cost_usd; /* of those; negative if the model has no price */
};

/* Sends the conversation and streams the reply, retrying what may pass. Calls that are still open
 * are first answered as interrupted. An overflow may lower llm_info()'s window to what the server
 * stated. Returns -1 when the provider fails for good; `reply` must be freed either way. */
int llm_chat_send(struct llm_chat *chat, const struct llm_listener *listener,
                  struct llm_reply *reply, struct error *err);

/* One question, with no tools and no history. */
struct llm_sample {
    const char *system;
    const char *user;
    const char *start;        /* how the reply begins, or NULL; needs `continues_replies` */
    const char *const *stops; /* NULL, or up to four and NULL; the text is cut before the first */
    int64_t reply_tokens;     /* or 0 for the client's */
};

/* As llm_chat_send(), but the text is what follows `start`, byte for byte, and may be empty. */
int llm_sample(struct llm *llm, const struct llm_sample *sample,
               const struct llm_listener *listener, struct llm_reply *reply, struct error *err);
void llm_reply_free(struct llm_reply *reply);

#define AUTO_REPLY CLEANUP(llm_reply_free) struct llm_reply
