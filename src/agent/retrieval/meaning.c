#include "agent/retrieval/meaning.h"

#include "agent/retrieval/vectors.h"
#include "common/base/clock.h"
#include "common/base/fd.h"
#include "common/base/path.h"
#include "common/base/remark.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

enum {
    /* Batches grow, so that even a slow server finishes some in time. */
    FIRST_BATCH = 4,
    BATCH_MAX = 32,
    /* Past the candidates, a query goes on embedding only until it has taken this long. */
    SPARE_MS = 2000,
    PROGRESS_MS = 2000,
    REST_MS = 5 * 60 * 1000,
    QUERY_PIECES = 4,
    /* No more tokens than bytes, so this fits the smallest models. */
    PIECE_BYTES = 500,
};

static const char probe_text[] = "def parse_date(text): return the date that a text names";

static void give_up(struct retrieval_meaning *meaning, const struct error *why)
{
    if (why->code != ECANCELED) {
        if (!meaning->embedder->rests_until)
            remark("ranking without embeddings: %s", why->message);
        meaning->embedder->rests_until = clock_deadline(REST_MS);
    }
    meaning->embedder = NULL;
    meaning->takes_texts = false;
}

static int embed(struct retrieval_meaning *meaning, const struct strv *texts, struct buf *values,
                 size_t *dimension, struct error *err)
{
    const struct retrieval_embedder *embedder = meaning->embedder;
    int64_t start = clock_ms();
    int64_t deadline = embedder->time_ms ? start + embedder->time_ms - meaning->waited_ms : 0;
    if (meaning->deadline && (!deadline || meaning->deadline < deadline))
        deadline = meaning->deadline;
    int result =
        embedder->embed(embedder, texts, deadline, meaning->cancel_fd, values, dimension, err);
    meaning->waited_ms += clock_ms() - start;
    return result;
}

/* The first line, which says most, and then the start of the text in pieces. */
static void split_query(const char *query, struct strv *pieces)
{
    AUTO_BUF flat = {0};
    const char *at = query + strspn(query, " \t\r\n");
    if (*at)
        strv_add_owned(pieces, xstrndup(at, text_utf8_cut(at, strcspn(at, "\r\n"), PIECE_BYTES)));
    for (size_t len; *at && flat.len < (size_t)QUERY_PIECES * PIECE_BYTES; at += len) {
        len = strcspn(at, " \t\r\n");
        buf_add_str(&flat, flat.len ? " " : "");
        buf_add(&flat, at, len);
        len += strspn(at + len, " \t\r\n");
    }
    for (size_t done = 0, len; done < flat.len && pieces->len <= QUERY_PIECES; done += len) {
        len = text_utf8_cut(flat.data + done, flat.len - done, PIECE_BYTES);
        strv_add_owned(pieces, xstrndup(flat.data + done, len));
    }
}

/* The first line weighs as much as all the pieces together. */
static void add_mean(const float *rows, size_t count, size_t dimension, struct buf *out)
{
    AUTO_FREE float *sum = xcalloc(dimension, sizeof(*sum));
    for (const float *row = rows; row < rows + count * dimension; row += dimension) {
        double squares = 0;
        for (size_t i = 0; i < dimension; i++)
            squares += (double)row[i] * row[i];
        for (size_t i = 0; i < dimension && squares > 0; i++)
            sum[i] += (float)(row[i] / sqrt(squares) / (row == rows ? 1 : (double)count - 1));
    }
    retrieval_vector_add(out, 0, sum, dimension);
}

static int embed_query(struct retrieval_meaning *meaning, const char *query, const char *folder,
                       struct error *err)
{
    AUTO_STRV texts = {0};
    AUTO_BUF values = {0};
    AUTO_BUF probe = {0};
    split_query(query, &texts);
    size_t pieces = texts.len;
    strv_add(&texts, probe_text);
    if (embed(meaning, &texts, &values, &meaning->dimension, err) < 0)
        return -1;
    const float *rows = (const void *)values.data;
    add_mean(rows, pieces, meaning->dimension, &meaning->query);
    retrieval_vector_add(&probe, 0, rows + pieces * meaning->dimension, meaning->dimension);
    meaning->name = xasprintf("%016" PRIx64, meaning->embedder->identity);
    AUTO_FREE char *path = path_join(folder, meaning->name);
    meaning->fd = retrieval_vectors_open(path, (const void *)probe.data, err);
    return meaning->fd < 0 ? -1 : 0;
}

void retrieval_meaning_begin(struct retrieval_embedder *embedder, const struct retrieval_call *call,
                             struct retrieval_meaning *out)
{
    const char *query = json_get_string(call->arguments, "query") ?: "";
    *out = (struct retrieval_meaning){.fd = -1};
    bool has_query = query[strspn(query, " \t\r\n")];
    if (!embedder || clock_left(embedder->rests_until) > 0 || !(has_query || embedder->embeds_all))
        return;
    out->embedder = embedder;
    out->cancel_fd = call->cancel_fd;
    out->deadline = call->deadline;
    out->takes_texts = true;
    AUTO_FREE char *folder = sandbox_cache(call->sandbox, "vectors");
    AUTO_ERROR why = {0};
    if (embed_query(out, query, folder, &why) < 0)
        give_up(out, &why);
}

void retrieval_meaning_options(const struct retrieval_meaning *meaning, struct strv *options)
{
    if (!meaning->embedder)
        return;
    AUTO_BUF digits = {0};
    for (size_t i = 0; i < meaning->query.len; i++)
        buf_printf(&digits, "%02x", (unsigned char)meaning->query.data[i]);
    strv_printf(options, "--query-vector=%s", digits.data);
    strv_add(options, "--vectors");
    strv_printf(options, SANDBOX_TOOL_VECTORS "/%s", meaning->name);
    if (meaning->takes_texts)
        strv_add(options, "--ask-texts");
}

static int embed_batch(struct retrieval_meaning *meaning, const struct strv *texts,
                       struct error *err)
{
    AUTO_BUF values = {0};
    AUTO_BUF vectors = {0};
    size_t dimension = 0;
    if (embed(meaning, texts, &values, &dimension, err) < 0)
        return -1;
    if (dimension != meaning->dimension)
        return error_set(err, "the server gave vectors of dimension %zu after some of %zu",
                         dimension, meaning->dimension);
    const float *rows = (const void *)values.data;
    for (size_t i = 0; i < texts->len; i++)
        retrieval_vector_add(&vectors, hash_bytes(texts->items[i], strlen(texts->items[i])),
                             rows + i * dimension, dimension);
    meaning->embedded += texts->len;
    return retrieval_vectors_append(meaning->fd, dimension, &vectors, err);
}

static bool goes_past_candidates(const struct retrieval_meaning *meaning)
{
    return meaning->embedder->embeds_all || clock_ms() - meaning->began < SPARE_MS;
}

void retrieval_meaning_embed(struct retrieval_meaning *meaning, const cJSON *asked)
{
    const cJSON *texts = json_get(asked, "texts"), *item = cJSON_GetArrayItem(texts, 0);
    size_t candidates = (size_t)json_get_int(asked, "candidates", 0), done = 0;
    size_t before = meaning->embedded, missing = (size_t)json_get_int(asked, "missing", 0);
    AUTO_ERROR why = {0};
    if (!meaning->began) {
        meaning->began = clock_ms();
        meaning->next_remark = meaning->began + PROGRESS_MS;
    }
    while (item && done < RETRIEVAL_TEXTS_MAX &&
           (done < candidates || goes_past_candidates(meaning))) {
        AUTO_STRV batch = {0};
        for (; item && batch.len < BATCH_MAX && batch.len < FIRST_BATCH + meaning->embedded;
             item = item->next, done++) {
            const char *text = cJSON_GetStringValue(item) ?: "";
            strv_add_owned(&batch,
                           xstrndup(text, text_utf8_cut(text, strlen(text), RETRIEVAL_TEXT_MAX)));
        }
        if (embed_batch(meaning, &batch, &why) < 0)
            break;
        if (clock_left(meaning->next_remark) == 0) {
            remark("embedded %zu of %zu definitions", meaning->embedded,
                   before +
                       (meaning->embedder->embeds_all || done > candidates ? missing : candidates));
            meaning->next_remark = clock_deadline(PROGRESS_MS);
        }
    }
    /* If the cache was deleted meanwhile, the map would ask for the same texts for ever. */
    bool advances = missing && (!meaning->missing || missing < meaning->missing);
    meaning->missing = missing;
    meaning->takes_texts =
        !why.message && advances && done >= RETRIEVAL_TEXTS_MAX && goes_past_candidates(meaning);
    if (why.code == ETIMEDOUT)
        remark("the time for embedding ran out; ranking with the vectors that are there");
    else if (why.message)
        give_up(meaning, &why);
}

void retrieval_meaning_free(struct retrieval_meaning *meaning)
{
    if (meaning->name)
        fd_close(&meaning->fd);
    free(meaning->name);
    buf_free(&meaning->query);
}
