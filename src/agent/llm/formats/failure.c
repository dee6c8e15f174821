#include "agent/llm/formats/failure.h"

#include "common/base/text.h"

#include <ctype.h>

static const char NO_CREDIT[] = "check the account's credit and limits with the provider";

/* The first row whose phrases both occur in the body decides. */
static const struct {
    const char *phrase;
    const char *also;
    enum llm_failure_kind kind;
    enum llm_quirk quirk;
    const char *hint;
} RULES[] = {
    {"context_length_exceeded", "", LLM_FAILURE_OVERFLOW},
    {"exceed_context_size_error", "", LLM_FAILURE_OVERFLOW},
    {"exceeds the context window", "", LLM_FAILURE_OVERFLOW},
    {"exceeds the context length", "", LLM_FAILURE_OVERFLOW},
    {"exceeds the available context size", "", LLM_FAILURE_OVERFLOW},
    {"context size has been exceeded", "", LLM_FAILURE_OVERFLOW},
    {"exceed context limit", "", LLM_FAILURE_OVERFLOW},
    {"prompt is too long", "", LLM_FAILURE_OVERFLOW},
    {"input token count", "exceeds the maximum", LLM_FAILURE_OVERFLOW},
    {"maximum context length is", "", LLM_FAILURE_OVERFLOW},
    {"context length is only", "", LLM_FAILURE_OVERFLOW},
    {"er than the context length", "", LLM_FAILURE_OVERFLOW},
    {"bound to a different conversation", "", LLM_FAILURE_OVERFLOW},

    {"does not support tools", "", LLM_FAILURE_QUIRK, LLM_QUIRK_NO_TOOLS},
    {"--enable-auto-tool-choice", "", LLM_FAILURE_QUIRK, LLM_QUIRK_NO_TOOLS},
    {"requires --jinja", "", LLM_FAILURE_QUIRK, LLM_QUIRK_NO_TOOLS},
    {"that support tool use", "", LLM_FAILURE_QUIRK, LLM_QUIRK_NO_TOOLS},
    {"stream_options", "", LLM_FAILURE_QUIRK, LLM_QUIRK_NO_STREAM_OPTIONS},
    {"max_tokens", "max_completion_tokens", LLM_FAILURE_QUIRK, LLM_QUIRK_COMPLETION_TOKENS},

    {"error parsing tool call", "", LLM_FAILURE_EMPTY},
    {"failed to parse tool call", "", LLM_FAILURE_EMPTY},
    {"failed to parse input at pos", "", LLM_FAILURE_EMPTY},
    {"the model produced output that does not match", "", LLM_FAILURE_EMPTY},
    {"xml syntax error", "", LLM_FAILURE_EMPTY},
    {"tool_use_failed", "", LLM_FAILURE_EMPTY},

    {"insufficient_quota", "", LLM_FAILURE_FINAL, 0, NO_CREDIT},
    {"credit balance is too low", "", LLM_FAILURE_FINAL, 0, NO_CREDIT},
    {"QuotaFailure", "PerDay", LLM_FAILURE_FINAL, 0, NO_CREDIT},
    {"requires more system memory", "", LLM_FAILURE_FINAL, 0,
     "choose a smaller model, or lower --context-tokens"},
    {"/v1/responses", "not supported", LLM_FAILURE_FINAL, 0, "use --provider openai-responses"},
    {"API_KEY_INVALID", "", LLM_FAILURE_KEY},
};

/* In mid-stream an error's type has to stand in for the status. Any other type may pass. */
static const struct {
    const char *type;
    long status;
} TYPES[] = {
    {"invalid_request_error", 400}, {"invalid_prompt", 400},   {"authentication_error", 401},
    {"billing_error", 402},         {"permission_error", 403}, {"not_found_error", 404},
    {"request_too_large", 413},
};

/* What comes right before the size of the window in an overflow's text. */
static const char *const WINDOW_MARKS[] = {
    "\"n_ctx\":",       "context size (", "maximum context length is ", "context length is only ",
    "tokens allowed (", "tokens > ",
};

void llm_failure_set(struct llm_failure *failure, enum llm_failure_kind kind, const char *format,
                     ...)
{
    if (failure->kind)
        return;
    va_list args;
    va_start(args, format);
    *failure = (struct llm_failure){kind, xvasprintf(format, args), .wait_ms = -1};
    va_end(args);
}

void llm_failure_clear(struct llm_failure *failure)
{
    free(failure->message);
    *failure = (struct llm_failure){0};
}

static double number_after(const char *text, const char *mark, char **end)
{
    const char *at = strcasestr(text, mark);
    if (!at)
        return -1;
    at += strlen(mark);
    at += strspn(at, " :\"");
    double value = isdigit((unsigned char)*at) ? strtod(at, end) : -1;
    return value < 1e9 ? value : -1;
}

static int64_t stated_wait(const char *body)
{
    static const char *const marks[] = {"\"retryDelay\"", "retry in ", "try again in "};
    for (size_t i = 0; i < ARRAY_LEN(marks); i++) {
        char *unit = NULL;
        double value = number_after(body, marks[i], &unit);
        if (value < 0 || !unit)
            continue;
        if (text_after(unit, "ms"))
            return (int64_t)value;
        if (*unit == 's')
            return (int64_t)(value * 1000);
    }
    return -1;
}

static int64_t stated_window(const char *body)
{
    for (size_t i = 0; i < ARRAY_LEN(WINDOW_MARKS); i++) {
        double value = number_after(body, WINDOW_MARKS[i], NULL);
        if (value > 0)
            return (int64_t)value;
    }
    return 0;
}

static long status_of(const cJSON *error)
{
    int64_t code = json_get_int(error, "code", 0);
    if (code >= 400 && code < 600)
        return (long)code;
    const char *type = json_get_string(error, "type");
    const char *name = json_get_string(error, "code");
    for (size_t i = 0; i < ARRAY_LEN(TYPES); i++)
        if ((type && streq(type, TYPES[i].type)) || (name && streq(name, TYPES[i].type)))
            return TYPES[i].status;
    return 500;
}

static enum llm_failure_kind kind_of(long status)
{
    if (status == 408 || status == 409 || status == 429 || (status >= 500 && status != 501))
        return LLM_FAILURE_PASSING;
    if (status == 401 || status == 403)
        return LLM_FAILURE_KEY;
    if (status == 404 || status == 405 || status == 501)
        return LLM_FAILURE_NOT_FOUND;
    return status == 413 ? LLM_FAILURE_OVERFLOW : LLM_FAILURE_FINAL;
}

void llm_failure_read(struct llm_failure *failure, long status, const char *body, size_t len)
{
    if (failure->kind)
        return;
    AUTO_BUF clean = {0};
    text_add_utf8(&clean, body, len);
    const char *text = buf_str(&clean);

    AUTO_JSON *root = NULL;
    (void)json_parse(text, clean.len, JSON_LOSSY, &root, NULL);
    const cJSON *error = root && cJSON_IsArray(root) ? root->child : root;
    if (json_get(error, "error"))
        error = json_get(error, "error");
    const char *words = cJSON_GetStringValue(error);
    words = words ? words : json_get_string(error, "message");
    words = words ? words : json_get_string(error, "detail");
    words = words ? words : text;

    long meant = status ? status : status_of(error);
    if (status)
        llm_failure_set(failure, kind_of(meant), "HTTP %ld%s%s", status, *words ? ": " : "", words);
    else
        llm_failure_set(failure, kind_of(meant), "%s", words);
    failure->hint = meant == 402 ? NO_CREDIT : NULL;
    failure->wait_ms = stated_wait(text);

    /* Go writes ">" as an escape, so the marks are sought in the decoded words as well. */
    failure->window = stated_window(words) ? stated_window(words) : stated_window(text);
    for (size_t i = 0; i < ARRAY_LEN(RULES); i++) {
        if (strcasestr(text, RULES[i].phrase) && strcasestr(text, RULES[i].also)) {
            failure->kind = RULES[i].kind;
            failure->quirk = RULES[i].quirk;
            failure->hint = RULES[i].hint;
            return;
        }
    }
}
