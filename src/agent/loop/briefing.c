#include "agent/loop/briefing.h"

#include "agent/loop/notes.h"
#include "agent/loop/skills.h"
#include "agent/tools/excerpts.h"
#include "common/base/text.h"

enum {
    MAX_MAP_BYTES = 4000,
    MAX_QUERY = 16 << 10,
    LEDGER_FILES = 30,
    MAX_BRANCH = 200,
    ROOMY_TOKENS = 12000,
    MAX_TOOLS = 128
};

static int add_map(struct session *session, const struct runner *runner, struct buf *out,
                   struct error *err)
{
    struct runner small = *runner;
    small.answer_bytes /= 2;
    small.answer_bytes = small.answer_bytes < MAX_MAP_BYTES ? small.answer_bytes : MAX_MAP_BYTES;
    AUTO_BUF query = {0};
    prompts_add_within(&query, session->task.instructions.items[0], MAX_QUERY);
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
    const struct criteria *criteria = &session->task.criteria;
    AUTO_STRV commands = {0};
    for (size_t i = 0; i < criteria->check_count; i++)
        if (!criteria->checks[i].dormant)
            strv_printf(&commands, "`%s`", criteria->checks[i].command);
    AUTO_FREE char *list = strv_join(&commands, ", ");
    if (commands.len)
        prompts_add(&session->prompts, out, "checks", "commands", list, NULL);
    else if (criteria->began_empty)
        prompts_add(&session->prompts, out, "empty folder", NULL);
    if (commands.len && !criteria->allow_test_edits && !criteria->began_empty)
        prompts_add(&session->prompts, out, "keep tests", NULL);
    if (commands.len && !criteria->allow_unproven && !criteria->began_empty)
        prompts_add(&session->prompts, out, "test first", NULL);
}

static void add_list(const struct session *session, struct buf *out, const char *section,
                     const struct strv *list)
{
    AUTO_FREE char *text = strv_join(list, ", ");
    if (list->len)
        prompts_add(&session->prompts, out, section, "list", text, NULL);
}

int briefing_add_setting(struct session *session, struct buf *out, struct error *err)
{
    const struct runner *runner = session_runner(session, err);
    AUTO_BUF branch = {0};
    struct runner_script name = {
        .text = "exec git symbolic-ref -q --short HEAD", .output = &branch, .max = MAX_BRANCH};
    if (!runner || (runner->workspace->git_dir && runner_script(runner, &name, err) < 0))
        return -1;
    buf_truncate(&branch, strcspn(buf_str(&branch), "\n"));
    prompts_add(&session->prompts, out, branch.len ? "folder and branch" : "folder", "folder",
                sandbox_workspace(runner->sandbox)->cwd, "branch", buf_str(&branch), NULL);
    if (sandbox_plan(runner->sandbox)->root)
        prompts_add(&session->prompts, out, "no tmp", NULL);
    const struct policy *policy = &session->work_policy;
    if (!policy->allow.len)
        prompts_add(&session->prompts, out, "offline", NULL);
    add_list(session, out, "hosts", &policy->allow);
    add_list(session, out, "ports", &policy->forward);
    add_list(session, out, "set-up", &session->task.criteria.setup);
    if (session_can_install(session))
        prompts_add(&session->prompts, out, "install", NULL);
    add_list(session, out, "services", &session->task.criteria.services.commands);
    add_checks(session, out);
    return 0;
}

static int add_code(struct session *session, const struct runner *runner, struct strv *shown,
                    struct buf *out, struct error *err)
{
    AUTO_BUF files = {0};
    if (!session->options.person &&
        excerpts_add_named(runner, session->task.instructions.items[0], shown, &files, err) < 0)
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
    prompts_add_within(&fitted, latest, toolbox_runner(session->tools)->answer_bytes * 5 / 4);
    if (fitted.len)
        prompts_add(&session->prompts, out, "latest", "text", fitted.data, NULL);
    return 0;
}

static void open_chat(struct session *session, const char *message)
{
    AUTO_BUF system = {0};
    bool attended = session->options.person, roomy = session->room >= ROOMY_TOKENS;
    prompts_add(&session->prompts, &system, attended ? "conversation" : "system", NULL);
    if (roomy)
        prompts_add(&session->prompts, &system, attended ? "conversation advice" : "advice", NULL);
    size_t count;
    const struct tool *tools = toolbox_tools(session->tools, &count);
    AUTO_FREE struct llm_tool *offered = xcalloc(count + 1, sizeof(*offered));
    for (size_t i = 0; i < count; i++)
        offered[i] = (struct llm_tool){tools[i].name, tools[i].description, tools[i].schema};
    AUTO_BUF purpose = {0};
    AUTO_BUF parameters = {0};
    prompts_add(&session->prompts, &parameters, "plan tool's parameters", NULL);
    AUTO_JSON *schema = cJSON_Parse(parameters.data);
    prompts_add(&session->prompts, &purpose, "plan tool", NULL);
    if (attended && roomy && count < MAX_TOOLS)
        offered[count++] = (struct llm_tool){BRIEFING_PLAN_TOOL, purpose.data, schema};
    struct llm_journal journal = transcript_journal(&session->transcript);
    llm_chat_free(session->chat);
    session->chat = llm_chat_new(session->llm, buf_str(&system), offered, count, &journal);
    llm_chat_add_user(session->chat, message);
}

/* Those of a long conversation would fill the window by themselves. */
static void add_earlier(const struct session *session, const char *recap, struct buf *out)
{
    const struct strv *all = &session->task.instructions;
    AUTO_STRV cut = {0};
    for (size_t i = 0; i < all->len; i++) {
        struct buf text = {0};
        prompts_add_within(&text, all->items[i], session->room / (i + 1 < all->len ? 16 : 4));
        strv_add_owned(&cut, buf_take(&text));
    }
    AUTO_FREE char *messages = bullets(&cut, session->room / 3);
    prompts_add(&session->prompts, out, "earlier", "messages", messages, NULL);
    if (recap)
        prompts_add(&session->prompts, out, "recapped", "text", recap, NULL);
}

int briefing_start(struct session *session, const char *latest, const char *recap,
                   struct error *err)
{
    const struct task *task = &session->task;
    const struct prompts *prompts = &session->prompts;
    struct runner *runner = session_runner(session, err);
    AUTO_BUF message = {0};
    AUTO_STRV shown = {0};
    bool attended = session->options.person;
    strv_free(&session->noted);
    if (!runner || notes_add(session, task->cwd, &session->noted, &message, err) < 0 ||
        skills_add(session, &message, err) < 0 ||
        (!latest && !task->criteria.began_empty &&
         add_code(session, runner, &shown, &message, err) < 0))
        return -1;
    if (briefing_add_setting(session, &message, err) < 0 ||
        (!latest && !attended && add_baseline(session, runner, &shown, &message, err) < 0))
        return -1;
    if (session->attempt) {
        AUTO_FREE char *number = xasprintf("%d", session->attempt);
        AUTO_FREE char *count = xasprintf("%d", (int)task->attempts);
        prompts_add(prompts, &message, "attempt", "number", number, "count", count, NULL);
    }
    /* A small model heeds what it read last. */
    if (attended && latest)
        add_earlier(session, recap, &message);
    for (size_t i = 0; !attended && i < task->instructions.len; i++)
        prompts_add(prompts, &message, i ? "follow-up" : "task", "text",
                    task->instructions.items[i], NULL);
    if (latest && add_ledger(session, latest, &message, err) < 0)
        return -1;
    open_chat(session, buf_str(&message));
    return 0;
}
