/* Asks the model for a function or for the rest of a line, in the words of data/prompts/guided.txt.
 * All questions about one failure begin alike, and so do all about one function, so that the
 * server's cache serves most of each. */
#pragma once

#include "agent/guided/suspects.h"

struct question {
    const struct guided_job *job;
    const struct suspects *suspects;
    const struct code_function *function;
};

/* Each returns as the job's `ask`, and may add nothing if the reply is of no use. */

/* Adds the function from its signature on. With `blind`, the model is not shown its body. */
int question_function(const struct question *question, bool blind, struct strv *out,
                      struct error *err);
/* Adds the line `line` of the file, as the model goes on from its first `kept` bytes. It sees
 * nothing of the function below. The server must continue a started reply. */
int question_line(const struct question *question, size_t line, size_t kept, struct buf *out,
                  struct error *err);
