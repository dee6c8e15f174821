/* A JSON value as one message on a channel. */
#pragma once

#include "common/base/json.h"

int channel_send_json(int channel, const cJSON *value, struct error *err);
int channel_receive_json(int channel, int64_t deadline, cJSON **out, struct error *err);
