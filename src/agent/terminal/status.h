/* What the engine is doing, and the line with the model, the context and the cost. */
#pragma once

#include "agent/terminal/rows.h"
#include "common/base/json.h"

/* It starts as {0}. */
struct status {
    bool busy, stopping, planning;
    cJSON *state; /* the last "ready" event, as later steps have changed it */
    char *activity;
    int64_t since; /* when that began */
};

/* A request has been sent. */
void status_begin(struct status *status);
void status_note(struct status *status, const cJSON *event);
void status_draw_activity(const struct status *status, struct rows *out);
void status_draw(const struct status *status, struct rows *out);
/* Says on stderr how to go on, if there is anything to go on with. */
void status_say_goodbye(const struct status *status);
void status_free(struct status *status);
