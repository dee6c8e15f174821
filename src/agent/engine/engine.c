#include "agent/engine/engine.h"

#include "agent/engine/commands.h"
#include "agent/engine/review.h"
#include "agent/engine/tasks.h"
#include "agent/loop/session.h"
#include "common/base/fs.h"
#include "common/base/interrupt.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/netrules/url.h"
#include "host/policy/config.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum {
    /* Well within the time for which a command waits for a busy box. */
    IDLE_CHECK_MS = 100,
    HISTORY_TASKS = 5,
    HISTORY_LINE = 16 << 10,
    REPLAYED_TURNS = 10,
};

void engine_send(const char *type, const char *key, const char *text)
{
    AUTO_JSON *event = report_new(type);
    json_add_string(event, key, text);
    json_write_line(STDOUT_FILENO, event);
}

void engine_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    engine_send("note", "text", text);
}

void engine_report_failure(const struct error *err)
{
    AUTO_JSON *event = report_new("failure");
    json_add_string(event, "message", err->message);
    json_add_string(event, "hint", err->hint);
    json_add_bool(event, "missing", err->code == ENOENT);
    json_write_line(STDOUT_FILENO, event);
}

static void give_way(struct engine *engine)
{
    if (!engine->session || !box_is_wanted(engine->box))
        return;
    struct sandbox *sandbox = toolbox_runner(engine->session->tools)->sandbox;
    if (!sandbox || jail_count_processes(sandbox_jail(sandbox), NULL) <= 0)
        engine_close(engine);
}

/* NULL once the front end has gone. */
static cJSON *receive(struct engine *engine, bool idle)
{
    AUTO_BUF line = {0};
    while (link_take(&engine->input, SIZE_MAX, &line) != LINK_LINE) {
        struct pollfd input = {STDIN_FILENO, POLLIN};
        if (poll(&input, 1, idle && engine->session ? IDLE_CHECK_MS : -1) == 0)
            give_way(engine);
        if (input.revents && !link_read(STDIN_FILENO, &engine->input))
            return NULL;
    }
    cJSON *message = NULL;
    json_parse(buf_str(&line), line.len, JSON_LOSSY, &message, NULL);
    return message;
}

char *engine_ask(struct engine *engine, cJSON *question)
{
    json_write_line(STDOUT_FILENO, question);
    cJSON_Delete(question);
    AUTO_JSON *reply = receive(engine, false);
    return xstrdup(json_get_string(reply, "answer") ?: json_get_string(reply, "text") ?: "");
}

static bool take_words(void *engine, struct buf *words)
{
    AUTO_FREE char *text = engine_ask(engine, report_new("poll"));
    buf_add_str(words, text);
    return *text;
}

static bool allows(void *data, const char *host)
{
    struct engine *engine = data;
    if (strv_contains(&engine->declined, host) || strv_contains(&engine->policy->allow, host))
        return false;
    cJSON *question = report_new("ask_host");
    json_add_string(question, "host", host);
    AUTO_FREE char *answer = engine_ask(engine, question);
    if (!streq(answer, "yes") && !streq(answer, "always")) {
        if (!interrupt_seen(engine->options.cancel_fd))
            strv_add(&engine->declined, host);
        return false;
    }
    AUTO_STRV hosts = {0};
    AUTO_ERROR unsaved = {0};
    strv_add(&hosts, host);
    if (streq(answer, "always") &&
        policy_config_allow(engine->workspace->root, &hosts, &unsaved) < 0)
        engine_report_failure(&unsaved);
    strv_printf(engine->verify_options, "--allow=%s", host);
    report_remark(&engine->report, "the jail may now reach %s", host);
    return true;
}

static void note_model(struct engine *engine, const struct llm_info *info)
{
    json_set(engine->state, "model", cJSON_CreateString(info->model));
    json_set(engine->state, "context_tokens", cJSON_CreateNumber((double)info->context_tokens));
}

int engine_choose_model(struct engine *engine, const struct llm_settings *settings,
                        struct error *err)
{
    struct llm *llm = NULL;
    if (llm_open(settings, &llm, err) < 0)
        return -1;
    note_model(engine, llm_info(llm));
    llm_close(llm);
    return 0;
}

static void send_ready(struct engine *engine)
{
    const struct session *session = engine->session;
    cJSON *state = engine->state;
    if (session) {
        const struct task *task = &session->task;
        double cost = (task->usage.cost_usd > 0 ? task->usage.cost_usd : 0) + task->estimated_usd;
        note_model(engine, llm_info(session->llm));
        json_set(state, "cost_usd", cJSON_CreateNumber(cost));
    }
    if (session && session->chat)
        json_set(state, "prompt_tokens",
                 cJSON_CreateNumber((double)llm_chat_tokens(session->chat)));
    json_set(state, "planning", cJSON_CreateBool(engine->planning));
    json_set(state, "began", cJSON_CreateBool(engine->task_id != NULL));
    json_write_line(STDOUT_FILENO, state);
}

int engine_open(struct engine *engine, struct error *err)
{
    if (engine->session)
        return 0;
    struct agent_options options = engine->options;
    options.resume = engine->task_id;
    options.task_id = engine->task_id;
    if (engine->open_box(engine->context, BOX_CREATE | BOX_SHARE, &engine->box, err) == 0 &&
        agent_open(engine->box, &options, &engine->report, &engine->session, err) == 0)
        return 0;
    engine_close(engine);
    return -1;
}

void engine_close(struct engine *engine)
{
    agent_close(&engine->session);
    box_close(&engine->box);
}

static void pass_on(void *context, const cJSON *event)
{
    (void)context;
    json_write_line(STDOUT_FILENO, event);
}

static void note_tokens(void *state, const cJSON *event)
{
    if (json_is(event, "type", "step"))
        json_set(state, "prompt_tokens",
                 cJSON_CreateNumber((double)json_get_int(event, "prompt_tokens", 0)));
}

int engine_recall_tokens(struct engine *engine, struct error *err)
{
    json_set(engine->state, "prompt_tokens", cJSON_CreateNumber(0));
    return tasks_replay(engine->box, &engine->session->task, 0, note_tokens, engine->state, err);
}

int engine_resume(struct engine *engine, const char *id, struct error *err)
{
    AUTO_BOX *box = NULL;
    AUTO_TASK task = {0};
    engine_close(engine);
    if (engine->open_box(engine->context, 0, &box, err) < 0 || tasks_find(box, id, &task, err) < 0)
        return -1;
    AUTO_FREE char *left = engine->task_id;
    engine->task_id = xstrdup(task.id);
    if (engine_open(engine, err) < 0) {
        free(engine->task_id);
        engine->task_id = TAKE(left);
        return -1;
    }
    engine_send("replay", "on", "yes");
    int shown =
        tasks_replay(box, &task, engine->in_editor ? 0 : REPLAYED_TURNS, pass_on, NULL, err);
    engine_send("replay", "on", NULL);
    return shown < 0 ? -1 : engine_recall_tokens(engine, err);
}

int engine_turn(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    if (engine_open(engine, err) < 0)
        return -1;
    struct session *session = engine->session;
    int outcome = agent_turn(session, turn, err);
    if (outcome >= 0)
        task_set(&engine->task_id, session->task.id);
    uint64_t signature;
    bool offers = engine->in_editor && turn->kind == AGENT_WORK && outcome > OUTCOME_INTERRUPTED &&
                  session_signature(session, &signature, NULL) == 0 &&
                  (signature != session->signature || session->verdict.given);
    /* The jail may be what failed, and a set-up that failed is worth another try. */
    if (outcome <= OUTCOME_ERROR || !session->task.prepared)
        engine_close(engine);
    if (outcome <= OUTCOME_ERROR)
        return -1;
    return offers && engine->session ? review_offer(engine, err) : 0;
}

/* A screenshot lies where the jail cannot see it. Only a person's own words get here, and a path
 * that leads through the workspace, whose links a model can have written, stays the jail's to read.
 */
static void add_own_pictures(const struct engine *engine, const char *text, cJSON *out)
{
    AUTO_STRV files = {0};
    AUTO_STRV pictures = {0};
    AUTO_FREE char *home = path_home();
    agent_find_paths(text, &files, &pictures);
    FOR_EACH(named, pictures.items, pictures.len) {
        const char *below_home = home ? text_after(*named, "~/") : NULL;
        AUTO_FREE char *path =
            path_absolute(below_home ? home : engine->workspace->cwd, below_home ?: *named);
        AUTO_FREE char *real = fs_resolve(path);
        AUTO_BUF bytes = {0};
        if (path_below(path, engine->workspace->root) ||
            path_below(real, engine->workspace->root) || access(path, F_OK) < 0)
            continue;
        if (fs_read_regular(path, &bytes, NULL) < 0)
            buf_truncate(&bytes, 0);
        AUTO_FREE char *data = url_encode_base64(buf_str(&bytes), bytes.len);
        cJSON *picture = json_add_object(out, NULL);
        json_add_string(picture, "name", *named);
        json_add_string(picture, "data", data);
    }
}

static int serve_request(struct engine *engine, const cJSON *request, struct error *err)
{
    const char *text = json_get_string(request, "text") ?: "";
    engine->planning = json_get_bool(request, "planning", false);
    if (strlen(text) > AGENT_MAX_TASK)
        return error_set(err, "the message is longer than %d MiB", AGENT_MAX_TASK >> 20);
    AUTO_JSON *pictures =
        cJSON_Duplicate(json_get(request, "pictures"), true) ?: cJSON_CreateArray();
    struct agent_turn turn = {engine->planning ? AGENT_PLAN : AGENT_WORK, text,
                              json_get(request, "files"), pictures};
    if (!engine->in_editor)
        add_own_pictures(engine, text, pictures);
    return commands_is_command(text) ? commands_run(engine, &turn, err)
                                     : engine_turn(engine, &turn, err);
}

static void send_history(struct engine *engine)
{
    AUTO_BOX *box = NULL;
    AUTO_STRV ids = {0};
    if (engine->open_box(engine->context, 0, &box, NULL) == 0)
        tasks_list(box, &ids);
    for (size_t i = ids.len < HISTORY_TASKS ? ids.len : HISTORY_TASKS; i-- > 0;) {
        AUTO_TASK task = {0};
        if (task_load_by_id(box, ids.items[i], &task, NULL) == 0)
            FOR_EACH(text, task.instructions.items, task.instructions.len)
                if (strlen(*text) <= HISTORY_LINE)
                    engine_send("history", "text", *text);
    }
}

int engine_serve(struct engine *engine, struct error *err)
{
    engine->report = (struct report){.fd = STDOUT_FILENO, .json = true, .streams = true};
    engine->person = (struct agent_person){take_words, allows, &engine->policy->allow, engine};
    engine->options.person = &engine->person;
    engine->options.attempts = 0;
    engine->state = report_new("ready");
    json_add_string(engine->state, "box", engine->box_name);
    engine_send("place", "root", engine->workspace->root);
    if (!engine->in_editor)
        send_history(engine);
    int status = engine->options.resume ? engine_resume(engine, NULL, err)
                                        : engine_choose_model(engine, &engine->options.llm, err);
    while (status == 0) {
        send_ready(engine);
        AUTO_JSON *request = receive(engine, true);
        AUTO_ERROR failure = {0};
        if (!request)
            break;
        if (serve_request(engine, request, &failure) < 0)
            engine_report_failure(&failure);
    }
    engine_close(engine);
    buf_free(&engine->input.text);
    buf_free(&engine->report.held);
    strv_free(&engine->declined);
    json_free(&engine->state);
    free(engine->task_id);
    free(engine->model);
    free(engine->provider);
    return status;
}
