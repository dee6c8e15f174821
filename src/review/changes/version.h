/* One version of a path, wherever its content is kept. A version borrows all that it points to. A
 * link's content is its target. */
#pragma once

#include "host/box/view.h"
#include "review/changes/digest.h"

/* Larger files are never loaded whole, and so are neither merged nor compared line by line. */
enum { REVIEW_TEXT_LIMIT = 32 * 1024 * 1024 };

enum review_origin {
    REVIEW_LOST,      /* there is no content, or it was not kept */
    REVIEW_DIGESTED,  /* likewise, but `text` is its SHA-1 blob name */
    REVIEW_IN_MEMORY, /* `text` is the content */
    REVIEW_ON_DISK,   /* `text` is a path below `dir` */
    REVIEW_IN_BOX,    /* `entry->now` of `view` */
    REVIEW_IN_BASE,   /* `entry->base` of `view` */
};

struct review_version {
    struct box_node node;
    enum review_origin origin;
    int dir;
    const char *text;
    const struct box_view *view;
    const struct box_entry *entry;
};

/* Both leave out the mode bits that never cross from a box to the host. */
struct review_version review_version_in_box(const struct box_view *view,
                                            const struct box_entry *entry);
struct review_version review_version_in_base(const struct box_view *view,
                                             const struct box_entry *entry);
/* What is at `path` now: absent if a parent is missing, or is a link. `st` is zeroed if so. */
int review_version_on_disk(int dir, const char *path, struct review_version *out, struct stat *st,
                           struct error *err);

/* Whether it is a file or a link, which is all that a patch can hold. */
bool review_version_is_blob(const struct review_version *version);
/* Whether it is a file that can be read, and is within REVIEW_TEXT_LIMIT. */
bool review_version_fits(const struct review_version *version);

/* Adds the content to `out`; nothing unless it is a file or a link. */
int review_version_read(const struct review_version *version, struct buf *out, struct error *err);
/* Hands the content to `take` in pieces. */
int review_version_stream(const struct review_version *version,
                          void (*take)(void *context, const char *bytes, size_t len), void *context,
                          struct error *err);
/* Writes a file's content to an empty file. The caller adds that file's name to an error. */
int review_version_copy(const struct review_version *version, int to, struct error *err);

/* 1 if they have the same type and content, else 0, which is also the answer for lost content. */
int review_version_equal(const struct review_version *a, const struct review_version *b,
                         struct error *err);
/* The name that git gives the content, all zeros unless it is a blob; or NULL. The caller frees it.
 */
char *review_version_name(const struct review_version *version, enum review_hash hash,
                          struct error *err);
