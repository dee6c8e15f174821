#include "agent/llm/formats/turn.h"

#include "agent/llm/formats/format.h"
#include "common/base/text.h"

void llm_turn_init(struct llm_turn *turn, const struct llm_format *format)
{
    *turn = (struct llm_turn){
        .format = format,
        .extra = cJSON_CreateObject(),
        .counts = {-1, -1, -1, -1, -1},
    };
}

void llm_turn_free(struct llm_turn *turn)
{
    for (size_t i = 0; i < turn->part_count; i++) {
        struct llm_part *part = &turn->parts[i];
        cJSON_Delete(part->item);
        buf_free(&part->body);
        buf_free(&part->signature);
        free(part->id);
        free(part->name);
    }
    free(turn->parts);
    buf_free(&turn->text);
    buf_free(&turn->reasoning);
    cJSON_Delete(turn->extra);
    free(turn->stop_name);
    llm_failure_clear(&turn->failure);
    *turn = (struct llm_turn){0};
}

static bool is_error_event(const cJSON *event)
{
    const cJSON *error = json_get(event, "error");
    const char *type = json_get_string(event, "type");
    type = type ? type : json_get_string(event, "object");
    return cJSON_IsObject(error) || cJSON_IsString(error) || (type && streq(type, "error"));
}

void llm_turn_event(void *data, const char *text, size_t len, bool is_error)
{
    struct llm_turn *turn = data;
    if (turn->ended || turn->too_long || turn->failure.kind)
        return;
    if (text_after(text, "[DONE]")) {
        turn->ended = true;
        if (!turn->stop && turn->format->done_is_whole)
            turn->stop = LLM_STOP_WHOLE;
        return;
    }
    AUTO_JSON *event = NULL;
    bool readable = json_parse(text, len, JSON_LOSSY, &event, NULL) == 0 && cJSON_IsObject(event);
    if (is_error || is_error_event(event)) {
        llm_failure_read(&turn->failure, 0, text, len);
    } else if (!readable) {
        AUTO_BUF words = {0};
        text_add_utf8(&words, text, len);
        llm_failure_set(&turn->failure, LLM_FAILURE_GARBLED, "the reply is not valid JSON: %s",
                        buf_str(&words));
    } else {
        turn->events++;
        turn->event_len = len;
        turn->event_has_nul = llm_arguments_hold_nul(text, len);
        turn->format->event(turn, event);
    }
}

static bool keep(struct llm_turn *turn, size_t len)
{
    turn->kept += len;
    turn->too_long |= turn->kept > LLM_TURN_MAX;
    return !turn->too_long;
}

void llm_turn_append(struct llm_turn *turn, struct buf *to, const char *text)
{
    if (text && keep(turn, strlen(text)))
        buf_add_str(to, text);
}

cJSON *llm_turn_copy(struct llm_turn *turn, const cJSON *value)
{
    /* An event counts once, however many values are taken from it. */
    keep(turn, turn->event_len);
    turn->event_len = 0;
    cJSON *copy = cJSON_Duplicate(value, true);
    if (!copy)
        alloc_exhausted();
    return copy;
}

struct llm_part *llm_turn_add_part(struct llm_turn *turn, int64_t index, const cJSON *item)
{
    if (turn->part_count == LLM_PARTS_MAX) {
        turn->too_long = true;
        return &turn->parts[turn->part_count - 1];
    }
    struct llm_part *part = PUSH(turn->parts, turn->part_count);
    part->index = index;
    part->item = cJSON_IsObject(item) ? llm_turn_copy(turn, item) : cJSON_CreateObject();
    return part;
}

struct llm_part *llm_turn_find_part(struct llm_turn *turn, int64_t index)
{
    for (size_t i = turn->part_count; i-- > 0;)
        if (turn->parts[i].index == index)
            return &turn->parts[i];
    return NULL;
}

static void set_once(struct llm_turn *turn, char **to, const char *text)
{
    if (!*to && text && *text && keep(turn, strlen(text)))
        *to = xstrdup(text);
}

void llm_turn_set_call(struct llm_turn *turn, struct llm_part *part, const char *id,
                       const char *name, const cJSON *arguments)
{
    if (!part->is_call && ++turn->call_count > LLM_CALLS_MAX)
        turn->too_long = true;
    part->is_call = true;
    set_once(turn, &part->id, id);
    set_once(turn, &part->name, name);
    if (cJSON_IsString(arguments)) {
        llm_turn_append(turn, &part->body, cJSON_GetStringValue(arguments));
    } else if (arguments && !cJSON_IsNull(arguments)) {
        buf_truncate(&part->body, 0);
        json_print(&part->body, arguments);
        keep(turn, part->body.len);
        part->had_nul = turn->event_has_nul;
    }
}

void llm_turn_stop(struct llm_turn *turn, const char *name, const struct llm_stop_name *names)
{
    /* Some servers follow "length" with "stop"; a reply that was cut stays cut. */
    if (!name || !*name || turn->stop > LLM_STOP_WHOLE)
        return;
    while (names->name && !streq(names->name, name))
        names++;
    turn->stop = names->stop;
    free(turn->stop_name);
    turn->stop_name = xstrdup(name);
    if (!turn->stop)
        llm_failure_set(&turn->failure, LLM_FAILURE_PASSING, "the reply ended with \"%s\"", name);
}

void llm_turn_count(int64_t *count, const cJSON *object, const char *key)
{
    int64_t value = json_get_int(object, key, -1);
    if (value >= 0 && value <= INT32_MAX)
        *count = value;
}

void llm_turn_cost(struct llm_turn *turn, const cJSON *usage)
{
    double cost = cJSON_GetNumberValue(json_get(usage, "cost"));
    if (cost >= 0 && cost < 1e6)
        turn->counts.cost = cost;
}

void llm_turn_fail(struct llm_turn *turn, const cJSON *error)
{
    AUTO_BUF text = {0};
    if (cJSON_IsObject(error))
        json_print(&text, error);
    else
        buf_add_str(&text, "the server failed without saying why");
    llm_failure_read(&turn->failure, 0, text.data, text.len);
}
