/* A git layer: a copy of the host's HEAD, refs, reflogs and index at one moment, for each
 * repository of the workspace. Mounted between a box and the host, it keeps what the host does
 * later from showing through. It never changes, and boxes share it. */
#pragma once

#include "common/git/refs.h"
#include "host/box/view.h"
#include "host/workspace/repo.h"

/* The id of the layer for the host as it is now. It only reads folders. The caller frees it. */
char *git_layer_id(const struct box_repos *repos);
/* Makes that layer unless it is there. */
int git_layer_make(const struct box *box, const struct box_repos *repos, char **id,
                   struct error *err);
/* Takes NULL. */
bool git_layer_exists(const struct box *box, const char *id);

/* Where the layer has a path of the repositories' volume. The caller frees it. */
char *git_layer_path(const struct box *box, const char *id, const char *path);
/* False if git could not read the repository then, or there was none. */
bool git_layer_refs(const struct box *box, const char *id, const struct box_repo *repo,
                    struct git_refs *out);

/* Adds the files and folders that such a layer holds. */
void git_layer_list_parts(const struct box_repo *repo, struct strv *paths);
/* Adds the paths that the box has written of what such a layer holds, and of the reflogs. Returns
 * whether a ref may be among them. */
bool git_layer_list_written(const struct box_view *view, const struct box_repo *repo,
                            struct strv *paths);
