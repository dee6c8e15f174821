/* Telling one repository from another by its commits, without running git. */
#pragma once

#include "common/base/strv.h"
#include "host/workspace/workspace.h"

/* Adds the ids of the oldest and the newest commit in HEAD's reflog. */
void box_commits_sample(const struct workspace *workspace, struct strv *ids);
/* 1 if the repository has the object, else 0. */
int box_commits_has(const struct workspace *workspace, const char *id, struct error *err);
