#include "tool/lsp/session.h"

#include "tool/lsp/changes.h"
#include "tool/lsp/servers.h"

struct lsp_client *lsp_session_client(struct lsp_session *session, const char *path)
{
    const cJSON *server = lsp_server_for(session->table, path);
    for (size_t i = 0; i < session->client_count; i++)
        if (session->clients[i]->server == server)
            return session->clients[i];
    if (!server)
        return NULL;
    struct lsp_client *client = lsp_client_start(server, session->context.root, session->deadline);
    return *PUSH(session->clients, session->client_count) = client;
}

struct writing {
    struct lsp_session *session;
    cJSON *events;
};

static void add_event(void *data, const char *path, enum lsp_change how)
{
    const struct writing *writing = data;
    cJSON *event = json_add(writing->events, NULL, cJSON_CreateObject());
    lsp_add_uri(event, "uri", path);
    json_add_int(event, "type", how);
    table_put(&writing->session->written, path, NULL);
}

int lsp_session_write(struct lsp_session *session, const cJSON *files, cJSON *undo,
                      struct error *err)
{
    AUTO_JSON *params = cJSON_CreateObject();
    struct writing writing = {session, json_add(params, "changes", cJSON_CreateArray())};
    int result = lsp_write_files(session->context.root, files, undo, add_event, &writing, err);
    session->is_spoilt |= result < 0;
    for (size_t i = 0; writing.events->child && i < session->client_count; i++)
        lsp_notify(session->clients[i], "workspace/didChangeWatchedFiles",
                   cJSON_Duplicate(params, true));
    return result;
}
