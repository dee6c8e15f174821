/* Files that a command wrote outside the workspace, as to ../notes. They land in the box's private
 * home, which no apply writes and a discard deletes. */
#pragma once

#include "host/box/box.h"

/* Adds their absolute paths, leaving out build outputs and what programs keep in dot files. */
int review_list_outside(struct box *box, struct strv *paths, struct error *err);
