/* The message of a commit that cordon makes. */
#pragma once

#include "common/base/json.h"
#include "review/changes/changes.h"

/* From the agent's latest task in the box, which is its task.json or NULL, and from `rows`, the
 * change as git_diff_next() reads it. */
void review_message_write(const struct box *box, const cJSON *task, struct buf *rows,
                          struct buf *out);
