/* A box's task and last verdict, on their way out and in. Only the story and the commands travel:
 * no server, option or waiver, and nothing that cordon worked out about the patch. */
#pragma once

#include "host/box/box.h"
#include "host/policy/policy.h"
#include "review/transfer/archive.h"

/* Adds "task", "verdict" and "checks" to the manifest, where the box has them. */
void transfer_describe_task(const struct box *box, cJSON *manifest);
/* Writes the transcript and the events. */
int transfer_write_task(const struct box *box, const struct policy *policy,
                        struct transfer_archive *archive, struct error *err);

/* Fills the box's folder "agent" from the manifest and from the members that come next. */
int transfer_read_task(const struct box *box, const cJSON *manifest,
                       struct transfer_archive *archive, struct error *err);
