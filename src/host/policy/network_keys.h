/* The checks behind a policy's network keys. cordon-guests(7) describes "relay" and "guest". */
#pragma once

#include "common/base/json.h"

int policy_check_rule(const char *text, struct error *err);
int policy_check_ports(const char *text, struct error *err);
int policy_check_relays(const cJSON *object, struct error *err);
int policy_check_guest(const cJSON *object, struct error *err);
