#include "agent/verify/criteria.h"

const struct check *criteria_failed_before(const struct criteria *criteria)
{
    for (size_t i = 0; i < criteria->check_count; i++)
        if (criteria->checks[i].failed_before)
            return &criteria->checks[i];
    return NULL;
}
