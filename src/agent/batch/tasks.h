/* A file of tasks: JSON Lines or one JSON array, of cordon's own tasks or SWE-bench instances. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"
#include "common/base/strv.h"

enum { BATCH_MAX_FILE = 1 << 30, BATCH_MAX_ID = 200, BATCH_MAX_PROBLEMS = 1000 };

/* Of an instance, only these are read: never its patches, hints or lists of tests. */
struct batch_task {
    char *id;
    char *repository; /* as it was written */
    char *commit;     /* or NULL */
    char *prompt;
    struct strv setup;
    struct strv verify;
    bool is_instance; /* so `repository` is "OWNER/NAME" */
};

struct batch_tasks {
    struct batch_task *items;
    size_t count;
    struct strv problems; /* one for each line or item that is no task, starting with its number */
};

#define AUTO_BATCH_TASKS CLEANUP(batch_tasks_free) struct batch_tasks

/* Fails only if the text as a whole cannot be read, or has too many problems. */
int batch_tasks_parse(const char *text, size_t len, struct batch_tasks *out, struct error *err);
void batch_tasks_free(struct batch_tasks *tasks);

/* A name for the task's folder, and a digest of what it asks for. The caller frees both. */
char *batch_task_folder(const char *id);
char *batch_task_digest(const struct batch_task *task);
