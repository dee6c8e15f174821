#include "proxy/rewrite.h"

#include <string.h>

static const struct net_swap *first_match(const struct net_rewrite *rewrite, const char *bytes,
                                          size_t len, size_t *offset)
{
    const struct net_swap *first = NULL;
    for (size_t i = 0; i < rewrite->count; i++) {
        const struct net_swap *swap = &rewrite->swaps[i];
        const char *found = memmem(bytes, len, swap->from, strlen(swap->from));
        if (found && (!first || (size_t)(found - bytes) < *offset)) {
            first = swap;
            *offset = (size_t)(found - bytes);
        }
    }
    return first;
}

static size_t undecided_tail(const struct net_rewrite *rewrite, const char *bytes, size_t len)
{
    size_t longest = 0;
    for (size_t i = 0; i < rewrite->count; i++) {
        const char *from = rewrite->swaps[i].from;
        for (size_t tail = strnlen(from, len); tail > longest; tail--)
            if (memcmp(bytes + len - tail, from, tail) == 0)
                longest = tail;
    }
    return longest;
}

void net_rewrite_add(struct net_rewrite *rewrite, const char *bytes, size_t len, bool last,
                     struct buf *out)
{
    struct buf *held = &rewrite->held;
    buf_add(held, bytes, len);
    const char *text = buf_str(held);
    size_t at = 0;
    size_t offset = 0;
    for (const struct net_swap *swap;
         (swap = first_match(rewrite, text + at, held->len - at, &offset));) {
        buf_add(out, text + at, offset);
        buf_add_str(out, swap->to);
        at += offset + strlen(swap->from);
    }
    size_t end = held->len - (last ? 0 : undecided_tail(rewrite, text + at, held->len - at));
    buf_add(out, text + at, end - at);
    buf_consume(held, end);
}
