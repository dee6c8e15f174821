/* Which image a box runs in: the one that the policy names, or else the one that it last ran in.
 * The box keeps the id, so a tag that moves does not move the box. */
#pragma once

#include "host/box/box.h"
#include "host/image/store.h"
#include "host/plan/make.h"

/* Pulls the image if need be, and makes the box remember it. Leaves NULL for the host's system. */
int sandbox_choose_image(const struct box *box, const struct policy *policy, struct image **out,
                         struct error *err);
/* The same, but it changes nothing: an image that the store lacks has no layers. `box` may be NULL.
 */
int sandbox_peek_image(const struct box *box, const struct policy *policy, struct image **out,
                       struct error *err);
/* Whether the policy leaves the box with the system that it last ran in. */
bool sandbox_keeps_image(const struct box *box, const struct policy *policy);
/* The reference that the box last ran in, or IMAGE_NONE. The caller frees it. */
char *sandbox_last_image(const struct box *box);
/* Adds the volumes in which the box keeps its changes to images. */
void sandbox_list_image_volumes(const struct box *box, struct strv *volumes);

/* The result borrows from the image, which may be NULL. */
struct jail_image sandbox_describe_image(const struct image *image);
