/* Keeps stacks shallow: every layer slows each lookup, and mount options must fit in one page. */
#pragma once

#include "common/base/strv.h"

/* Merges neighbours in a stack that has grown too deep. If that fails, the stack stays deep. */
void box_flatten(int layers_fd, const char *key, struct strv *layers);
