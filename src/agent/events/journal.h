/* A task's events on disk, one JSON object a line, without those that only say "still going". */
#pragma once

#include "common/base/json.h"

#include <sys/types.h>

#define JOURNAL_NAME "events.jsonl"

/* Opens the one in a task's folder for appending, and drops a line that a crash left unfinished. */
int journal_open(const char *folder, struct error *err);

/* Is lent each event, with the offset at which its line starts. */
typedef void journal_reader(void *context, const cJSON *event, off_t offset);

/* Reads a file of JSON lines, and skips damaged ones. The error's code is ENOENT if there is none.
 */
int journal_read(const char *folder, const char *name, journal_reader *reader, void *context,
                 struct error *err);
