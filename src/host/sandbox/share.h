/* Several cordons in one jail. Its init listens on a socket in the box's folder, which no jail
 * sees, and greets each newcomer with the policy that it runs under. */
#pragma once

#include "host/box/box.h"
#include "host/jail/ns/jail.h"

/* A socket in the box's folder. Returns -1 and sets errno. */
int share_open_socket(const struct box *box, const char *name, int type, bool binds);

struct share_offer {
    const struct box *box;
    const struct jail_plan *plan;
    const struct policy *policy;
    bool has_tools;
};

/* For whoever started the jail. Where the state folder can hold no socket, nobody can join. */
int share_offer(const struct share_offer *offer, struct jail *jail, struct error *err);

/* A place in a running jail. */
struct share {
    struct box *box;
    struct jail *jail;
    struct jail_plan plan; /* only the variables and the current folder */
    cJSON *greeting;       /* {"version", "pid", "policy", "env", "variables", "tools"} */
};

#define AUTO_SHARE CLEANUP(share_free) struct share

/* For a moment's visit, which runs no command. Returns 1, or 0 if the box has no jail to join. */
int share_visit(const struct workspace *workspace, const char *name, struct share *out,
                struct error *err);

struct share_request {
    const struct workspace *workspace;
    const char *name;
    const struct policy *policy;
    /* Makes this process the box's owner. The code is EBUSY if another is. */
    int (*own)(void *context, struct error *err);
    void *context;
};

/* Joins the box's jail and returns 1, or owns the box and returns 0. A jail under another policy is
 * an error with code EBUSY. */
int share_enter(const struct share_request *request, struct share *out, struct error *err);
/* Leaves the jail. The last to do so seals the box. */
int share_close(struct share *share, struct error *err);
void share_free(struct share *share);
