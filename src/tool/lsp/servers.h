/* The language servers that cordon knows, from data/queries/language-servers.json:
 *
 *   folders        of the project, searched before PATH
 *   restart_on     globs of what tells how the project is built; git may ignore these
 *   servers        in the order of preference, each with a name, what it is "for", a command, and
 *     languages       from extensions to the protocol's language ids
 *     env             variables, such as those that keep it from waiting for a network
 *     options         its initializationOptions
 *     project_files   it may know only the files that these name, and those that were opened
 *     max_open        how many of the others are opened for one question
 *     checker         the plug-in that finds errors: its name, and a file whose text has one
 *     unchecked       words of a diagnostic which say that it has not checked the whole file
 *     max_files       it looks for references in no more files than this
 *     encoding        of its columns, if that is not what it negotiates
 *     reports_status  it is loading until experimental/serverStatus says otherwise
 *     ready_on_report it has found the project's files only once it has reported on an open one
 *     quiet_ms        how long it may pause before it has said everything */
#pragma once

#include "tool/files/tool.h"

/* Also puts the project's folders on this process's PATH. */
int lsp_servers_load(const struct files_context *context, cJSON **out, struct error *err);

/* The language id under which a server takes a file, or NULL if it does not. */
const char *lsp_language(const cJSON *server, const char *path);
/* The first installed server for a file, or NULL. */
const cJSON *lsp_server_for(const cJSON *table, const char *path);
/* The names of the servers for a file, installed or not, as "a or b"; "" if there is none. */
char *lsp_server_names(const cJSON *table, const char *path);
