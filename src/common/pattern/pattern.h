/* Regular expressions over bytes, in PCRE2's syntax. "^" and "$" match at every line. */
#pragma once

#include "common/base/json.h"
#include "common/base/strv.h"

struct pattern;

#define AUTO_PATTERN CLEANUP(pattern_free) struct pattern

/* `source` is a JSON string, or an array of strings that are alternatives and may share the names
 * of their groups. An anchored pattern matches only at the start of the text. */
int pattern_compile(const cJSON *source, bool anchored, struct pattern **out, struct error *err);
void pattern_free(struct pattern **pattern);

bool pattern_find(struct pattern *pattern, const char *text, size_t len);
/* These two are about the last match, whose text must still be there. */
void pattern_span(const struct pattern *pattern, size_t *start, size_t *end);
/* NULL if the group took no part; the caller frees it. */
char *pattern_group(const struct pattern *pattern, const char *name);

/* Adds the text without its matches. */
void pattern_strip(struct pattern *pattern, const char *text, size_t len, struct buf *out);
/* Adds each match to `matches`, and to `rest` the text with a NUL in the place of each. */
void pattern_split(struct pattern *pattern, const char *text, size_t len, struct strv *matches,
                   struct buf *rest);
