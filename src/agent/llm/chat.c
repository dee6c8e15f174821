#include "agent/llm/chat.h"

#include "agent/llm/calls/describe.h"
#include "common/base/fs.h"
#include "common/base/text.h"

enum { TOKENS_PER_MESSAGE = 5, TOKENS_PER_PICTURE = 1600, ID_DIGITS = 16 };

/* Spliced into the last block of a user's message, to ask for caching up to there. */
static const char CACHE_MARK[] = ",\"cache_control\":{\"type\":\"ephemeral\"}";

static const char INTERRUPTED[] =
    "This call was interrupted, and may or may not have taken effect.";

static bool is_blank(const char *text)
{
    return !text || !text[strspn(text, " \t\r\n")];
}

static char *redacted(const struct llm *llm, const char *text)
{
    struct buf out = {0};
    llm_redact(llm, &out, text, strlen(text));
    return buf_take(&out);
}

static void count(struct llm_chat *chat, const char *text)
{
    chat->estimate += llm_estimate_tokens(text, strlen(text)) + TOKENS_PER_MESSAGE;
}

/* Adds an array's elements, each after a comma. */
static void add_elements(struct buf *out, const cJSON *array)
{
    for (const cJSON *element = array->child; element; element = element->next) {
        buf_add_char(out, ',');
        json_print(out, element);
    }
}

static bool is_marked(const struct llm_chat *chat)
{
    return !(chat->llm->quirks & LLM_QUIRK_NO_CACHE_MARKS);
}

static void add_user_side(const struct llm_chat *chat, struct buf *out)
{
    AUTO_BUF text = {0};
    for (size_t i = 0; chat->results_as_text && i < chat->result_count; i++)
        buf_printf(&text, "%s<tool_response>\n%s\n</tool_response>", i ? "\n" : "",
                   chat->results[i].text);
    if (chat->text.len)
        buf_printf(&text, "%s%s", text.len ? "\n\n" : "", chat->text.data);
    struct llm_user_side side = {
        .results = chat->results,
        .result_count = chat->results_as_text ? 0 : chat->result_count,
        .pictures = chat->pictures,
        .picture_count = chat->picture_count,
        .text = text.len ? text.data : NULL,
        .markable = is_marked(chat),
    };
    AUTO_FREE struct llm_result *results = NULL;
    AUTO_FREE char *joined = NULL;
    if (side.text && side.result_count && chat->llm->quirks & LLM_QUIRK_JOINED_RESULTS) {
        results = xcalloc(side.result_count, sizeof(*results));
        memcpy(results, side.results, side.result_count * sizeof(*results));
        struct llm_result *last = &results[side.result_count - 1];
        last->text = joined = xasprintf("%s\n\n%s", last->text, side.text);
        side = (struct llm_user_side){results, side.result_count, .markable = side.markable};
    }
    AUTO_JSON *messages = cJSON_CreateArray();
    chat->llm->provider.format->add_user(messages, &side);
    add_elements(out, messages);
}

static void clear_pictures(struct llm_chat *chat)
{
    for (size_t i = 0; i < chat->picture_count; i++) {
        free(chat->pictures[i].type);
        free(chat->pictures[i].base64);
    }
    free(TAKE(chat->pictures));
    chat->picture_count = 0;
}

static void add_plain_reply(const struct llm_format *format, struct buf *out, const char *text)
{
    AUTO_JSON *messages = cJSON_CreateArray();
    if (format->add_assistant)
        format->add_assistant(messages, text);
    else
        llm_wire_message(messages, "assistant", text);
    add_elements(out, messages);
}

static void clear_user_side(struct llm_chat *chat)
{
    for (size_t i = 0; i < chat->result_count; i++) {
        free(chat->results[i].id);
        free(chat->results[i].name);
        free(chat->results[i].text);
    }
    free(TAKE(chat->results));
    chat->result_count = chat->answered = 0;
    clear_pictures(chat);
    buf_free(&chat->text);
}

/* Entries. A live conversation and a restored one both grow only through these. */

static int take_text(struct llm_chat *chat, const char *text)
{
    if (!text)
        return -1;
    buf_printf(&chat->text, "%s%s", chat->text.len ? "\n\n" : "", text);
    count(chat, text);
    return 0;
}

static int take_user(struct llm_chat *chat, const cJSON *entry)
{
    return llm_chat_open_calls(chat) ? -1 : take_text(chat, json_get_string(entry, "text"));
}

/* One without data takes back those before it. */
static int take_picture(struct llm_chat *chat, const cJSON *entry)
{
    const char *type = json_get_string(entry, "type"), *data = json_get_string(entry, "data");
    if (take_text(chat, json_get_string(entry, "text")) < 0)
        return -1;
    if (!type || !data) {
        clear_pictures(chat);
    } else if (chat->llm->info.sees_pictures) {
        *PUSH(chat->pictures, chat->picture_count) =
            (struct llm_picture){xstrdup(type), xstrdup(data)};
        chat->offset += TOKENS_PER_PICTURE; /* too rough a guess to hold a count against */
    }
    return 0;
}

static int take_result(struct llm_chat *chat, const cJSON *entry)
{
    const char *text = json_get_string(entry, "text");
    if (!text || !llm_chat_open_calls(chat))
        return -1;
    struct llm_result *result = &chat->results[chat->answered++];
    result->text = xstrdup(text);
    result->failed = json_get_bool(entry, "failed", false);
    count(chat, text);
    return 0;
}

/* A reply in the form that every model can read, and that is read back as calls if one copies it.
 */
static void add_neutral_text(struct buf *out, const cJSON *entry)
{
    buf_add_str(out, json_get_string(entry, "text"));
    for (const cJSON *call = json_first(entry, "calls"); call; call = call->next) {
        AUTO_JSON *printed = cJSON_CreateObject();
        json_add_copy(printed, "name", json_get(call, "name"));
        json_add_copy(printed, "arguments", json_get(call, "arguments"));
        buf_add_str(out, out->len ? "\n<tool_call>\n" : "<tool_call>\n");
        json_print(out, printed);
        buf_add_str(out, "\n</tool_call>");
    }
}

static int take_assistant(struct llm_chat *chat, const cJSON *entry)
{
    struct llm *llm = chat->llm;
    const char *native = json_get_string(entry, "native");
    if (!native || !json_get_string(entry, "text") || llm_chat_open_calls(chat) ||
        llm_chat_is_answered(chat))
        return -1;
    for (const cJSON *call = json_first(entry, "calls"); call; call = call->next)
        if (!json_get_string(call, "id") || !json_get_string(call, "name"))
            return -1;

    if (json_get_bool(entry, "joined", false))
        llm->quirks |= LLM_QUIRK_JOINED_RESULTS;
    add_user_side(chat, &chat->history);
    chat->mark = is_marked(chat) ? chat->history.len - strlen("}]}") : 0;
    clear_user_side(chat);

    AUTO_BUF neutral = {0};
    add_neutral_text(&neutral, entry);
    count(chat, buf_str(&neutral));
    bool own =
        json_is(entry, "provider", llm->provider.name) && json_is(entry, "model", llm->model);
    if (own) {
        buf_printf(&chat->history, ",%s", native);
    } else {
        add_plain_reply(llm->provider.format, &chat->history, buf_str(&neutral));
    }
    int64_t tokens = json_get_int(entry, "tokens", -1);
    if (own && tokens >= 0)
        chat->offset = tokens - chat->estimate;

    chat->results_as_text = !own || json_get_bool(entry, "printed", false);
    for (const cJSON *call = json_first(entry, "calls"); call; call = call->next)
        *PUSH(chat->results, chat->result_count) = (struct llm_result){
            .id = xstrdup(json_get_string(call, "id")),
            .name = xstrdup(json_get_string(call, "name")),
            .id_invented = json_get_bool(call, "id_invented", false),
        };
    return 0;
}

static cJSON *new_entry(const struct llm *llm, const char *kind, const char *key, const char *text)
{
    cJSON *entry = cJSON_CreateObject();
    AUTO_FREE char *clean = redacted(llm, text);
    json_add_string(entry, "entry", kind);
    json_add_string(entry, key, clean);
    return entry;
}

static void record(const struct llm_chat *chat, const cJSON *entry)
{
    if (!chat->journal.write)
        return;
    AUTO_BUF line = {0};
    AUTO_BUF clean = {0};
    json_print(&line, entry);
    text_add_blanked(&clean, line.data, line.len, &chat->llm->unstored, TEXT_SECRET_MIN);
    chat->journal.write(chat->journal.data, clean.data, clean.len);
}

static struct llm_chat *start(struct llm *llm, const cJSON *entry,
                              const struct llm_journal *journal)
{
    struct llm_chat *chat = xcalloc(1, sizeof(*chat));
    chat->llm = llm;
    chat->journal = journal ? *journal : (struct llm_journal){0};
    chat->id = xstrdup(json_get_string(entry, "id"));
    chat->system = xstrdup(json_get_string(entry, "system"));
    count(chat, chat->system);
    if (json_first(entry, "tools")) {
        chat->tools = cJSON_Duplicate(json_get(entry, "tools"), true);
        AUTO_BUF text = {0};
        json_print(&text, chat->tools);
        count(chat, text.data);
    }
    return chat;
}

struct llm_chat *llm_chat_new(struct llm *llm, const char *system, const struct llm_tool *tools,
                              size_t tool_count, const struct llm_journal *journal)
{
    AUTO_JSON *entry = new_entry(llm, "start", "system", is_blank(system) ? "" : system);
    AUTO_FREE char *id = fs_random_name(ID_DIGITS);
    json_add_string(entry, "id", id);
    cJSON *list = json_add_array(entry, "tools");
    for (size_t i = 0; i < tool_count; i++) {
        cJSON *tool = json_add_object(list, NULL);
        json_add_string(tool, "name", tools[i].name);
        json_add_string(tool, "description", tools[i].description);
        json_add_copy(tool, "parameters", tools[i].schema);
    }
    struct llm_chat *chat = start(llm, entry, journal);
    record(chat, entry);
    return chat;
}

void llm_chat_add_user(struct llm_chat *chat, const char *text)
{
    llm_chat_close_calls(chat);
    /* Most APIs reject a blank message. */
    AUTO_JSON *entry = new_entry(chat->llm, "user", "text", is_blank(text) ? "(empty)" : text);
    if (take_user(chat, entry) == 0)
        record(chat, entry);
}

void llm_chat_add_result(struct llm_chat *chat, const char *text, bool failed)
{
    AUTO_JSON *entry = new_entry(chat->llm, "result", "text", is_blank(text) ? "(empty)" : text);
    json_add_bool(entry, "failed", failed);
    if (take_result(chat, entry) == 0)
        record(chat, entry);
}

void llm_chat_add_picture(struct llm_chat *chat, const char *name, const char *type,
                          const char *base64)
{
    AUTO_FREE char *text = xasprintf("[picture: %s]", name);
    AUTO_JSON *entry = new_entry(chat->llm, "picture", "text", text);
    json_add_string(entry, "type", type);
    json_add_string(entry, "data", base64);
    if (take_picture(chat, entry) == 0)
        record(chat, entry);
}

void llm_chat_drop_pictures(struct llm_chat *chat)
{
    llm_chat_add_picture(chat, "the server refused it, so you cannot see it", NULL, NULL);
}

void llm_chat_close_calls(struct llm_chat *chat)
{
    while (llm_chat_open_calls(chat))
        llm_chat_add_result(chat, INTERRUPTED, true);
}

void llm_chat_add_reply(struct llm_chat *chat, const struct llm_reply *reply,
                        const struct llm_turn *turn, const cJSON *messages, int64_t tokens)
{
    AUTO_JSON *entry = new_entry(chat->llm, "assistant", "text", reply->text);
    cJSON *calls = json_add_array(entry, "calls");
    for (size_t i = 0, at = 0; i < reply->call_count; i++) {
        cJSON *call = json_add_object(calls, NULL);
        json_add_string(call, "id", reply->calls[i].id);
        json_add_string(call, "name", reply->calls[i].name);
        json_add_copy(call, "arguments", reply->calls[i].arguments);
        while (at < turn->part_count && !turn->parts[at].is_call)
            at++;
        if (at < turn->part_count && !turn->parts[at++].id)
            json_add_bool(call, "id_invented", true);
    }
    if (reply->call_count && !turn->call_count)
        json_add_bool(entry, "printed", true);
    if (chat->llm->quirks & LLM_QUIRK_JOINED_RESULTS)
        json_add_bool(entry, "joined", true);
    json_add_string(entry, "provider", chat->llm->provider.name);
    json_add_string(entry, "model", chat->llm->model);
    if (tokens >= 0)
        json_add_int(entry, "tokens", tokens);

    /* Kept as a string, because parsing and printing again would not give the same bytes. */
    AUTO_BUF native = {0};
    add_elements(&native, messages);
    AUTO_FREE char *clean = redacted(chat->llm, native.len ? native.data + 1 : "");
    json_add_string(entry, "native", clean);
    if (take_assistant(chat, entry) == 0)
        record(chat, entry);
}

static bool is_start(const cJSON *entry)
{
    for (const cJSON *tool = json_first(entry, "tools"); tool; tool = tool->next)
        if (!json_get_string(tool, "name"))
            return false;
    return json_get_string(entry, "id") && json_get_string(entry, "system");
}

/* A saved turn goes into requests as it is, so it has to be what it claims. */
static int restore_assistant(struct llm_chat *chat, const cJSON *entry)
{
    const char *native = json_get_string(entry, "native");
    AUTO_FREE char *array = xasprintf("[%s]", native ? native : "");
    AUTO_JSON *messages = NULL;
    if (json_parse(array, strlen(array), JSON_LOSSY, &messages, NULL) < 0 ||
        !cJSON_IsObject(messages->child))
        return -1;
    return take_assistant(chat, entry);
}

int llm_chat_restore(struct llm *llm, struct llm_chat **chat, const cJSON *entry,
                     const struct llm_journal *journal, struct error *err)
{
    static const struct {
        const char *kind;
        int (*take)(struct llm_chat *, const cJSON *);
    } kinds[] = {{"user", take_user},
                 {"picture", take_picture},
                 {"result", take_result},
                 {"assistant", restore_assistant}};

    if (json_is(entry, "entry", "start") && is_start(entry)) {
        llm_chat_free(*chat);
        *chat = start(llm, entry, journal);
        return 0;
    }
    for (size_t i = 0; *chat && i < ARRAY_LEN(kinds); i++)
        if (json_is(entry, "entry", kinds[i].kind) && kinds[i].take(*chat, entry) == 0)
            return 0;
    return error_set(err, "an entry of the saved conversation is damaged or out of order");
}

void llm_chat_free(struct llm_chat *chat)
{
    if (!chat)
        return;
    clear_user_side(chat);
    free(chat->id);
    free(chat->system);
    cJSON_Delete(chat->tools);
    buf_free(&chat->head);
    buf_free(&chat->history);
    free(chat);
}

size_t llm_chat_open_calls(const struct llm_chat *chat)
{
    return chat->result_count - chat->answered;
}

bool llm_chat_is_answered(const struct llm_chat *chat)
{
    return !chat->result_count && !chat->text.len;
}

int64_t llm_chat_tokens(const struct llm_chat *chat)
{
    return chat->estimate + chat->offset;
}

/* Requests. */

static int make_head(struct llm_chat *chat, struct error *err)
{
    bool described = chat->tools && (chat->llm->quirks & LLM_QUIRK_NO_TOOLS);
    AUTO_BUF system = {0};
    buf_add_str(&system, chat->system);
    if (described && llm_describe_tools(&system, chat->tools, err) < 0)
        return -1;
    AUTO_JSON *fixed = cJSON_CreateObject();
    chat->llm->provider.format->begin(fixed, system.data, described ? NULL : chat->tools,
                                      is_marked(chat));
    buf_truncate(&chat->head, 0);
    json_print(&chat->head, fixed);
    buf_truncate(&chat->head, chat->head.len - strlen("]}"));
    chat->head.data[0] = ',';
    chat->head_quirks = chat->llm->quirks;
    return 0;
}

static void merge(cJSON *into, const cJSON *from)
{
    for (const cJSON *member = from ? from->child : NULL; member; member = member->next) {
        cJSON *present = cJSON_GetObjectItemCaseSensitive(into, member->string);
        if (cJSON_IsNull(member))
            cJSON_DeleteItemFromObjectCaseSensitive(into, member->string);
        else if (cJSON_IsObject(member) && cJSON_IsObject(present))
            merge(present, member);
        else
            json_set(into, member->string, cJSON_Duplicate(member, true));
    }
}

static struct llm_request describe_request(const struct llm_chat *chat)
{
    const struct llm *llm = chat->llm;
    const struct llm_sample *sample = chat->sample;
    bool varied = sample && llm->info.continues_replies, started = varied && sample->start;
    bool shorter = sample && sample->reply_tokens && sample->reply_tokens < llm->info.reply_tokens;
    /* Of a model that is not known to think, only Anthropic's API is sure to take the question. */
    bool can_think = llm->facts.thinking || llm->provider.format == &llm_anthropic;
    bool thinks = !streq(llm->effort ?: "", "none") &&
                  (llm->facts.thinks_unasked || (llm->effort && can_think));
    return (struct llm_request){
        .model = llm->model,
        .chat_id = chat->id,
        .context_tokens = llm->info.context_tokens,
        .reply_tokens = shorter ? sample->reply_tokens : llm->info.reply_tokens,
        .effort = llm->effort,
        .summarised = thinks && !(llm->quirks & (LLM_QUIRK_NO_SUMMARY | LLM_QUIRK_NO_THINKING)),
        .temperature = llm->temperature,
        .own_server = llm->own_server,
        .quirks = llm->quirks,
        .varied = varied,
        .started = started,
        .stops = started ? sample->stops : NULL,
    };
}

int llm_chat_request(struct llm_chat *chat, struct buf *body, struct error *err)
{
    const struct llm_format *format = chat->llm->provider.format;
    if ((!chat->head.len || chat->head_quirks != chat->llm->quirks) && make_head(chat, err) < 0)
        return -1;
    AUTO_JSON *options = cJSON_CreateObject();
    const struct llm_request request = describe_request(chat);
    format->options(&request, options);
    merge(options, chat->llm->facts.request);
    json_print(body, options);
    buf_truncate(body, body->len - strlen("}"));
    buf_add_str(body, chat->head.data + !options->child);

    /* A mark finds only what was cached in the twenty blocks before it, so the last request's mark
     * is repeated. */
    size_t first = body->len;
    buf_add(body, chat->history.data, chat->mark);
    if (chat->mark && is_marked(chat))
        buf_add_str(body, CACHE_MARK);
    buf_add(body, buf_str(&chat->history) + chat->mark, chat->history.len - chat->mark);
    add_user_side(chat, body);
    if (is_marked(chat)) {
        buf_truncate(body, body->len - strlen("}]}"));
        buf_printf(body, "%s}]}", CACHE_MARK);
    }
    if (request.started) {
        AUTO_FREE char *start = redacted(chat->llm, chat->sample->start);
        add_plain_reply(format, body, start);
    }
    if (body->data[first - 1] == '[')
        body->data[first] = ' ';
    buf_add_str(body, "]}");
    return 0;
}
