/* Sending long output through the user's pager. */
#pragma once

#include "common/base/alloc.h"

#include <stdio.h>
#include <sys/types.h>

struct review_pager {
    FILE *out; /* where to write: the pager, or standard output */
    pid_t pid;
};

#define AUTO_REVIEW_PAGER CLEANUP(review_pager_finish) struct review_pager

/* Starts $CORDON_PAGER, $PAGER or less if it is `wanted` and standard output is a terminal. */
struct review_pager review_pager_start(bool wanted);
/* Waits until the user has left the pager. */
void review_pager_finish(struct review_pager *pager);
