/* One running language server, and JSON-RPC with it. A server that ends, breaks the protocol,
 * floods or stays silent is killed; every later call then fails at once with the same reason. */
#pragma once

#include "common/base/json.h"
#include "common/base/strv.h"
#include "common/base/table.h"

#include <sys/types.h>

/* What the server last published about a file. */
struct lsp_report {
    cJSON *diagnostics;
    int64_t version; /* of the text that was opened last */
    bool is_current;
};

struct lsp_client {
    const cJSON *server; /* see servers.h */
    const char *name;
    pid_t pid;
    int fd;
    struct buf input, output;
    size_t received; /* since the question began */
    int64_t deadline;
    int64_t active_at; /* when it last gave a sign of being at work */
    int64_t last_id;
    cJSON *response; /* to the request with that id */
    cJSON *capabilities;
    struct strv tokens; /* of the work that is in progress */
    bool is_loading;
    bool has_checker;     /* it has been seen to find an error */
    struct table reports; /* by absolute path */
    struct strv open;     /* paths */
    const char *failure;
};

/* Starts the server and greets it. A failure shows in the first call that follows. */
struct lsp_client *lsp_client_start(const cJSON *server, const char *root, int64_t deadline);
void lsp_client_free(struct lsp_client *client);

/* These two take `params` over. */
void lsp_notify(struct lsp_client *client, const char *method, cJSON *params);
/* The result is NULL where the server answers with an error; `result` itself may be. */
int lsp_request(struct lsp_client *client, const char *method, cJSON *params, cJSON **result,
                struct error *err);

/* Waits for the server until `until` at most, and handles whatever it has sent. Fails once the
 * client's deadline has passed. */
int lsp_exchange(struct lsp_client *client, int64_t until, struct error *err);

/* Whether it is loading, indexing or checking. */
bool lsp_is_busy(const struct lsp_client *client);
struct lsp_report *lsp_report_of(struct lsp_client *client, const char *path);

void lsp_add_uri(cJSON *object, const char *key, const char *path);
/* NULL unless it is the URI of a file. */
char *lsp_path_of(const char *uri);
