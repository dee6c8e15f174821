/* What the agent tells the user. Everything is an event, a JSON object with a "type", which is
 * either printed as it is or shown for people. docs/agent.md lists the events. */
#pragma once

#include "common/base/json.h"

struct report {
    const struct strv *secrets; /* if set, they are blanked in every string of an event */
    int fd;
    int journal; /* where events are kept too, if above 0; see journal.h */
    int copy;    /* likewise, for those that --json would print */
    bool json;
    bool streams; /* with `json`, the model's text is sent as it arrives */
    bool colour;
    bool mid_line; /* of the model's text */
    bool streamed; /* the text of the coming reply has been shown */
    bool held_is_reasoning;
    struct buf held; /* streamed text that may be the start of a key; the next event sends it */
};

struct report report_open(int fd, bool json);

cJSON *report_new(const char *type);
/* A negative count is one that is not known, and becomes null. */
void report_add_count(cJSON *event, const char *key, int64_t count);
/* Gives members of an event the values that they have in `values`. */
void report_replace(cJSON *event, const cJSON *values);
/* Takes the event over. When nobody reads the output any more, it interrupts the task. */
void report_send(struct report *report, cJSON *event);
/* Takes the event over, and only keeps it in the journal. */
void report_keep(struct report *report, cJSON *event);
void report_remark(struct report *report, const char *format, ...) PRINTF(2, 3);
/* A piece of the model's text as it arrives. */
void report_text(struct report *report, bool is_reasoning, const char *text, size_t len);
