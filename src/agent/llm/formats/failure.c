#include "agent/llm/formats/failure.h"

#include "common/base/text.h"

#include <ctype.h>

/* In mid-stream an error's type has to stand in for the status. Any other type may pass. */
static const struct {
    const char *type;
    long status;
} TYPES[] = {
    {"invalid_request_error", 400}, {"invalid_prompt", 400},   {"authentication_error", 401},
    {"billing_error", 402},         {"permission_error", 403}, {"not_found_error", 404},
    {"request_too_large", 413},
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
    free(failure->body);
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
    failure->wait_ms = stated_wait(text);
    failure->body = buf_take(&clean);
}
