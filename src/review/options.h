/* What status, diff and apply share: their options, and the way from those to a change list. */
#pragma once

#include "host/options/cli.h"
#include "host/options/jail_options.h"
#include "review/commits/commits.h"

extern const struct cli_command cli_status, cli_diff, cli_apply, cli_restore, cli_merge_text;

/* clang-format off */
#define CLI_EXCLUDE_OPTION \
    {"exclude", 0, "GLOB", "leave out the paths that match; may be repeated"}

#define CLI_SELECTION_OPTIONS \
    CLI_TIER_OPTION, \
    CLI_EXCLUDE_OPTION, \
    {"ignored", 0, NULL, "take in the paths that git ignores"}, \
    {"held", 0, NULL, "take in the files that the host would run unasked"}

#define CLI_SNAPSHOT_OPTIONS \
    {"from", 0, "SNAP", "start from this snapshot instead of the host"}, \
    {"to", 0, "SNAP", "end at this snapshot instead of the present"}

#define CLI_CONFLICT_OPTIONS \
    {"keep-host", 0, NULL, "in a conflict, keep the host's version"}, \
    {"take-box", 0, NULL, "in a conflict, take the box's version"}, \
    {"markers", 0, NULL, "in a conflict, write both with conflict markers"}
/* clang-format on */

struct cli_review {
    struct workspace workspace;
    struct policy policy;
    struct review_request request;
    struct box *box; /* NULL if there is none, which leaves the list empty */
    bool owns_box;
    struct review review;
    struct review_commits *commits; /* may be NULL */
};

#define AUTO_CLI_REVIEW CLEANUP(cli_review_free) struct cli_review
#define CLI_REVIEW_INIT                                                                            \
    {                                                                                              \
        .review = REVIEW_INIT                                                                      \
    }

/* Finds the workspace, and fills in as much of the request as needs no box. */
int cli_review_parse(const struct cli_args *args, struct cli_review *out, struct error *err);
/* Then opens the box, which need not exist if it is the default one. */
int cli_review_open_box(const struct cli_args *args, int flags, struct cli_review *out,
                        struct error *err);
/* Then makes the list. */
int cli_review_list(const struct cli_args *args, struct cli_review *out, struct error *err);
/* Its last step: a slip in a PATH should not pass for "no changes". */
int cli_review_check_paths(const struct cli_args *args, const struct cli_review *state,
                           struct error *err);
/* All three, for a command that only reads. */
int cli_review_read(const struct cli_args *args, struct cli_review *out, struct error *err);
void cli_review_free(struct cli_review *state);

/* A new object with the members that every report starts with. */
cJSON *cli_review_report(const struct cli_args *args, const struct cli_review *state);
