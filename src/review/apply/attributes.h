/* A replaced file keeps the host's owner, group, ACL and attributes, as far as the user may set
 * them. None of these ever comes from the box.
 *
 * Reading a box may move this process into a user namespace (see box/access.h), where no other user
 * or group can be named. So the copying is done by a child that stays outside. */
#pragma once

#include <sys/types.h>

/* It starts as {0}, and without a child the copying is done in this process. */
struct review_attributes {
    pid_t pid;
    int socket;
};

/* Starts the child. Call it before any box is opened. */
void review_attributes_start(struct review_attributes *attributes);
/* Both are regular files, or both are folders. */
void review_attributes_copy(const struct review_attributes *attributes, int from, int to);
void review_attributes_stop(struct review_attributes *attributes);
