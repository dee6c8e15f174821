/* Showing a review in the user's own diff program. */
#pragma once

#include "review/changes/changes.h"

/* Runs `git difftool` on read-only copies of both sides of each selected file. */
int review_difftool_run(const struct review *review, struct error *err);
