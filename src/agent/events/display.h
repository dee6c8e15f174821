/* Events as people see them. No text from a model or a command reaches the terminal with a control
 * character in it, or at the start of a line, where it could pass for cordon's own. */
#pragma once

#include "agent/events/report.h"

/* Adds what is for standard output; remarks go to stderr at once. */
void display_event(struct report *report, const cJSON *event, struct buf *out);
void display_text(struct report *report, const char *text, size_t len, struct buf *out);
void display_end_text(struct report *report, struct buf *out);
