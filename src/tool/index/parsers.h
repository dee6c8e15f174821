/* The parsers that this machine has: Tree-sitter grammars, loaded when first needed, and ctags. */
#pragma once

#include "common/base/json.h"
#include "tool/index/language.h"

struct index_parsers;

#define AUTO_PARSERS CLEANUP(index_parsers_free) struct index_parsers

/* Grammars are looked for in the folder `grammars`, and then where the system keeps libraries. */
struct index_parsers *index_parsers_new(const char *queries, const char *grammars);
void index_parsers_free(struct index_parsers **parsers);

/* A TSLanguage and a TSQuery; NULL if there is none that works. */
const void *index_grammar(struct index_parsers *parsers, const struct index_language *language);
const void *index_query(struct index_parsers *parsers, const struct index_language *language);
/* The path of a program that may be universal-ctags, or NULL. */
const char *index_ctags_program(const struct index_parsers *parsers);
/* Looks in PATH. The caller frees the result, which is NULL if there is none. */
char *index_find_program(const char *name);
/* Adds a file from the folder of queries. */
int index_read_query_file(const struct index_parsers *parsers, const char *name, struct buf *out,
                          struct error *err);

/* Changes when a query, a grammar or ctags comes, goes or changes. It loads nothing. */
uint64_t index_parsers_fingerprint(const struct index_parsers *parsers);
