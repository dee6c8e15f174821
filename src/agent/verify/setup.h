/* The set-up. With hosts of its own, it runs only on the starting state plus plain changes to
 * dependencies, so that no code of a patch ever has its network. */
#pragma once

#include "agent/verify/stage.h"

/* Prepares the verifier's `base`, unless that is done. */
int setup_base(struct verifier *verifier, struct error *err);

/* Prepares `changed` if the patch declares other dependencies, and drops it if not. With no set-up
 * of the user's, the projects' own install commands serve. Returns whether it ran anything. */
int setup_dependencies(struct verifier *verifier, const struct patch *patch, struct error *err);

/* What a package manager made of the manifests and lock files. */
struct resolution {
    struct resolved_file {
        char *path;
        struct buf versions; /* the old one, which is left out for a lock file, and then the new */
        size_t old_len;
    } * files;
    size_t count;
    char *failure; /* the output, if the command failed */
};

#define AUTO_RESOLUTION CLEANUP(setup_free_resolution) struct resolution

/* Runs a command where the set-up would run for the patch's dependencies. Only the files in
 * `folder` and those above it count, since a download's own manifest may land in the workspace. */
int setup_resolve(struct verifier *verifier, const struct patch *patch, const char *command,
                  const char *folder, struct resolution *out, struct error *err);
void setup_free_resolution(struct resolution *resolution);

/* Decides whether the stages of the verifier's patch must run the set-up again. */
int setup_plan_rebuild(struct verifier *verifier, struct error *err);

/* Gives a box, which has no jail, what the set-up wrote, apart from the files of its own patch. */
int setup_copy(const struct verifier *verifier, const struct prepared *from,
               const struct patch *patch, const struct box_step *step, struct error *err);

/* Says that `changed` also stands for the manifests of this patch, whose lock files it wrote. */
void setup_note_copied(struct verifier *verifier, const struct patch *patch);

/* Keeps for later stages the caches that the checks built in a closed stage on the starting state.
 */
int setup_keep_caches(struct verifier *verifier, const struct stage *stage, struct error *err);
