/* What happens when the model says that it is done, and when it is going nowhere. Each may end the
 * session; otherwise it adds to `message` what the model is to be told. */
#pragma once

#include "agent/loop/session.h"

/* What the model claimed before. It starts as {0}. */
struct claims {
    bool any;
    uint64_t state;
    enum outcome outcome;
    int repeats;    /* with nothing changed */
    int objections; /* passes that were not accepted */
    bool asked_for_proof;
};

/* `state` is the files' fingerprint, and `words` the reply. */
int recovery_judge_claim(struct session *session, struct claims *claims, uint64_t state,
                         const char *words, struct buf *message, struct error *err);

/* Returns to the best state so far if the present one is worse. */
int recovery_stall(struct session *session, const char *reason, struct buf *message,
                   struct error *err);
