/* The words that the agent says to a model: the named sections of the text files in data/prompts.
 */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"
#include "common/base/table.h"

struct prompts {
    struct table sections;
};

int prompts_load(struct prompts *out, struct error *err);
void prompts_free(struct prompts *prompts);

/* Adds a section, which must exist, as a paragraph of its own. After `name` come pairs of a key and
 * the text that stands for "{key}", then NULL. */
void prompts_add(const struct prompts *prompts, struct buf *out, const char *name, ...)
    __attribute__((sentinel));
/* Adds any text, filled in likewise. */
void prompts_fill(struct buf *out, const char *text, ...) __attribute__((sentinel));
/* Adds the text, or only its start and its end if it has over `max` bytes. */
void prompts_add_within(struct buf *out, const char *text, size_t max);
