/* What a file is, going by its name and a look at its text. */
#pragma once

#include "common/base/buf.h"

struct index_language {
    const char *name;       /* as in libtree-sitter-NAME.so */
    const char *extensions; /* between spaces */
    const char *queries[3]; /* read one after the other; ends in NULL */
    const char *comment;    /* starts a comment that ends with the line */
    /* Indentation makes blocks, a string at the start of one documents it, and stack traces end
     * with the innermost frame. */
    bool like_python;
};

enum { INDEX_LANGUAGE_COUNT = 9 };
extern const struct index_language index_languages[INDEX_LANGUAGE_COUNT];

enum index_role {
    INDEX_SOURCE,
    INDEX_TEST,
    INDEX_ASIDE, /* examples, benchmarks and other people's code */
    INDEX_PROSE, /* documents, settings and other text */
    INDEX_DATA,  /* never indexed */
};

/* NULL if no grammar is for it. `text` tells C++ headers from C ones, and may be NULL. */
const struct index_language *index_language_of(const char *path, const struct buf *text);
/* Whether the name is that of program text, in any language. */
bool index_is_code(const char *path);
/* `path` is relative to the top of the project. */
enum index_role index_role_of(const char *path);
/* Whether the text is binary, minified or marked as generated. */
bool index_is_machine_made(const struct buf *text);

/* What follows the last dot of the name; "" if there is none. */
const char *index_extension(const char *path);
/* Whether a list of words, with a space before and after each, holds this one. */
bool index_is_listed(const char *list, const char *word, size_t len);
