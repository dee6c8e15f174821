#include "common/netrules/protocol.h"

void network_add_refusal(cJSON *refusals, const cJSON *refusal)
{
    int count = 0;
    const cJSON *known = NULL;
    cJSON_ArrayForEach(known, refusals)
        if (++count == NETWORK_REFUSALS_MAX || cJSON_Compare(known, refusal, true))
            return;
    json_add(refusals, NULL, cJSON_Duplicate(refusal, true));
}
