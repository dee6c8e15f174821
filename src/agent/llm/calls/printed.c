#include "agent/llm/calls/printed.h"

#include "agent/llm/calls/python.h"
#include "common/base/text.h"

#include <ctype.h>

enum { OPENERS_MAX = 4, LONGEST_NAME = 64, HEADER_MAX = 200 };

static const char SPACE[] = " \t\r\n";

/* What may stand before a call. A `certain` one is used for nothing else. */
static const struct opener {
    const char *text;
    bool certain;
    const char *closer;
} OPENERS[] = {
    {"<tool_call>", true, "</tool_call>"}, {"<function_call>", true, "</function_call>"},
    {"<tools>", false, "</tools>"},        {"<|python_tag|>", true, "<|eom_id|>"},
    {"[TOOL_CALLS]", true, "</s>"},        {"```", false, "```"},
};

static const char *const NAME_KEYS[] = {"name", "function", "tool"};
static const char *const ARGUMENT_KEYS[] = {"arguments", "parameters", "args", "input"};
static const char *const OTHER_KEYS[] = {"type", "id"};

struct reader {
    const struct llm_callable *callable;
    struct llm_printed *out;
    bool certain;      /* what is being read is marked as a call */
    const char *plain; /* text up to here is known to hold no call */
};

static const char *skip_space(const char *at)
{
    return at + strspn(at, SPACE);
}

static bool is_in_name(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '-' || byte == '.';
}

static size_t name_length(const char *at)
{
    size_t len = 0;
    while (is_in_name(at[len]))
        len++;
    return len;
}

static bool is_wanted(const struct reader *reader, const char *name, size_t len)
{
    return len && (reader->certain || llm_tool_find(reader->callable->tools, name, len));
}

static struct llm_call *add_call(struct reader *reader, const char *name, size_t len)
{
    struct llm_call *call = PUSH(reader->out->calls, reader->out->count);
    call->name = len ? xstrndup(name, len) : xstrdup("unknown");
    return call;
}

/* Returns where the unreadable call ends. */
static const char *add_unreadable(struct reader *reader, const char *name, size_t len,
                                  const char *at, const char *why)
{
    llm_call_reject(add_call(reader, name, len),
                    "The tool call could not be read (%s). Nothing was done; make the call again.",
                    why);
    const char *end = strstr(at, OPENERS[0].closer);
    return end ? end : at + strlen(at);
}

/* Past the bracket that closes the one at `at`; NULL if the text ends or nests too deep first. */
static const char *json_end(const char *at)
{
    bool in_string = false;
    for (int depth = 0; *at && depth <= JSON_MAX_DEPTH; at++) {
        if (in_string && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            in_string = !in_string;
        else if (!in_string && (*at == '{' || *at == '['))
            depth++;
        else if (!in_string && (*at == '}' || *at == ']') && --depth == 0)
            return at + 1;
    }
    return NULL;
}

static int parse_json(const char *at, const char *end, cJSON **value, struct error *err)
{
    if (!end)
        return error_set(err, "its JSON has no end");
    return json_parse(at, (size_t)(end - at), JSON_LOSSY, value, err);
}

static cJSON *any_member(const cJSON *object, const char *const *keys, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (json_get(object, keys[i]))
            return cJSON_GetObjectItemCaseSensitive(object, keys[i]);
    return NULL;
}

static bool add_json_call(struct reader *reader, cJSON *object, bool has_nul)
{
    if (cJSON_IsObject(json_get(object, "function")))
        object = cJSON_GetObjectItemCaseSensitive(object, "function");
    cJSON *name = any_member(object, NAME_KEYS, ARRAY_LEN(NAME_KEYS));
    cJSON *arguments = any_member(object, ARGUMENT_KEYS, ARRAY_LEN(ARGUMENT_KEYS));
    const char *text = cJSON_GetStringValue(name);
    const struct llm_callable *callable = reader->callable;
    bool in_other_words = text && cJSON_IsObject(arguments) && cJSON_GetArraySize(object) == 2 &&
                          callable->means_tool && callable->means_tool(callable->data, text);
    /* A tool's definition, quoted back, has the same two keys as a call. */
    if (!text || !(in_other_words || is_wanted(reader, text, strlen(text))) ||
        (json_get(object, "description") && json_get(arguments, "properties")))
        return false;

    struct llm_call *call = add_call(reader, text, strlen(text));
    if (has_nul)
        llm_call_reject_nul(call);
    cJSON_Delete(cJSON_DetachItemViaPointer(object, name));
    /* Without a key for them, the arguments stand beside the name. */
    llm_arguments_set(call, cJSON_Duplicate(arguments ? arguments : object, true));
    return true;
}

static bool is_one_of(const char *word, size_t len, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strlen(words[i]) == len && memcmp(words[i], word, len) == 0)
            return true;
    return false;
}

static bool starts_object(const char *at)
{
    return *at == '{' && *skip_space(at + 1) == '"';
}

/* Past the first key of an object, if it is one that a call may have. */
static const char *after_first_key(const char *at, bool *is_name)
{
    at = *at == '[' ? skip_space(at + 1) : at;
    at = *at == '{' ? skip_space(at + 1) : "";
    if (*at != '"' && *at != '\'')
        return NULL;
    size_t len = name_length(++at);
    *is_name = is_one_of(at, len, NAME_KEYS, ARRAY_LEN(NAME_KEYS));
    bool known = *is_name || is_one_of(at, len, ARGUMENT_KEYS, ARRAY_LEN(ARGUMENT_KEYS)) ||
                 is_one_of(at, len, OTHER_KEYS, ARRAY_LEN(OTHER_KEYS));
    return known ? at + len : NULL;
}

/* Each form's reader returns where its calls end, or NULL if the text is not of that form. */
static const char *read_json(struct reader *reader, const char *at)
{
    bool name_first = false;
    const char *name = after_first_key(at, &name_first);
    if (!name) {
        /* A call inside some other object is data. */
        const char *end = starts_object(at) ? json_end(at) : NULL;
        reader->plain = end ? end : reader->plain;
        return NULL;
    }
    const char *end = json_end(at);
    AUTO_JSON *value = NULL;
    AUTO_ERROR cause = {0};
    if (parse_json(at, end, &value, &cause) < 0) {
        name += strspn(name, "\"': \t\r\n");
        size_t len = name_first ? name_length(name) : 0;
        if (!reader->certain && !is_wanted(reader, name, len))
            return NULL;
        return add_unreadable(reader, name, len, at, cause.message);
    }

    bool has_nul = llm_arguments_hold_nul(at, (size_t)(end - at));
    bool found = cJSON_IsObject(value) && add_json_call(reader, value, has_nul);
    for (cJSON *each = cJSON_IsArray(value) ? value->child : NULL; each; each = each->next)
        found |= reader->out->count <= LLM_CALLS_MAX && add_json_call(reader, each, has_nul);
    reader->plain = end;
    return found ? end : NULL;
}

static const char *read_json_arguments(struct reader *reader, const char *name, size_t len,
                                       const char *at)
{
    const char *end = json_end(at);
    if (!end)
        return add_unreadable(reader, name, len, at, "its JSON has no end");
    llm_arguments_read(add_call(reader, name, len), at, (size_t)(end - at));
    return end;
}

/* NAME[ARGS]{...}, or NAME {...} after the list of tools in the prompt. */
static const char *read_named(struct reader *reader, const char *at)
{
    size_t len = name_length(at);
    const char *rest = text_after(at + len, "[ARGS]");
    rest = skip_space(rest ? rest : at + len);
    bool opens = reader->certain ? *rest == '{' : starts_object(rest);
    return opens && is_wanted(reader, at, len) ? read_json_arguments(reader, at, len, rest) : NULL;
}

/* <|channel|>commentary to=functions.NAME <|constrain|>json<|message|>{...}<|call|> */
static const char *read_harmony(struct reader *reader, const char *at)
{
    if (!text_after(at, "<|channel|>") && !text_after(at, "<|start|>"))
        return NULL;
    AUTO_FREE char *header = xstrndup(at, strnlen(at, HEADER_MAX));
    const char *name = strstr(header, "to=functions."), *body = strstr(header, "<|message|>");
    if (!name || !body || body < name)
        return NULL;
    name += strlen("to=functions.");
    at = skip_space(at + (body - header) + strlen("<|message|>"));
    at = read_json_arguments(reader, name, name_length(name), at);
    return text_after(at, "<|call|>") ?: at;
}

static bool ends_parameter(const char *at)
{
    at = skip_space(at);
    return text_after(at, "<parameter=") || text_after(at, "</function>");
}

/* A value is raw text and may itself hold the closing tag, so the tag counts only before another
 * parameter or the function's end. */
static const char *read_parameter(const char *at, cJSON *arguments)
{
    size_t key_len = name_length(at);
    if (!key_len || at[key_len] != '>')
        return NULL;
    AUTO_FREE char *key = xstrndup(at, key_len);
    const char *start = at + key_len + 1;
    const char *end = strstr(start, "</parameter>");
    while (end && !ends_parameter(end + strlen("</parameter>")))
        end = strstr(end + 1, "</parameter>");
    if (!end)
        return NULL;
    start += *start == '\n';
    size_t len = (size_t)(end - start);
    json_add_bytes(arguments, key, start, len && end[-1] == '\n' ? len - 1 : len);
    return skip_space(end + strlen("</parameter>"));
}

/* <function=NAME><parameter=KEY>VALUE</parameter></function>, or JSON in place of parameters. */
static const char *read_function(struct reader *reader, const char *at)
{
    const char *name = text_after(at, "<function=");
    size_t len = name ? name_length(name) : 0;
    if (!len || name[len] != '>')
        return NULL;
    const char *rest = skip_space(name + len + 1);
    if (!is_wanted(reader, name, len) && !ends_parameter(rest))
        return NULL;
    if (*rest == '{') {
        rest = read_json_arguments(reader, name, len, rest);
        const char *end = text_after(skip_space(rest), "</function>");
        return end ? end : rest;
    }
    AUTO_JSON *arguments = cJSON_CreateObject();
    while (rest && text_after(rest, "<parameter="))
        rest = read_parameter(text_after(rest, "<parameter="), arguments);
    if (!rest || !text_after(rest, "</function>"))
        return add_unreadable(reader, name, len, at, "a closing tag is missing");
    llm_arguments_set(add_call(reader, name, len), TAKE(arguments));
    return text_after(rest, "</function>");
}

/* [NAME(KEY=VALUE, ...), ...]; the brackets may be missing after a marker. */
static const char *read_python(struct reader *reader, const char *at)
{
    if (*at != '[' && !reader->certain)
        return NULL;
    const char *name = *at == '[' ? skip_space(at + 1) : at;
    size_t len = name_length(name);
    if (name[len] != '(' || !is_wanted(reader, name, len))
        return NULL;
    for (;;) {
        const char *rest = name + len;
        cJSON *arguments = llm_python_arguments(&rest);
        if (!arguments)
            return add_unreadable(reader, name, len, rest, "write each argument as name=value");
        llm_arguments_set(add_call(reader, name, len), arguments);
        name = rest + strspn(rest, ", \t\r\n");
        len = name_length(name);
        if (!len || name[len] != '(' || reader->out->count > LLM_CALLS_MAX)
            return *name == ']' ? name + 1 : rest;
    }
}

static const char *read_body(struct reader *reader, const char *at)
{
    static const char *(*const forms[])(struct reader *, const char *) = {
        read_json, read_function, read_python, read_named, read_harmony};
    const char *end = NULL;
    for (size_t i = 0; i < ARRAY_LEN(forms) && !end; i++)
        end = forms[i](reader, at);
    return end;
}

static const struct opener *find_opener(const char *at, const char **rest)
{
    for (size_t i = 0; i < ARRAY_LEN(OPENERS); i++) {
        if (!(*rest = text_after(at, OPENERS[i].text)))
            continue;
        if (*at == '`')
            *rest += name_length(*rest);
        *rest = skip_space(*rest);
        return &OPENERS[i];
    }
    return NULL;
}

static const char *skip_closer(const char *at, const struct opener *opener)
{
    const char *rest = text_after(skip_space(at), opener->closer);
    return rest ? rest : at;
}

/* Reads openers, the calls inside them and their closers. */
static const char *read_calls(struct reader *reader, const char *at, bool starts_line)
{
    const struct opener *openers[OPENERS_MAX];
    size_t count = 0;
    bool marked = false;
    for (const char *rest; count < OPENERS_MAX && (openers[count] = find_opener(at, &rest));) {
        marked |= openers[count++]->certain;
        at = rest;
    }
    reader->certain = marked;
    const char *end = read_body(reader, at);
    /* In the middle of a line, a marker with no call after it is only being talked about. */
    if (!end && marked && (starts_line || *at == '{'))
        end = add_unreadable(reader, "", 0, at, "it needs a tool's name and its arguments");
    if (!end)
        return NULL;

    reader->certain = false;
    for (const char *more = end; more && reader->out->count <= LLM_CALLS_MAX;) {
        end = more;
        more = read_body(reader, end + strspn(end, ";, \t\r\n"));
    }
    /* qwen3-coder often leaves out the opening tag, but not the closing one. */
    end = skip_closer(end, &OPENERS[0]);
    while (count)
        end = skip_closer(end, openers[--count]);
    return end;
}

void llm_printed_read(const char *text, const struct llm_callable *callable,
                      struct llm_printed *out)
{
    const cJSON *tools = callable->tools;
    const char *at = skip_space(text);
    if (text_after(at, "<think>"))
        at = strstr(at, "</think>") ? strstr(at, "</think>") + strlen("</think>") : "";
    struct reader reader = {.callable = callable, .out = out, .plain = at};

    for (bool starts_line = true; *at && out->count <= LLM_CALLS_MAX;) {
        /* Where the chat template opens the block, the model prints only its end. */
        if (starts_line && text_after(at, "</think>")) {
            llm_printed_free(out);
            at += strlen("</think>");
            continue;
        }
        /* The model has gone on to imagine the result, and what it would do next. */
        if (out->count && text_after(at, "<tool_response>"))
            break;
        /* A small model copies the form of the last result; that is no word of being done. */
        if (tools && !out->prose.len && text_after(at, "<tool_response>")) {
            llm_call_reject(add_call(&reader, "", 0),
                            "Only a tool can give a result. Nothing was done; call a tool.");
            break;
        }
        bool may_begin = tools && at >= reader.plain &&
                         (strchr("<[{`", *at) || (starts_line && isalpha((unsigned char)*at)));
        const char *end = may_begin ? read_calls(&reader, at, starts_line) : NULL;
        if (end) {
            at = end;
            continue;
        }
        bool space = strchr(SPACE, *at);
        starts_line = *at == '\n' || (starts_line && space);
        if (out->prose.len || !space)
            buf_add_char(&out->prose, *at);
        at++;
    }
    while (out->prose.len && strchr(SPACE, out->prose.data[out->prose.len - 1]))
        buf_truncate(&out->prose, out->prose.len - 1);
}

void llm_printed_free(struct llm_printed *printed)
{
    buf_free(&printed->prose);
    llm_calls_free(printed->calls, printed->count);
    *printed = (struct llm_printed){0};
}

/* Whether the text starts with the token, or may yet. */
static bool may_start_with(const char *at, const char *token)
{
    return strncmp(at, token, strnlen(at, strlen(token))) == 0;
}

static bool may_begin_call(const char *at)
{
    if (text_after(at, "```")) {
        at = skip_space(at + strlen("```") + name_length(at + strlen("```")));
        if (*at == '`')
            return false;
    }
    for (size_t i = 0; i < ARRAY_LEN(OPENERS); i++)
        if (may_start_with(at, OPENERS[i].text))
            return true;
    if (*at == '[') {
        at = skip_space(at + 1);
        size_t len = name_length(at);
        if (!at[len] || (len && at[len] == '('))
            return true;
    }
    if (*at == '{')
        return strchr("\"'", *skip_space(at + 1));
    return may_start_with(at, "<function=") || may_start_with(at, "</think>") ||
           may_start_with(at, "<tool_response>") || may_start_with(at, "<|channel|>") ||
           may_start_with(at, "<|start|>");
}

static const char *before_space(const char *text, const char *at)
{
    while (at > text && strchr(SPACE, at[-1]))
        at--;
    return at;
}

static bool starts_a_name(const cJSON *tools, const char *word, size_t len)
{
    for (const cJSON *tool = tools ? tools->child : NULL; tool; tool = tool->next)
        if (strncmp(json_get_string(tool, "name"), word, len) == 0)
            return true;
    return false;
}

/* Steps back over a word that is alone on its line so far, if it may be the name of a tool. */
static const char *before_name(const char *text, const char *end, const cJSON *tools)
{
    const char *name = end;
    while (name > text && end - name < LONGEST_NAME && is_in_name(name[-1]))
        name--;
    const char *before = before_space(text, name);
    bool alone = name == text || memchr(before, '\n', (size_t)(name - before));
    return alone && starts_a_name(tools, name, (size_t)(end - name)) ? before : end;
}

size_t llm_printed_safe_length(const char *text, const cJSON *tools)
{
    const char *at = text + strcspn(text, "<[{`");
    while (*at && !may_begin_call(at)) {
        at += text_after(at, "```") ? strlen("```") : 1;
        at += strcspn(at, "<[{`");
    }
    return (size_t)(before_name(text, before_space(text, at), tools) - text);
}
