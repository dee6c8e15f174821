/* How a task ends. */
#pragma once

enum outcome {
    OUTCOME_ERROR,
    OUTCOME_INTERRUPTED,
    OUTCOME_STUCK,
    OUTCOME_BUDGET,
    OUTCOME_FAILED,
    OUTCOME_BLOCKED,
    OUTCOME_NO_CHANGE,
    OUTCOME_ANSWERED,
    OUTCOME_ENV_CHANGED,
    OUTCOME_TESTS_CHANGED,
    OUTCOME_UNCHECKED,
    OUTCOME_UNPROVEN,
    OUTCOME_OLD_FAILURES,
    OUTCOME_VERIFIED, /* the order is from worst to best */
};

const char *outcome_name(enum outcome outcome);
/* OUTCOME_ERROR for NULL and for an unknown name. */
enum outcome outcome_find(const char *name);
int outcome_exit_status(enum outcome outcome);
