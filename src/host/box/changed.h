/* Which files a move between two snapshots changes, to tell the user. */
#pragma once

#include "host/box/box.h"

/* Adds the workspace's files, outside .git, whose change differs and that `paths` lacks. */
int box_changed_files(struct box *box, int from, int to, struct strv *paths, struct error *err);

/* Adds the files in which `from` has merged the host's present version, and `to` an older one. */
int box_changed_bases(struct box *box, int from, int to, struct strv *paths, struct error *err);

/* The first few paths, printable, as "a, b, c and 2 more". The caller frees it. */
char *box_changed_names(const struct strv *paths);
