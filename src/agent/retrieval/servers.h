/* The jail of the language servers. They run a project's build scripts and write caches, so they
 * get a fork of the box, which tool/lsp keeps in step. */
#pragma once

#include "agent/retrieval/call.h"

/* It starts with the first two set, and must not move. */
struct retrieval_servers {
    struct box *box;
    const struct policy *policy;
    struct retrieval_jail jail;
    cJSON *stamps; /* of the files that the fork has; NULL while there is none */
};

/* Runs a call as retrieval_run() does. */
typedef int retrieval_runner(void *context, const struct retrieval_call *call, struct buf *out,
                             struct error *err);

/* Puts a call of find_symbol or diagnostics to a server. Returns 0 with the answer in `out`, or 1
 * with the reason why there is none, which is empty if the call needs no server. */
int retrieval_servers_ask(struct retrieval_servers *servers, const struct retrieval_call *call,
                          retrieval_runner *run, void *context, struct buf *out, struct error *err);
void retrieval_servers_stop(struct retrieval_servers *servers);
