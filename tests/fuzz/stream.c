/* A model server's reply, in each wire format. How it is split must make no difference. */
#include "agent/llm/transport/stream.h"
#include "agent/llm/formats/format.h"
#include "fuzz.h"

static void replay(struct llm_turn *turn)
{
    for (size_t i = 0; i < turn->part_count; i++) {
        struct llm_part *part = &turn->parts[i];
        if (!part->is_call)
            continue;
        part->id = part->id ? part->id : xstrdup("id");
        part->name = part->name ? part->name : xstrdup("name");
        buf_truncate(&part->body, 0);
        buf_add_str(&part->body, "{}");
    }
    AUTO_JSON *messages = cJSON_CreateArray();
    turn->format->finish(turn, messages);
    fuzz_check_json(messages);
}

static char *receive(const struct llm_format *format, const char *bytes, size_t len, size_t piece)
{
    AUTO_TURN turn;
    llm_turn_init(&turn, format);
    AUTO_STREAM stream = {format->lines, llm_turn_event, &turn};
    for (size_t at = 0; at < len; at += piece)
        llm_stream_add(&stream, bytes + at, len - at < piece ? len - at : piece);
    llm_stream_end(&stream);
    char *summary = xasprintf("%d %zu %s", turn.stop, turn.call_count, buf_str(&turn.text));
    if (turn.stop == LLM_STOP_WHOLE && !turn.failure.kind && !turn.too_long)
        replay(&turn);
    return summary;
}

static void fuzz(const char *bytes, size_t len)
{
    const struct llm_format *formats[] = {&llm_openai, &llm_responses, &llm_anthropic, &llm_gemini,
                                          &llm_ollama};
    if (!len)
        return;
    const struct llm_format *format = formats[(unsigned char)(*bytes - '0') % ARRAY_LEN(formats)];
    AUTO_FREE char *whole = receive(format, bytes + 1, len - 1, len);
    AUTO_FREE char *split = receive(format, bytes + 1, len - 1, 1 + len % 7);
    assert(streq(whole, split));
}
