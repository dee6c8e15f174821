/* Taking turns back: the files, whatever commands did, and the conversation, together. Each turn
 * begins with a "prompt" event in the task's journal, which says where all of these stood. */
#pragma once

#include "agent/loop/session.h"

/* That event, for the turn that is about to begin. */
cJSON *rewind_mark(const struct session *session, const char *text);
/* What was undone can then no longer be redone. */
void rewind_forget_redo(const struct session *session);

/* Those events of the task in `folder`, oldest first. The caller frees the array. */
int rewind_list(const char *folder, cJSON **marks, struct error *err);

/* Between turns, returns to just before one of them. It ends the jail's processes. `note` gets a
 * sentence on what became of changes that the conversation did not make, if there are any. */
int rewind_to(struct session *session, const cJSON *mark, struct buf *note, struct error *err);
/* Takes back the last rewind. */
int rewind_redo(struct session *session, struct buf *note, struct error *err);
