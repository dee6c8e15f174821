#include "agent/engine/commands.h"

#include "agent/engine/review.h"
#include "agent/engine/tasks.h"
#include "agent/loop/rewind.h"
#include "common/base/text.h"
#include "common/base/units.h"

#define BLANKS " \t\r\n"

enum { LISTED = 20, TITLE_BYTES = 60 };

static char *title_of(const char *text)
{
    text += strspn(text, BLANKS);
    size_t len = text_utf8_cut(text, strcspn(text, "\r\n"), TITLE_BYTES);
    return xasprintf("%.*s%s", (int)len, text, text[len] ? " ..." : "");
}

static int need_conversation(struct engine *engine, const char *verb, struct error *err)
{
    if (engine->task_id && engine_open(engine, err) < 0)
        return -1;
    if (!engine->task_id || !engine->session->task.instructions.len)
        return error_set(err, "there is nothing to %s", verb);
    return 0;
}

static int list_turns(struct engine *engine, cJSON **marks, struct error *err)
{
    if (need_conversation(engine, "undo", err) < 0 ||
        rewind_list(engine->session->folder, marks, err) < 0)
        return -1;
    /* Those that came with an imported task are about another box. */
    for (int i = cJSON_GetArraySize(*marks); i-- > 0;)
        if (!json_is(cJSON_GetArrayItem(*marks, i), "task", engine->task_id))
            cJSON_DeleteItemFromArray(*marks, i);
    return (*marks)->child ? 0 : error_set(err, "there is nothing to undo");
}

static int go_back(struct engine *engine, const cJSON *mark, struct error *err)
{
    const char *text = json_get_string(mark, "text") ?: "";
    AUTO_FREE char *title = title_of(text);
    AUTO_BUF others = {0};
    if (rewind_to(engine->session, mark, &others, err) < 0)
        return -1;
    engine_note("The %s as before \"%s\". /redo returns.%s",
                others.len ? "conversation is" : "files and the conversation are", title,
                buf_str(&others));
    engine_send("refill", "text", text);
    return engine_recall_tokens(engine, err);
}

static int undo(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    (void)turn;
    AUTO_JSON *marks = NULL;
    if (list_turns(engine, &marks, err) < 0)
        return -1;
    return go_back(engine, cJSON_GetArrayItem(marks, cJSON_GetArraySize(marks) - 1), err);
}

static int rewind_turns(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    AUTO_JSON *marks = NULL;
    if (list_turns(engine, &marks, err) < 0)
        return -1;
    int count = cJSON_GetArraySize(marks);
    int64_t number;
    if (*turn->text)
        return units_parse_int(turn->text, 1, count, &number, err) < 0
                   ? error_wrap(err, "/rewind")
                   : go_back(engine, cJSON_GetArrayItem(marks, (int)number - 1), err);
    AUTO_BUF list = {0};
    for (int i = count > LISTED ? count - LISTED : 0; i < count; i++) {
        AUTO_FREE char *title =
            title_of(json_get_string(cJSON_GetArrayItem(marks, i), "text") ?: "");
        buf_printf(&list, "%3d  %s\n", i + 1, title);
    }
    engine_note("%s/rewind N returns to just before turn N.", buf_str(&list));
    engine_send("refill", "text", "/rewind ");
    return 0;
}

static int redo(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    (void)turn;
    if (!engine->task_id)
        return error_set(err, "there is nothing to redo");
    AUTO_BUF others = {0};
    if (engine_open(engine, err) < 0 || rewind_redo(engine->session, &others, err) < 0)
        return -1;
    engine_note("The files and the conversation are back.%s", buf_str(&others));
    return engine_recall_tokens(engine, err);
}

static int plan(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    struct agent_turn planned = *turn;
    planned.kind = AGENT_PLAN;
    if (*turn->text)
        return engine_turn(engine, &planned, err);
    engine->planning = !engine->planning;
    engine_note("%s", engine->planning
                          ? "Planning: each turn works on a throwaway fork, until /plan again."
                          : "Planning is over, so changes are kept again.");
    return 0;
}

static int compact(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    if (need_conversation(engine, "compact", err) < 0)
        return -1;
    return engine_turn(engine, &(struct agent_turn){AGENT_COMPACT, turn->text}, err);
}

static int switch_model(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    AUTO_STRV words = {0};
    strv_split(&words, turn->text, strlen(turn->text), ' ');
    if (words.len > 2)
        return error_set(err, "/model takes a name, and perhaps a provider");
    if (!words.len) {
        engine_note("The model is %s. /model NAME goes on with another.",
                    json_get_string(engine->state, "model"));
        return 0;
    }
    AUTO_FREE char *model = xstrdup(words.items[0]);
    AUTO_FREE char *provider = xstrdup_or_null(words.items[1] ?: engine->options.llm.provider);
    struct llm_settings settings = engine->options.llm;
    settings.model = model;
    settings.provider = provider;
    /* One provider's key must not go to another's server. */
    if (words.items[1])
        settings.base_url = NULL;
    if (engine->task_id
            ? engine_open(engine, err) < 0 || agent_set_model(engine->session, &settings, err) < 0
            : engine_choose_model(engine, &settings, err) < 0)
        return -1;
    engine->options.llm = settings;
    free(engine->model);
    free(engine->provider);
    engine->model = TAKE(model);
    engine->provider = TAKE(provider);
    engine_note("The model is now %s.", engine->model);
    return engine->session ? session_save(engine->session, err) : 0;
}

static int start_anew(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    (void)turn;
    engine_close(engine);
    if (engine_choose_model(engine, &engine->options.llm, err) < 0)
        return -1;
    task_set(&engine->task_id, NULL);
    json_set(engine->state, "prompt_tokens", cJSON_CreateNumber(0));
    json_set(engine->state, "cost_usd", cJSON_CreateNumber(0));
    engine_note("This is a new conversation. The files stay as they are.");
    return 0;
}

static int resume(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    AUTO_BOX *box = NULL;
    AUTO_STRV ids = {0};
    if (engine->open_box(engine->context, 0, &box, NULL) == 0)
        tasks_list(box, &ids);
    if (!ids.len)
        return error_set(err, "the box '%s' has no conversation to resume", engine->box_name);
    int64_t number;
    if (strv_contains(&ids, turn->text))
        return engine_resume(engine, turn->text, err);
    if (*turn->text)
        return units_parse_int(turn->text, 1, (int64_t)ids.len, &number, err) < 0
                   ? error_wrap(err, "/resume")
                   : engine_resume(engine, ids.items[number - 1], err);
    AUTO_BUF list = {0};
    for (size_t i = 0; i < ids.len && i < LISTED; i++) {
        AUTO_TASK task = {0};
        task_load_by_id(box, ids.items[i], &task, NULL);
        AUTO_FREE char *title = title_of(task.instructions.len ? task.instructions.items[0] : "");
        buf_printf(&list, "%3zu  %s  %s\n", i + 1, ids.items[i], title);
    }
    engine_note("%s/resume N goes on with one of these. The files stay as they are.", list.data);
    engine_send("refill", "text", "/resume ");
    return 0;
}

static int help(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    (void)turn;
    (void)err;
    AUTO_BUF text = {0};
    for (const struct command *command = commands; command->name; command++) {
        AUTO_FREE char *usage = xasprintf("/%s %s", command->name, command->operands ?: "");
        if (command->run || !engine->in_editor)
            buf_printf(&text, "%-17s %s\n", usage, command->purpose);
    }
    engine_note("%s%-17s run it in the jail\n%-17s show the model a file", text.data, "!COMMAND",
                "@PATH");
    return 0;
}

const struct command commands[] = {
    {"diff", "[PATH]", "show the changes as a patch", review_diff},
    {"apply", "[PATH]", "write the changes to your files", review_apply},
    {"verify", "[OPTION]", "run the checks on the changes", review_verify},
    {"undo", NULL, "take back the last turn, with all that it did", undo},
    {"redo", NULL, "take back the last undo or rewind", redo},
    {"rewind", "[N]", "list the turns, or return to before one", rewind_turns},
    {"plan", "[TEXT]", "plan on a throwaway fork; alone, turn that on or off", plan},
    {"compact", "[FOCUS]", "replace the conversation with a summary", compact},
    {"model", "[NAME]", "show or change the model", switch_model},
    {"new", NULL, "start a new conversation on the same files", start_anew},
    {"resume", "[N]", "list the box's conversations, or go on with one", resume},
    {"help", NULL, "list the commands", help},
    {"quit", NULL, "leave; the work stays in the box", NULL},
    {0},
};

bool commands_is_command(const char *text)
{
    return *text == '!' || (*text == '/' && !memchr(text + 1, '/', strcspn(text + 1, BLANKS)));
}

static int refuse_unknown(const char *name, struct error *err)
{
    const char *names[ARRAY_LEN(commands)] = {0};
    for (size_t i = 0; commands[i].name; i++)
        names[i] = commands[i].name;
    const char *nearest = text_nearest(name, names);
    error_set(err, "there is no command /%s", name);
    return nearest ? error_hint(err, "did you mean /%s?", nearest)
                   : error_hint(err, "/help lists the commands");
}

int commands_run(struct engine *engine, const struct agent_turn *turn, struct error *err)
{
    const char *text = turn->text + 1;
    AUTO_FREE char *name = xstrndup(text, *turn->text == '!' ? 0 : strcspn(text, BLANKS));
    text += strlen(name);
    text += strspn(text, BLANKS);
    /* A list leaves its command at the prompt, and a person may type that again. */
    if (*name && *text == '/' && strcspn(text + 1, BLANKS) == strlen(name) &&
        text_after(text + 1, name))
        text += 1 + strlen(name) + strspn(text + 1 + strlen(name), BLANKS);
    size_t len = strlen(text);
    while (len && strchr(BLANKS, text[len - 1]))
        len--;
    AUTO_FREE char *operands = xstrndup(text, len);
    if (*turn->text == '!')
        return len ? engine_turn(engine, &(struct agent_turn){AGENT_COMMAND, operands}, err)
                   : error_set(err, "put a command after the !");
    for (const struct command *command = commands; command->name; command++) {
        if (!streq(command->name, name))
            continue;
        if (len && !command->operands)
            return error_set(err, "/%s takes nothing after it", name);
        if (!command->run)
            return error_set(err, "/%s is for the terminal; close the thread instead", name);
        return command->run(
            engine, &(struct agent_turn){turn->kind, operands, turn->files, turn->pictures}, err);
    }
    return refuse_unknown(name, err);
}
