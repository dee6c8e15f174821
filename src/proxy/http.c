#include "proxy/http.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/units.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

enum { CHUNK_LINE_MAX = 4096 };

static const char DIGITS[] = "0123456789";

static bool is_token(const char *text)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("!#$%&'*+-.^_`|~", *at))
            return false;
    return *text;
}

/* The length of the head at the start of `bytes`, or 0. The first `seen` bytes held no end. */
static size_t head_length(const struct buf *bytes, size_t seen)
{
    for (size_t at = seen; at < bytes->len; at++) {
        const char *here = bytes->data + at;
        if (*here == '\n' &&
            ((at >= 1 && here[-1] == '\n') || (at >= 2 && here[-1] == '\r' && here[-2] == '\n')))
            return at + 1;
    }
    return 0;
}

/* Returns the next line of a whole head, or NULL if it holds a control character. */
static char *next_line(char **rest)
{
    char *line = strsep(rest, "\n");
    size_t len = strlen(line);
    if (len && line[len - 1] == '\r')
        line[--len] = 0;
    for (size_t i = 0; i < len; i++)
        if (((unsigned char)line[i] < ' ' && line[i] != '\t') || line[i] == 0x7f)
            return NULL;
    return line;
}

static bool parse_request_line(char *line, struct net_head *head)
{
    head->method = strsep(&line, " ");
    head->target = strsep(&line, " ");
    if (!line || !is_token(head->method) || !*head->target || strchr(head->target, '\t'))
        return false;
    head->old = streq(line, "HTTP/1.0");
    return head->old || streq(line, "HTTP/1.1");
}

/* libcurl shows the head of an HTTP/2 reply in this form too. */
static bool parse_status_line(char *line, struct net_head *head)
{
    const char *version = strsep(&line, " ");
    const char *code = strsep(&line, " ");
    int64_t status = 0;
    if (!text_after(version, "HTTP/") || !code ||
        units_parse_int(code, 100, 999, &status, NULL) < 0)
        return false;
    head->old = streq(version, "HTTP/1.0");
    head->status = (int)status;
    head->reason = line ? line : "";
    return true;
}

static bool parse_field(char *line, struct net_field *field)
{
    field->name = strsep(&line, ":");
    if (!line || !is_token(field->name))
        return false;
    line += strspn(line, " \t");
    for (size_t len = strlen(line); len && strchr(" \t", line[len - 1]);)
        line[--len] = 0;
    field->value = line;
    return true;
}

static int parse_head(const char *bytes, size_t len, enum net_message kind, struct net_head *head,
                      struct error *err)
{
    if (memchr(bytes, 0, len))
        return error_set(err, "this is not HTTP");
    char *rest = head->text = xstrndup(bytes, len);
    char *line = next_line(&rest);
    if (!line || !(kind == NET_REQUEST ? parse_request_line : parse_status_line)(line, head))
        return error_set(err, "the first line is not HTTP/1");
    while ((line = next_line(&rest)) && *line) {
        if (head->count == NET_FIELDS_MAX)
            return error_code(err, EFBIG, "there are more than %d headers", NET_FIELDS_MAX);
        if (!parse_field(line, PUSH(head->fields, head->count)))
            return error_set(err, "a header is malformed");
    }
    return line ? 0 : error_set(err, "a header holds a control character");
}

int net_head_read(struct net_stream *stream, enum net_message kind, int64_t deadline,
                  struct net_head *out, struct error *err)
{
    struct buf *pending = &stream->pending;
    size_t len = head_length(pending, 0);
    while (!len && pending->len <= NET_HEAD_MAX) {
        size_t seen = pending->len;
        /* Such as a TLS hello, which may never hold an empty line. */
        if (seen && !isalpha((unsigned char)pending->data[0]))
            return error_set(err, "this is not HTTP");
        ssize_t got = net_stream_fill(stream, deadline);
        if (got <= 0 && !seen)
            return error_code(err, ENODATA, "nothing was sent");
        if (got <= 0)
            return got < 0 ? error_sys(err, "cannot read the head")
                           : error_set(err, "the head was cut short");
        len = head_length(pending, seen);
    }
    if (!len || len > NET_HEAD_MAX)
        return error_code(err, EFBIG, "the head is longer than %d bytes", NET_HEAD_MAX);
    AUTO_HEAD head = {0};
    if (parse_head(pending->data, len, kind, &head, err) < 0)
        return -1;
    buf_consume(pending, len);
    *out = head;
    head = (struct net_head){0};
    return 0;
}

void net_head_free(struct net_head *head)
{
    free(head->fields);
    free(head->text);
    *head = (struct net_head){0};
}

const char *net_head_get(const struct net_head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++)
        if (strcasecmp(head->fields[i].name, name) == 0)
            return head->fields[i].value;
    return NULL;
}

bool net_head_lists(const struct net_head *head, const char *name, const char *word)
{
    for (size_t i = 0; i < head->count; i++) {
        if (strcasecmp(head->fields[i].name, name) != 0)
            continue;
        for (const char *at = head->fields[i].value; *at; at += strspn(at, ", \t")) {
            size_t len = strcspn(at, ", \t");
            if (len == strlen(word) && strncasecmp(at, word, len) == 0)
                return true;
            at += len;
        }
    }
    return false;
}

static bool is_among(const char *name, const char *const *names)
{
    for (; names && *names; names++)
        if (strcasecmp(name, *names) == 0)
            return true;
    return false;
}

bool net_field_stays(const struct net_head *head, const char *name, const char *const *others)
{
    static const char *const hops[] = {"Connection",
                                       "Keep-Alive",
                                       "Proxy-Authenticate",
                                       "Proxy-Authorization",
                                       "Proxy-Connection",
                                       "TE",
                                       "Trailer",
                                       "Upgrade",
                                       NULL};
    return is_among(name, hops) || is_among(name, others) ||
           net_head_lists(head, "Connection", name);
}

int net_body_open(const struct net_head *head, struct net_stream *stream, struct net_body *out,
                  struct error *err)
{
    struct net_body body = {.stream = stream};
    for (size_t i = 0; i < head->count; i++) {
        const struct net_field *field = &head->fields[i];
        bool length = strcasecmp(field->name, "Content-Length") == 0;
        int64_t size = 0;
        if (!length && strcasecmp(field->name, "Transfer-Encoding") != 0)
            continue;
        if (body.sized || body.chunked)
            return error_set(err, "the body's length is given twice");
        if (length ? field->value[strspn(field->value, DIGITS)] ||
                         units_parse_int(field->value, 0, INT64_MAX, &size, NULL) < 0
                   : strcasecmp(field->value, "chunked") != 0)
            return error_set(err, "the %s header is not understood", field->name);
        body.sized = length;
        body.chunked = !length;
        body.left = (uint64_t)size;
    }
    body.done = !body.chunked && body.left == 0;
    *out = body;
    return 0;
}

/* Takes a line that ends in CRLF off the stream; NULL if there is none. */
static char *take_line(struct net_stream *stream)
{
    struct buf *pending = &stream->pending;
    const char *end = NULL;
    while (!(end = memmem(buf_str(pending), pending->len, "\r\n", 2)))
        if (pending->len > CHUNK_LINE_MAX ||
            net_stream_fill(stream, clock_deadline(NET_STALL_MS)) <= 0)
            return NULL;
    size_t len = (size_t)(end - pending->data);
    char *line = xstrndup(pending->data, len);
    buf_consume(pending, len + 2);
    return line;
}

static int skip_trailers(struct net_stream *stream)
{
    for (int i = 0; i <= NET_FIELDS_MAX; i++) {
        AUTO_FREE char *line = take_line(stream);
        if (!line || !*line)
            return line ? 0 : -1;
    }
    return -1;
}

static int next_chunk(struct net_body *body)
{
    AUTO_FREE char *end = body->in_chunk ? take_line(body->stream) : xstrdup("");
    AUTO_FREE char *line = end && !*end ? take_line(body->stream) : NULL;
    size_t digits = line ? strspn(line, "0123456789abcdefABCDEF") : 0;
    if (digits == 0 || digits > 15 || (line[digits] && !strchr("; \t", line[digits])))
        return -1;
    body->left = strtoull(line, NULL, 16);
    body->in_chunk = true;
    if (body->left == 0 && skip_trailers(body->stream) < 0)
        return -1;
    body->done = body->left == 0;
    return 0;
}

ssize_t net_body_read(struct net_body *body, char *out, size_t max)
{
    struct buf *pending = &body->stream->pending;
    if (!body->done && body->left == 0 && next_chunk(body) < 0)
        return -1;
    if (body->done)
        return 0;
    if (!pending->len && net_stream_fill(body->stream, clock_deadline(NET_STALL_MS)) <= 0)
        return -1;
    size_t len = pending->len < max ? pending->len : max;
    len = body->left < len ? (size_t)body->left : len;
    memcpy(out, pending->data, len);
    buf_consume(pending, len);
    body->left -= len;
    body->done = !body->chunked && body->left == 0;
    return (ssize_t)len;
}

int net_body_invite(const struct net_head *head, int fd)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    bool waits = !head->old && net_head_lists(head, "Expect", "100-continue");
    return waits ? net_send(fd, go_on, strlen(go_on)) : 0;
}

static const char *status_name(int status)
{
    static const struct {
        int status;
        const char *name;
    } names[] = {
        {400, "Bad Request"},
        {403, "Refused by cordon"},
        {408, "Request Timeout"},
        {431, "Request Header Fields Too Large"},
    };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (names[i].status == status)
            return names[i].name;
    return "Bad Gateway";
}

void net_reply(int fd, int status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *body = xasprintf("cordon: %s\n", text);
    AUTO_FREE char *reply = xasprintf("HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\n"
                                      "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                                      status, status_name(status), strlen(body), body);
    net_send(fd, reply, strlen(reply));
}

void net_reply_unreadable(int fd, const struct error *err)
{
    if (err->code != ENODATA)
        net_reply(fd, err->code == EFBIG ? 431 : (err->code == ETIMEDOUT ? 408 : 400),
                  "bad request: %s", err->message);
}
