/* A plan in the making, and the steps that fill it. A "real" path is absolute and has no link among
 * its parents. Whatever the host shows keeps its real path inside the jail. */
#pragma once

#include "common/base/table.h"
#include "common/git/config.h"
#include "host/plan/make.h"
#include "host/secrets/rules.h"

#include <sys/stat.h>

/* Why a path of the host is shown, the strongest reason first. */
enum plan_rank {
    PLAN_NAMED,   /* by the user */
    PLAN_PART,    /* of a named folder that cannot be mounted whole */
    PLAN_IMPLIED, /* by the policy's lists or by PATH */
};

struct plan_grant {
    char *path; /* real, and no link */
    enum plan_rank rank;
    bool writable;
    bool folder;
};

/* Why a path is hidden, the strongest reason first. */
enum plan_secrecy {
    PLAN_STATE,      /* always */
    PLAN_HIDE,       /* unless shown */
    PLAN_CREDENTIAL, /* unless shown, named, or tracked by git */
};

struct plan_secret {
    char *path; /* real */
    enum plan_secrecy secrecy;
    char *why;
    bool untracked; /* known to be, which saves reading the index */
};

struct plan_builder {
    const struct policy *policy;
    const struct jail_site *site;
    struct jail_plan *plan;
    struct secret_rules rules;
    const struct plan_listener *listener; /* NULL until the jail runs */
    bool skips_workspace;                 /* in a search for credentials */

    char *host_home;         /* as the user spells it, or NULL */
    bool same_home;          /* the private home stands in its place */
    char *home;              /* the real path of the private home */
    struct table home_names; /* what the host's home holds; empty if that is not known */
    struct plan_grant *grants;
    size_t grant_count;
    struct strv named;         /* real paths that the user named, and not the project's file */
    struct strv toolchains;    /* real paths that are searched for credentials */
    struct strv installations; /* real folders of which only the programs' parts are shown */
    struct strv links;         /* real paths of the links that lead to what is shown */
    struct table *not_links;   /* real paths that have been looked at, and are none */
    struct git_settings git;   /* those of the user's that the jail gets */

    /* These are found anew at each search for credentials. */
    struct plan_secret *secrets;
    size_t secret_count;
    struct strv shown;        /* real paths that the policy lifts from hiding */
    struct strv repositories; /* git folders */
    struct strv scrubbed;     /* files that are needed, though they hold a credential */
    struct strv projects;     /* folders where a credential is likely to be saved */
    struct table indexes;     /* from a work tree to its struct tracked */
};

/* paths.c. Functions that return `char *` give it to the caller. */

/* Lists the host's home, which saves a system call for most of the paths in a policy. */
void plan_list_home(struct plan_builder *builder);
/* False if a path or glob of a policy is known to match nothing. */
bool plan_may_exist(const struct plan_builder *builder, const char *path);
/* The absolute form of a policy's path, or NULL if it has none here. */
char *plan_expand(const struct plan_builder *builder, const char *path);
/* Follows every link, also to a place that does not exist, and adds the links to `links` unless
 * that is NULL. Returns NULL with errno set: EXDEV at a link that the project supplies. */
char *plan_resolve(const struct plan_builder *builder, const char *path, struct strv *links);
/* The same, except for a link at the end. */
char *plan_resolve_parent(const struct plan_builder *builder, const char *path, struct strv *links);
/* Whether a real path is in the workspace or its repository. */
bool plan_in_project(const struct plan_builder *builder, const char *path);
/* The mount through which a real path of the host is seen, or NULL. */
const struct jail_mount *plan_host_mount(const struct plan_builder *builder, const char *path);
/* Reproduces the builder's links. */
void plan_place_links(struct plan_builder *builder);

/* glob.c */

struct plan_glob_walk {
    const struct strv *globs; /* as a policy holds them; those after "!" are left out */
    /* Gets each match, as a path that may lead through links, with its glob's index. */
    void (*found)(void *context, const char *path, size_t glob, bool folder);
    /* If set, says whether "**" should stay out of a folder. */
    bool (*prune)(void *context, const char *path);
    void *context;
};

/* The globs that are relative to the workspace share one walk. "**" follows no link and stays out
 * of
 * ".git". */
void plan_glob(const struct plan_builder *builder, const struct plan_glob_walk *walk);
void plan_glob_paths(const struct plan_builder *builder, const struct strv *globs,
                     struct strv *paths);

/* secrets.c */

/* Those that the policy lists. They are needed before anything is granted. */
void plan_find_listed_secrets(struct plan_builder *builder);
/* Those in the project and in what has been granted. */
void plan_scan_for_secrets(struct plan_builder *builder);
void plan_forget_secrets(struct plan_builder *builder);
struct plan_secret *plan_add_secret(struct plan_builder *builder, const char *path,
                                    enum plan_secrecy secrecy, const char *why);
/* Whether a real path is hidden for a reason at least as strong as `weakest`. */
bool plan_is_secret(const struct plan_builder *builder, const char *path,
                    enum plan_secrecy weakest);
bool plan_is_shown(const struct plan_builder *builder, const char *path);
bool plan_covers(const struct plan_builder *builder, const struct plan_secret *secret,
                 const char *path);
/* Whether a "!GLOB" of `hide_untracked`, from the rule at `first` on, matches a real path. */
bool plan_is_excepted(const struct plan_builder *builder, const char *path, size_t first);

/* hide.c */
int plan_hide_secrets(struct plan_builder *builder, struct error *err);
/* Hides the usual names of credentials before they exist. */
void plan_hide_expected(struct plan_builder *builder);
/* Shows `content` in place of a file of the host, or hides it where an edit could be applied. */
int plan_put_scrubbed(struct plan_builder *builder, const char *path, const struct buf *content,
                      mode_t mode, struct error *err);
/* The generated entry at a real path, or NULL. */
struct jail_generated *plan_generated_at(const struct plan_builder *builder, const char *path);

/* grants.c */
void plan_add_grant(struct plan_builder *builder, const char *path, enum plan_rank rank,
                    bool writable, bool folder);
int plan_grant_named(struct plan_builder *builder, struct error *err);
int plan_mount_grants(struct plan_builder *builder, struct error *err);

/* toolchains.c */
void plan_grant_implied(struct plan_builder *builder);

/* settings.c */
void plan_copy_dotfiles(struct plan_builder *builder);
int plan_scrub_files(struct plan_builder *builder, struct error *err);

/* git.c */
int plan_scrub_repositories(struct plan_builder *builder, struct error *err);
void plan_read_git_settings(struct plan_builder *builder);
void plan_add_git_settings(struct plan_builder *builder);

/* owners.c */
void plan_own_project(struct plan_builder *builder);

/* image.c */
#define PLAN_ROOT_HOME "/root"
/* Mounts the image, if there is one, and sets its variables. */
void plan_add_image(struct plan_builder *builder);
/* Whether the home is the image's own PLAN_ROOT_HOME, and no volume. */
bool plan_has_root_home(const struct plan_builder *builder);
int plan_add_second_path(struct plan_builder *builder, struct error *err);

/* identity.c */
void plan_add_identity(struct plan_builder *builder);
