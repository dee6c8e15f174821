/* The last verdict of `cordon agent` or `cordon verify` on a box, and whether it still holds. */
#pragma once

#include "common/base/json.h"
#include "review/changes/changes.h"

/* A hash of the selected changes, which the caller frees; or NULL. */
char *review_digest_changes(const struct review *review, struct error *err);

/* Sets *out to an object with "outcome", "reason", "proof", "holds" and "stale", or to NULL if
 * there is no verdict or nothing is selected. Call it before the host is written to. */
int review_verdict_read(const struct review *review, cJSON **out, struct error *err);
/* Takes NULL. */
void review_verdict_remark(const cJSON *verdict);
