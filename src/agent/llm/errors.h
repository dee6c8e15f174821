/* What a server's words mean, by data/model-errors.json. They decide before the status does,
 * because the same cause comes under different statuses, and in mid-stream under 200. */
#pragma once

#include "agent/llm/formats/failure.h"

struct llm_advice {
    enum llm_quirk quirk; /* another way to put the request, which is not in `tried`; or 0 */
    int64_t window;       /* the limits that the server stated, or 0 */
    int64_t reply_tokens;
};

/* Corrects the failure's kind, and may give it a hint that is borrowed from `rules`. */
struct llm_advice llm_errors_explain(const cJSON *rules, unsigned tried,
                                     struct llm_failure *failure);
