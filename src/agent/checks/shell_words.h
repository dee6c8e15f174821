/* Splits shell text into simple commands, well enough to see which files it names. Nothing is
 * expanded or run. */
#pragma once

#include "common/base/strv.h"

struct shell_command {
    struct strv words;  /* without quotes; never empty */
    struct strv inputs; /* the files after "<" */
    bool captured;      /* inside $(...) or backquotes */
    int depth;          /* in parentheses of either kind */
};

struct shell_commands {
    struct shell_command *items; /* in the order in which they end */
    size_t count;
};

#define AUTO_SHELL_COMMANDS CLEANUP(shell_words_free) struct shell_commands

void shell_words_split(const char *text, struct shell_commands *out);
void shell_words_free(struct shell_commands *commands);
