/* Tests edits, each in a fork of its own, and keeps the best. */
#pragma once

#include "agent/guided/code.h"
#include "agent/guided/test_fork.h"

struct judge {
    const struct guided_job *job;
    struct test_fork warm;      /* sealed, with all that one run of the tests builds */
    struct strv failed_before;  /* every test that fails without an edit */
    struct strv goals;          /* those that an edit should mend; the first is steered by */
    char *output;               /* of that one */
    int64_t one_ms, all_ms;     /* the timeouts for it and for all the checks */
    size_t tested;              /* edits */
    struct guided_repair *best; /* borrowed */
};

/* Runs the tests. There are no goals if none fails. `turn` chooses the one to steer by. */
int judge_open(struct judge *judge, size_t turn, struct error *err);
void judge_free(struct judge *judge);

/* Tests the function with the file's lines from `first` up to `end` replaced, unless that edit has
 * been tried, changes no code or leaves brackets unmatched. */
int judge_edit(struct judge *judge, const struct code_function *function, size_t first, size_t end,
               const struct strv *lines, struct error *err);
