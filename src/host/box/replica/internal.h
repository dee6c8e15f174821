/* What the files of this module share. */
#pragma once

#include "common/base/json.h"
#include "host/box/replica/manifest.h"
#include "host/box/replica/replica.h"

/* Sealing indexes nothing below a longer path. */
enum { REPLICA_LONGEST_PATH = 16 * 1024 };

/* What one fill or capture works on. */
struct replica_job {
    const char *root;
    int tree; /* the folder at `root` */
    int layers;
    struct manifest manifest;
};

/* survey.c. Sets `is_unchanged` in each folder at or below a path: by the copy, or by the host's
 * folder of the same path. */
void replica_survey(struct replica_job *job, const char *below, bool of_host);

enum replica_fill_flags {
    REPLICA_TRUSTED = 1,  /* nothing has changed since the manifest was written */
    REPLICA_NEW_JAIL = 2, /* temporary folders are to be emptied */
    REPLICA_RUNNING = 4,  /* commands run, and what they have changed must stay */
};

/* fill.c. Copies the volume of one mount, or with NULL everything. Gives the latest ctime that a
 * file of it has. */
int replica_copy_view(struct replica_job *job, const struct replica_view *view,
                      const struct jail_mount *only, int flags, struct strv *borrowed,
                      int64_t *newest_ns, struct error *err);

enum replica_capture_mode {
    REPLICA_FINAL,
    REPLICA_LIVE,
    REPLICA_SALVAGE, /* after a power cut, which may have taken any file of the replica */
};

/* capture.c. `path` is the volume's in the replica, and `upper` its folder among the layers. */
int replica_capture_volume(struct replica_job *job, const char *path, const char *upper,
                           enum replica_capture_mode mode, int64_t filled_ns, struct error *err);
