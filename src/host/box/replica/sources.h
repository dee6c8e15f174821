/* Reading a view as OverlayFS would show it: the mounts, then the layers from the newest on, the
 * generated entries and the host, no further than what covers a name. */
#pragma once

#include "common/base/error.h"
#include "host/box/replica/fixtures.h"
#include "host/box/replica/replica.h"

#include <sys/stat.h>

/* Which of them take part in one folder. */
struct sources_place {
    char *path;                       /* in the replica */
    const struct jail_volume *volume; /* or NULL */
    size_t top;                       /* the length of the volume's path */
    bool *in_lower;                   /* NULL if none does */
    bool sees_generated;
    bool sees_host;
    bool is_temporary;
};

/* What the view has under one name. */
struct sources_node {
    const char *name;
    struct stat st;            /* st_mode is 0 if there is nothing */
    int from;                  /* the folder to copy it from, or -1 */
    const struct buf *content; /* of a file or link that is in no folder */
    bool is_from_host;
    bool is_borrowed; /* a link to the host's entry stands for it */
    bool is_fixed;
    struct sources_place below; /* of a folder; its path is yet to be set */
};

struct sources_name {
    const char *text;
    size_t list;
};

/* One folder, open. Its lists are those of the layers, then of the host, then of the fixtures. */
struct sources {
    const struct replica_view *view;
    const struct sources_place *place;
    int layers;
    const struct fixture_folder *fixtures;
    size_t fixture_at;
    size_t lower_count;
    int *folders;
    struct stat host_st; /* of the host's folder, before it was listed; or zeros */
    struct strv *lists;
    struct sources_name *names;
    size_t name_count;
    size_t at;
};

#define AUTO_SOURCES CLEANUP(sources_close) struct sources

/* `view`, `place`, `layers` and `fixtures` are set, and the rest is zero. */
int sources_open(struct sources *sources, struct error *err);
/* Gives the nodes in the order of strcmp(). Returns 1, or 0 at the end; or -1 and sets errno. */
int sources_next(struct sources *sources, struct sources_node *out);
/* Makes the node the root of a volume, whose path has the length `top`. Returns -1 and sets errno.
 */
int sources_enter_volume(const struct replica_view *view, int layers, size_t index, size_t top,
                         struct sources_node *node);
/* The folder's path on the host, which the caller frees. */
char *sources_host_path(const struct sources_place *place);
bool sources_host_has(const struct sources *sources, const char *name);
void sources_close(struct sources *sources);
