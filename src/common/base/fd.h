/* Descriptors. These stand in for system calls: they return -1 and set errno, and the caller, who
 * knows the name, makes the error. All of them carry on after EINTR. */
#pragma once

#include "common/base/buf.h"
#include "common/base/compat.h"

#include <sys/types.h>

/* `AUTO_FD fd = -1;` is closed when it goes out of scope. */
#define AUTO_FD CLEANUP(fd_close) int

/* Closes unless negative, leaves -1, and keeps errno. */
void fd_close(int *fd);
/* Yields the descriptor and leaves -1 in its place. */
int fd_take(int *fd);

/* Waits for room if the descriptor is non-blocking. */
int fd_write_all(int fd, const void *bytes, size_t len);
/* One read of up to `max` bytes, added to `out`. */
ssize_t fd_read_some(int fd, struct buf *out, size_t max);
/* Adds everything up to end of file. More than `max` bytes is EFBIG. */
int fd_read_all(int fd, struct buf *out, size_t max);
/* Copies a whole regular file to an empty one, sharing blocks where the file system can. */
int fd_copy(int from, int to);
/* 1 if two regular files have the same bytes, else 0. */
int fd_same_content(int a, int b);

int fd_set_nonblocking(int fd, bool nonblocking);
/* Closes every descriptor from `first` up, except the `count` in `keep`. Safe after fork. */
void fd_close_from(int first, const int *keep, size_t count);
/* Opens /dev/null on whichever of 0, 1 and 2 is closed, so that no other file lands there. */
int fd_fill_standard(void);
