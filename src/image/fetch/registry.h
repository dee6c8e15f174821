/* One repository of a registry, as the OCI distribution specification describes it. */
#pragma once

#include "image/fetch/manifest.h"

struct registry;

/* `name` is HOST/REPOSITORY. */
int registry_open(const char *name, struct registry **out, struct error *err);
void registry_close(struct registry *registry);

/* Fetches a manifest or an index by its tag or digest, and checks the digest. */
int registry_get_manifest(struct registry *registry, const char *version, struct buf *out,
                          struct error *err);

struct registry_sink {
    int (*take)(void *context, const char *bytes, size_t len, struct error *err);
    void *context;
};

/* The sink never gets more than the blob's size. Unless this succeeds, it has not got the blob. */
int registry_get_blob(struct registry *registry, const struct descriptor *blob,
                      const struct registry_sink *sink, struct error *err);

/* A parameter of a WWW-Authenticate header, or NULL. The caller frees it. */
char *registry_challenge_parameter(const char *challenge, const char *name);
