/* The embedding server that the user has named, behind OpenAI's API, which Ollama serves too. */
#pragma once

#include "agent/retrieval/meaning.h"
#include "host/options/cli.h"

/* clang-format off */
#define CLI_EMBED_OPTIONS \
    {"embed-url", 0, "URL", "rank by meaning too, sending code to this embedding server"}, \
    {"embed-model", 0, "NAME", "the embedding model to ask it for"}, \
    {"embed-time", 0, "DURATION", "how long one query may wait for embeddings (default 30s)"}
/* clang-format on */

#define AUTO_EMBEDDER CLEANUP(cli_free_embedder) struct retrieval_embedder

/* Leaves `*out` NULL if neither the flags nor the settings name a server. */
int cli_read_embedder(const struct cli_args *args, const struct policy *policy,
                      struct retrieval_embedder **out, struct error *err);
void cli_free_embedder(struct retrieval_embedder **embedder);
