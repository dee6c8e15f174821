/* Covering a host's file in the tree while commands run in it. */
#pragma once

#include "common/wire/cover.h"
#include "init/root.h"

/* The covers that lie in no volume. Those that do become generated entries of the plan. */
struct covers {
    struct jail_cover *items;
    size_t count;
};

/* Takes the content of `cover` over. */
int covers_add(struct covers *covers, struct jail_plan *plan, const struct root *root,
               struct jail_cover *cover, struct error *err);
/* Call after each root_enter(). */
int covers_restore(const struct covers *covers, struct error *err);
