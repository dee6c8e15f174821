/* The devices that the user granted, and what their drivers need to find them. */
#pragma once

#include "host/plan/builder.h"

/* Call it before the grants are mounted. */
int plan_grant_devices(struct plan_builder *builder, struct error *err);
