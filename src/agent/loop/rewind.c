#include "agent/loop/rewind.h"

#include "agent/events/journal.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "host/box/changed.h"
#include "host/box/history.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* Holds the task's files from before the last rewind, and the REDO from before that one. */
#define REDO "redo"

static const char *const files[] = {TRANSCRIPT_NAME, JOURNAL_NAME, TASK_STATE_NAME};

cJSON *rewind_mark(const struct session *session, const char *text)
{
    const struct task *task = &session->task;
    AUTO_FREE char *transcript = path_join(session->folder, TRANSCRIPT_NAME);
    struct stat st;
    cJSON *mark = report_new("prompt");
    json_add_string(mark, "text", text);
    json_add_string(mark, "task", task->id);
    json_add_int(mark, "snapshot", box_head(session->box));
    json_add_int(mark, "origin", task->origin);
    json_add_int(mark, "ready", task->ready);
    json_add_int(mark, "instructions", (int64_t)task->instructions.len);
    json_add_int(mark, "transcript", stat(transcript, &st) == 0 ? st.st_size : 0);
    return mark;
}

void rewind_forget_redo(const struct session *session)
{
    AUTO_FREE char *redo = path_join(session->folder, REDO);
    fs_remove_tree(AT_FDCWD, redo, NULL);
}

static void note_mark(void *marks, const cJSON *event, off_t offset)
{
    if (json_is(event, "type", "prompt"))
        json_add_int(json_add_copy(marks, NULL, event), "journal", offset);
}

int rewind_list(const char *folder, cJSON **marks, struct error *err)
{
    *marks = cJSON_CreateArray();
    return journal_read(folder, JOURNAL_NAME, note_mark, *marks, err);
}

/* A rollback does not reach the host, so it could take back only half of an applied turn. */
static int check_reach(struct box *box, int64_t snapshot, struct error *err)
{
    AUTO_BOX_HISTORY history = {0};
    if (box_history_read(box, &history, err) < 0)
        return -1;
    if (!box_history_find(&history, (int)snapshot))
        return error_set(err, "the snapshot from that time is gone");
    int applies = 0;
    FOR_EACH(later, history.snapshots, history.count)
        if (later->id > snapshot && streq(later->step.kind, "apply"))
            applies += streq(later->step.label, "apply --undo") ? -1 : 1;
    if (applies <= 0)
        return 0;
    error_set(err, "work has been applied to your files since then");
    return error_hint(err, "'/apply --undo' takes an apply back");
}

static int end_jail(struct session *session, struct error *err)
{
    struct toolbox *tools = session->tools;
    if (toolbox_check_alone(tools, err) < 0 || toolbox_stop(tools, err) < 0)
        return -1;
    /* Somebody may have joined just then. */
    return toolbox_check_alone(tools, err);
}

/* Whether the snapshot is one of a tool call or of cordon's own work on the task. What is written
 * between those may come from a command that has joined the jail. */
static bool is_own_step(const struct box_step *step, const char *task)
{
    return streq(step->kind, "agent") && step->group && streq(step->group, task) &&
           !streq(step->label, "background work") && !streq(step->label, "unfinished step");
}

/* If nobody has joined the running jail, all that it has yet to seal is the conversation's. */
static int last_shared(struct session *session)
{
    struct sandbox *sandbox = toolbox_runner(session->tools)->sandbox;
    return sandbox && !sandbox_was_shared(sandbox) ? box_head(session->box) : INT_MAX;
}

/* Leaves the files alone if only others have changed them since the snapshot. `own_after` is the
 * last snapshot that may be somebody else's. */
static int move_files(struct session *session, int snapshot, int own_after, struct buf *note,
                      struct error *err)
{
    AUTO_BOX_HISTORY history = {0};
    AUTO_STRV paths = {0};
    if (box_history_read(session->box, &history, err) < 0)
        return -1;
    bool has_own = false, has_others = false;
    const struct box_snapshot *at = box_history_find(&history, history.head);
    for (; at && at->id > snapshot; at = box_history_find(&history, at->parent)) {
        if (streq(at->step.kind, "sync"))
            continue;
        if (at->id > own_after || streq(at->step.kind, "apply") ||
            is_own_step(&at->step, session->task.id)) {
            has_own = true;
            continue;
        }
        has_others = true;
        if (box_changed_files(session->box, at->parent, at->id, &paths, err) < 0)
            return -1;
    }
    AUTO_FREE char *names =
        paths.len ? box_changed_names(&paths) : xstrdup("in git, the home or a toolchain");
    if (has_others && !has_own && at && at->id == snapshot) {
        buf_printf(note,
                   " Changes made outside its steps stay (%s); after /quit, "
                   "'cordon rollback %d' drops them.",
                   names, snapshot);
        return 0;
    }
    if (has_others)
        buf_printf(note,
                   " Changes made outside its steps went too (%s); after /quit, "
                   "'cordon rollback %d' brings "
                   "all the files back.",
                   names, history.head);
    return box_rollback(session->box, snapshot, err);
}

static int keep_for_redo(const char *folder, struct error *err)
{
    AUTO_FD dir = open(folder, O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || fs_remove_tree(dir, REDO ".new", NULL) < 0 ||
        mkdirat(dir, REDO ".new", 0700) < 0)
        return error_sys(err, "cannot write in %s", folder);
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        AUTO_FREE char *name = path_join(REDO ".new", files[i]);
        AUTO_FD from = openat(dir, files[i], O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
        AUTO_FD to = openat(dir, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (from < 0 || to < 0 || fd_copy(from, to) < 0)
            return error_sys(err, "cannot copy %s/%s", folder, files[i]);
    }
    (void)renameat(dir, REDO, dir, REDO ".new/" REDO); /* there may be none */
    return renameat(dir, REDO ".new", dir, REDO) < 0 ? error_sys(err, "cannot write in %s", folder)
                                                     : 0;
}

static int cut_file(const char *folder, const char *name, int64_t size, struct error *err)
{
    AUTO_FREE char *path = path_join(folder, name);
    return truncate(path, size) < 0 ? error_sys(err, "cannot write %s", path) : 0;
}

/* Leaves the session as one that has just been opened on what is now stored. */
static int take_up(struct session *session, struct error *err)
{
    session_close_chat(session);
    buf_truncate(&session->news, 0);
    patch_free(&session->patch);
    session->is_set_up = session->owes_verdict = false;
    fd_close(&session->report->journal);
    if ((session->report->journal = journal_open(session->folder, err)) < 0 ||
        session_open_origin(session, err) < 0 || session_save(session, err) < 0)
        return -1;
    return box_flush(session->box, err);
}

int rewind_to(struct session *session, const cJSON *mark, struct buf *note, struct error *err)
{
    struct task *task = &session->task;
    int own_after = last_shared(session);
    int64_t snapshot = json_get_int(mark, "snapshot", -1);
    if (check_reach(session->box, snapshot, err) < 0 || end_jail(session, err) < 0 ||
        session_save(session, err) < 0 || keep_for_redo(session->folder, err) < 0 ||
        move_files(session, (int)snapshot, own_after, note, err) < 0 ||
        cut_file(session->folder, TRANSCRIPT_NAME, json_get_int(mark, "transcript", -1), err) < 0 ||
        cut_file(session->folder, JOURNAL_NAME, json_get_int(mark, "journal", -1), err) < 0)
        return -1;
    while (task->instructions.len > (size_t)json_get_int(mark, "instructions", -1))
        strv_remove(&task->instructions, task->instructions.len - 1);
    task->origin = json_get_int(mark, "origin", task->origin);
    task->ready = json_get_int(mark, "ready", task->ready);
    task->prepared &= task->instructions.len > 0;
    strv_free(&task->recent);
    strv_free(&task->tried);
    task_set(&task->last_words, NULL);
    task_set(&task->last_verdict, NULL);
    task_set(&task->summary, NULL);
    task_set(&task->outcome, NULL);
    return take_up(session, err);
}

int rewind_redo(struct session *session, struct buf *note, struct error *err)
{
    int own_after = last_shared(session);
    AUTO_FREE char *redo = path_join(session->folder, REDO);
    AUTO_TASK task = {0};
    if (access(redo, F_OK) < 0)
        return error_set(err, "there is nothing to redo");
    if (task_load(redo, &task, err) < 0 || check_reach(session->box, task.head, err) < 0 ||
        end_jail(session, err) < 0 || move_files(session, (int)task.head, own_after, note, err) < 0)
        return -1;
    AUTO_FD dir = open(session->folder, O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || fs_remove_tree(dir, REDO ".old", NULL) < 0 ||
        renameat(dir, REDO, dir, REDO ".old") < 0)
        return error_sys(err, "cannot write in %s", session->folder);
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        AUTO_FREE char *name = path_join(REDO ".old", files[i]);
        if (renameat(dir, name, dir, files[i]) < 0)
            return error_sys(err, "cannot restore %s/%s", session->folder, files[i]);
    }
    (void)renameat(dir, REDO ".old/" REDO, dir, REDO); /* there may be none */
    /* The tools have borrowed the id. */
    free(task.id);
    task.id = TAKE(session->task.id);
    task_free(&session->task);
    session->task = task;
    task = (struct task){0};
    return fs_remove_tree(dir, REDO ".old", err) < 0 ? -1 : take_up(session, err);
}
