#include "agent/loop/prompts.h"

#include "common/base/install.h"
#include "common/base/text.h"

#define FILE_NAME "data/prompts/agent.txt"

static const char *const names[PROMPT_COUNT] = {
    [PROMPT_SYSTEM] = "system",
    [PROMPT_OFFLINE] = "offline",
    [PROMPT_TASK] = "task",
    [PROMPT_FOLLOW_UP] = "follow-up",
    [PROMPT_NOTES] = "notes",
    [PROMPT_MAP] = "map",
    [PROMPT_FILES] = "files",
    [PROMPT_CHECKS] = "checks",
    [PROMPT_KEEP_TESTS] = "keep tests",
    [PROMPT_BASELINE_FAILED] = "baseline failed",
    [PROMPT_BASELINE_PASSED] = "baseline passed",
    [PROMPT_EMPTY_FOLDER] = "empty folder",
    [PROMPT_ATTEMPT] = "attempt",
    [PROMPT_LEDGER] = "ledger",
    [PROMPT_LATEST] = "latest",
    [PROMPT_RESUMED] = "resumed",
    [PROMPT_BOX_MOVED] = "box moved",
    [PROMPT_TEST_EDITS_ALLOWED] = "test edits allowed",
    [PROMPT_FAILED] = "failed",
    [PROMPT_FAILED_UNCHANGED] = "failed unchanged",
    [PROMPT_TESTS_CHANGED] = "tests changed",
    [PROMPT_ENV_CHANGED] = "env changed",
    [PROMPT_PROCESSES_ENDED] = "processes ended",
    [PROMPT_STALLED] = "stalled",
    [PROMPT_STALLED_PASSING] = "stalled passing",
    [PROMPT_ROLLED_BACK] = "rolled back",
    [PROMPT_TRIED] = "tried",
    [PROMPT_NOT_RUN] = "not run",
    [PROMPT_CUT_OFF] = "cut off",
    [PROMPT_EMPTY_REPLY] = "empty reply",
};

int prompts_load(struct prompts *out, struct error *err)
{
    AUTO_BUF file = {0};
    if (install_read_data(FILE_NAME, &file, err) < 0)
        return -1;
    for (size_t i = 0; i < PROMPT_COUNT; i++) {
        AUTO_FREE char *heading = xasprintf("\n== %s ==\n", names[i]);
        const char *start = strstr(buf_str(&file), heading);
        if (!start)
            return error_set(err, FILE_NAME " has no section '%s'", names[i]);
        start += strlen(heading);
        const char *end = strstr(start - 1, "\n== ") ?: start + strlen(start);
        while (end > start && end[-1] == '\n')
            end--;
        out->sections[i] = xstrndup(start, end > start ? (size_t)(end - start) : 0);
    }
    return 0;
}

void prompts_free(struct prompts *prompts)
{
    for (size_t i = 0; i < PROMPT_COUNT; i++)
        free(TAKE(prompts->sections[i]));
}

/* Returns the length of the placeholder that it filled, or 0. */
static size_t fill(struct buf *out, const char *text, va_list pairs)
{
    for (const char *name; (name = va_arg(pairs, const char *));) {
        const char *value = va_arg(pairs, const char *);
        const char *rest = text_after(text + 1, name);
        if (rest && *rest == '}') {
            buf_add_str(out, value);
            return rest + 1 - text;
        }
    }
    return 0;
}

void prompts_add(const struct prompts *prompts, struct buf *out, enum prompt which, ...)
{
    while (out->len && !text_ends_with(out->data, "\n\n"))
        buf_add_char(out, '\n');
    for (const char *text = prompts->sections[which]; *text;) {
        va_list pairs;
        va_start(pairs, which);
        size_t filled = *text == '{' ? fill(out, text, pairs) : 0;
        va_end(pairs);
        if (!filled)
            buf_add_char(out, *text);
        text += filled ?: 1;
    }
}
