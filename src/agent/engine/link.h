/* A front end's hold on the engine, which is a child process since it blocks. Both send JSON lines.
 *
 * The engine sends a task's events and these:
 *   ready      it waits for a request; has "model", "box", "planning", the window and the cost
 *   poll       it waits for {"text"}, with what has been typed meanwhile, if anything
 *   ask_host   it waits for an {"answer"} of yes, always or no about "host"
 *   ask_apply  likewise, about "patch", which has an "outcome" and a "reason"
 *   replay     stored events follow while "on" is set
 *   place, note, diff, failure, refill, history
 * A request has the "text" that the person sent, "planning", and perhaps "files" and "pictures". */
#pragma once

#include "common/base/json.h"

#include <sys/types.h>

/* A stream of lines. It starts as {0}. */
struct link_lines {
    struct buf text;
    size_t start, searched;
    bool overflowed;
};

enum link_line { LINK_NO_LINE, LINK_LINE, LINK_LONG_LINE };

/* Returns false at the end of the stream. */
bool link_read(int fd, struct link_lines *lines);
/* Replaces `line` with the next whole one. One of over `max` bytes is dropped as it comes. */
enum link_line link_take(struct link_lines *lines, size_t max, struct buf *line);

struct link {
    pid_t pid; /* 0 unless it has been started */
    int requests, events;
    int remarks; /* its standard error, or -1 if that is ours */
    int cancel[2];
    struct link_lines lines;
};

/* Runs in the child, on standard input and output, and returns its exit status. */
typedef int link_engine(void *context, int cancel_fd);

int link_start(struct link *link, link_engine *engine, void *context, bool takes_remarks,
               struct error *err);
/* The next event that link_read() has brought from `events`, which the caller frees; or NULL. */
cJSON *link_next(struct link *link);
/* Takes the request over. The engine must be ready. */
void link_request(struct link *link, cJSON *request);
/* Answers what the engine waits for with one member. */
void link_answer(struct link *link, const char *key, const char *text);
/* Stops the request that is being served, if any. */
void link_cancel(struct link *link);
/* Cancels, and waits until the engine has saved all and ended. Returns its exit status. */
int link_stop(struct link *link);
