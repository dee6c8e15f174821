/* Virtual environments, build folders and git's pointers hold the workspace's absolute path. In a
 * replica they must name the replica, or they would lead to the host's files; in a layer they name
 * the workspace again. data/landlock.json lists such files. */
#pragma once

#include "common/base/json.h"
#include "common/wire/plan.h"

struct relocate_rules {
    cJSON *data; /* loaded on first use */
};

/* Returns 1 if a file is of a listed kind, else 0; or -1. */
int relocate_is_listed(struct relocate_rules *rules, const char *path);
/* Returns 1 and the file's text if it is of a listed kind, else 0; or -1 with errno set. */
int relocate_read(struct relocate_rules *rules, const char *path, int fd, struct buf *text);
void relocate_rules_free(struct relocate_rules *rules);

/* Puts the root before each path that lies in a copied volume. Returns whether there was one. */
bool relocate_to_replica(const struct jail_plan *plan, const struct buf *text, struct buf *out);
void relocate_from_replica(const char *root, struct buf *text);

/* The same in place for an ELF file, whose RPATH and constants cannot change their length: in a
 * layer, slashes stand for the root. Other files stay as they are. Both set errno. */
int relocate_program_to_replica(const struct jail_plan *plan, int fd);
int relocate_program_from_replica(const char *root, int fd);
