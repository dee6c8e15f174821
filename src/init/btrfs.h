/* Btrfs numbers inodes anew in each subvolume, and tells them apart by st_dev. An overlay gives a
 * whole file system one st_dev, so cp, diff and tar would take two files for the same. These do
 * nothing on other file systems. */
#pragma once

#include "common/base/error.h"

/* Fails if there is a subvolume below the folder, which is at `path`. */
int btrfs_refuse_subvolumes(int folder, const char *path, struct error *err);

/* If `*folder` lies in another subvolume than the overlay's `work` folder, replaces it with a view
 * that the overlay takes for another file system. */
int btrfs_set_apart(int *folder, const char *work, struct error *err);
