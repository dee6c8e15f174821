#include "agent/llm/errors.h"

#include "common/base/text.h"

#include <regex.h>

enum { SEARCHED_BYTES = 4000 };

static const char *const MEANINGS[] = {
    [LLM_FAILURE_FINAL] = "final",
    [LLM_FAILURE_KEY] = "key",
    [LLM_FAILURE_EMPTY] = "empty",
    [LLM_FAILURE_OVERFLOW] = "overflow",
};

/* In the order of their bits. */
static const char *const QUIRKS[] = {
    "no_tools",       "no_stream_options", "completion_tokens", "joined_results",
    "no_cache_marks", "no_summary",        "thinking_budget",   "no_thinking",
};

/* -1 if no pattern under `key` matches, else the number in the first group, or 0. */
static int64_t search(const cJSON *object, const char *key, const char *text)
{
    for (const cJSON *each = json_first(object, key); each; each = each->next) {
        regex_t pattern;
        regmatch_t groups[2];
        if (!cJSON_IsString(each) || regcomp(&pattern, each->valuestring, REG_EXTENDED | REG_ICASE))
            continue;
        bool found = regexec(&pattern, text, ARRAY_LEN(groups), groups, 0) == 0;
        regfree(&pattern);
        if (!found)
            continue;
        long long number = groups[1].rm_so < 0 ? 0 : strtoll(text + groups[1].rm_so, NULL, 10);
        return number > 0 && number <= INT32_MAX ? number : 0;
    }
    return -1;
}

static enum llm_quirk next_quirk(const cJSON *rule, unsigned tried)
{
    for (unsigned i = 0; i < ARRAY_LEN(QUIRKS); i++)
        if (!(tried & 1U << i) && json_lists(rule, "try", QUIRKS[i]))
            return 1U << i;
    return 0;
}

struct llm_advice llm_errors_explain(const cJSON *rules, unsigned tried,
                                     struct llm_failure *failure)
{
    struct llm_advice advice = {0};
    if (!failure->body)
        return advice;
    /* The message has the words without JSON's escapes, and the body has the codes. */
    AUTO_FREE char *text =
        xasprintf("%.*s\n%.*s", SEARCHED_BYTES, failure->message, SEARCHED_BYTES, failure->body);
    int64_t window = search(rules, "window", text), reply = search(rules, "reply_limit", text);
    advice.window = window > 0 ? window : 0;
    advice.reply_tokens = reply > 0 ? reply : 0;
    const cJSON *rule = json_first(rules, "rules");
    while (rule && (search(rule, "match", text) < 0 ||
                    (json_get(rule, "try") && !(advice.quirk = next_quirk(rule, tried)))))
        rule = rule->next;
    for (size_t i = 0; i < ARRAY_LEN(MEANINGS); i++)
        if (MEANINGS[i] && json_is(rule, "means", MEANINGS[i]))
            failure->kind = i;
    failure->hint = json_get_string(rule, "hint") ?: failure->hint;
    return advice;
}
