/* Real git, in a jail on a throwaway fork of a box. Whatever the box's repository makes git do
 * stays in that fork, and what git prints is data from a stranger. */
#pragma once

#include "common/base/buf.h"
#include "host/box/box.h"
#include "host/policy/policy.h"
#include "host/workspace/host_git.h"

struct review_git;

struct review_git_call {
    const char *const *args; /* after "git" */
    const char *script;      /* if set, `sh -c` runs this instead, with `args` as $1... */
    const char *folder;      /* relative to the workspace; NULL for its root */
    const char *const *env;  /* NAME=VALUE, or NULL */
    const struct buf *input; /* NULL: nothing */
    struct buf *output;      /* NULL: dropped */
    size_t max_output;       /* 0: 1 GiB */
    int64_t timeout_ms;      /* 0: a minute */
    bool may_fail;           /* a status other than 0 is returned, and is no error */
    bool has_user_settings;  /* those that any other command in the box would have */
};

#define AUTO_REVIEW_GIT CLEANUP(review_git_close) struct review_git

/* Starts a jail with no network on a snapshot, which may be BOX_BASE for the host's own repository.
 * The user's global git settings do not hold there, nor those in the box's home. Without git, the
 * error's code is ENOENT. The box and the policy must outlive the result. */
int review_git_open(struct box *box, int snapshot, const struct policy *policy,
                    struct review_git **out, struct error *err);
/* Returns git's status. An error quotes what git said. */
int review_git_run(struct review_git *git, const struct review_git_call *call, struct error *err);
void review_git_close(struct review_git **git);
/* A folder on the host that goes when the jail does. */
const char *review_git_folder(const struct review_git *git);

/* Appends "--" and the paths to git's arguments if they are few, and leaves git to list everything
 * if not. The call needs --literal-pathspecs. */
void review_git_limit(struct strv *args, const struct strv *paths);
