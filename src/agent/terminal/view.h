/* A conversation's events as rows, live or replayed. As in display.h, only cordon's own words start
 * in the first column. */
#pragma once

#include "agent/terminal/markdown.h"
#include "common/base/json.h"

/* It starts as {0}, with the width of `rows` set. */
struct view {
    struct rows rows; /* finished; the caller takes them */
    struct markdown markdown;
    bool replays;  /* the person's own words have not been shown as they were sent */
    bool streamed; /* the coming reply has been shown */
    bool verbatim; /* the turn is the person's own command */
};

void view_event(struct view *view, const cJSON *event);
void view_words(struct view *view, const char *text);
void view_free(struct view *view);
