#include "agent/events/markdown.h"

#include "common/base/text.h"

#include <inttypes.h>

/* With all sections full, these come to about 62,000 bytes. */
enum { BLOCK_BYTES = 6000, SPAN_BYTES = 300, LIST_BYTES = 2500, FILES_BYTES = 8000, MAX_RUN = 16 };

/* Returns the longest run of backticks in what it keeps. */
static size_t make_safe(const char *text, size_t max, bool one_line, struct buf *out)
{
    size_t longest = 0, run = 0;
    AUTO_BUF whole = {0};
    for (const char *at = text; *at && whole.len <= max; at++) {
        run = *at == '`' ? run + 1 : 0;
        if (run > MAX_RUN) {
            buf_add_char(&whole, ' ');
            run = 1;
        }
        longest = run > longest ? run : longest;
        /* GitLab takes a line that starts with a slash for a command. */
        if (!one_line && *at == '/' && (at == text || at[-1] == '\n'))
            buf_add_char(&whole, ' ');
        if (*at != '\r' || at[1] != '\n')
            buf_add_char(&whole, one_line && *at == '\n' ? ' ' : *at);
    }
    text_add_printable(out, buf_str(&whole), whole.len);
    if (out->len > max) {
        buf_truncate(out, text_utf8_cut(out->data, out->len, max));
        buf_add_str(out, " [...]");
    }
    return longest;
}

static void add_ticks(struct buf *out, size_t count)
{
    while (count--)
        buf_add_char(out, '`');
}

static void add_span(struct buf *out, const char *text)
{
    AUTO_BUF safe = {0};
    size_t ticks = make_safe(*text ? text : " ", SPAN_BYTES, true, &safe) + 1;
    add_ticks(out, ticks);
    buf_printf(out, ticks > 1 ? " %s " : "%s", safe.data);
    add_ticks(out, ticks);
}

static void add_block(struct buf *out, const char *heading, const char *text)
{
    AUTO_BUF safe = {0};
    if (!text || !*text)
        return;
    size_t run = make_safe(text, BLOCK_BYTES, false, &safe), ticks = run < 3 ? 3 : run + 1;
    if (heading)
        buf_printf(out, "\n## %s\n", heading);
    buf_add_char(out, '\n');
    add_ticks(out, ticks);
    buf_printf(out, "text\n%s%s", safe.data, text_ends_with(safe.data, "\n") ? "" : "\n");
    add_ticks(out, ticks);
    buf_add_char(out, '\n');
}

static void add_list(struct buf *out, const char *label, const cJSON *items, size_t max)
{
    int left = cJSON_GetArraySize(items);
    if (!left)
        return;
    buf_printf(out, "\n%s\n\n", label);
    size_t start = out->len;
    for (const cJSON *item = items->child; item && out->len - start < max; item = item->next) {
        buf_add_str(out, "- ");
        add_span(out, cJSON_GetStringValue(item) ?: "");
        buf_add_char(out, '\n');
        left--;
    }
    if (left)
        buf_printf(out, "- and %d more\n", left);
}

static void add_verdict(const cJSON *result, struct buf *out)
{
    static const char *const lists[][2] = {
        {"fixed", "Fixed, failing without the patch and passing with it:"},
        {"broken", "Broken:"},
        {"still_failing", "Failing before the patch too:"},
        {"missing", "No longer run:"},
        {"flaky", "Flaky:"}};
    const cJSON *tests = json_get(result, "tests");
    int64_t passed = json_get_int(tests, "passed", 0);
    buf_printf(out, "## Verdict: %s\n", json_get_string(result, "outcome"));
    add_block(out, NULL, json_get_string(result, "reason"));
    buf_printf(out, "\n%s %" PRId64 " test%s passed.\n",
               json_get_bool(result, "proof", false)
                   ? "There is proof: a test tells the patch from no patch."
                   : "There is no proof: no test was seen to tell the patch from no patch.",
               passed, text_plural((uint64_t)passed));
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        add_list(out, lists[i][1], json_get(tests, lists[i][0]), LIST_BYTES);
    add_list(out, "Changed before the task began, and not judged:", json_get(result, "unjudged"),
             LIST_BYTES);
    add_list(out, "Expectations that the patch changed:", json_get(result, "expectations_changed"),
             LIST_BYTES);
}

static void add_files(const cJSON *result, struct buf *out)
{
    int64_t files = json_get_int(result, "files_changed", -1);
    if (files < 0)
        return;
    AUTO_FREE char *label =
        xasprintf("%" PRId64 " file%s changed (+%" PRId64 " -%" PRId64 "):", files,
                  text_plural((uint64_t)files), json_get_int(result, "lines_added", 0),
                  json_get_int(result, "lines_removed", 0));
    buf_add_str(out, files ? "\n## Files\n" : "\n## Files\n\nThe patch is empty.\n");
    add_list(out, label, json_get(result, "files"), FILES_BYTES);
    add_list(out, "**Held back**, so neither checked nor in the patch:", json_get(result, "held"),
             LIST_BYTES);
}

static void add_fact(struct buf *out, const char *label, const char *value)
{
    if (!value)
        return;
    buf_printf(out, "- %s: ", label);
    add_span(out, value);
    buf_add_char(out, '\n');
}

static void add_run(const cJSON *result, struct buf *out)
{
    static const char *const lists[][2] = {
        {"checks", "Checks:"},
        {"setup", "Set-up:"},
        {"services", "Services:"},
        {"openings", "Ways out of the checks' jail, behind which nothing was reset:"},
        {"refused_hosts", "Hosts that the jail refused:"}};
    const char *model = json_get_string(result, "model");
    const cJSON *cost = json_get(result, "cost_usd");
    int64_t input = json_get_int(result, "input_tokens", -1);
    buf_add_str(out, "\n## Run\n\n");
    add_fact(out, "Base commit", json_get_string(result, "base_commit"));
    add_fact(out, "Patch digest", json_get_string(result, "patch_digest"));
    add_fact(out, "Tier", json_get_string(result, "tier"));
    add_fact(out, "Model", model);
    if (model) {
        buf_printf(out, "- Steps: %" PRId64 "\n", json_get_int(result, "steps", 0));
        if (input >= 0)
            buf_printf(out, "- Tokens: %" PRId64 " in, %" PRId64 " out\n", input,
                       json_get_int(result, "output_tokens", 0));
        if (cJSON_IsNumber(cost))
            buf_printf(out, "- Cost: %.*f USD\n", cost->valuedouble < 0.1 ? 4 : 2,
                       cost->valuedouble);
        else
            buf_add_str(out, "- Cost: not known\n");
    }
    buf_add_str(out, "- cordon " PACKAGE_VERSION "\n");
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        add_list(out, lists[i][1], json_get(result, lists[i][0]), LIST_BYTES);
}

void markdown_add_report(const cJSON *result, struct buf *out)
{
    AUTO_BUF task = {0};
    for (const cJSON *text = json_first(result, "instructions"); text; text = text->next)
        buf_printf(&task, "%s%s", task.len ? "\n\n" : "", text->valuestring);
    const char *summary = json_get_string(result, "summary") ?: "";
    add_verdict(result, out);
    add_block(out, "Task", task.data);
    if (!json_is(result, "reason", summary))
        add_block(out, "The model's account", summary);
    add_files(result, out);
    add_run(result, out);
}
