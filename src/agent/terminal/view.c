#include "agent/terminal/view.h"

#include "agent/events/display.h"
#include "common/base/text.h"

#define OUTPUT "    "

enum { STEP_DIFF_LINES = 24, ECHOED_LINES = 12 };

static const char *text_of(const cJSON *event, const char *key)
{
    return json_get_string(event, key) ?: "";
}

static void add_rest(struct view *view, const char *lead, const char *rest)
{
    size_t count = 0;
    for (; *rest; count++)
        rest += strcspn(rest, "\n") + (strchr(rest, '\n') != NULL);
    AUTO_FREE char *text = xasprintf("... %zu more line%s", count, text_plural(count));
    if (count)
        rows_clip(&view->rows, lead, ROWS_DIM, text);
}

void view_words(struct view *view, const char *text)
{
    const char *end = text;
    for (int i = 0; i < ECHOED_LINES && *end; i++)
        end += strcspn(end, "\n") + (strchr(end, '\n') != NULL);
    AUTO_FREE char *shown = xstrndup(text, end - text);
    markdown_end(&view->markdown, &view->rows);
    rows_skip(&view->rows);
    rows_wrap_safe(&view->rows, ROWS_BOLD "> " ROWS_PLAIN, ROWS_BOLD, shown);
    add_rest(view, "  ", end);
}

/* Of a file's header, only the first line is news. */
static void add_patch(struct view *view, const char *lead, const char *patch, size_t max)
{
    bool in_hunk = false;
    for (size_t shown = 0; *patch && shown < max;) {
        AUTO_FREE char *line = xstrndup(patch, strcspn(patch, "\n"));
        const char *names = text_after(line, "diff --git ");
        patch += strlen(line) + (patch[strlen(line)] == '\n');
        in_hunk = !names && (in_hunk || *line == '@');
        if (!in_hunk &&
            (text_after(line, "index ") || text_after(line, "--- ") || text_after(line, "+++ ")))
            continue;
        const char *style = !in_hunk       ? ROWS_DIM
                            : *line == '+' ? ROWS_GREEN
                            : *line == '-' ? ROWS_RED
                            : *line == '@' ? ROWS_CYAN
                                           : "";
        /* "a/NAME b/NAME", unless the file was renamed or its name is quoted. */
        size_t half = names ? strlen(names) / 2 : 0;
        if (half > 2 && *names == 'a' && strncmp(names + 2, names + half + 3, half - 2) == 0)
            names += half + 3;
        rows_wrap_safe(&view->rows, lead, names ? ROWS_BOLD : style, names ?: line);
        shown++;
    }
    add_rest(view, lead, patch);
}

/* As a one-shot run shows it. */
static void show_usual(struct view *view, const cJSON *event)
{
    AUTO_BUF text = {0};
    AUTO_STRV lines = {0};
    display_event(&(struct report){.colour = true}, event, &text);
    strv_split(&lines, buf_str(&text), text.len, '\n');
    FOR_EACH(line, lines.items, lines.len) {
        size_t style = 0, first = view->rows.lines.len;
        while ((*line)[style] == '\033')
            style += strcspn(*line + style, "m") + 1;
        size_t indent = strspn(*line + style, " ");
        /* A list's column would leave a narrow terminal no room. */
        int kept = (int)indent * 2 > view->rows.width ? 4 : (int)indent;
        AUTO_FREE char *lead = xasprintf("%*s", kept + 2, "");
        AUTO_FREE char *rest = xasprintf("%.*s%s", (int)style, *line, *line + style + indent);
        rows_wrap(&view->rows, lead, rest);
        char *row = view->rows.lines.items[first];
        memmove(row, row + 2, strlen(row) - 1);
    }
}

static void add_remark(struct view *view, const char *style, const char *text)
{
    rows_wrap_safe(&view->rows, ROWS_DIM "- " ROWS_PLAIN, style, text);
}

static void show_remark(struct view *view, const cJSON *event)
{
    add_remark(view, ROWS_DIM, text_of(event, "text"));
}

static void show_checks(struct view *view, const cJSON *event)
{
    AUTO_BUF text = {0};
    for (const cJSON *item = json_first(event, "commands"); item; item = item->next)
        buf_printf(&text, "%s%s", text.len ? "; " : "checks: ", cJSON_GetStringValue(item) ?: "");
    if (!text.len)
        add_remark(view, ROWS_DIM, "found no way to check the work; --verify gives one");
    else if (json_get_string(event, "manifest"))
        add_remark(view, ROWS_DIM, text.data);
}

/* A run that only rules out flakiness shows in the verdict if it matters. */
static void show_check(struct view *view, const cJSON *event)
{
    if (!json_get_bool(event, "again", false))
        show_usual(view, event);
}

static void show_failure(struct view *view, const cJSON *event)
{
    rows_wrap_safe(&view->rows, ROWS_RED "! " ROWS_PLAIN, ROWS_RED, text_of(event, "message"));
    rows_wrap_safe(&view->rows, "  ", "", text_of(event, "hint"));
}

static void show_note(struct view *view, const cJSON *event)
{
    rows_wrap_safe(&view->rows, "  ", "", text_of(event, "text"));
}

static void show_diff(struct view *view, const cJSON *event)
{
    add_patch(view, "  ", text_of(event, "patch"), SIZE_MAX);
}

static void show_prompt(struct view *view, const cJSON *event)
{
    view->verbatim = *text_of(event, "text") == '!' && json_is(event, "type", "prompt");
    if (view->replays)
        view_words(view, text_of(event, "text"));
}

static void add_whole(struct view *view, bool dim, const char *text)
{
    view->markdown.dim = dim;
    markdown_add(&view->markdown, text, &view->rows);
    markdown_end(&view->markdown, &view->rows);
}

static void show_reply(struct view *view, const cJSON *event)
{
    if (!view->streamed) {
        add_whole(view, true, text_of(event, "reasoning"));
        add_whole(view, false, text_of(event, "text"));
    }
    view->streamed = false;
}

static void show_call(struct view *view, const cJSON *event)
{
    if (!view->verbatim)
        rows_clip(&view->rows, ROWS_CYAN "* " ROWS_PLAIN, "", text_of(event, "summary"));
}

static void show_answer(struct view *view, const cJSON *event)
{
    const char *patch = json_get_string(event, "patch");
    if (view->verbatim)
        rows_wrap_safe(&view->rows, "  ", "", text_of(event, "text"));
    else if (!patch || json_is(event, "name", "run_command"))
        show_usual(view, event);
    add_patch(view, OUTPUT, patch ?: "", STEP_DIFF_LINES);
}

static void show_plan(struct view *view, const cJSON *event)
{
    rows_clip(&view->rows, ROWS_CYAN "* " ROWS_PLAIN, "", "plan");
    for (const cJSON *step = json_first(event, "steps"); step; step = step->next) {
        bool done = json_is(step, "status", "completed");
        bool begun = json_is(step, "status", "in_progress");
        rows_wrap_safe(&view->rows,
                       done    ? "  [x] "
                       : begun ? "  [>] "
                               : "  [ ] ",
                       done ? ROWS_DIM : "", text_of(step, "text"));
    }
}

static void show_result(struct view *view, const cJSON *event)
{
    AUTO_JSON *result = cJSON_Duplicate(event, true);
    bool attended = json_get(event, "changed"), changed = json_get_bool(event, "changed", false);
    cJSON_DeleteItemFromObjectCaseSensitive(result, "next");
    if (attended && json_is(event, "outcome", "answered"))
        return;
    if (attended)
        json_set(result, "steps", cJSON_CreateNumber(0));
    if (attended && !changed)
        json_set(result, "files_changed", cJSON_CreateNumber(0));
    if (view->replays && json_is(event, "outcome", "error"))
        rows_wrap_safe(&view->rows, ROWS_RED "! " ROWS_PLAIN, ROWS_RED, text_of(event, "reason"));
    show_usual(view, result);
    if (changed && !view->replays && json_get_int(event, "files_changed", 0) > 0)
        add_remark(view, ROWS_DIM, "your files are unchanged: /diff, /apply or /undo");
}

void view_event(struct view *view, const cJSON *event)
{
    static const struct {
        const char *type;
        void (*show)(struct view *view, const cJSON *event);
    } views[] = {
        {"prompt", show_prompt},    {"steering", show_prompt}, {"reply", show_reply},
        {"call", show_call},        {"answer", show_answer},   {"plan", show_plan},
        {"remark", show_remark},    {"checks", show_checks},   {"check", show_check},
        {"sample", show_usual},     {"verdict", show_usual},   {"recovery", show_usual},
        {"compaction", show_usual}, {"attempt", show_usual},   {"result", show_result},
        {"failure", show_failure},  {"note", show_note},       {"diff", show_diff},
    };
    bool reasons = json_is(event, "type", "reasoning");
    bool streams = reasons || json_is(event, "type", "text");
    if (!streams || view->markdown.dim != reasons)
        markdown_end(&view->markdown, &view->rows);
    if (streams) {
        view->markdown.dim = reasons;
        view->streamed = true;
        markdown_add(&view->markdown, text_of(event, "text"), &view->rows);
    }
    view->streamed &= !json_is(event, "type", "step");
    if (json_is(event, "type", "replay"))
        view->replays = json_get_string(event, "on");
    for (size_t i = 0; i < ARRAY_LEN(views); i++)
        if (json_is(event, "type", views[i].type))
            views[i].show(view, event);
}

void view_free(struct view *view)
{
    markdown_end(&view->markdown, &view->rows);
    rows_free(&view->rows);
}
