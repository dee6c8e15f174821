/* What one run of a task has spent on the model, held against its caps. They apply to a run, so
 * that a task that reached one can be resumed. */
#pragma once

#include "agent/loop/session.h"

struct budget {
    struct session *session;
    bool guided; /* its steps are far smaller, so it gets more of them by default */
    int64_t steps, tokens;
    double cost;
};

struct budget budget_open(struct session *session);
int64_t budget_max_steps(const struct budget *budget);
/* Counts a reply, by an estimate where the server gave no usage. `sent` is what sending returned.
 * Returns whether the reply was a step. */
bool budget_charge(struct budget *budget, const struct llm_reply *reply, int sent);
/* Ends the session, and returns true, if it has reached a cap or must stop. */
bool budget_is_spent(const struct budget *budget);
