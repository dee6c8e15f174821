/* Bringing one path of the host's workspace into a running jail. The host's version becomes the
 * path's merge base, so that it is never the box's change. */
#pragma once

#include "host/box/live.h"
#include "host/saves/edit.h"

/* Valid between box_live_begin() and box_live_end(). */
struct arrival_site {
    struct box_live *live;
    int host; /* the workspace there, and as the jail sees it */
    int jail;
    const struct replica_view *view;
};

enum arrival {
    ARRIVAL_DONE,
    ARRIVAL_STALE, /* the jail will see it once its overlay has dropped the names that it cached */
    ARRIVAL_LATER, /* the jail is writing to the path */
    ARRIVAL_CONFLICT, /* each side keeps its version */
};

/* `saved` is the host's version. A folder `is_whole` if all that it holds is going to arrive too.
 */
enum arrival arrival_bring(const struct arrival_site *site, const char *path,
                           const struct edit_version *saved, bool is_whole);

/* Returns an enum box_say, and with BOX_SAY_KNOWN fills both. */
enum box_say arrival_read_base(struct box_live *live, const char *path, struct box_base *base,
                               struct edit_version *out);
/* A base with the stamps of `version`. */
int arrival_set_base(struct box_live *live, const char *path, const struct edit_version *version,
                     bool is_common);
/* Keeps the box's version of a path as it is until git lets the box follow the host again. */
void arrival_hold(struct box_live *live, const char *path);
bool arrival_is_held(struct box_live *live, const char *path);
