/* What a batch leaves in its output folder: a plan for each shard, and the results, predictions and
 * report that are gathered from the tasks' folders. */
#pragma once

#include "common/base/json.h"
#include "common/base/strv.h"

#include <stdio.h>

enum { BATCH_MAX_SHARDS = 1000000 };

struct batch_shard {
    int number; /* from 1 */
    int count;
};

/* The tasks that belong in a report, and for each the output folder that has it. */
struct batch_roll {
    struct strv ids;
    struct strv folders;
    struct strv missing_shards; /* such as "2/4" */
};

#define AUTO_BATCH_ROLL CLEANUP(batch_roll_free) struct batch_roll

/* Records which tasks a shard has, so that a merge can tell what is missing. */
int batch_plan_write(const char *output, struct batch_shard shard, const struct strv *ids,
                     struct error *err);
/* Reads the plans in these output folders. */
int batch_roll_read(const struct strv *folders, struct batch_roll *out, struct error *err);
void batch_roll_free(struct batch_roll *roll);

/* Writes the three files, under names of the shard's own if it is one of several. */
int batch_report_write(const char *output, struct batch_shard shard, const struct batch_roll *roll,
                       cJSON **report, struct error *err);
void batch_report_print(const cJSON *report, FILE *out);
/* Whether every task ran to an outcome. */
bool batch_report_is_whole(const cJSON *report);
