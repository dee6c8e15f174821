/* Files and folders. `dir` is a folder's descriptor or AT_FDCWD. Descriptors are returned with
 * close-on-exec set, and belong to the caller. */
#pragma once

#include "common/base/error.h"
#include "common/base/fd.h"
#include "common/base/strv.h"

#include <stdint.h>

#include <sys/stat.h>

/* Opens a relative `path` of any length without following a link in any component, and without
 * leaving `dir`; "" is `dir` itself. It never blocks on a FIFO. Returns -1 and sets errno: ELOOP or
 * ENOTDIR for a link. */
int fs_open_beneath(int dir, const char *path, int flags, mode_t mode);
/* The folder that holds `path`, as an O_PATH descriptor, under the same rules. */
int fs_open_parent(int dir, const char *path);
/* lstat under the same rules. */
int fs_stat_beneath(int dir, const char *path, struct stat *st);
/* The link's target, which the caller frees; or NULL with errno set. */
char *fs_read_link(int dir, const char *name);
/* As realpath() of an absolute path, but its end need not exist. Never NULL. */
char *fs_resolve(const char *path);

/* Adds the file's content to `out`. More than `max` bytes is an error with code EFBIG. */
int fs_read_file(int dir, const char *path, size_t max, struct buf *out, struct error *err);

/* The same for a settings file of another program, which must be a regular file. Returns -1 and
 * sets errno: EFBIG past FS_REGULAR_MAX. `st` may be NULL. */
enum { FS_REGULAR_MAX = 4 << 20 };
int fs_read_regular(const char *path, struct buf *out, struct stat *st);

/* Replaces or creates a file by a rename, so that readers see all of the old or all of the new.
 * With `durable`, the new content has reached the disk on return. */
int fs_replace_file(int dir, const char *path, const void *bytes, size_t len, mode_t mode,
                    bool durable, struct error *err);

/* Makes the folder and its missing parents. */
int fs_make_folders(int dir, const char *path, mode_t mode, struct error *err);

/* Adds the sorted names in a folder, without "." and "..". `dir` may be an O_PATH descriptor. */
int fs_list(int dir, const char *path, struct strv *names, struct error *err);

/* Removes a file or a tree of any depth, mending modes on the way and following no link below
 * `path`. A missing path is no error. */
int fs_remove_tree(int dir, const char *path, struct error *err);

/* The bytes on disk of a folder and all below it, plus `per_file` for each entry. Hard links share
 * their file's. What vanishes meanwhile, or cannot be read, counts as nothing. */
uint64_t fs_measure_tree(int dir, const char *path, uint64_t per_file);

/* A name that no other process will choose: `digits` random hex digits, at most 32. */
char *fs_random_name(size_t digits);
