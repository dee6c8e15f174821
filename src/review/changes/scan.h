/* The surroundings of a list's changes: the folders above them, and the host's repositories that
 * they lie in, with the settings that matter to a review. */
#pragma once

#include "common/base/table.h"
#include "review/changes/changes.h"

/* The first stands for the workspace, even where that is no repository. */
struct review_repository {
    char *path;    /* its work tree, relative to the workspace */
    char *git_dir; /* absolute like the next, or NULL if there is none */
    char *common_dir;
    enum review_hash hash;
    bool ignore_case;
    struct buf excludes;  /* the user's global rules, then info/exclude */
    struct strv runs;     /* absolute: files and folders from which git takes hooks or settings */
    struct strv commands; /* the settings that may start a program */
};

struct review_folder {
    const char *path;
    struct review_folder *parent; /* NULL at the root */
    struct review_repository *repository;
    /* The topmost folder down to here that is something else on the host or in the box, or NULL. */
    const struct review_folder *replaced;
    bool has_rules;     /* some ignore rule may reach into it */
    bool is_git_folder; /* by its content, on the host and in the box taken together */
};

struct review_scan {
    struct table folders_by_path;
    struct review_folder **folders; /* parents first */
    size_t folder_count;
    struct review_repository **repositories;
    size_t repository_count;
};

#define AUTO_REVIEW_SCAN CLEANUP(review_scan_free) struct review_scan

int review_scan_take(const struct review *review, struct review_scan *out, struct error *err);
void review_scan_free(struct review_scan *scan);

/* The folder that holds the path of a change. */
struct review_folder *review_scan_parent(const struct review_scan *scan, const char *path);
