/* Looks through a tree for credentials. An unchanged tree costs one stat for each folder, and for
 * each untracked file that could be text. No link is followed. */
#pragma once

#include "host/secrets/rules.h"

enum scan_area {
    SCAN_SOURCE,    /* a work tree: its untracked files */
    SCAN_TOOLCHAIN, /* all but its packages and the depths of its libraries */
    SCAN_GIT,       /* a git folder */
    /* These are only met on the way. */
    SCAN_BUILT,    /* dependencies or build outputs: clones, and what no build needs */
    SCAN_LIBRARY,  /* a toolchain's lib or share: the settings and keys near its top */
    SCAN_GIT_SET,  /* the git folders of submodules or worktrees */
    SCAN_GIT_TEXT, /* such as reflogs and hooks */
};

enum scan_finding {
    SCAN_HIDE,
    SCAN_SCRUB,      /* a file that is needed, though it holds a credential: see scan_scrub() */
    SCAN_REPOSITORY, /* a git folder, whose settings are left to the caller */
    SCAN_PROJECT,    /* a folder with a manifest, where a .env is likely to turn up */
};

struct scan_request {
    const struct secret_rules *rules;
    const char *state_dir; /* holds the cache, and is not entered */
    const char *root;      /* a folder, or a single file */
    enum scan_area area;
    const char *git_dir; /* of a work tree at the root, or NULL */
    const char *skipped; /* a folder that is not entered, or NULL */
    /* `why` is a clause such as "it holds a private key". */
    void (*found)(void *context, enum scan_finding finding, const char *path, const char *why);
    void *context;
};

void scan_tree(const struct scan_request *request);

/* Takes the credentials out of the content of a file that was reported as SCAN_SCRUB. */
void scan_scrub(const struct secret_rules *rules, const char *path, struct buf *text);
