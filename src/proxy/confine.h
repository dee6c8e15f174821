/* cordon-net parses bytes from strangers while it holds keys, so it first gives up all that it does
 * not need. */
#pragma once

#include "common/base/error.h"
#include "common/base/strv.h"

/* Afterwards the process can start no program, open no file for writing, change no folder, reach
 * no Unix socket and signal no other process. With Landlock it can also read only the files and
 * folders in `readable`. Call it before there is a second thread. */
int net_confine(const struct strv *readable, struct error *err);

/* Adds what the C library's resolver and the TLS library read. */
void net_confine_add_system(struct strv *readable);
