/* Spectrum-based fault localisation. In a throwaway fork, a probe before each statement of the
 * suspects records that it ran. A statement is likelier to be wrong the more of its runs belong to
 * failing tests. The probes are in data/guided.json. */
#pragma once

#include "agent/guided/suspects.h"

/* Scores and sorts the suspects anew, and drops those that the first of the `failed` tests never
 * enters. It leaves them as they are if no probe fires, as when the code does not compile. */
int coverage_refine(const struct guided_job *job, struct box *from, const struct strv *failed,
                    int64_t timeout_ms, struct suspects *suspects, struct error *err);
