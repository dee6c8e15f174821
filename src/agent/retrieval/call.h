/* One use of the map or of a language server, and running cordon-tool for it. */
#pragma once

#include "host/sandbox/sandbox.h"

struct retrieval_call {
    struct sandbox *sandbox; /* on the box, opened with `tools` */
    const char *name;        /* of cordon-tool's tool or action */
    const char *const *options;
    const cJSON *arguments;  /* with the "query", if there is one */
    const struct buf *input; /* what cordon-tool reads */
    const char *cwd;         /* NULL: the jail's */
    size_t max_bytes;
    bool shows_progress; /* cordon-tool's remarks go to stderr */
    int64_t timeout_ms;  /* for each run of cordon-tool; or 0 */
    int64_t deadline;    /* once this has passed, or the descriptor is readable, the call fails */
    int cancel_fd;       /* with ECANCELED; either may be 0 */
};

enum { RETRIEVAL_MESSAGE_MAX = 64 << 20 };

/* Replaces `out` with what cordon-tool prints, and returns its status. Where it did not answer, the
 * status is 2 and `out` says why. `more` holds further options, or is NULL. */
int retrieval_run(const struct retrieval_call *call, const struct strv *more, struct buf *out,
                  struct error *err);

/* A jail with no network, on a throwaway box. */
struct retrieval_jail {
    struct policy policy; /* borrows from the one that it was made of */
    struct box *box;
    struct sandbox *sandbox;
};

#define AUTO_RETRIEVAL_JAIL CLEANUP(retrieval_jail_close) struct retrieval_jail

/* With a NULL box it shows the host's files alone, and only then may it write the map's cache. */
int retrieval_jail_open(const struct workspace *workspace, struct box *box,
                        const struct policy *policy, struct retrieval_jail *out, struct error *err);
void retrieval_jail_close(struct retrieval_jail *jail);
