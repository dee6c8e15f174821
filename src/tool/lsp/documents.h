/* Files as a server sees them. They are open only while a question is answered, so no server holds
 * a text that the disk has left behind. Paths are absolute. */
#pragma once

#include "tool/lsp/client.h"

/* Adds the text as it is sent: UTF-8, without a BOM. False if there is no such text file. */
bool lsp_read(const char *path, struct buf *text);

/* Opens the files, and returns once the server has read them. */
int lsp_open(struct lsp_client *client, const struct strv *paths, struct error *err);
void lsp_close_all(struct lsp_client *client);

/* Waits for a report on each open file. Returns 1, or 0 if one is missing at `until`. */
int lsp_await_reports(struct lsp_client *client, int64_t until, struct error *err);

/* Waits until the server has done its work on the open files and has fallen quiet. Returns 1, or 0
 * if it is still busy at `until`. With an `until` of 0, these two fail at the client's deadline. */
int lsp_settle(struct lsp_client *client, int64_t until, struct error *err);

/* The parameters of a request about a file. */
cJSON *lsp_about(const char *path);
/* Likewise for a place in it, given as a line that counts from 1 and the text before it there. */
cJSON *lsp_about_place(const struct lsp_client *client, const char *path, int64_t line,
                       const char *before);
/* The line on which a range starts, counting from 1. */
size_t lsp_line_of(const cJSON *range);
