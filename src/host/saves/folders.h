/* Which paths change below some folders. It uses inotify, and scans where that has overflowed or
 * run out of watches. Paths are absolute, and no link is followed. */
#pragma once

#include "common/base/strv.h"
#include "common/base/table.h"

enum folders_mark {
    FOLDERS_CHANGED = 1,
    FOLDERS_MADE = 2,    /* the first that was seen of it is that it came */
    FOLDERS_WHOLE = 4,   /* a folder that came, and all that it holds is listed too */
    FOLDERS_SCANNED = 8, /* a folder that may have lost entries which are not listed */
    FOLDERS_OPEN = 16,   /* the last that was seen of it is a write, and not its close */
};

struct folders_config {
    bool only_new; /* only names that come matter, and not writes */
    bool (*enters)(void *context, const char *folder);
    void (*changed)(void *context, const char *path, int marks);
    void *context;
    bool finds_old_writes; /* folders_watch() looks at every file */
};

struct folders;

struct folders *folders_new(const struct folders_config *config);
void folders_free(struct folders **folders);

/* Watches these folders in place of any before, and reports the entries that have changed since
 * that time in the folders that have. */
void folders_watch(struct folders *folders, const struct strv *roots, int64_t since_ns);
/* Readable when there is something to report; or -1, if only a scan can tell. */
int folders_fd(const struct folders *folders);
/* Reports what has changed since the last call. Returns whether that took a scan. */
bool folders_read(struct folders *folders);
