/* New merge bases for paths of the workspace, which count in place of those in the layers. A
 * mounted layer cannot be rewritten, so these are appended to a log while a jail runs:
 * ID/rebased.index has the records, of which a path's last counts, and ID/rebased.bases their
 * content.
 *
 * A common folder as a base also says that the log lists all that the jail has seen of the host in
 * it. */
#pragma once

#include "common/base/table.h"
#include "host/box/layers/layer.h"

struct box_bases {
    struct table paths; /* to a struct box_base */
    int index;          /* both are -1 if there is no log */
    int content;
    uint64_t size;        /* of the records that have been read */
    uint64_t shared_size; /* of those that a snapshot may name, whose content must stay */
};

#define AUTO_BOX_BASES CLEANUP(box_bases_close) struct box_bases
#define BOX_BASES_NONE ((struct box_bases){.index = -1, .content = -1})
#define BOX_BASES_WHOLE UINT64_MAX

/* Reads the first `size` bytes of a layer's log, and returns 1; or 0 if it has none. On an open log
 * it reads what has been added. */
int box_bases_read(int layers_fd, const char *id, uint64_t size, struct box_bases *bases,
                   struct error *err);
/* Starts a layer's log with the records of `from`, apart from those in `skipped`. */
int box_bases_create(int layers_fd, const char *id, const struct box_bases *from,
                     const struct table *skipped, struct box_bases *out, struct error *err);
void box_bases_close(struct box_bases *bases);

/* Takes a NULL `bases`. */
const struct box_base *box_bases_find(const struct box_bases *bases, const char *path);
/* Adds the names in a folder at which the host is known to have something. */
void box_bases_list(const struct box_bases *bases, const char *folder, struct strv *names);
int box_bases_read_content(const struct box_bases *bases, const struct box_base *base,
                           struct buf *out, struct error *err);

/* The log must have been read to its end. `content` counts if the base is kept. */
int box_bases_add(struct box_bases *bases, const char *path, struct box_base base,
                  const struct buf *content, struct error *err);

/* Gives the view's entries their new bases. */
int box_bases_lay_over(const struct box_bases *bases, struct box_view *view, struct error *err);
int box_bases_flush(int layers_fd, const char *id, struct error *err);
