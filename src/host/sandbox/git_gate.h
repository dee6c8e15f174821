/* Keeps git in a running jail out of a repository for a moment. Git fails at a lock that is taken,
 * so one that starts meanwhile is made to wait instead. */
#pragma once

#include "host/workspace/repo.h"

struct git_gate {
    const struct box_repo *repo;
    int volume; /* the repository's, as the jail sees it; borrowed */
    int lease;
    size_t locks; /* how many are held */
};

bool git_gate_is_locked(const struct box_repo *repo, int volume);

/* Waits a little for a git that is running in the jail's `work_tree`. Returns 1, or 0 if git is
 * still at work. Either way, git_gate_open() must follow. */
int git_gate_close(struct git_gate *gate, const struct box_repo *repo, int volume, int work_tree,
                   struct error *err);
void git_gate_open(struct git_gate *gate);
