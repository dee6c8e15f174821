#include "agent/llm/attempt.h"

#include "agent/llm/calls/printed.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/units.h"

enum {
    /* Reading to the end keeps the connection, but a server may leave the body open. */
    AFTER_END_MS = 500,
    /* The usage follows the stop reason. */
    AFTER_STOP_MS = 10000,
};

bool llm_is_cancelled(const struct llm_listener *listener)
{
    return clock_left(listener->deadline) == 0 ||
           (listener->cancelled && listener->cancelled(listener->data));
}

static bool is_cancelled(void *data)
{
    const struct llm_attempt *attempt = data;
    return llm_is_cancelled(attempt->listener);
}

static void show_reasoning(struct llm_attempt *attempt, const char *text, size_t len)
{
    const struct llm_listener *listener = attempt->listener;
    if (len && listener->reasoning) {
        listener->reasoning(listener->data, text, len);
        attempt->reasons = true;
    }
}

static void show_text(struct llm_attempt *attempt, const char *text, size_t len)
{
    const struct llm_listener *listener = attempt->listener;
    if (attempt->reasons)
        listener->reasoning(listener->data, "", 0);
    attempt->reasons = false;
    listener->text(listener->data, text, len);
}

/* Gives a leading <think> block to the listener as reasoning. Returns whether it is over. */
static bool pass_think_block(struct llm_attempt *attempt)
{
    const char *text = buf_str(&attempt->turn.text);
    const char *at = text + attempt->text_at;
    if (attempt->phase == LLM_AT_START) {
        at += strspn(at, " \t\r\n");
        if (text_after(at, "<think>")) {
            at += strlen("<think>");
            attempt->phase = LLM_IN_THINK;
        } else if (!text_after("<think>", at)) {
            attempt->phase = LLM_IN_PROSE;
        }
    }
    if (attempt->phase == LLM_IN_THINK) {
        const char *end = strstr(at, "</think>");
        const char *tag = strrchr(at, '<');
        size_t len = end                                  ? (size_t)(end - at)
                     : tag && text_after("</think>", tag) ? (size_t)(tag - at)
                                                          : strlen(at);
        show_reasoning(attempt, at, len);
        at = end ? end + strlen("</think>") : at + len;
        attempt->phase = end ? LLM_IN_PROSE : LLM_IN_THINK;
    }
    attempt->text_at = (size_t)(at - text);
    return attempt->phase == LLM_IN_PROSE;
}

static void show(struct llm_attempt *attempt)
{
    const struct llm_listener *listener = attempt->listener;
    const struct llm_turn *turn = &attempt->turn;
    show_reasoning(attempt, buf_str(&turn->reasoning) + attempt->reasoning_at,
                   turn->reasoning.len - attempt->reasoning_at);
    attempt->reasoning_at = turn->reasoning.len;
    if (!pass_think_block(attempt) || !listener->text)
        return;

    const char *text = buf_str(&turn->text);
    if (!attempt->shown.len)
        attempt->text_at += strspn(text + attempt->text_at, " \t\r\n");
    size_t len = llm_printed_safe_length(text + attempt->text_at, attempt->chat->tools);
    if (!len)
        return;
    buf_add(&attempt->shown, text + attempt->text_at, len);
    show_text(attempt, text + attempt->text_at, len);
    attempt->text_at += len;
}

void llm_attempt_show_rest(struct llm_attempt *attempt, const char *prose)
{
    const struct llm_listener *listener = attempt->listener;
    if (!listener->text)
        return;
    const char *rest = text_after(prose, buf_str(&attempt->shown));
    /* What was shown has turned out to be reasoning. */
    if (!rest && *prose)
        show_text(attempt, "\n", 1);
    rest = rest ? rest : prose;
    if (*rest)
        show_text(attempt, rest, strlen(rest));
}

static int64_t receive(void *data, const char *bytes, size_t len)
{
    struct llm_attempt *attempt = data;
    struct llm_turn *turn = &attempt->turn;
    if (turn->ended)
        return 0;
    if (!llm_stream_add(&attempt->stream, bytes, len))
        llm_failure_set(&turn->failure, LLM_FAILURE_GARBLED, "an event is larger than %d MB",
                        LLM_EVENT_MAX >> 20);
    if (turn->failure.kind || turn->too_long)
        return 0;
    show(attempt);
    int64_t idle = attempt->chat->llm->idle_timeout_ms;
    int64_t timeout = turn->ended ? AFTER_END_MS : turn->stop ? AFTER_STOP_MS : idle;
    return timeout < idle ? timeout : idle;
}

static void judge_status(struct llm_failure *failure, const struct llm_http_response *response)
{
    if (response->status / 100 == 3) {
        llm_failure_set(failure, LLM_FAILURE_FINAL, "HTTP %ld: a redirect to %s", response->status,
                        response->location ? response->location : "nowhere");
        failure->hint = "redirects are not followed, since the key would go with them; correct the "
                        "base URL";
        return;
    }
    llm_failure_read(failure, response->status, buf_str(&response->body), response->body.len);
    if (response->retry_after_ms >= 0)
        failure->wait_ms = response->retry_after_ms;
    if (response->should_retry == 0 && failure->kind == LLM_FAILURE_PASSING)
        failure->kind = LLM_FAILURE_FINAL;
    else if (response->should_retry == 1 && failure->kind == LLM_FAILURE_FINAL)
        failure->kind = LLM_FAILURE_PASSING;
}

static void judge_unfinished(struct llm_attempt *attempt, const struct llm_http_response *response)
{
    struct llm_failure *failure = &attempt->turn.failure;
    const char *cause = response->cause ? response->cause : "the connection failed";
    AUTO_FREE char *idle = units_format_duration(attempt->chat->llm->idle_timeout_ms);
    switch (response->end) {
    case LLM_HTTP_STALLED:
        llm_failure_set(failure, LLM_FAILURE_STALLED, "the server sent nothing for %s", idle);
        break;
    case LLM_HTTP_UNREACHABLE:
        llm_failure_set(failure, LLM_FAILURE_UNREACHABLE, "%s", cause);
        break;
    case LLM_HTTP_UNUSABLE:
        llm_failure_set(failure, LLM_FAILURE_NOT_FOUND, "%s", cause);
        failure->hint =
            "check the base URL; for a private certificate authority, set SSL_CERT_FILE";
        break;
    case LLM_HTTP_DONE:
        llm_failure_set(failure, attempt->turn.kept ? LLM_FAILURE_PASSING : LLM_FAILURE_GARBLED,
                        "the reply ended before it was complete");
        break;
    default:
        llm_failure_set(failure, LLM_FAILURE_PASSING, "the connection broke: %s", cause);
    }
}

static char *request_url(const struct llm *llm)
{
    const struct llm_format *format = llm->provider.format;
    AUTO_FREE char *path =
        llm_endpoint_fill(format->path, text_after(llm->model, "models/") ?: llm->model);
    return llm_endpoint_url(&llm->endpoint, path, format->query);
}

void llm_attempt_run(struct llm_attempt *attempt, const struct llm_chat *chat,
                     const struct llm_listener *listener, const struct buf *body)
{
    struct llm *llm = chat->llm;
    struct llm_turn *turn = &attempt->turn;
    *attempt = (struct llm_attempt){
        .chat = chat,
        .listener = listener,
        .stream = {llm->provider.format->lines, llm_turn_event, turn},
    };
    llm_turn_init(turn, llm->provider.format);

    AUTO_FREE char *url = request_url(llm);
    const struct llm_http_request request = {
        .url = url,
        .headers = &llm->headers,
        .body = body,
        .idle_timeout_ms = llm->idle_timeout_ms,
        .receive = receive,
        .cancelled = is_cancelled,
        .data = attempt,
    };
    AUTO_RESPONSE response = {0};
    llm_http_send(llm->http, &request, &response);
    llm->reached |= response.status != 0;
    attempt->cancelled = response.end == LLM_HTTP_CANCELLED;
    if (attempt->cancelled)
        return;
    if (response.status >= 300) {
        judge_status(&turn->failure, &response);
        return;
    }
    if (response.end == LLM_HTTP_DONE) {
        llm_stream_end(&attempt->stream);
        if (!turn->failure.kind)
            show(attempt);
    }
    if (turn->too_long)
        turn->stop = LLM_STOP_LENGTH;
    if (!turn->stop && !turn->failure.kind)
        judge_unfinished(attempt, &response);
}

void llm_attempt_free(struct llm_attempt *attempt)
{
    llm_turn_free(&attempt->turn);
    llm_stream_free(&attempt->stream);
    buf_free(&attempt->shown);
}
