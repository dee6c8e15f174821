/* What is known about one task, and where it is kept. Below a box's folder, agent/task.json names
 * the latest task; agent/ID holds its state.json, transcript.jsonl and events.jsonl. */
#pragma once

#include "agent/checks/criteria.h"
#include "agent/llm/llm.h"
#include "host/box/box.h"

#define TASK_STATE_NAME "state.json"

enum { TASK_MAX_ATTEMPTS = 16 };

/* It owns all that it points to. Paths are relative to the workspace. */
struct task {
    char *id;
    struct strv instructions; /* the task, then each follow-up */
    bool conversation;        /* a person took part, so it may have no instruction left */
    char *cwd;
    bool imported;       /* and not run here yet, so it has little more than its instructions */
    struct strv options; /* see agent/kept.h */
    /* So that a resumed task does not go to another model unasked. The model is the one that was
     * used, and the others are as flags gave them. */
    char *provider, *model, *base_url;
    char *server; /* the URL of the last run, however it was chosen; NULL for a vendor's own */

    struct criteria criteria;
    bool prepared; /* set-up and the first run of the checks are over */

    /* Snapshots. `origin` is the starting state, and `ready` where the model began. They differ by
     * the set-up, and by the work of an unverified task that this one continues. */
    int64_t origin, ready, head;
    bool inherited;

    struct strv tried;
    struct strv recent; /* calls */
    char *last_verdict;
    char *last_words;

    int64_t attempts; /* how many are still to be chosen from, or 0 */
    int64_t steps, repair_rounds;
    struct llm_usage usage;
    int64_t estimated_tokens; /* these two for the replies that came with no usage */
    double estimated_usd;
    char *outcome; /* NULL until it has ended */
    char *summary;
};

#define AUTO_TASK CLEANUP(task_free) struct task

void task_init(struct task *task);
void task_free(struct task *task);
/* Whether the latest instruction asks only for an answer. */
bool task_is_question(const struct task *task);
/* Whether the box still has the snapshots that the task began from. */
bool task_has_snapshots(const struct task *task, struct box *box);
/* Frees the string and stores a copy of `text`, which may be NULL. */
void task_set(char **field, const char *text);
/* Adds a line, and drops the oldest beyond `max`. */
void task_remember(struct strv *list, size_t max, const char *line);

/* The caller frees it. */
char *task_folder(const struct box *box, const char *id);

/* Writes state.json in `folder`, with no key in it. */
int task_save(const struct task *task, const char *folder, const struct llm *llm,
              struct error *err);
int task_load(const char *folder, struct task *out, struct error *err);
/* Replaces only what an attempt has of its own, such as its ledger and its usage. The error's code
 * is ENOENT, and the task is untouched, if nothing was saved. */
int task_load_work(const char *folder, struct task *task, struct error *err);

/* Makes it the box's latest task. */
int task_publish(const struct task *task, const struct box *box, struct error *err);
/* These two fail with the code ENOENT if the box has no such task. */
int task_load_by_id(const struct box *box, const char *id, struct task *out, struct error *err);
int task_load_latest(const struct box *box, struct task *out, struct error *err);
