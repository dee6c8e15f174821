/* Turns what a model wrote into changes to lines of source. It knows no grammar: only tokens,
 * brackets, indentation and the mark that starts a comment. Lines have no line ending. */
#pragma once

#include "common/base/buf.h"
#include "common/base/strv.h"

size_t edit_indent(const char *line);
/* The length of the line without its comment and the blanks before that. */
size_t edit_code_len(const char *line, const char *comment);
bool edit_is_word_char(char byte);
/* Where `word` stands as a whole word in the text, or NULL. */
const char *edit_find_word(const char *text, const char *word);

/* Adds the lines in a form that is the same when only comments or spacing differ. */
void edit_add_normal(struct buf *out, char *const *lines, size_t count, const char *comment);
/* How many more brackets the lines open than they close. */
int edit_open_brackets(char *const *lines, size_t count, const char *comment);

/* Items `old_at` to `old_end` of one list stand where `new_at` to `new_end` do in another. */
struct edit_hunk {
    size_t old_at, old_end, new_at, new_end;
};

/* Finds the next difference after `hunk`, which starts as {0}. */
bool edit_next_hunk(const struct strv *old, const struct strv *new, struct edit_hunk *hunk);

/* The offset past the token at or after `at`, and past the punctuation that clings to it. A model
 * continues best from there, since its own tokens end at such places. */
size_t edit_skip_token(const char *line, size_t at);

/* `old` with only the first of its differences from `new`, for the caller to free; NULL if they
 * have the same tokens. `*at` gets the offset in `old` of that difference. */
char *edit_first_difference(const char *old, const char *new, size_t *at);

/* Adds the function `name` as a reply gives it, from its signature on, indented like `signature`.
 * Adds nothing if the reply does not define it. */
void edit_extract_function(const char *reply, const char *name, const char *signature,
                           const char *comment, struct strv *out);
