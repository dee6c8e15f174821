#include "review/commits/message.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/diff.h"

#include <ctype.h>
#include <fcntl.h>

enum { STATE_MAX = 64 << 20, SUBJECT_WIDTH = 72, BODY_MAX = 4000, MAX_LISTED = 40 };

static const struct {
    const char *statuses;
    const char *verb;
} verbs[] = {{"A", "add"}, {"MT", "change"}, {"D", "remove"}};

static const char *skip_space(const char *text)
{
    return text ? text + strspn(text, " \t\r\n") : "";
}

/* Prose of a user or a model gets nothing that could drive a terminal. */
static void add_paragraph(struct buf *out, const char *text)
{
    size_t len = text_utf8_cut(text, strlen(text), BODY_MAX);
    while (len && isspace((unsigned char)text[len - 1]))
        len--;
    if (len && out->len)
        buf_add_char(out, '\n');
    text_add_printable(out, text, len);
    if (len)
        buf_add_char(out, '\n');
}

/* The first line is the subject. If it is too long for that, it is in the body as well. */
static void add_prose(struct buf *out, const char *text)
{
    size_t len = strcspn(text, "\r\n");
    bool fits = len <= SUBJECT_WIDTH;
    size_t cut = fits ? len : text_utf8_cut(text, len, SUBJECT_WIDTH - 3);
    const char *space = fits ? NULL : memrchr(text, ' ', cut);
    AUTO_FREE char *subject =
        xasprintf("%.*s%s", (int)(space ? (size_t)(space - text) : cut), text, fits ? "" : "...");
    add_paragraph(out, subject);
    add_paragraph(out, fits ? skip_space(text + len) : text);
}

/* Names the files if that fits a subject, and else counts them. */
static char *describe(const struct strv *groups, bool names)
{
    struct buf text = {0};
    for (size_t i = 0; i < ARRAY_LEN(verbs); i++) {
        AUTO_FREE char *list = strv_join(&groups[i], ", ");
        if (groups[i].len)
            buf_printf(&text, "%s%s ", text.len ? "; " : "", verbs[i].verb);
        if (groups[i].len && names)
            buf_add_str(&text, list);
        else if (groups[i].len)
            buf_printf(&text, "%zu file%s", groups[i].len, text_plural(groups[i].len));
    }
    if (text.len)
        *text.data = (char)toupper((unsigned char)*text.data);
    return buf_take(&text);
}

static void add_change(struct buf *out, struct buf *rows)
{
    struct strv groups[ARRAY_LEN(verbs)] = {0};
    AUTO_BUF list = {0};
    size_t count = 0;
    struct git_diff_row row;
    for (size_t at = 0; git_diff_next(rows, &at, &row);) {
        AUTO_FREE char *name = text_printable_name(row.path);
        for (size_t i = 0; i < ARRAY_LEN(verbs); i++) {
            if (!strchr(verbs[i].statuses, row.status))
                continue;
            strv_add(&groups[i], name);
            if (count++ < MAX_LISTED)
                buf_printf(&list, "* %s %s\n", verbs[i].verb, name);
        }
    }
    if (count > MAX_LISTED)
        buf_printf(&list, "* and %zu more\n", count - MAX_LISTED);
    AUTO_FREE char *named = describe(groups, true);
    AUTO_FREE char *counted = describe(groups, false);
    bool is_all_said = !out->len && strlen(named) <= SUBJECT_WIDTH;
    if (!out->len)
        add_paragraph(out, is_all_said ? named : counted);
    if (!is_all_said)
        add_paragraph(out, buf_str(&list));
    for (size_t i = 0; i < ARRAY_LEN(groups); i++)
        strv_free(&groups[i]);
}

void review_message_write(const struct box *box, const cJSON *task, struct buf *rows,
                          struct buf *out)
{
    const char *id = json_get_string(task, "id");
    AUTO_FREE char *file = xasprintf("%s/agent/%s/state.json", box_folder(box), id ? id : "");
    AUTO_JSON *state = NULL;
    json_read_file(AT_FDCWD, file, STATE_MAX, &state, NULL);
    const char *asked =
        skip_space(cJSON_GetStringValue(cJSON_GetArrayItem(json_get(state, "instructions"), 0)));
    const char *summary = skip_space(json_get_string(task, "summary"));
    if (*asked || *summary)
        add_prose(out, *asked ? asked : summary);
    if (*asked)
        add_paragraph(out, summary);
    if (*asked || !*summary)
        add_change(out, rows);
}
