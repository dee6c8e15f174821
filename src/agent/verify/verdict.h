/* What cordon found when it ran the checks, and its forms in JSON. */
#pragma once

#include "agent/checks/criteria.h"
#include "agent/verify/listing.h"
#include "agent/verify/outcome.h"

/* The ids of tests, by how their results changed. */
struct tally {
    size_t passed;
    struct strv fixed, broken, still_failing, missing, flaky;
    struct strv rewritten; /* they pass only in the form that the patch gives them */
};

/* How far a run of the checks got. */
struct score {
    bool passed;
    size_t fixed;
    size_t checks_passed;
    struct test_counts counts; /* these three are about the check that failed */
    int64_t errors;
    uint64_t signature;
};

struct verdict {
    bool given;
    enum outcome outcome;
    int snapshot;
    char *reason;       /* a clause, for people and the model */
    struct run failure; /* the output that bears it out; its text may be NULL */
    struct score score;
    struct tally tests;
    bool only_old;      /* it failed, but nothing fails that did not fail before */
    bool stops_service; /* it is blocked by a service that runs without the patch */
    bool intended;      /* tests changed, but to expect what the patch newly does */
};

void tally_extend(struct tally *tally, const struct tally *more);
void tally_free(struct tally *tally);
void verdict_free(struct verdict *verdict);

/* If the host has changed one of the files that apply would write, returns why a pass does not
 * count, which the caller frees. */
char *verdict_contest(const struct listing *shown);

/* The "result" event, as far as it needs no model. `verdict` and `shown` may be NULL for not known.
 */
cJSON *verdict_new_result(enum outcome outcome, const char *reason, const struct verdict *verdict,
                          const struct listing *shown);
/* Adds to the result's "next" a cordon command for this box. */
void verdict_suggest(cJSON *result, const struct box *box, const char *command,
                     const char *purpose);
/* Keeps a result as the box's last verdict, for status and apply. */
int verdict_record(const struct box *box, const cJSON *result, const struct criteria *criteria,
                   const struct policy *policy, struct error *err);
/* Whether the box was imported, and has had no verdict here. */
bool verdict_is_imported(const struct box *box);
/* Fills in the commands and globs that are not given from that verdict. The error's code is ENOENT
 * if there is none. An imported set-up that would get hosts of its own is a usage error. */
int verdict_recall(const struct box *box, struct criteria_options *options, struct error *err);
