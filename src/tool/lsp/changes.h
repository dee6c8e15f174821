/* Keeps the servers' fork in step with the model's files, whatever changed those: a tool, a
 * command, a rollback or the user. lsp.h has the form of "stamps" and "files". */
#pragma once

#include "tool/files/tool.h"

/* Adds "stamps" to `out`, and if the call has old ones, "files" or "restart". */
void lsp_find_changes(const char *root, const cJSON *table, const cJSON *call, cJSON *out);

/* The values are the protocol's. */
enum lsp_change { LSP_CREATED = 1, LSP_CHANGED, LSP_DELETED };

/* Writes or removes each of "files", and tells `changed` of those that were different. If `undo` is
 * not NULL, it gets the files as they were. */
int lsp_write_files(const char *root, const cJSON *files, cJSON *undo,
                    void (*changed)(void *data, const char *path, enum lsp_change how), void *data,
                    struct error *err);
