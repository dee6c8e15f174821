/* The inside of a conversation. Each turn is serialised once, and a request is those pieces joined,
 * so its prefix stays byte for byte what the server has cached or signed. */
#pragma once

#include "agent/llm/client.h"
#include "agent/llm/formats/format.h"

struct llm_chat {
    struct llm *llm;
    struct llm_journal journal;
    char *id;
    char *system;
    cJSON *tools;                    /* NULL without any */
    const struct llm_sample *sample; /* if that is all that the conversation is */

    struct buf head; /* the fixed members, up to and inside the array of messages */
    unsigned head_quirks;
    struct buf history; /* messages, each after a comma */
    size_t mark;        /* where the last request asked for caching, in `history`; or 0 */

    /* The user's side of the turn, which stays open to additions until a reply to it is kept. */
    struct llm_result *results;
    size_t result_count;
    size_t answered;
    bool results_as_text; /* the calls were printed, so the server knows nothing of them */
    struct llm_picture *pictures;
    size_t picture_count;
    struct buf text;

    int64_t estimate; /* of the whole conversation */
    int64_t offset;   /* the server's last count less the estimate at the time */
    bool warned;
};

void llm_chat_close_calls(struct llm_chat *chat);
/* Takes back the pictures that no reply has seen yet. */
void llm_chat_drop_pictures(struct llm_chat *chat);
int llm_chat_request(struct llm_chat *chat, struct buf *body, struct error *err);

/* Appends a complete reply. `messages` is its native form, and `tokens` the size of the whole
 * conversation by the server's count, or -1. */
void llm_chat_add_reply(struct llm_chat *chat, const struct llm_reply *reply,
                        const struct llm_turn *turn, const cJSON *messages, int64_t tokens);
