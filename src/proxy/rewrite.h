/* Replaces strings in a stream. It holds back only bytes that may be the start of one, so events
 * that end in a newline pass at once. */
#pragma once

#include "common/base/buf.h"

struct net_swap {
    const char *from; /* not empty */
    const char *to;
};

struct net_rewrite {
    const struct net_swap *swaps;
    size_t count;
    struct buf held; /* empty again after the last piece */
};

void net_rewrite_add(struct net_rewrite *rewrite, const char *bytes, size_t len, bool last,
                     struct buf *out);
