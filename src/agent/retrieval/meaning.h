/* Embeddings for one query: its own vector, and those of the definitions that the map asks for. Any
 * failure is one remark, after which the embedder is not used again. */
#pragma once

#include "agent/retrieval/call.h"

struct retrieval_embedder {
    /* Adds one row of `*dimension` floats for each text. ETIMEDOUT is the code for the deadline. */
    int (*embed)(const struct retrieval_embedder *embedder, const struct strv *texts,
                 int64_t deadline, int cancel_fd, struct buf *values, size_t *dimension,
                 struct error *err);
    uint64_t identity;   /* of the server and the model */
    int64_t time_ms;     /* that one query may wait for it; 0: no limit */
    bool embeds_all;     /* the whole project, and not only the candidates */
    int64_t rests_until; /* after a failure; 0 before the first */
};

struct retrieval_meaning {
    struct retrieval_embedder *embedder; /* NULL: the query does without */
    int cancel_fd;
    int fd; /* of the cache */
    char *name;
    struct buf query; /* a struct retrieval_vector */
    size_t dimension;
    int64_t deadline;           /* of the call */
    int64_t waited_ms;          /* for the server */
    int64_t began, next_remark; /* from the first definition on */
    size_t embedded;
    size_t missing; /* as the map last counted them, or 0 */
    bool takes_texts;
};

#define AUTO_MEANING CLEANUP(retrieval_meaning_free) struct retrieval_meaning

/* Embeds the call's query, if it has one and the embedder is not NULL. */
void retrieval_meaning_begin(struct retrieval_embedder *embedder, const struct retrieval_call *call,
                             struct retrieval_meaning *out);
/* Adds what cordon-tool needs to know. */
void retrieval_meaning_options(const struct retrieval_meaning *meaning, struct strv *options);
/* Embeds what cordon-tool has asked for, as far as the time allows. */
void retrieval_meaning_embed(struct retrieval_meaning *meaning, const cJSON *asked);
void retrieval_meaning_free(struct retrieval_meaning *meaning);
