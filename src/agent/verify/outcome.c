#include "agent/verify/outcome.h"

#include "common/base/error.h"
#include "common/base/text.h"

#include <signal.h>

static const struct {
    const char *name;
    int status;
} outcomes[] = {
    [OUTCOME_ERROR] = {"error", EXIT_CORDON_FAILED},
    [OUTCOME_INTERRUPTED] = {"interrupted", 128 + SIGINT},
    [OUTCOME_STUCK] = {"stuck", EXIT_FAILURE},
    [OUTCOME_BUDGET] = {"budget", EXIT_FAILURE},
    [OUTCOME_FAILED] = {"failed", EXIT_FAILURE},
    [OUTCOME_BLOCKED] = {"blocked", EXIT_NEEDS_PERSON},
    [OUTCOME_ANSWERED] = {"answered", EXIT_SUCCESS},
    [OUTCOME_NO_CHANGE] = {"no_change", EXIT_NEEDS_PERSON},
    [OUTCOME_ENV_CHANGED] = {"env_changed", EXIT_NEEDS_PERSON},
    [OUTCOME_TESTS_CHANGED] = {"tests_changed", EXIT_NEEDS_PERSON},
    [OUTCOME_UNCHECKED] = {"unchecked", EXIT_NEEDS_PERSON},
    [OUTCOME_UNPROVEN] = {"unproven", EXIT_NEEDS_PERSON},
    [OUTCOME_OLD_FAILURES] = {"old_failures", EXIT_NEEDS_PERSON},
    [OUTCOME_VERIFIED] = {"verified", EXIT_SUCCESS},
};

const char *outcome_name(enum outcome outcome)
{
    return outcomes[outcome].name;
}

enum outcome outcome_find(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_LEN(outcomes); i++)
        if (streq(outcomes[i].name, name))
            return (enum outcome)i;
    return OUTCOME_ERROR;
}

int outcome_exit_status(enum outcome outcome)
{
    return outcomes[outcome].status;
}
