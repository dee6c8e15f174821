/* One volume of a snapshot, read from its layers without mounting them. A view lists every path
 * that the box decides; every other path shows the live host. Its content comes from a stranger.
 *
 * If a command left something unreadable, opening a view moves this process into a user namespace
 * where it can read what the user owns. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"

#include <stdint.h>
#include <sys/stat.h>

enum box_type { BOX_ABSENT, BOX_FILE, BOX_FOLDER, BOX_LINK, BOX_SPECIAL };

struct box_node {
    enum box_type type;
    mode_t mode; /* the 07777 bits */
    uint64_t size;
};

enum box_base_state {
    BOX_BASE_KNOWN,
    BOX_BASE_UNKNOWN, /* the host changed the path while the jail that changed it was mounted */
    BOX_BASE_HIDDEN,  /* the jail could not see the host's version, or saw a stand-in */
};

/* The host's version of a path when the box first changed it. */
struct box_base {
    struct box_node node;
    enum box_base_state state;
    bool kept; /* its content is stored; not so for large deletions */
    bool
        is_common; /* the box has had this very version: a save that arrived, or what was applied */
    uint64_t inode;
    int64_t mtime_ns;
    int64_t ctime_ns;
    uint64_t offset; /* private */
    int layer;       /* private */
};

enum box_content_state {
    BOX_INTACT,
    BOX_UNCHECKED, /* a power cut came before there was anything to compare it with */
    BOX_TORN,      /* a power cut damaged it */
    BOX_FREED,     /* a later layer hides it in every snapshot, so it has been removed */
};

struct box_content {
    enum box_content_state state;
    bool has_checksum;
    uint32_t checksum;
};

/* Not every entry is a change: parents of changes and files that were only touched are here too.
 * Each host path below a deleted or replaced folder has an entry of its own, with `now` absent. */
struct box_entry {
    char *path; /* relative to the volume; every parent has an entry, and the root has none */
    struct box_node now;
    struct box_content content; /* of `now` */
    bool covers; /* the jail sees nothing of the host below this path, whatever is there today */
    struct box_base base;
    int layer; /* private */
};

struct box_view {
    struct box_entry *entries; /* in the order of path_compare() */
    size_t count;
    struct box_view_layers *layers; /* private */
};

#define AUTO_VIEW CLEANUP(box_view_close) struct box_view

void box_view_close(struct box_view *view);

/* NULL if the box has no entry for the path. */
const struct box_entry *box_view_find(const struct box_view *view, const char *path);

/* For a path without an entry: whether something above it hides the host's. */
bool box_view_covers(const struct box_view *view, const char *path);

/* Opens the box's version of a regular file for reading. */
int box_view_open_file(const struct box_view *view, const struct box_entry *entry,
                       struct error *err);
/* Fails if a sealed file is no longer as it was sealed. */
int box_view_check(const struct box_view *view, const struct box_entry *entry, struct error *err);
/* These add a file's content or a link's target to `out`; the second needs `base.kept`. */
int box_view_read(const struct box_view *view, const struct box_entry *entry, struct buf *out,
                  struct error *err);
int box_view_read_base(const struct box_view *view, const struct box_entry *entry, struct buf *out,
                       struct error *err);
/* Adds `len` bytes of the base, from `at`; they must lie within its size. */
int box_view_read_base_part(const struct box_view *view, const struct box_entry *entry, uint64_t at,
                            size_t len, struct buf *out, struct error *err);
/* 1 if `now` and the base have the same type and content, else 0; modes are not compared. It holds
 * neither in memory, and gives 0 where the content was not kept. */
int box_view_same_as_base(const struct box_view *view, const struct box_entry *entry,
                          struct error *err);

/* Gives an entry another merge base, a regular file, in this view alone. */
int box_view_set_base(struct box_view *view, const struct box_entry *entry, mode_t mode,
                      const char *bytes, size_t len, struct error *err);

struct box_node box_node_of(const struct stat *st);
/* Whether the host's file is the very one that was recorded. If not, it may still be equal. */
bool box_base_is_current(const struct box_base *base, const struct stat *st);
