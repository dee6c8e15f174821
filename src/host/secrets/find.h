/* Finds credentials in a text: by a token's prefix, as a URL's password, as a private key, or as
 * the value that a name such as "password" is given. It takes time in proportion to the text. */
#pragma once

#include "host/secrets/rules.h"

struct secret_match {
    size_t start;
    size_t end;
    const char *what; /* such as "a private key"; valid as long as the rules */
};

/* Looks on from `match->end`, which starts at 0. */
bool secret_find(const struct secret_rules *rules, enum secret_syntax syntax,
                 const struct buf *text, struct secret_match *match);

/* Whether a run of letters and digits, mixed, is longer than in any name that a person chose. */
bool secret_has_random_run(const char *text, size_t len);
