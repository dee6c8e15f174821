#include "agent/acp/thread.h"

#include "agent/acp/content.h"
#include "agent/engine/commands.h"
#include "agent/events/display.h"
#include "agent/serve/rpc.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <unistd.h>

static const char *const modes[][3] = {
    {"code", "Code", "Changes stay in a box until you apply them"},
    {"plan", "Plan", "Works on a throwaway fork, and keeps no change"},
};

/* A client that has gone is noticed when its input ends. */
void thread_write(cJSON *message)
{
    json_write_line(STDOUT_FILENO, message);
    cJSON_Delete(message);
}

static const char *text_of(const cJSON *event, const char *key)
{
    return json_get_string(event, key) ?: "";
}

/* Returns the parameters. */
static cJSON *add_method(const struct thread *thread, cJSON *message, const char *method)
{
    json_add_string(message, "jsonrpc", "2.0");
    json_add_string(message, "method", method);
    cJSON *params = json_add_object(message, "params");
    json_add_string(params, "sessionId", thread->id);
    return params;
}

/* Takes the update over. */
static void send_update(struct thread *thread, const char *kind, cJSON *update)
{
    cJSON *message = cJSON_CreateObject();
    json_add_string(update, "sessionUpdate", kind);
    json_add(add_method(thread, message, "session/update"), "update", update);
    /* Editors drop what comes before they know of the session, unless they are loading it. */
    if (thread->state || (thread->is_stored && !thread->is_silent))
        thread_write(message);
    else
        cJSON_Delete(message);
}

static void send_chunk(struct thread *thread, const char *kind, const char *text)
{
    if (!*text)
        return;
    cJSON *update = cJSON_CreateObject();
    json_add(update, "content", content_new_text(text));
    send_update(thread, kind, update);
    thread->mid_message = streq(kind, "agent_message_chunk");
}

/* Cordon's own words, as a paragraph. */
static void say(struct thread *thread, const char *text)
{
    AUTO_FREE char *paragraph = xasprintf("%s%s\n\n", thread->mid_message ? "\n\n" : "", text);
    send_chunk(thread, "agent_message_chunk", paragraph);
    thread->mid_message = false;
}

static cJSON *new_call(const char *id, const char *title, const char *kind, const char *status)
{
    AUTO_FREE char *own = fs_random_name(12);
    cJSON *call = cJSON_CreateObject();
    json_add_string(call, "toolCallId", id ?: own);
    if (title) {
        json_add_string(call, "title", title);
        json_add_string(call, "kind", kind);
    }
    json_add_string(call, "status", status);
    return call;
}

static void end_call(struct thread *thread, const char *status, cJSON *content)
{
    if (!thread->call) {
        cJSON_Delete(content);
        return;
    }
    cJSON *update = new_call(thread->call, NULL, NULL, status);
    if (content)
        json_add(update, "content", content);
    send_update(thread, "tool_call_update", update);
    free(TAKE(thread->call));
}

static void begin_call(struct thread *thread, cJSON *call)
{
    end_call(thread, "failed", NULL);
    thread->call = xstrdup(text_of(call, "toolCallId"));
    thread->mid_message = false;
    send_update(thread, "tool_call", call);
}

static void add_output(cJSON *content, const char *text)
{
    AUTO_FREE char *fenced = content_fence(text);
    if (*text)
        content_add_text(content, fenced);
}

static void on_words(struct thread *thread, const cJSON *event)
{
    thread->has_turn = true;
    if (thread->replays)
        send_chunk(thread, "user_message_chunk", text_of(event, "text"));
}

static void on_text(struct thread *thread, const cJSON *event)
{
    bool reasons = json_is(event, "type", "reasoning");
    if (!thread->streamed && !reasons && thread->mid_message)
        send_chunk(thread, "agent_message_chunk", "\n\n");
    thread->streamed = true;
    send_chunk(thread, reasons ? "agent_thought_chunk" : "agent_message_chunk",
               text_of(event, "text"));
}

static void on_reply(struct thread *thread, const cJSON *event)
{
    if (!thread->streamed) {
        send_chunk(thread, "agent_thought_chunk", text_of(event, "reasoning"));
        send_chunk(thread, "agent_message_chunk", text_of(event, "text"));
    }
    thread->streamed = false;
}

static void on_call(struct thread *thread, const cJSON *event)
{
    static const char *const kinds[][2] = {
        {"view_file", "read"},      {"list_files", "read"},    {"write_file", "edit"},
        {"edit_file", "edit"},      {"apply_patch", "edit"},   {"rollback", "edit"},
        {"grep_search", "search"},  {"find_symbol", "search"}, {"repo_map", "search"},
        {"run_command", "execute"},
    };
    const char *kind = "other";
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        kind = json_is(event, "name", kinds[i][0]) ? kinds[i][1] : kind;
    const cJSON *arguments = json_get(event, "arguments");
    cJSON *call =
        new_call(json_get_string(event, "id"), text_of(event, "summary"), kind, "in_progress");
    if (cJSON_IsObject(arguments))
        json_add_copy(call, "rawInput", arguments);
    if (json_get_string(arguments, "path")) {
        AUTO_FREE char *path = path_absolute(thread->cwd, text_of(arguments, "path"));
        json_add_string(json_add_object(json_add_array(call, "locations"), NULL), "path", path);
    }
    begin_call(thread, call);
}

static void on_answer(struct thread *thread, const cJSON *event)
{
    cJSON *content = cJSON_CreateArray();
    if (!*text_of(event, "patch") || json_is(event, "name", "run_command"))
        add_output(content, text_of(event, "text"));
    content_add_patch(content, text_of(event, "patch"), thread->root);
    end_call(thread, json_get_bool(event, "failed", false) ? "failed" : "completed", content);
}

static void on_diff(struct thread *thread, const cJSON *event)
{
    begin_call(thread, new_call(NULL, "The changes in the box", "edit", "in_progress"));
    on_answer(thread, event);
}

static void on_plan(struct thread *thread, const cJSON *event)
{
    cJSON *update = cJSON_CreateObject(), *entries = json_add_array(update, "entries");
    for (const cJSON *step = json_first(event, "steps"); step; step = step->next) {
        cJSON *entry = json_add_object(entries, NULL);
        json_add_string(entry, "content", text_of(step, "text"));
        json_add_string(entry, "priority", "medium");
        json_add_string(entry, "status", text_of(step, "status"));
    }
    send_update(thread, "plan", update);
}

/* As a one-shot run words it. */
static char *describe(const cJSON *event)
{
    AUTO_BUF text = {0};
    display_event(&(struct report){0}, event, &text);
    return xstrdup(buf_str(&text) + strspn(buf_str(&text), "\n"));
}

static void on_check(struct thread *thread, const cJSON *event)
{
    AUTO_FREE char *title = describe(event);
    title[strcspn(title, "\n")] = '\0';
    if (!thread->call)
        begin_call(thread, new_call(NULL, title, "execute", "in_progress"));
    if (json_is(event, "type", "progress"))
        return;
    cJSON *update = new_call(thread->call, title, "execute",
                             json_get_int(event, "status", 0) ? "failed" : "completed");
    add_output(json_add_array(update, "content"), text_of(event, "output"));
    send_update(thread, "tool_call_update", update);
    free(TAKE(thread->call));
}

static void say_fenced(struct thread *thread, const char *text)
{
    AUTO_FREE char *fenced = content_fence(text);
    if (*text)
        say(thread, fenced);
}

static void on_news(struct thread *thread, const cJSON *event)
{
    AUTO_FREE char *text = json_get(event, "text") && !json_is(event, "type", "sample")
                               ? xstrdup(text_of(event, "text"))
                               : describe(event);
    say_fenced(thread, text);
}

static void on_result(struct thread *thread, const cJSON *event)
{
    const char *reason = text_of(event, "reason");
    end_call(thread, "failed", NULL);
    thread->streamed = false;
    if (json_is(event, "outcome", "budget"))
        thread->stop_reason = strstr(reason, "--max-steps") ? "max_turn_requests" : "max_tokens";
    if (text_after(reason, "the model declined"))
        thread->stop_reason = "refusal";
    AUTO_JSON *brief = cJSON_Duplicate(event, true);
    json_set(brief, "steps", cJSON_CreateNumber(0));
    if (!json_is(event, "outcome", "answered") && !json_is(event, "outcome", "error"))
        on_news(thread, brief);
}

static void on_failure(struct thread *thread, const cJSON *event)
{
    const char *hint = json_get_string(event, "hint");
    AUTO_FREE char *text =
        xasprintf("%s%s%s", text_of(event, "message"), hint ? "; " : "", hint ?: "");
    /* A mistyped command is no failure of the protocol's. */
    if (thread->state && !thread->has_turn) {
        say_fenced(thread, text);
        return;
    }
    free(thread->failure);
    thread->failure = TAKE(text);
    thread->is_missing = json_get_bool(event, "missing", false);
}

/* avante.nvim takes any id that is not the name of its kind for a refusal. */
static void add_choice(cJSON *options, const char *name, const char *kind)
{
    cJSON *option = json_add_object(options, NULL);
    json_add_string(option, "optionId", kind);
    json_add_string(option, "name", name);
    json_add_string(option, "kind", kind);
}

/* Takes the call over, and asks whether it may go ahead. */
static void ask(struct thread *thread, cJSON *call, const char *yes, const char *always,
                const char *no)
{
    if (thread->cancelled) {
        link_answer(&thread->link, "answer", "no");
        cJSON_Delete(call);
        return;
    }
    begin_call(thread, cJSON_Duplicate(call, true));
    cJSON *request = cJSON_CreateObject();
    thread->question = xstrdup(thread->call);
    json_add_string(request, "id", thread->question);
    cJSON *params = add_method(thread, request, "session/request_permission");
    json_add(params, "toolCall", call);
    cJSON *options = json_add_array(params, "options");
    add_choice(options, yes, "allow_once");
    if (always)
        add_choice(options, always, "allow_always");
    add_choice(options, no, "reject_once");
    thread_write(request);
}

static void answer(struct thread *thread, const char *choice)
{
    if (!thread->question)
        return;
    bool agreed = streq(choice, "yes") || streq(choice, "always");
    free(TAKE(thread->question));
    end_call(thread, agreed ? "completed" : "failed", NULL);
    link_answer(&thread->link, "answer", choice);
}

static void on_ask_host(struct thread *thread, const cJSON *event)
{
    AUTO_FREE char *title = xasprintf("Let the jail reach %s", text_of(event, "host"));
    ask(thread, new_call(NULL, title, "fetch", "pending"), "Allow in this session",
        "Always allow in this project", "Refuse");
}

static void on_ask_apply(struct thread *thread, const cJSON *event)
{
    int64_t files = json_get_int(event, "files", 0);
    AUTO_FREE char *title = xasprintf("Apply %" PRId64 " changed file%s (%s)", files,
                                      text_plural(files), text_of(event, "outcome"));
    AUTO_FREE char *verdict = xasprintf(
        "%s: %s%s", text_of(event, "outcome"), text_of(event, "reason"),
        json_get_bool(event, "cut", false) ? "\nThe patch is too long to show whole." : "");
    cJSON *call = new_call(NULL, title, "edit", "pending");
    cJSON *content = json_add_array(call, "content");
    add_output(content, verdict);
    content_add_patch(content, text_of(event, "patch"), thread->root);
    ask(thread, call, "Apply to my files", NULL, "Keep in the box");
}

static void on_poll(struct thread *thread, const cJSON *event)
{
    (void)event;
    link_answer(&thread->link, "text", NULL);
}

static void on_replay(struct thread *thread, const cJSON *event)
{
    thread->replays = json_get_string(event, "on");
}

static void on_place(struct thread *thread, const cJSON *event)
{
    free(thread->root);
    thread->root = xstrdup(text_of(event, "root"));
}

static void add_modes(cJSON *list, const char *key)
{
    for (size_t i = 0; i < ARRAY_LEN(modes); i++) {
        cJSON *mode = json_add_object(list, NULL);
        json_add_string(mode, key, modes[i][0]);
        json_add_string(mode, "name", modes[i][1]);
        json_add_string(mode, "description", modes[i][2]);
    }
}

void thread_add_options(const struct thread *thread, cJSON *parent)
{
    cJSON *option = json_add_object(json_add_array(parent, "configOptions"), NULL);
    json_add_string(option, "id", "mode");
    json_add_string(option, "name", "Mode");
    json_add_string(option, "category", "mode");
    json_add_string(option, "type", "select");
    json_add_string(option, "currentValue", modes[thread->planning][0]);
    add_modes(json_add_array(option, "options"), "value");
}

void thread_set_planning(struct thread *thread, bool planning)
{
    if (planning == thread->planning)
        return;
    thread->planning = planning;
    cJSON *mode = cJSON_CreateObject(), *options = cJSON_CreateObject();
    json_add_string(mode, "currentModeId", modes[planning][0]);
    send_update(thread, "current_mode_update", mode);
    thread_add_options(thread, options);
    send_update(thread, "config_option_update", options);
}

static void send_usage(struct thread *thread)
{
    const cJSON *cost = json_get(thread->state, "cost_usd");
    cJSON *update = cJSON_CreateObject();
    json_add_int(update, "used", json_get_int(thread->state, "prompt_tokens", 0));
    json_add_int(update, "size", json_get_int(thread->state, "context_tokens", 0));
    if (cJSON_IsNumber(cost) && cost->valuedouble > 0) {
        cJSON *spent = json_add_object(update, "cost");
        json_add_copy(spent, "amount", cost);
        json_add_string(spent, "currency", "USD");
    }
    send_update(thread, "usage_update", update);
}

static void introduce(struct thread *thread)
{
    cJSON *result = json_add_object(thread->reply, "result");
    if (!thread->is_stored)
        json_add_string(result, "sessionId", thread->id);
    cJSON *state = json_add_object(result, "modes");
    json_add_string(state, "currentModeId", modes[0][0]);
    add_modes(json_add_array(state, "availableModes"), "id");
    thread_add_options(thread, result);
    thread_write(TAKE(thread->reply));

    cJSON *update = cJSON_CreateObject(), *list = json_add_array(update, "availableCommands");
    for (const struct command *command = commands; command->name; command++) {
        if (!command->run)
            continue;
        cJSON *item = json_add_object(list, NULL);
        json_add_string(item, "name", command->name);
        json_add_string(item, "description", command->purpose);
        if (command->operands)
            json_add_string(json_add_object(item, "input"), "hint", command->operands);
    }
    send_update(thread, "available_commands_update", update);
}

static void send_stop(cJSON *reply, const char *reason)
{
    json_add_string(json_add_object(reply, "result"), "stopReason", reason);
    thread_write(reply);
}

static void finish(struct thread *thread)
{
    AUTO_FREE char *failure = TAKE(thread->failure);
    cJSON *reply = TAKE(thread->reply);
    if (reply && failure && !(thread->cancelled && thread->state)) {
        cJSON *error = json_add_object(reply, "error");
        json_add_int(error, "code",
                     thread->is_missing && !thread->state ? THREAD_NOT_FOUND : RPC_INTERNAL_ERROR);
        json_add_string(error, "message", failure);
        thread_write(reply);
    } else if (reply) {
        send_stop(reply, thread->cancelled ? "cancelled" : thread->stop_reason ?: "end_turn");
    }
}

static void on_ready(struct thread *thread, const cJSON *event)
{
    bool is_first = !thread->state;
    end_call(thread, "failed", NULL);
    json_free(&thread->state);
    thread->state = cJSON_Duplicate(event, true);
    if (is_first) {
        introduce(thread);
    } else {
        /* The client may have set the mode while the request was served. */
        if (json_get_bool(event, "planning", false) != thread->asked_to_plan)
            thread_set_planning(thread, !thread->asked_to_plan);
        send_usage(thread);
        finish(thread);
    }
    if (thread->next[0])
        thread_prompt(thread, TAKE(thread->next[0]), TAKE(thread->next[1]));
}

void thread_prompt(struct thread *thread, cJSON *reply, cJSON *request)
{
    if (thread->reply) {
        thread_cancel(thread);
        thread->next[0] = reply;
        thread->next[1] = request;
        return;
    }
    thread->reply = reply;
    thread->stop_reason = NULL;
    thread->cancelled = thread->has_turn = thread->mid_message = false;
    json_add_bool(request, "planning", thread->asked_to_plan = thread->planning);
    link_request(&thread->link, request);
}

void thread_cancel(struct thread *thread)
{
    if (thread->next[0])
        send_stop(TAKE(thread->next[0]), "cancelled");
    json_free(&thread->next[1]);
    if (!thread->reply || !thread->state)
        return;
    thread->cancelled = true;
    link_cancel(&thread->link);
    answer(thread, "no");
}

void thread_take_response(struct thread *thread, const cJSON *response)
{
    const cJSON *outcome = json_get(json_get(response, "result"), "outcome");
    const char *id = json_is(outcome, "outcome", "selected") ? text_of(outcome, "optionId") : "";
    if (thread->question && json_is(response, "id", thread->question))
        answer(thread, streq(id, "allow_once")     ? "yes"
                       : streq(id, "allow_always") ? "always"
                                                   : "no");
}

bool thread_read(struct thread *thread)
{
    static const struct {
        const char *type;
        void (*handle)(struct thread *thread, const cJSON *event);
    } handlers[] = {
        {"prompt", on_words},    {"steering", on_words},    {"text", on_text},
        {"reasoning", on_text},  {"reply", on_reply},       {"call", on_call},
        {"answer", on_answer},   {"diff", on_diff},         {"plan", on_plan},
        {"progress", on_check},  {"check", on_check},       {"remark", on_news},
        {"note", on_news},       {"verdict", on_news},      {"recovery", on_news},
        {"compaction", on_news}, {"sample", on_news},       {"result", on_result},
        {"failure", on_failure}, {"ask_host", on_ask_host}, {"ask_apply", on_ask_apply},
        {"poll", on_poll},       {"replay", on_replay},     {"place", on_place},
        {"ready", on_ready},
    };
    bool goes_on = link_read(thread->link.events, &thread->link.lines);
    for (cJSON *event; (event = link_next(&thread->link)); cJSON_Delete(event))
        for (size_t i = 0; i < ARRAY_LEN(handlers); i++)
            if (json_is(event, "type", handlers[i].type))
                handlers[i].handle(thread, event);
    return goes_on;
}

void thread_free(struct thread *thread)
{
    link_stop(&thread->link);
    if (thread->next[0])
        send_stop(thread->next[0], "cancelled");
    if (!thread->failure)
        thread->failure = xstrdup("the agent has ended; load the session again");
    finish(thread);
    json_free(&thread->next[1]);
    json_free(&thread->servers);
    json_free(&thread->state);
    free(thread->id);
    free(thread->cwd);
    free(thread->root);
    free(thread->question);
    free(thread->call);
    free(thread);
}
