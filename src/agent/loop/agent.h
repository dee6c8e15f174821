/* The one engine of the coding agent. A task is opened, takes turns and is closed: a one-shot run
 * has one turn, and a conversation has many. docs/agent.md describes it. */
#pragma once

#include "agent/checks/criteria.h"
#include "agent/events/report.h"
#include "agent/llm/llm.h"
#include "host/box/box.h"
#include "host/policy/policy.h"

enum { AGENT_MAX_TASK = CRITERIA_MAX_TASK };

enum agent_mode { AGENT_MODE_AUTO, AGENT_MODE_TOOLS, AGENT_MODE_GUIDED };

/* Whoever takes part in a conversation. Each function may block until they answer. */
struct agent_person {
    /* Adds what they have typed since the turn began, and returns whether there is any. */
    bool (*take_words)(void *data, struct buf *words);
    /* Whether the jail may from now on reach this HOST:PORT, which is then added to `allow`. */
    bool (*allows)(void *data, const char *host);
    struct strv *allow; /* the policy's */
    void *data;
};

/* All of it is borrowed. A limit of 0 stands for the default; the policy's timeout is the limit on
 * time. Limits apply to each turn. */
struct agent_options {
    bool resume;
    const char *task_id; /* with `resume`; NULL for the box's latest */
    bool keeps_caps;     /* with `resume`: what the task has spent so far counts towards the caps */
    bool keep_changes;   /* start although the box holds changes that were not applied */
    const struct agent_person *person; /* NULL in a one-shot run */

    const struct strv *kept; /* the options for the task to keep, or NULL */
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
    int cancel_fd; /* the turn stops once this is readable; or 0 */
};

struct agent_turn {
    enum {
        AGENT_WORK,
        AGENT_PLAN,    /* on a throwaway fork */
        AGENT_COMMAND, /* `text` is run in the jail, and the model hears of it later */
        AGENT_COMPACT, /* `text` says what to keep */
    } kind;
    const char *text;      /* NULL carries on with a resumed task */
    const cJSON *files;    /* an array of paths to show the model, or NULL */
    const cJSON *pictures; /* an array of objects with a "name" and base64 "data", or NULL */
};

struct session;

#define AUTO_AGENT CLEANUP(agent_close) struct session

/* The box must be owned until agent_close(). */
int agent_open(struct box *box, const struct agent_options *options, struct report *report,
               struct session **out, struct error *err);
/* Returns an enum outcome, after reporting the result; or -1 if the turn could not begin. With
 * OUTCOME_ERROR, `err` says why. */
int agent_turn(struct session *session, const struct agent_turn *turn, struct error *err);
void agent_close(struct session **session);

/* Between turns, goes on with the model that these settings name. They are borrowed. */
int agent_set_model(struct session *session, const struct llm_settings *settings,
                    struct error *err);

/* Adds each "@path" of a text to `files`, and whatever looks like a picture's path to `pictures`.
 */
void agent_find_paths(const char *text, struct strv *files, struct strv *pictures);

/* Reports the result of a task that could not begin. */
void agent_report_failure(struct report *report, const struct error *err);
