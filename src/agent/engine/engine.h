/* The far side of a link: it serves a front end's requests with one box, one turn or one command at
 * a time. The box is taken at the first turn, and given up whenever it is wanted and idle. */
#pragma once

#include "agent/engine/link.h"
#include "agent/loop/agent.h"

struct engine {
    /* The caller sets these, and all are borrowed. */
    struct agent_options options; /* with `resume`, it starts with the box's latest task */
    struct policy *policy;        /* that of the options; allowed hosts are added to it */
    const struct workspace *workspace;
    const char *box_name;
    struct strv *verify_options; /* likewise */
    int (*open_box)(const void *context, int flags, struct box **box, struct error *err);
    const void *context;
    bool in_editor; /* it offers to apply; in a terminal it reads pictures on the host instead */

    struct report report;
    struct link_lines input;
    struct agent_person person;
    struct box *box;
    struct session *session;
    char *task_id;          /* NULL until the conversation has had a turn */
    char *model, *provider; /* as /model gave them */
    cJSON *state;           /* the next "ready" event */
    struct strv declined;   /* hosts */
    bool planning;
};

/* Serves until the input ends. An error is for the caller to send with engine_report_failure(). */
int engine_serve(struct engine *engine, struct error *err);
void engine_report_failure(const struct error *err);

/* The rest is for the commands. */

/* Sends an event of one member, which is not kept in the journal. */
void engine_send(const char *type, const char *key, const char *text);
void engine_note(const char *format, ...) PRINTF(1, 2);
/* Takes the question over, and returns the "answer" or "text" that it gets, never NULL. */
char *engine_ask(struct engine *engine, cJSON *question);

/* Notes the model that a conversation would start with. */
int engine_choose_model(struct engine *engine, const struct llm_settings *settings,
                        struct error *err);
int engine_open(struct engine *engine, struct error *err);
/* Ends the jail and gives the box up. The conversation goes on at its next turn. */
void engine_close(struct engine *engine);
/* Goes on with a stored task, or with NULL the latest, and shows it. */
int engine_resume(struct engine *engine, const char *id, struct error *err);
/* Notes how full the window was at the open task's last step. */
int engine_recall_tokens(struct engine *engine, struct error *err);
int engine_turn(struct engine *engine, const struct agent_turn *turn, struct error *err);
