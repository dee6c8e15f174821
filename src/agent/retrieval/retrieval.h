/* Finding code: the host's side of the map, of embeddings and of language servers. docs/map.md has
 * the method. */
#pragma once

#include "agent/retrieval/call.h"
#include "agent/retrieval/meaning.h"

struct retrieval;

#define AUTO_RETRIEVAL CLEANUP(retrieval_free) struct retrieval

/* It borrows all three, and starts nothing yet. The embedder may be NULL. */
struct retrieval *retrieval_new(struct box *box, const struct policy *policy,
                                struct retrieval_embedder *embedder);
void retrieval_free(struct retrieval **retrieval);

/* Whether a tool or action of cordon-tool must go through retrieval_answer(). */
bool retrieval_serves(const char *name);

/* Adds the answer. Returns 0, or 1 if it is an error. A language server or an embedding server
 * that fails is no error: the answer then does without it. Diagnostics without
 * arguments are those that nobody asked for, and are empty if no source file has changed. */
int retrieval_answer(struct retrieval *retrieval, const struct retrieval_call *call,
                     struct buf *answer, struct error *err);
