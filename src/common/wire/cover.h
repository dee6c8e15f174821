/* Hiding a host's file from a jail that is already running. A cover holds for later mounts too. */
#pragma once

#include "common/wire/channel.h"

#include <sys/types.h>

struct jail_cover {
    char *path;  /* absolute and free of links; NULL ends the jail, with `content` as why */
    mode_t mode; /* of a file with `content` that takes the place of the host's; 0 hides it */
    struct buf content;
    bool in_box; /* the box has its own version of the path, which stays in view */
};

/* `socket` is from jail_open_covers(). Returns -1 and sets errno: EPIPE once the jail has ended. */
int cover_send(int socket, const struct jail_cover *cover);
void cover_get(struct channel_message *message, struct jail_cover *out);
void cover_free(struct jail_cover *cover);
