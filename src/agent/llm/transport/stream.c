#include "agent/llm/transport/stream.h"

#include "common/base/text.h"

static void dispatch(struct llm_stream *stream, struct buf *content)
{
    if (strspn(buf_str(content), " \t\n") < content->len)
        stream->event(stream->data, content->data, content->len, stream->is_error);
    buf_truncate(content, 0);
    stream->is_error = false;
}

static void add_line(struct buf *to, const char *line, size_t len)
{
    if (to->len)
        buf_add_char(to, '\n');
    buf_add(to, line, len);
}

static const char *field(const char *line, const char *name)
{
    const char *value = text_after(line, name);
    return value && *value == ' ' ? value + 1 : value;
}

static void take_line(struct llm_stream *stream)
{
    if (!stream->begun && text_after(buf_str(&stream->line), "\xef\xbb\xbf"))
        buf_consume(&stream->line, 3);
    stream->begun = true;

    const char *line = buf_str(&stream->line);
    const char *end = line + stream->line.len;
    const char *value = NULL;
    if (stream->lines) {
        dispatch(stream, &stream->line);
    } else if (line == end) {
        dispatch(stream, &stream->payload);
    } else if ((value = field(line, "data:"))) {
        add_line(&stream->payload, value, (size_t)(end - value));
    } else if ((value = field(line, "error:"))) {
        /* Older llama.cpp sends an error in a field of its own. */
        add_line(&stream->payload, value, (size_t)(end - value));
        stream->is_error = true;
    } else if ((value = field(line, "event:"))) {
        stream->is_error = streq(value, "error");
    } else if (*line != ':' && !field(line, "id:") && !field(line, "retry:")) {
        add_line(&stream->stray, line, stream->line.len);
    }
    buf_truncate(&stream->line, 0);
}

bool llm_stream_add(struct llm_stream *stream, const char *bytes, size_t len)
{
    const char *end = bytes + len;
    while (bytes < end) {
        if (stream->after_cr && *bytes == '\n')
            bytes++;
        const char *stop = bytes;
        while (stop < end && *stop != '\n' && *stop != '\r')
            stop++;
        buf_add(&stream->line, bytes, (size_t)(stop - bytes));
        if (stream->line.len + stream->payload.len + stream->stray.len > LLM_EVENT_MAX)
            return false;
        stream->after_cr = stop < end && *stop == '\r';
        if (stop == end)
            break;
        take_line(stream);
        bytes = stop + 1;
    }
    return true;
}

void llm_stream_end(struct llm_stream *stream)
{
    take_line(stream);
    dispatch(stream, &stream->payload);
    dispatch(stream, &stream->stray);
}

void llm_stream_free(struct llm_stream *stream)
{
    buf_free(&stream->line);
    buf_free(&stream->payload);
    buf_free(&stream->stray);
}
