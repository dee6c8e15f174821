/* What a plan puts into a replica, folder by folder: its mounts, which lie above the layers, and
 * its generated entries, which lie beneath them. */
#pragma once

#include "common/base/table.h"
#include "common/wire/plan.h"

enum fixture_kind {
    FIXTURE_NONE,
    FIXTURE_WAY, /* a folder that leads to a hidden path, and is there only if the host has it */
    FIXTURE_FOLDER,
    FIXTURE_HIDDEN,
    FIXTURE_FILE,
    FIXTURE_LINK,
    FIXTURE_VOLUME,
    FIXTURE_TEMPORARY,
};

struct fixture_part {
    enum fixture_kind kind;
    mode_t mode;
    struct buf content; /* of a file, or a link's target */
    size_t volume;
};

struct fixture {
    char *name;
    struct fixture_part above;
    struct fixture_part beneath;
};

/* Sorted by strcmp(). */
struct fixture_folder {
    struct fixture *items;
    size_t count;
};

/* `fixtures` maps a folder's path in the replica to its struct fixture_folder. */
void fixtures_add_plan(struct table *fixtures, const struct jail_plan *plan);
/* Makes a folder of git's objects borrow from the host's. */
void fixtures_add_alternates(struct table *fixtures, const char *objects, const char *host);
void fixtures_free(struct table *fixtures);
