#include "agent/loop/briefing.h"

#include "agent/tools/excerpts.h"
#include "common/base/text.h"

enum { MAX_NOTES = 32 << 10, MAX_MAP_BYTES = 4000, MAX_QUERY = 16 << 10, LEDGER_FILES = 30 };

/* Adds at most `max` bytes: the start and the end. */
static void add_within(struct buf *out, const char *text, size_t max)
{
    size_t len = strlen(text);
    if (len <= max) {
        buf_add(out, text, len);
        return;
    }
    buf_add(out, text, text_utf8_cut(text, len, max / 2));
    buf_add_str(out, "\n[...]\n");
    buf_add_str(out, text + text_utf8_cut(text, len, len - max / 2));
}

static int add_notes(struct session *session, const struct runner *runner, struct buf *out,
                     struct error *err)
{
    AUTO_BUF notes = {0};
    struct runner_script read = {
        .text = "cd \"$1\" || exit; rest=$2/ shown=\n"
                "while :; do\n"
                "    if [ -f AGENTS.md ]; then\n"
                "        printf '[%sAGENTS.md]\\n' \"$shown\"; head -c 65536 AGENTS.md; echo\n"
                "    fi\n"
                "    next=${rest%%/*} rest=${rest#*/}\n"
                "    [ -n \"$next\" ] && cd \"./$next\" || exit 0\n"
                "    shown=$shown$next/\n"
                "done",
        .arguments = (const char *[]){runner->workspace->root, session->task.cwd, NULL},
        .output = &notes,
        .max = 1 << 20};
    if (runner_script(runner, &read, err) < 0)
        return -1;
    if (!notes.len)
        return 0;
    AUTO_BUF text = {0};
    AUTO_BUF fitted = {0};
    text_add_utf8(&text, notes.data, notes.len);
    size_t max = session->room / 2 < MAX_NOTES ? (size_t)session->room / 2 : MAX_NOTES;
    add_within(&fitted, text.data, max);
    if (text.len > max && !session->task.steps)
        report_remark(session->report, "only %zu of the %zu bytes of AGENTS.md fit", max, text.len);
    prompts_add(&session->prompts, out, "notes", "notes", buf_str(&fitted), NULL);
    return 0;
}

static int add_map(struct session *session, const struct runner *runner, struct buf *out,
                   struct error *err)
{
    struct runner small = *runner;
    small.answer_bytes /= 2;
    small.answer_bytes = small.answer_bytes < MAX_MAP_BYTES ? small.answer_bytes : MAX_MAP_BYTES;
    AUTO_BUF query = {0};
    add_within(&query, session->task.instructions.items[0], MAX_QUERY);
    AUTO_JSON *arguments = cJSON_CreateObject();
    json_add_string(arguments, "query", buf_str(&query));
    AUTO_BUF map = {0};
    int status = runner_tool(&small, "repo_map", arguments, &map, err);
    if (status == 0)
        prompts_add(&session->prompts, out, "map", "map", buf_str(&map), NULL);
    return status < 0 ? -1 : 0;
}

static char *bullets(const struct strv *lines, size_t max_bytes)
{
    size_t first = lines->len, bytes = 0;
    while (first > 0 && (bytes += strlen(lines->items[first - 1])) <= max_bytes)
        first--;
    AUTO_BUF text = {0};
    for (size_t i = first; i < lines->len; i++)
        buf_printf(&text, "%s- %s", text.len ? "\n" : "", lines->items[i]);
    return buf_take(&text);
}

static void add_checks(const struct session *session, struct buf *out)
{
    const struct task *task = &session->task;
    AUTO_STRV commands = {0};
    for (size_t i = 0; i < task->criteria.check_count; i++)
        strv_printf(&commands, "`%s`", task->criteria.checks[i].command);
    AUTO_FREE char *list = strv_join(&commands, ", ");
    if (commands.len)
        prompts_add(&session->prompts, out, "checks", "commands", list, NULL);
    else if (task->criteria.began_empty)
        prompts_add(&session->prompts, out, "empty folder", NULL);
    if (commands.len && !task->criteria.allow_test_edits && !task->criteria.began_empty)
        prompts_add(&session->prompts, out, "keep tests", NULL);
}

static int add_code(struct session *session, const struct runner *runner, struct strv *shown,
                    struct buf *out, struct error *err)
{
    AUTO_BUF files = {0};
    if (excerpts_add_named(runner, session->task.instructions.items[0], shown, &files, err) < 0)
        return -1;
    /* In a small window, a task that says where to look leaves no room for a map. */
    bool crowded = shown->len && runner->answer_bytes < 2 * MAX_MAP_BYTES;
    if (!crowded && add_map(session, runner, out, err) < 0)
        return -1;
    if (shown->len)
        prompts_add(&session->prompts, out, "files", "files", buf_str(&files), NULL);
    return 0;
}

static int add_baseline(struct session *session, const struct runner *runner,
                        const struct strv *shown, struct buf *out, struct error *err)
{
    const struct check *failed = criteria_failed_before(&session->task.criteria);
    if (!failed && session->task.criteria.check_count)
        prompts_add(&session->prompts, out, "baseline passed", NULL);
    if (!failed || !session->baseline.text)
        return 0;
    AUTO_BUF output = {0};
    buf_add_str(&output, session->baseline.text);
    if (excerpts_add_failures(runner, &session->baseline, shown, &output, err) < 0)
        return -1;
    prompts_add(&session->prompts, out, "baseline failed", "command", failed->command, "output",
                buf_str(&output), NULL);
    return 0;
}

void briefing_add_tried(const struct session *session, struct buf *out)
{
    AUTO_FREE char *tried = bullets(&session->task.tried, session->room / 4);
    if (*tried)
        prompts_add(&session->prompts, out, "tried", "tried", tried, NULL);
}

static int add_ledger(struct session *session, const char *latest, struct buf *out,
                      struct error *err)
{
    const struct task *task = &session->task;
    if (session_scan(session, err) < 0)
        return -1;
    AUTO_STRV paths = {0};
    patch_select(&session->patch, PATCH_SHOWN, &paths);
    AUTO_FREE char *files = listing_name_some(&paths, LEDGER_FILES);
    AUTO_FREE char *calls = bullets(&task->recent, session->room / 6);
    prompts_add(&session->prompts, out, "ledger", "files", files, "verdict",
                task->last_verdict ?: "none yet", "words", task->last_words ?: "none", "calls",
                calls, NULL);
    briefing_add_tried(session, out);
    AUTO_BUF fitted = {0};
    add_within(&fitted, latest, toolbox_runner(session->tools)->answer_bytes * 5 / 4);
    if (fitted.len)
        prompts_add(&session->prompts, out, "latest", "text", fitted.data, NULL);
    return 0;
}

static void open_chat(struct session *session, const char *message)
{
    AUTO_BUF system = {0};
    prompts_add(&session->prompts, &system, "system", NULL);
    if (!session->work_policy.allow.len)
        prompts_add(&session->prompts, &system, "offline", NULL);
    size_t count;
    const struct tool *tools = toolbox_tools(session->tools, &count);
    AUTO_FREE struct llm_tool *offered = xcalloc(count, sizeof(*offered));
    for (size_t i = 0; i < count; i++)
        offered[i] = (struct llm_tool){tools[i].name, tools[i].description, tools[i].schema};
    struct llm_journal journal = transcript_journal(&session->transcript);
    llm_chat_free(session->chat);
    session->chat = llm_chat_new(session->llm, buf_str(&system), offered, count, &journal);
    llm_chat_add_user(session->chat, message);
}

int briefing_start(struct session *session, const char *latest, struct error *err)
{
    const struct task *task = &session->task;
    const struct prompts *prompts = &session->prompts;
    struct runner *runner = session_runner(session, err);
    AUTO_BUF message = {0};
    AUTO_STRV shown = {0};
    if (!runner || add_notes(session, runner, &message, err) < 0 ||
        (!latest && !task->criteria.began_empty &&
         add_code(session, runner, &shown, &message, err) < 0))
        return -1;
    add_checks(session, &message);
    if (!latest && add_baseline(session, runner, &shown, &message, err) < 0)
        return -1;
    if (session->attempt) {
        AUTO_FREE char *number = xasprintf("%d", session->attempt);
        AUTO_FREE char *count = xasprintf("%d", (int)task->attempts);
        prompts_add(prompts, &message, "attempt", "number", number, "count", count, NULL);
    }
    /* A small model heeds what it read last. */
    for (size_t i = 0; i < task->instructions.len; i++)
        prompts_add(prompts, &message, i ? "follow-up" : "task", "text",
                    task->instructions.items[i], NULL);
    if (latest && add_ledger(session, latest, &message, err) < 0)
        return -1;
    open_chat(session, buf_str(&message));
    return 0;
}
