/* Finding the scripts in the workspace that a hook, a setting or another such script starts. This
 * reads words, not languages, so it misses a name that is put together at run time. */
#pragma once

#include "common/base/table.h"
#include "review/changes/changes.h"

/* It starts as {review}. Paths are absolute. */
struct review_scripts {
    const struct review *review;
    struct strv found; /* on the host or in the box */
    struct table seen;
    size_t depth;
    struct error failure; /* set if a file that is there could not be read */
};

#define AUTO_REVIEW_SCRIPTS CLEANUP(review_scripts_free) struct review_scripts

/* `cwd` is the folder in which the command or the file is run. */
void review_scripts_of_command(struct review_scripts *scripts, const char *command,
                               const char *cwd);
/* Of a folder, this takes each file. */
void review_scripts_of_file(struct review_scripts *scripts, const char *path, const char *cwd);
/* Call it after any other look at the host has failed. */
void review_scripts_missed(struct review_scripts *scripts, const char *path);
void review_scripts_free(struct review_scripts *scripts);
