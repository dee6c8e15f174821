/* The words that the agent says to a model: the named sections of data/prompts/agent.txt. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"

enum prompt {
    PROMPT_SYSTEM,
    PROMPT_OFFLINE,
    PROMPT_TASK,
    PROMPT_FOLLOW_UP,
    PROMPT_NOTES,
    PROMPT_MAP,
    PROMPT_FILES,
    PROMPT_CHECKS,
    PROMPT_KEEP_TESTS,
    PROMPT_BASELINE_FAILED,
    PROMPT_BASELINE_PASSED,
    PROMPT_EMPTY_FOLDER,
    PROMPT_ATTEMPT,
    PROMPT_LEDGER,
    PROMPT_LATEST,
    PROMPT_RESUMED,
    PROMPT_BOX_MOVED,
    PROMPT_TEST_EDITS_ALLOWED,
    PROMPT_FAILED,
    PROMPT_FAILED_UNCHANGED,
    PROMPT_TESTS_CHANGED,
    PROMPT_ENV_CHANGED,
    PROMPT_PROCESSES_ENDED,
    PROMPT_STALLED,
    PROMPT_STALLED_PASSING,
    PROMPT_ROLLED_BACK,
    PROMPT_TRIED,
    PROMPT_NOT_RUN,
    PROMPT_CUT_OFF,
    PROMPT_EMPTY_REPLY,
    PROMPT_COUNT,
};

struct prompts {
    char *sections[PROMPT_COUNT];
};

int prompts_load(struct prompts *out, struct error *err);
void prompts_free(struct prompts *prompts);

/* Adds a section as a paragraph of its own. After `which` come pairs of a name and the text that
 * stands for "{name}", then NULL. */
void prompts_add(const struct prompts *prompts, struct buf *out, enum prompt which, ...)
    __attribute__((sentinel));
