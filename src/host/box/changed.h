/* Which files differ between two snapshots, or from their merge bases. */
#pragma once

#include "host/box/box.h"

/* Adds the workspace's files, outside .git, whose change differs and that `paths` lacks. */
int box_changed_files(struct box *box, int from, int to, struct strv *paths, struct error *err);

/* Adds the box's files that the host has saved since their merge base. */
int box_changed_by_both(struct box *box, struct strv *paths, struct error *err);

/* The first few paths, printable, as "a, b, c and 2 more". The caller frees it. */
char *box_changed_names(const struct strv *paths);
