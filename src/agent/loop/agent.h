/* One task of the coding agent, from the set-up to the verdict. docs/agent.md describes it. */
#pragma once

#include "agent/checks/criteria.h"
#include "agent/events/report.h"
#include "agent/llm/llm.h"
#include "host/box/box.h"
#include "host/policy/policy.h"

enum { AGENT_MAX_TASK = CRITERIA_MAX_TASK };

enum agent_mode { AGENT_MODE_AUTO, AGENT_MODE_TOOLS, AGENT_MODE_GUIDED };

/* All of it is borrowed. A limit of 0 stands for the default; the policy's timeout is the limit on
 * time. */
struct agent_options {
    const char *task; /* with `resume`, a further instruction or NULL */
    bool resume;
    bool keeps_caps;   /* with `resume`: what the task has spent so far counts towards the caps */
    bool keep_changes; /* start although the box holds changes that were not applied */

    const struct policy *policy;
    struct llm_settings llm;
    struct retrieval_embedder *embedder; /* or NULL */
    bool diagnoses;                      /* tell the model of new errors after its edits */

    struct criteria_options criteria;

    enum agent_mode mode;
    int64_t attempts;
    int64_t max_steps;
    int64_t max_tokens;
    double max_cost;
    int cancel_fd; /* the task stops once this is readable; or 0 */
};

/* The box must be owned. Returns an enum outcome, after reporting the result; or -1 if the task
 * could not begin. With OUTCOME_ERROR, `err` says why. */
int agent_run(struct box *box, const struct agent_options *options, struct report *report,
              struct error *err);

/* Reports the result of a task that could not begin. */
void agent_report_failure(struct report *report, const struct error *err);
