/* Parsers are other people's C code, and some inputs crash them or keep them busy for ever. So they
 * run in child processes, whose end costs only the file that they were working on. */
#pragma once

#include "common/base/buf.h"

enum { INDEX_PARSE_SECONDS = 5 };

/* Runs `work` in `count` children at once, and adds to `out` all that they wrote to the descriptor;
 * single writes stay whole. The caller must have no other thread. Returns -1 and sets errno if no
 * child could be started. */
int index_isolate(size_t count, void (*work)(void *data, int fd), void *data, struct buf *out);

/* In such a child, starts or stops a timer that ends it. It counts CPU time, so that what gets
 * parsed does not depend on how busy the machine is. */
void index_time_parser(bool running);

/* Zeroed memory that the children share with the caller. */
void *index_share(size_t size);
void index_unshare(void *memory, size_t size);
