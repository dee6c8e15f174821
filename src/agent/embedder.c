#include "agent/embedder.h"

#include "agent/llm/transport/endpoint.h"
#include "agent/llm/transport/http.h"
#include "common/base/clock.h"
#include "common/base/interrupt.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/wire/retrieval.h"

#include <errno.h>
#include <math.h>

/* A key for any other service must not reach this server. */
#define KEY_VARIABLE "CORDON_EMBED_API_KEY"

enum { TIME_MS = 30 * 1000, IDLE_MS = 10 * 60 * 1000, REPLY_MAX = 32 << 20, MESSAGE_BYTES = 200 };

struct server {
    struct retrieval_embedder embedder; /* must be first */
    struct llm_endpoint endpoint;
    char *url;
    char *model; /* or NULL */
};

struct exchange {
    struct buf body;
    int64_t deadline;
    int cancel_fd;
};

static int64_t receive(void *data, const char *bytes, size_t len)
{
    struct exchange *exchange = data;
    buf_add(&exchange->body, bytes, len);
    return exchange->body.len > REPLY_MAX ? 0 : IDLE_MS;
}

static bool is_over(void *data)
{
    const struct exchange *exchange = data;
    return clock_left(exchange->deadline) == 0 || interrupt_seen(exchange->cancel_fd);
}

static int explain(const struct server *server, const struct llm_http_response *response,
                   int cancel_fd, struct error *err)
{
    const char *shown = server->endpoint.shown, *key = text_env(KEY_VARIABLE);
    if (response->end == LLM_HTTP_CANCELLED)
        return error_code(err, interrupt_seen(cancel_fd) ? ECANCELED : ETIMEDOUT,
                          "%s did not answer in time", shown);
    if (response->end != LLM_HTTP_DONE)
        return error_set(err, "%s: %s", shown, response->cause ?: "the answer is too long or late");
    AUTO_JSON *body = NULL;
    json_parse(buf_str(&response->body), response->body.len, JSON_LOSSY, &body, NULL);
    const char *said =
        json_get_string(json_get(body, "error"), "message") ?: json_get_string(body, "error") ?: "";
    if (response->status == 404 && !*said)
        said = "give the server's base URL, to which /v1/embeddings or /embeddings is added";
    if (response->status == 401 || (key && strstr(said, key)))
        said = "it needs the right key in " KEY_VARIABLE;
    return error_set(err, "%s answered with status %ld%s%.*s", shown, response->status,
                     *said ? ": " : "",
                     (int)text_utf8_cut(said, strcspn(said, "\n"), MESSAGE_BYTES), said);
}

static int post(const struct server *server, const cJSON *request, struct exchange *exchange,
                struct error *err)
{
    AUTO_BUF body = {0};
    AUTO_STRV headers = {0};
    AUTO_RESPONSE response = {0};
    json_print(&body, request);
    strv_add(&headers, "Content-Type: application/json");
    if (text_env(KEY_VARIABLE))
        strv_printf(&headers, "Authorization: Bearer %s", text_env(KEY_VARIABLE));
    /* No connection is kept, since attempts fork and would then share it. */
    struct llm_http *http = NULL;
    if (llm_http_new(&server->endpoint, &http, err) < 0)
        return -1;
    llm_http_send(http,
                  &(struct llm_http_request){.url = server->url,
                                             .headers = &headers,
                                             .body = &body,
                                             .idle_timeout_ms = IDLE_MS,
                                             .receive = receive,
                                             .cancelled = is_over,
                                             .data = exchange},
                  &response);
    llm_http_free(http);
    if (response.end == LLM_HTTP_DONE && response.status / 100 == 2)
        return 0;
    return explain(server, &response, exchange->cancel_fd, err);
}

/* A server may give the rows in any order, each with its index. */
static bool read_rows(const cJSON *rows, size_t count, struct buf *values, size_t *dimension)
{
    *dimension = (size_t)cJSON_GetArraySize(json_get(cJSON_GetArrayItem(rows, 0), "embedding"));
    if ((size_t)cJSON_GetArraySize(rows) != count || !*dimension ||
        *dimension > RETRIEVAL_DIMENSION_MAX)
        return false;
    for (int64_t index = 0; index < (int64_t)count; index++) {
        const cJSON *row = rows->child, *value;
        for (int64_t place = 0; row && json_get_int(row, "index", place) != index; place++)
            row = row->next;
        if ((size_t)cJSON_GetArraySize(json_get(row, "embedding")) != *dimension)
            return false;
        cJSON_ArrayForEach(value, json_get(row, "embedding")) {
            if (!cJSON_IsNumber(value) || fabs(value->valuedouble) > 1e30)
                return false;
            buf_add(values, &(float){(float)value->valuedouble}, sizeof(float));
        }
    }
    return true;
}

static int embed(const struct retrieval_embedder *embedder, const struct strv *texts,
                 int64_t deadline, int cancel_fd, struct buf *values, size_t *dimension,
                 struct error *err)
{
    const struct server *server = (const struct server *)embedder;
    AUTO_JSON *request = cJSON_CreateObject();
    if (server->model)
        json_add_string(request, "model", server->model);
    cJSON *input = json_add(request, "input", cJSON_CreateArray());
    for (size_t i = 0; i < texts->len; i++)
        json_add_string(input, NULL, texts->items[i]);
    struct exchange exchange = {.deadline = deadline, .cancel_fd = cancel_fd};
    int posted = post(server, request, &exchange, err);
    AUTO_BUF body = exchange.body;
    AUTO_JSON *reply = NULL;
    if (posted < 0)
        return -1;
    if (json_parse(buf_str(&body), body.len, JSON_LOSSY, &reply, NULL) < 0 ||
        !read_rows(json_get(reply, "data"), texts->len, values, dimension))
        return error_set(err, "%s did not give one vector of one dimension for each text",
                         server->endpoint.shown);
    return 0;
}

int cli_read_embedder(const struct cli_args *args, const struct policy *policy,
                      struct retrieval_embedder **out, struct error *err)
{
    const char *url = cli_value(args, "embed-url") ?: json_get_string(policy->agent, "embed_url");
    const char *model =
        cli_value(args, "embed-model") ?: json_get_string(policy->agent, "embed_model");
    const char *time =
        cli_value(args, "embed-time") ?: json_get_string(policy->agent, "embed_time");
    bool all = cli_flag(args, "embed-all");
    if (!url && (cli_value(args, "embed-model") || all)) {
        error_usage(err,
                    "embeddings need --embed-url, since code goes only to a server that you name");
        return error_hint(err, "for Ollama, add --embed-url http://localhost:11434");
    }
    if (!url || !*url)
        return 0;
    if (strpbrk(text_env(KEY_VARIABLE) ?: "", "\r\n"))
        return error_usage(err, KEY_VARIABLE " holds a line break");
    struct server *server = xcalloc(1, sizeof(*server));
    AUTO_EMBEDDER *embedder = &server->embedder;
    *embedder = (struct retrieval_embedder){embed, .time_ms = all ? 0 : TIME_MS, .embeds_all = all};
    if (llm_endpoint_parse(url, 0, &server->endpoint, err) < 0)
        return error_wrap(err,
                          cli_flag(args, "embed-url") ? "--embed-url" : "the setting embed_url");
    if (time && units_parse_duration(time, &embedder->time_ms, err) < 0)
        return error_wrap(err, "--embed-time");
    const char *path = server->endpoint.path;
    const char *rest = !*path                                ? "/v1/embeddings"
                       : text_ends_with(path, "/embeddings") ? ""
                                                             : "/embeddings";
    server->url = llm_endpoint_url(&server->endpoint, rest, NULL);
    server->model = xstrdup_or_null(model);
    /* A model's name is enough to know it by, wherever it is served: the cache tests the rest. */
    const char *name = model ?: server->endpoint.shown;
    embedder->identity = hash_bytes(name, strlen(name));
    *out = TAKE(embedder);
    return 0;
}

void cli_free_embedder(struct retrieval_embedder **embedder)
{
    AUTO_FREE struct server *server = (struct server *)TAKE(*embedder);
    if (!server)
        return;
    llm_endpoint_free(&server->endpoint);
    free(server->url);
    free(server->model);
}
