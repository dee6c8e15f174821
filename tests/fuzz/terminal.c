/* What a conversation shows and reads: a model's Markdown, an imported task's events, keys, a
 * skill's front matter, and the content of the editor protocol. */
#include "agent/acp/content.h"
#include "agent/loop/agent.h"
#include "agent/prompts/front_matter.h"
#include "agent/terminal/keys.h"
#include "agent/terminal/view.h"
#include "fuzz.h"

enum { WIDTH = 39 };

/* Without cordon's own styles, a row is printable as it is. */
static void check_rows(const struct rows *rows, bool is_models)
{
    FOR_EACH(row, rows->lines.items, rows->lines.len) {
        AUTO_BUF plain = {0};
        for (const char *at = *row; (at = strchr(at, '\033')); at++)
            assert(at[1] == '[' && at[2 + strspn(at + 2, "0123456789")] == 'm');
        rows_print(&plain, *row, false);
        AUTO_FREE char *safe = text_printable_name(buf_str(&plain));
        assert(streq(safe, buf_str(&plain)) && rows_measure(*row) <= WIDTH);
        assert(!is_models || !plain.len || *plain.data == ' ');
    }
}

static void fuzz_events(const char *text)
{
    CLEANUP(view_free) struct view view = {.rows.width = WIDTH, .replays = true};
    AUTO_STRV lines = {0};
    strv_split(&lines, text, strlen(text), '\n');
    FOR_EACH(line, lines.items, lines.len) {
        AUTO_JSON *value = NULL;
        AUTO_JSON *request = NULL;
        AUTO_JSON *servers = NULL;
        if (json_parse(*line, strlen(*line), JSON_LOSSY, &value, NULL) < 0)
            continue;
        view_event(&view, value);
        if (content_read_prompt(value, &request, NULL) == 0)
            fuzz_check_json(request);
        content_read_servers(value, &servers, NULL);
    }
    check_rows(&view.rows, false);
}

static void fuzz(const char *bytes, size_t len)
{
    AUTO_BUF input = {0};
    buf_add(&input, bytes, len);
    const char *text = buf_str(&input);
    fuzz_events(text);

    AUTO_ROWS rows = {.width = WIDTH};
    struct markdown markdown = {0};
    markdown_add(&markdown, text, &rows);
    markdown_preview(&markdown, &rows);
    markdown_end(&markdown, &rows);
    check_rows(&rows, true);

    AUTO_JSON *content = cJSON_CreateArray();
    content_add_patch(content, text, "/root");
    fuzz_check_json(content);
    AUTO_FREE char *description = front_matter_get(text, "description", 40);
    assert(strlen(description) <= 40 && !strchr(description, '\n'));
    AUTO_STRV paths = {0};
    agent_find_paths(text, &paths, &paths);

    AUTO_BUF paste = {0};
    for (struct key key; keys_take(&input, true, &key, &paste);)
        assert(!strchr(buf_str(&paste), '\033') && text_is_utf8(buf_str(&paste), paste.len));
}
