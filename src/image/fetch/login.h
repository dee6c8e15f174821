/* The user's login to a registry, where `docker login`, `podman login` and `skopeo login` keep it.
 */
#pragma once

#include "common/base/error.h"

struct login {
    char *basic;         /* USER:PASSWORD in base64, or NULL */
    char *refresh_token; /* or NULL */
    char *origin;        /* the file that has it or names its helper; NULL if there is no login */
};

int login_find(const char *host, const char *repository, struct login *out, struct error *err);
void login_free(struct login *login);
