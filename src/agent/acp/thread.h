/* One of the protocol's sessions: an engine, and its events as updates on standard output. */
#pragma once

#include "agent/engine/link.h"

enum { THREAD_NOT_FOUND = -32002 }; /* the protocol's error code */

struct thread {
    char *id; /* also the name of its box */
    char *cwd, *root;
    cJSON *servers;
    bool is_stored; /* it goes on with the box's latest task */
    bool is_silent; /* without showing that */
    struct link link;

    cJSON *state;   /* the engine's last "ready" event; NULL until the first */
    cJSON *reply;   /* to the request that is being served, so far without its result */
    cJSON *next[2]; /* a prompt's reply and request, which wait for the cancelled one to end */
    char *question; /* the id of the request for permission that is open */
    char *call;     /* that of the tool call that is */
    char *failure;
    const char *stop_reason;
    bool is_missing; /* the failure is that there is no such session */
    bool planning, asked_to_plan;
    bool cancelled, has_turn; /* about the request */
    bool replays, streamed, mid_message;
};

/* Takes the message over. */
void thread_write(cJSON *message);

/* These take over the reply, which is sent when its result is known, and the request. */
void thread_prompt(struct thread *thread, cJSON *reply, cJSON *request);
void thread_cancel(struct thread *thread);
/* Is given each response of the client's, and heeds its own. */
void thread_take_response(struct thread *thread, const cJSON *response);
/* Handles what the engine has sent. Returns false once that has ended. */
bool thread_read(struct thread *thread);

void thread_set_planning(struct thread *thread, bool planning);
/* Adds the member "configOptions". */
void thread_add_options(const struct thread *thread, cJSON *parent);
/* Answers what is still open, ends the engine, and frees the thread. */
void thread_free(struct thread *thread);
