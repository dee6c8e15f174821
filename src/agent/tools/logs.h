/* The whole output of commands whose answer was cut, in a folder that the jail can read. */
#pragma once

#include "host/box/box.h"

#include <stdint.h>

/* A box's folder of logs; the caller frees the name. */
char *logs_folder(const struct box *box);

struct log {
    const char *folder;
    int fd;
    uint64_t size;
    bool incomplete; /* it reached its limit, or could not be written */
};

/* The file is made when there is something to put in it. */
struct log logs_begin(const char *folder);
void logs_add(struct log *log, const char *bytes, size_t len);
/* Returns the number N under which the log is now N.log, or 0 if it is not kept. The oldest logs
 * make room for it. */
long logs_end(struct log *log, bool keep);
