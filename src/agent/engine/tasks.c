#include "agent/engine/tasks.h"

#include "agent/events/journal.h"
#include "agent/loop/rewind.h"
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

void tasks_list(const struct box *box, struct strv *ids)
{
    AUTO_FREE char *folder = task_folder(box, "");
    AUTO_STRV names = {0};
    AUTO_STRV dated = {0};
    fs_list(AT_FDCWD, folder, &names, NULL);
    FOR_EACH(name, names.items, names.len) {
        AUTO_FREE char *state = xasprintf("%s%s/" TASK_STATE_NAME, folder, *name);
        struct stat st;
        if (stat(state, &st) == 0)
            strv_printf(&dated, "%020" PRId64 " %s", clock_ns_of(st.st_mtim), *name);
    }
    strv_sort(&dated);
    for (size_t i = dated.len; i-- > 0;)
        strv_add(ids, strchr(dated.items[i], ' ') + 1);
}

int tasks_find(const struct box *box, const char *id, struct task *out, struct error *err)
{
    if ((id ? task_load_by_id(box, id, out, err) : task_load_latest(box, out, err)) == 0)
        return 0;
    if (err->code != ENOENT)
        return -1;
    if (!id)
        return error_code(err, ENOENT, "the box '%s' has no task", box_name(box));
    AUTO_STRV ids = {0};
    tasks_list(box, &ids);
    AUTO_FREE char *list = listing_name_some(&ids, 20);
    return error_hint(err, "its tasks, the latest first: %s", list);
}

struct replay {
    tasks_viewer *viewer;
    void *context;
    off_t from;
    cJSON *calls; /* of the last reply, which have had no result */
};

/* An imported journal is a stranger's, and must not hold what a front end would act on. */
static void replay_event(void *context, const cJSON *event, off_t offset)
{
    static const char *const types[] = {"start",   "prompt", "steering", "remark",   "checks",
                                        "check",   "step",   "reply",    "call",     "answer",
                                        "plan",    "sample", "verdict",  "recovery", "compaction",
                                        "attempt", "result", NULL};
    const struct replay *replay = context;
    if (offset >= replay->from && text_is_among(json_get_string(event, "type"), types))
        replay->viewer(replay->context, event);
}

static void show(const struct replay *replay, cJSON *event, const char *text)
{
    json_add_string(event, "text", text);
    replay->viewer(replay->context, event);
    cJSON_Delete(event);
}

static void replay_entry(void *context, const cJSON *entry, off_t offset)
{
    struct replay *replay = context;
    const char *text = json_get_string(entry, "text") ?: "";
    if (json_is(entry, "entry", "assistant")) {
        json_free(&replay->calls);
        replay->calls = cJSON_Duplicate(json_get(entry, "calls"), true);
        show(replay, report_new("reply"), text);
    }
    AUTO_JSON *call =
        json_is(entry, "entry", "result") ? cJSON_DetachItemFromArray(replay->calls, 0) : NULL;
    if (!call)
        return;
    const char *name = json_get_string(call, "name") ?: "";
    AUTO_FREE char *summary = toolbox_describe(name, json_get(call, "arguments"));
    cJSON *events[] = {report_new("call"), report_new("answer")};
    json_add_string(events[0], "summary", summary);
    json_add_bool(events[1], "failed", json_get_bool(entry, "failed", false));
    AUTO_FREE char *id = xasprintf("%lld", (long long)offset);
    for (size_t i = 0; i < ARRAY_LEN(events); i++) {
        json_add_string(events[i], "id", id);
        json_add_string(events[i], "name", name);
        show(replay, events[i], i ? text : NULL);
    }
}

int tasks_replay(const struct box *box, const struct task *task, int turns, tasks_viewer *viewer,
                 void *context, struct error *err)
{
    AUTO_FREE char *folder = task_folder(box, task->id);
    AUTO_JSON *marks = NULL;
    struct replay replay = {viewer, context};
    rewind_list(folder, &marks, NULL);
    int skipped = turns ? cJSON_GetArraySize(marks) - turns : 0;
    if (skipped > 0) {
        AUTO_FREE char *text = xasprintf("%d earlier turns are in 'cordon log --task'", skipped);
        show(&replay, report_new("remark"), text);
        replay.from = json_get_int(cJSON_GetArrayItem(marks, skipped), "journal", 0);
    }
    if (marks->child || !task->instructions.len)
        return journal_read(folder, JOURNAL_NAME, replay_event, &replay, err);
    /* A task that was stored without its events still has what the model said and did. */
    FOR_EACH(text, task->instructions.items, task->instructions.len)
        show(&replay, report_new("prompt"), *text);
    int status =
        task->steps ? journal_read(folder, TRANSCRIPT_NAME, replay_entry, &replay, err) : 0;
    json_free(&replay.calls);
    AUTO_FREE char *ending = xasprintf("the outcome: %s", task->outcome ?: "none yet");
    show(&replay, report_new("remark"), ending);
    return status;
}
