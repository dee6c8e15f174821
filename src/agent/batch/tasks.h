/* A file of tasks: JSON Lines or one JSON array, of cordon's own tasks or SWE-bench instances. */
#pragma once

#include "common/base/json.h"
#include "common/base/strv.h"

enum { BATCH_MAX_FILE = 1 << 30, BATCH_MAX_ID = 200, BATCH_MAX_PROBLEMS = 1000 };

struct batch_task {
    char *id;
    char *repository; /* as it was written */
    char *commit;     /* or NULL */
    char *prompt;
    char *image; /* or NULL */
    struct strv setup;
    struct strv verify;
    bool is_instance; /* so `repository` is "OWNER/NAME" */
    cJSON *answers;   /* an instance's patches and tests, which are for grading alone; or NULL */
    char *prediction; /* a patch that takes the agent's place, or NULL */
};

struct batch_tasks {
    struct batch_task *items;
    size_t count;
    struct strv problems; /* one for each line or item that is no task, starting with its number */
};

#define AUTO_BATCH_TASKS CLEANUP(batch_tasks_free) struct batch_tasks

/* Fails only if the text as a whole cannot be read, or has too many problems. */
int batch_tasks_parse(const char *text, size_t len, struct batch_tasks *out, struct error *err);
/* Brings the task's image to its one spelling, where a path starts in `folder`. A `pattern` takes
 * its place, with the instance's id for "{instance}". */
int batch_task_spell_image(struct batch_task *task, const char *pattern, const char *folder,
                           struct error *err);
/* Gives every task its patch from SWE-bench predictions, or an empty one if it has none there. */
int batch_tasks_predict(struct batch_tasks *tasks, const char *text, size_t len, struct error *err);
void batch_tasks_free(struct batch_tasks *tasks);

/* A name for the task's folder, and digests of what it asks for and of its answers. The caller
 * frees them. */
char *batch_task_folder(const char *id);
char *batch_task_digest(const struct batch_task *task);
char *batch_answers_digest(const struct batch_task *task);
