/* Which of the user's credentials a relay gets: the one that the guest would use outside the jail,
 * or the one that the user chose. Where that is in doubt, it is an error. */
#pragma once

#include "host/egress/config/builder.h"

struct credential {
    const cJSON *key;   /* the item of the relay's "keys", or NULL if there is no credential */
    const char *source; /* the one that had it */
    char *secret;
};

#define AUTO_CREDENTIAL CLEANUP(credential_free) struct credential

int credential_choose(const struct network_builder *builder, const cJSON *relay,
                      struct credential *out, struct error *err);
void credential_free(struct credential *credential);

/* The first of the sources that has a value, which is put in `value`; or NULL. */
const char *credential_first_source(const struct network_builder *builder, const cJSON *sources,
                                    char **value);
/* A source as people know it, for the caller to free. */
char *credential_describe(const char *source);
