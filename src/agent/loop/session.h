/* A task while it runs: what the parts of the agent share. */
#pragma once

#include "agent/loop/agent.h"
#include "agent/loop/progress.h"
#include "agent/loop/task.h"
#include "agent/loop/transcript.h"
#include "agent/prompts/prompts.h"
#include "agent/tools/toolbox.h"
#include "agent/verify/verdict.h"
#include "agent/verify/verifier.h"

struct session {
    struct agent_options options; /* with the defaults filled in */
    struct report *report;
    struct prompts prompts;
    int64_t deadline;
    struct policy work_policy; /* for the model; it borrows from options.policy */

    struct task task;
    struct verifier verifier;
    struct run baseline; /* the first check that failed before any change, while it is news */

    const struct agent_turn *turn; /* while there is one */
    int64_t turns;                 /* since it was opened */
    uint64_t signature;            /* in a conversation, of the patch when the turn began */
    uint64_t judged;               /* of the patch that `verdict` is about */
    bool owes_verdict;             /* a turn changed the patch, and broke off */
    bool is_set_up;                /* the box holds what the set-up wrote */
    struct buf news;               /* for the model, at the next turn */
    struct strv refused;           /* hosts that the person has not been asked about */

    /* An attempt has these to itself. */
    int attempt;
    struct box *box;
    int claim; /* keeps other agents out of it; or 0 */
    char *folder;
    struct llm *llm;
    struct llm_chat *chat;
    struct transcript transcript;
    struct strv noted; /* the folders whose notes the chat has */
    struct toolbox *tools;
    bool has_servers; /* `tools` has those of the MCP servers */
    int64_t room;     /* the tokens that a prompt may take */

    struct patch patch; /* as last scanned */
    struct verdict verdict;
    struct progress progress;

    bool ended;
    enum outcome outcome;
    char *reason;
};

/* Sets the box to work in and the folder to keep the task in, and makes the tools. */
int session_enter(struct session *session, struct box *box, const char *folder, struct error *err);
void session_free(struct session *session);

/* The next turn reads the conversation from the transcript again. */
void session_close_chat(struct session *session);
/* Lets verdicts go by the task's `origin`, which may have moved. */
int session_open_origin(struct session *session, struct error *err);
void session_add_instruction(struct session *session, const char *text);

/* Sets `room` to what the model and the task allow. */
void session_reset_room(struct session *session);
/* Lowers `room` to `tokens` if it is above, and sizes the tools' answers to match. */
void session_limit_room(struct session *session, int64_t tokens);

/* The tools' runner, with their jail started; or NULL. */
struct runner *session_runner(struct session *session, struct error *err);
int session_save(struct session *session, struct error *err);
void session_end(struct session *session, enum outcome outcome, const char *format, ...)
    PRINTF(3, 4);
/* Ends the session, and returns true, if it was interrupted or its time is up. */
bool session_must_stop(struct session *session);

/* Reads the box's present state into `patch`. Folders of installed dependencies are first made to
 * ignore themselves, so that they stay in the box and out of the patch. */
int session_scan(struct session *session, struct error *err);

/* Scans, and gives a hash of the patch as the user would see it. */
int session_signature(struct session *session, uint64_t *out, struct error *err);

/* Whether the model gets the tool `install`. */
bool session_can_install(const struct session *session);
/* Gives the box what a set-up wrote, and notes what that left in the patch. Returns how many of the
 * model's processes had to be ended. */
int session_install(struct session *session, const struct prepared *from, struct error *err);
/* Sets the verdict and the patch. Returns how many of the model's processes had to be ended. */
int session_verify(struct session *session, struct error *err);

struct retest {
    bool passed;
    struct strv failed; /* tests that fail or are missing; a check without tests is its command */
    struct run run;     /* of the first check that failed */
};

#define AUTO_RETEST CLEANUP(session_free_retest) struct retest

/* Runs these tests and as few others as their runner allows, or with NULL every check, and sends no
 * event. A timeout of 0 stands for that of a check. */
int session_retest(struct session *session, const struct runner *runner, const struct strv *ids,
                   int64_t timeout_ms, struct retest *out, struct error *err);
void session_free_retest(struct retest *retest);

/* Keeps the files that a file tool was told to write from being taken for build outputs. */
void session_note_written(struct session *session, const cJSON *arguments);

/* Adds the token counts and the cost to an event. */
void session_add_usage(cJSON *event, const struct llm_usage *usage);
