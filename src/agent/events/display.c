#include "agent/events/display.h"

#include "common/base/remark.h"
#include "common/base/strv.h"
#include "common/base/text.h"

#include <inttypes.h>

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define RESET "\033[0m"

enum { LINE_BYTES = 160, DIFF_LINES = 16, OUTPUT_LINES = 6, FAILURE_LINES = 12, LISTED = 5 };

struct screen {
    struct report *report;
    const cJSON *event;
    struct buf *out;
};

static const char *text_of(const struct screen *screen, const char *key)
{
    return json_get_string(screen->event, key) ?: "";
}

static int64_t number_of(const struct screen *screen, const char *key)
{
    return json_get_int(screen->event, key, -1);
}

static void PRINTF(3, 4)
    put(const struct screen *screen, const char *style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    AUTO_FREE char *safe = text_printable_name(text);
    if (number_of(screen, "attempt") > 0)
        buf_printf(screen->out, "#%" PRId64 " ", number_of(screen, "attempt"));
    bool styled = style && screen->report->colour;
    buf_printf(screen->out, "%s%s%s\n", styled ? style : "", safe, styled ? RESET : "");
}

enum part { HEAD, TAIL, DIFF };

static void put_lines(const struct screen *screen, const char *text, enum part part, size_t max)
{
    AUTO_STRV lines = {0};
    strv_split(&lines, text, strlen(text), '\n');
    size_t hidden = lines.len > max ? lines.len - max : 0;
    size_t first = part == TAIL ? hidden : 0;
    if (hidden && part == TAIL)
        put(screen, DIM, "    ... %zu more line%s", hidden, text_plural(hidden));
    for (size_t i = first; i < first + lines.len - hidden; i++) {
        const char *line = lines.items[i];
        size_t len = text_utf8_cut(line, strlen(line), LINE_BYTES);
        const char *style = DIM;
        if (part == DIFF && (*line == '+' || *line == '-'))
            style = *line == '+' ? GREEN : RED;
        put(screen, style, "    %.*s%s", (int)len, line, line[len] ? " ..." : "");
    }
    if (hidden && part != TAIL)
        put(screen, DIM, "    ... %zu more line%s", hidden, text_plural(hidden));
}

void display_text(struct report *report, const char *text, size_t len, struct buf *out)
{
    for (const char *end = text + len; text < end;) {
        const char *newline = memchr(text, '\n', end - text);
        size_t piece = newline ? (size_t)(newline + 1 - text) : (size_t)(end - text);
        if (!report->mid_line)
            buf_add_str(out, report->colour ? DIM "  | " RESET : "  | ");
        text_add_printable(out, text, piece);
        report->mid_line = !newline;
        text += piece;
    }
}

void display_end_text(struct report *report, struct buf *out)
{
    if (report->mid_line)
        buf_add_char(out, '\n');
    report->mid_line = false;
}

static void show_remark(const struct screen *screen)
{
    AUTO_FREE char *text = text_printable_name(text_of(screen, "text"));
    if (number_of(screen, "attempt") > 0)
        remark("attempt %" PRId64 ": %s", number_of(screen, "attempt"), text);
    else
        remark("%s", text);
}

static void show_start(const struct screen *screen)
{
    remark("using %s through %s (%s), with a window of %" PRId64 " tokens",
           text_of(screen, "model"), text_of(screen, "provider"), text_of(screen, "reason"),
           number_of(screen, "context_tokens"));
    const cJSON *cost = json_get(screen->event, "max_cost_usd");
    if (cJSON_IsNumber(cost))
        remark("this run stops at $%g (--max-cost) or %" PRId64 " tokens (--max-tokens)",
               cost->valuedouble, number_of(screen, "max_tokens"));
    else
        remark("the model's price is not known; this run stops at %" PRId64
               " tokens (--max-tokens)",
               number_of(screen, "max_tokens"));
}

static void show_checks(const struct screen *screen)
{
    AUTO_STRV commands = {0};
    const cJSON *item;
    cJSON_ArrayForEach(item, json_get(screen->event, "commands"))
        strv_add(&commands, cJSON_GetStringValue(item) ?: "");
    AUTO_FREE char *list = strv_join(&commands, "; ");
    if (!commands.len)
        remark("found no way to check the work; give one with --verify");
    else if (json_get_string(screen->event, "manifest"))
        remark("checks, from %s: %s", text_of(screen, "manifest"), list);
}

static char *name_check(const struct screen *screen)
{
    static const char *const stages[][2] = {
        {"setup", "set-up"},
        {"baseline", "before any change"},
        {"patch", "with the patch"},
        {"new_tests", "the new tests on the old code"},
        {"original_tests", "the old tests on the new code"},
        {"present", "with all that the box holds"},
    };
    const char *stage = "";
    for (size_t i = 0; i < ARRAY_LEN(stages); i++)
        if (streq(stages[i][0], text_of(screen, "stage")))
            stage = stages[i][1];
    return xasprintf("%s%s: %s", stage,
                     json_get_bool(screen->event, "again", false) ? ", again" : "",
                     text_of(screen, "command"));
}

static void show_progress(const struct screen *screen)
{
    AUTO_FREE char *name = name_check(screen);
    int64_t seconds = number_of(screen, "elapsed_ms") / 1000;
    if (seconds > 1)
        put(screen, DIM, "%s: running for %" PRId64 " s", name, seconds);
    else
        put(screen, DIM, "%s: running", name);
}

static void show_check(const struct screen *screen)
{
    AUTO_FREE char *name = name_check(screen);
    int64_t ran = number_of(screen, "ran"), failed = number_of(screen, "failed");
    bool passed = number_of(screen, "status") == 0;
    /* A failure is what these are run for, or has been shown. */
    bool brief = json_get_bool(screen->event, "again", false) ||
                 streq(text_of(screen, "stage"), "new_tests") ||
                 streq(text_of(screen, "stage"), "present");
    const char *style = brief ? DIM : passed ? GREEN : RED;
    if (failed > 0)
        put(screen, style, "%s: %" PRId64 " of %" PRId64 " failed", name, failed, ran);
    else if (passed && ran > 0)
        put(screen, style, "%s: %" PRId64 " passed", name, ran);
    else
        put(screen, style, "%s: %s", name, passed ? "passed" : "failed");
    if (!passed && !brief)
        put_lines(screen, text_of(screen, "output"), TAIL, FAILURE_LINES);
}

static char *spending(const struct screen *screen)
{
    AUTO_BUF text = {0};
    int64_t tokens = number_of(screen, "input_tokens") + number_of(screen, "output_tokens");
    const cJSON *cost = json_get(screen->event, "cost_usd");
    if (tokens >= 1000)
        buf_printf(&text, ", %.1fk tokens", (double)tokens / 1000);
    else if (tokens > 0)
        buf_printf(&text, ", %" PRId64 " tokens", tokens);
    if (cJSON_IsNumber(cost) && cost->valuedouble > 0)
        buf_printf(&text, ", $%.*f", cost->valuedouble < 0.1 ? 4 : 2, cost->valuedouble);
    return buf_take(&text);
}

static void show_step(const struct screen *screen)
{
    AUTO_FREE char *spent = spending(screen);
    put(screen, DIM, "step %" PRId64 "%s", number_of(screen, "step"), spent);
}

static void show_reply(const struct screen *screen)
{
    AUTO_STRV lines = {0};
    const char *text = screen->report->streamed ? "" : text_of(screen, "text");
    strv_split(&lines, text, strlen(text), '\n');
    for (size_t i = 0; i < lines.len; i++)
        put(screen, NULL, "  | %s", lines.items[i]);
    screen->report->streamed = false;
}

static void show_call(const struct screen *screen)
{
    put(screen, BOLD, "  > %s", text_of(screen, "summary"));
}

/* The source that follows a command's exit status is for the model. */
static char *without_excerpts(const char *text)
{
    const char *last = text + strlen(text);
    for (const char *found = text; (found = strstr(found, "[exit status ")); found++)
        if (found == text || found[-1] == '\n')
            last = found;
    const char *excerpt = strstr(last, " near line ");
    while (excerpt && excerpt > last && *excerpt != '\n')
        excerpt--;
    return excerpt ? xstrndup(text, excerpt - text) : xstrdup(text);
}

static void show_answer(const struct screen *screen)
{
    const char *name = text_of(screen, "name"), *text = text_of(screen, "text");
    AUTO_FREE char *output = streq(name, "run_command") ? without_excerpts(text) : NULL;
    if (output)
        put_lines(screen, output, TAIL, OUTPUT_LINES);
    else if (number_of(screen, "snapshot") > 0)
        put_lines(screen, text, DIFF, DIFF_LINES);
    else if (json_get_bool(screen->event, "failed", false) || streq(name, "rollback"))
        put_lines(screen, text, HEAD, OUTPUT_LINES);
}

static void show_sample(const struct screen *screen)
{
    const char *result = text_of(screen, "result"), *text = text_of(screen, "text");
    text += strspn(text, " \t");
    size_t len = text_utf8_cut(text, strcspn(text, "\n"), LINE_BYTES);
    put(screen, streq(result, "passes") || streq(result, "helps") ? GREEN : DIM,
        "  %-6s  %s:%" PRId64 "  %.*s%s", result, text_of(screen, "path"),
        number_of(screen, "line"), (int)len, text,
        text[len] ? " ..."
        : *text   ? ""
                  : "(removed)");
}

/* Any lines after the first are the end of a log. */
static void put_reason(const struct screen *screen, const char *style, const char *label)
{
    const char *reason = text_of(screen, "reason"), *log = strchrnul(reason, '\n');
    put(screen, style, "%s: %.*s", label, (int)(log - reason), reason);
    put_lines(screen, log, TAIL, FAILURE_LINES);
}

static void show_verdict(const struct screen *screen)
{
    if (!json_get_bool(screen->event, "final", false))
        put_reason(screen, YELLOW, "not accepted");
}

static void show_recovery(const struct screen *screen)
{
    put(screen, YELLOW, "no progress: %s", text_of(screen, "reason"));
    if (number_of(screen, "snapshot") >= 0)
        put(screen, YELLOW, "rolled back to snapshot %" PRId64 "; the state left is %" PRId64,
            number_of(screen, "snapshot"), number_of(screen, "left"));
}

static void show_compaction(const struct screen *screen)
{
    put(screen, DIM, "compacted the conversation from %" PRId64 " to %" PRId64 " tokens",
        number_of(screen, "from_tokens"), number_of(screen, "to_tokens"));
}

static void show_list(const struct screen *screen, const char *label, const cJSON *items)
{
    int count = cJSON_GetArraySize(items), shown = 0;
    for (const cJSON *item = items ? items->child : NULL; item && shown < LISTED;
         item = item->next) {
        const char *text = cJSON_GetStringValue(item) ?: "";
        put(screen, NULL, "  %-24s%.*s", shown++ ? "" : label,
            (int)text_utf8_cut(text, strlen(text), LINE_BYTES), text);
    }
    if (count > shown)
        put(screen, NULL, "  %-24sand %d more", "", count - shown);
}

static void show_outcome(const struct screen *screen)
{
    static const char *const lists[][2] = {{"fixed", "proved by:"},
                                           {"broken", "broken:"},
                                           {"still_failing", "failed before too:"},
                                           {"missing", "no longer run:"},
                                           {"flaky", "flaky:"}};
    const char *outcome = text_of(screen, "outcome");
    AUTO_FREE char *spent = spending(screen);
    int64_t files = number_of(screen, "files_changed"), steps = number_of(screen, "steps");
    bool good = streq(outcome, "verified") || streq(outcome, "answered");
    /* An error is printed on stderr, with its hint, unless it is an attempt's. */
    if (!streq(outcome, "error") || number_of(screen, "attempt") > 0)
        put_reason(screen, good ? BOLD GREEN : BOLD YELLOW, outcome);
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        show_list(screen, lists[i][1], json_get(json_get(screen->event, "tests"), lists[i][0]));
    show_list(screen, "expectation changed:", json_get(screen->event, "expectations_changed"));
    show_list(screen, "earlier, not judged:", json_get(screen->event, "unjudged"));
    show_list(screen, "held, not in the patch:", json_get(screen->event, "held"));
    AUTO_FREE char *work =
        steps ? xasprintf(" in %" PRId64 " step%s%s", steps, text_plural(steps), spent) : NULL;
    if (files > 0 || (files == 0 && steps))
        put(screen, NULL, "%" PRId64 " file%s changed (+%" PRId64 " -%" PRId64 ")%s", files,
            text_plural(files), number_of(screen, "lines_added"),
            number_of(screen, "lines_removed"), work ?: "");
}

static void show_result(const struct screen *screen)
{
    buf_add_char(screen->out, '\n');
    show_outcome(screen);
    const cJSON *next;
    cJSON_ArrayForEach(next, json_get(screen->event, "next"))
        put(screen, NULL, "  %-24s  # %s", json_get_string(next, "command") ?: "",
            json_get_string(next, "purpose") ?: "");
}

void display_event(struct report *report, const cJSON *event, struct buf *out)
{
    static const struct {
        const char *type;
        void (*show)(const struct screen *screen);
    } views[] = {
        {"start", show_start},
        {"remark", show_remark},
        {"checks", show_checks},
        {"check", show_check},
        {"step", show_step},
        {"reply", show_reply},
        {"call", show_call},
        {"answer", show_answer},
        {"sample", show_sample},
        {"progress", show_progress},
        {"verdict", show_verdict},
        {"recovery", show_recovery},
        {"compaction", show_compaction},
        {"attempt", show_outcome},
        {"result", show_result},
    };
    struct screen screen = {report, event, out};
    for (size_t i = 0; i < ARRAY_LEN(views); i++)
        if (streq(views[i].type, text_of(&screen, "type")))
            views[i].show(&screen);
}
