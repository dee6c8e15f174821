/* Reaching into layers, where a command may have left any mode. These stand in for system calls. On
 * EACCES they move the process into a user namespace, where it can read what the user owns, and try
 * again; they change no mode. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* After a call has failed: whether it is worth making again. Keeps errno if not. */
bool box_access_gained(void);

/* As fs_open_beneath(). */
int box_access_open(int dir, const char *path, int flags);
/* lstat of one name in a folder. */
int box_access_stat(int dir, const char *name, struct stat *st);

/* After a call has failed: whether that was only because nothing is at the path. */
bool box_access_found_nothing(void);
