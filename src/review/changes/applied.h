/* Records an apply for host/box/applied.h. */
#pragma once

#include "review/changes/changes.h"

/* Call it before the changes are written. */
void review_applied_note(const struct review *review);
