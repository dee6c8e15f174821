/* Asking the running kernel: its version, and the small text files of /proc and /sys. */
#pragma once

#include "common/base/buf.h"

#include <stdint.h>

#define KERNEL_VERSION_OF(major, minor) ((major)*1000U + (minor))

/* From a release such as "6.1.0-13"; 0 if it is none. */
unsigned kernel_parse_version(const char *release);
unsigned kernel_version(void);

/* "EPERM", or NULL. */
const char *kernel_errno_name(int code);

/* The file's text without its last newline, for the caller to free; or NULL with errno set. */
char *kernel_read(int dir, const char *path);
/* The number that the file starts with, or -1. */
int64_t kernel_read_number(int dir, const char *path);
/* The number on the line that starts with `key` and a colon or a space, or -1. Takes NULL. */
int64_t kernel_field(const char *text, const char *key);
/* Writes in one piece. Returns -1 and sets errno. */
int kernel_write(int dir, const char *path, const char *format, ...) PRINTF(3, 4);
