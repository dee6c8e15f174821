/* Strings: comparisons, UTF-8, and the forms in which untrusted bytes may be shown. Functions that
 * return `char *` give it to the caller. */
#pragma once

#include "common/base/buf.h"
#include "common/base/strv.h"

#include <stdint.h>
#include <string.h>

static inline bool streq(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL if it does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* `names` ends in NULL. A NULL word is not among them. */
bool text_is_among(const char *word, const char *const *names);

/* The variable's value, or NULL if it is unset or empty. */
const char *text_env(const char *name);

/* The length of the valid UTF-8 character at `bytes`, or 0. `code` may be NULL. */
size_t text_utf8_char(const char *bytes, size_t len, uint32_t *code);
bool text_is_utf8(const char *bytes, size_t len);
/* The largest length up to `max` that does not cut a character in two. */
size_t text_utf8_cut(const char *bytes, size_t len, size_t max);

/* Converts in place, between UTF-8 and UTF-16 under iconv's names. Returns false, and changes
 * nothing, unless all of it is valid. */
bool text_convert(struct buf *bytes, const char *from, const char *to);

/* Adds the bytes, with U+FFFD for NUL and for what is not UTF-8. */
void text_add_utf8(struct buf *out, const char *bytes, size_t len);

/* Adds the bytes in a form that cannot drive a terminal. Newlines and tabs stay; other control
 * characters, direction overrides and what is not UTF-8 become \xNN. */
void text_add_printable(struct buf *out, const char *bytes, size_t len);
/* The same for a name on one line: newlines and tabs are escaped too. */
char *text_printable_name(const char *name);

/* A shorter secret is a stand-in such as "none", and blanking it would damage ordinary text. */
enum { TEXT_SECRET_MIN = 12 };
/* Adds the text with "[key]" for each of the secrets that has at least `min` bytes. */
void text_add_blanked(struct buf *out, const char *text, size_t len, const struct strv *secrets,
                      size_t min);

/* A path as valid UTF-8, reversibly: a byte that is not UTF-8, and a backslash before an "x",
 * become \xNN. This is how paths stand in JSON. */
char *text_escape_path(const char *path);
char *text_unescape_path(const char *escaped);

/* Adds one word, quoted for a POSIX shell if it needs that. */
void text_add_shell_word(struct buf *out, const char *word);

/* The name in `names`, which ends in NULL, that `word` is most likely a slip for; or NULL. */
const char *text_nearest(const char *word, const char *const *names);

/* "s" unless `count` is 1. */
const char *text_plural(uint64_t count);

/* Whether output on this descriptor should be coloured: a terminal, not "dumb", and no NO_COLOR. */
bool text_wants_colour(int fd);
