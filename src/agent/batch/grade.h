/* Grading a patch by an instance's hidden tests, by the rules of SWE-bench's own harness. */
#pragma once

#include "agent/batch/tasks.h"

#define GRADE_TIMED_OUT ">>>>> Tests Timed Out"

/* Adds the script that applies the patch and runs the tests, for bash in the checkout. It keeps
 * files beside itself. It fails for
 * an instance that cannot be graded. */
int grade_write_script(const struct batch_task *task, const char *patch, struct buf *script,
                       struct error *err);
/* From the script's output to the result's "grade". */
int grade_judge(const struct batch_task *task, const struct buf *patch, const struct buf *log,
                cJSON **out, struct error *err);
