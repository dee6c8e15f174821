/* Markdown as it streams. What is in the scrollback cannot be changed, so each line is parsed alone
 * once it is whole; only fences and tables reach over several. It starts as {0}. */
#pragma once

#include "agent/terminal/rows.h"

struct markdown {
    struct buf line;  /* not yet whole */
    struct buf table; /* its lines so far */
    char fence;       /* '`' or '~' inside a block of code */
    size_t fence_len, fence_indent;
    bool began, owes_gap; /* empty lines are held back, so that a text neither starts nor ends so */
    bool dim;
};

void markdown_add(struct markdown *markdown, const char *text, struct rows *out);
/* Adds the rows that are not final yet. */
void markdown_preview(const struct markdown *markdown, struct rows *out);
/* Adds them for good, and leaves it as {0}. */
void markdown_end(struct markdown *markdown, struct rows *out);
