/* The running servers, and the two kinds of question that they answer. */
#pragma once

#include "tool/files/tool.h"
#include "tool/lsp/client.h"

struct lsp_session {
    struct files_context context;
    const cJSON *table; /* see servers.h */
    struct lsp_client **clients;
    size_t client_count;
    struct table written;   /* the paths that have changed since the servers' jail began */
    bool is_spoilt;         /* a write has failed, so the files are not the model's */
    int64_t deadline;       /* of this question */
    int64_t index_deadline; /* an earlier one, for an index to be finished */
};

/* The server for a file, started if need be; NULL if none is installed. */
struct lsp_client *lsp_session_client(struct lsp_session *session, const char *path);
/* As lsp_write_files(), and tells the servers. */
int lsp_session_write(struct lsp_session *session, const cJSON *files, cJSON *undo,
                      struct error *err);

/* Each adds the text for the model, or fails with the reason why there is none. */
int lsp_references(struct lsp_session *session, const cJSON *question, struct buf *answer,
                   struct error *err);
int lsp_diagnostics(struct lsp_session *session, const cJSON *question, const cJSON *originals,
                    struct buf *answer, struct error *err);
