/* The list of a replica's files: what each was copied from, and how the copy stood then. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"
#include "common/base/table.h"

#include <sys/stat.h>

enum manifest_flags {
    MANIFEST_BENEATH = 1, /* it was there when the replica was filled */
    MANIFEST_FIXED = 2,   /* it stands for a mount, so what a command does to it is not kept */
    MANIFEST_LIVE = 4,    /* captured while a process may have had it mapped */
    MANIFEST_RACY = 8,    /* captured within the tick of its last change */
};

struct manifest_facts {
    uint64_t source; /* a manifest_stamp(); 0 matches none */
    uint64_t inode;  /* these four are the copy's */
    int64_t mtime_ns;
    int64_t ctime_ns;
    uint32_t mode;
    uint32_t flags;
};

struct manifest_entry {
    const char *name;
    struct manifest_facts facts;
};

/* The manifest_stamp() of a folder when it had these entries; 0 matches none. */
struct manifest_stamps {
    uint64_t source; /* of the host's, if that was the only source */
    uint64_t copy;
    int64_t copy_ctime_ns;
};

/* Its entries are sorted by strcmp(). */
struct manifest_folder {
    struct manifest_entry *entries;
    size_t count;
    struct manifest_stamps stamps;
    bool is_reached;   /* a fill has come to it */
    bool is_unchanged; /* see replica_survey() */
};

/* It starts as {0}. */
struct manifest {
    struct table folders; /* by their paths in the replica */
    struct buf stored;    /* these two hold the names */
    struct table names;
    bool has_changed;
};

#define MANIFEST_FILE "manifest"

/* Returns 1, or 0 and an empty manifest if it is missing or damaged. */
int manifest_load(int folder, struct manifest *out, struct error *err);
/* With `reached_only`, leaves out the other folders. */
int manifest_save(int folder, const struct manifest *manifest, bool reached_only,
                  struct error *err);
void manifest_free(struct manifest *manifest);

/* Adds an empty one if need be. */
struct manifest_folder *manifest_folder(struct manifest *manifest, const char *path);
/* For changing an entry. One that is added has no facts, and so differs from any file. */
struct manifest_entry *manifest_entry_at(struct manifest *manifest, const char *path);
/* For going through a folder in the order of its names. `at` starts as 0. */
const struct manifest_entry *manifest_next(const struct manifest_folder *folder, size_t *at,
                                           const char *name);
/* Adds an entry to a folder in the making. `old` is the one that it replaces, or NULL. */
void manifest_add(struct manifest *manifest, struct manifest_folder *folder, const char *name,
                  const struct manifest_entry *old, struct manifest_facts facts);
/* Gives a folder the entries and stamps of one that was in the making. */
void manifest_replace(struct manifest *manifest, struct manifest_folder *folder,
                      struct manifest_folder *made);

/* Unless the folder has changed at `since_ns` or later. */
void manifest_stamp_copy(struct manifest_stamps *stamps, int folder, int64_t since_ns);
uint64_t manifest_stamp(const struct stat *source);
struct manifest_facts manifest_facts_of(const struct stat *copy, uint64_t source, uint32_t flags);
/* No command can set a ctime, so none can hide a change from this. */
bool manifest_is_current(const struct manifest_facts *facts, const struct stat *copy);
