/* What the files of the scan share. */
#pragma once

#include "host/box/layers/scan.h"

/* A folder to visit. Paths, not descriptors, are kept, so that depth costs none. */
struct visit {
    char *path;
    bool in_upper;
    bool lists_host;    /* the upper layer newly covers it, so all that the host has is a base */
    bool sees_host;     /* no older layer covers it */
    bool is_fresh;      /* the upper layer covers it, so all that it holds is new */
    bool is_uncovered;  /* opaque, or in such a folder, though it only stands for the host's */
    bool is_hidden;     /* the jail was not shown the host's */
    bool has_changed;   /* on the host since the mount: its entries, or its place */
    bool has_moved;     /* the host's folder at this path may not be the one that the jail saw */
    bool is_unreadable; /* on the host */
    bool *in_lower;     /* for each lower layer, whether its folder takes part */
};

struct walk {
    const struct box_scan *scan;
    struct box_scan_result *result;
    int upper;
    int host;
    struct stat host_root;
    int *lowers; /* oldest first */
    size_t lower_count;
    struct visit *visits;
    size_t visit_count;
    uint64_t kept_deletions;
    struct table hidden;
    struct strv uncovered;
};

/* The folder being visited, in each place; -1 where it is not. */
struct folder {
    const struct visit *visit;
    int upper;
    int host;
    int *lowers;
    bool is_unreadable; /* on the host */
};

/* One name in that folder. */
struct lookup {
    const char *name;
    struct stat upper; /* st_mode is 0 where there is nothing */
    struct stat host;
    struct stat before; /* what the jail saw when it was mounted */
    int before_in;      /* the folder that holds that */
    bool in_lowers;
    enum box_scan_choice choice;
    const struct box_base *rebased;
    struct visit below;
};

/* scan.c */
bool box_scan_changed_since_start(const struct walk *walk, const struct stat *st);
bool box_scan_is_in_work_tree(const struct walk *walk, const char *path);
bool box_scan_is_git_object(const struct walk *walk, const char *path);

/* scan_copies.c */
bool box_scan_is_object_folder(const struct walk *walk, const struct folder *folder,
                               const char *path);
/* Returns whether an entry of the upper layer is to be left out of the index. */
bool box_scan_leave_out(struct walk *walk, const struct folder *folder, const char *path,
                        const struct lookup *seen);

/* scan_bases.c */
int box_scan_record_base(struct walk *walk, const struct folder *folder, const struct lookup *seen,
                         struct box_entry *entry);
