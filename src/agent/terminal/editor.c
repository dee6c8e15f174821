#include "agent/terminal/editor.h"

#include "common/base/fd.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <unistr.h>

enum {
    HISTORY_SIZE = 1000,
    /* Bound to nothing, so it ends a search and changes nothing. */
    IDLE_KEY = KEY_CTRL('\\'),
};

struct editor {
    EditLine *line;
    History *history;
    FILE *nowhere;
    int terminal;
    wchar_t fed[2];
    size_t fed_count;
    int depth;   /* how far back in the history the line is from */
    char *draft; /* what it held before that */
    editor_reader *reader;
    void *context;
};

static int read_character(EditLine *line, wchar_t *character)
{
    struct editor *editor;
    struct key key;
    el_get(line, EL_CLIENTDATA, &editor);
    if (editor->fed_count)
        *character = editor->fed[--editor->fed_count];
    else
        *character = editor->reader(editor->context, &key) ? (wchar_t)key.code : IDLE_KEY;
    return 1;
}

int editor_new(editor_reader *reader, void *context, struct editor **out, struct error *err)
{
    static const char *const bindings[][2] = {
        {"^R", "em-inc-search-prev"},  {"^W", "ed-delete-prev-word"}, {"^U", "vi-kill-line-prev"},
        {"^D", "ed-delete-next-char"}, {"^\\", "ed-unassigned"},
    };
    /* libedit takes only characters that the locale calls printable. */
    if (!setlocale(LC_CTYPE, "") || !streq(nl_langinfo(CODESET), "UTF-8"))
        setlocale(LC_CTYPE, "C.UTF-8");
    struct editor *editor = *out = xcalloc(1, sizeof(*editor));
    *editor = (struct editor){.reader = reader, .context = context};
    /* It edits only where it can set a terminal's modes. */
    int fd = editor->terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    FILE *file = editor->nowhere = fd < 0 ? NULL : fopen("/dev/null", "r+e");
    if (!file || !(editor->history = history_init()) ||
        !(editor->line = el_init_fd("cordon", file, file, file, fd, fd, fd)))
        return error_sys(err, "cannot start the line editor");
    history(editor->history, &(HistEvent){0}, H_SETSIZE, HISTORY_SIZE);
    history(editor->history, &(HistEvent){0}, H_SETUNIQUE, 1);
    el_set(editor->line, EL_EDITOR, "emacs");
    el_set(editor->line, EL_HIST, history, editor->history);
    el_set(editor->line, EL_CLIENTDATA, editor);
    el_wset(editor->line, EL_GETCFN, read_character);
    el_set(editor->line, EL_UNBUFFERED, 1);
    for (size_t i = 0; i < ARRAY_LEN(bindings); i++)
        el_set(editor->line, EL_BIND, bindings[i][0], bindings[i][1], NULL);
    return 0;
}

void editor_free(struct editor **pointer)
{
    AUTO_FREE struct editor *editor = TAKE(*pointer);
    if (!editor)
        return;
    if (editor->line)
        el_end(editor->line);
    if (editor->history)
        history_end(editor->history);
    if (editor->nowhere)
        fclose(editor->nowhere);
    fd_close(&editor->terminal);
    free(editor->draft);
}

static void feed(struct editor *editor, uint32_t code, bool meta)
{
    int count;
    editor->fed[0] = (wchar_t)code;
    editor->fed[1] = '\033';
    editor->fed_count = meta ? 2 : 1;
    el_wgets(editor->line, &count);
}

static const wchar_t *line_start(const LineInfoW *info, const wchar_t *at)
{
    while (at > info->buffer && at[-1] != '\n')
        at--;
    return at;
}

static const wchar_t *line_end(const LineInfoW *info, const wchar_t *at)
{
    while (at < info->lastchar && *at != '\n')
        at++;
    return at;
}

static void keep_draft(struct editor *editor)
{
    if (editor->depth)
        return;
    free(editor->draft);
    editor->draft = editor_text(editor, true);
}

/* libedit's own commands for this cut a long draft short. */
static void recall(struct editor *editor, int depth)
{
    HistEvent entry = {.str = editor->draft};
    for (int i = 0; i < depth; i++)
        if (history(editor->history, &entry, i ? H_NEXT : H_FIRST) < 0)
            return;
    if (depth < 0)
        return;
    keep_draft(editor);
    editor_set(editor, entry.str);
    editor->depth = depth;
}

/* From the first line and the last, it goes on into the history. */
static void move_by_line(struct editor *editor, bool up)
{
    const LineInfoW *info = el_wline(editor->line);
    const wchar_t *start = line_start(info, info->cursor), *end = line_end(info, info->cursor);
    if (up ? start == info->buffer : end == info->lastchar) {
        recall(editor, editor->depth + (up ? 1 : -1));
        return;
    }
    const wchar_t *other = up ? line_start(info, start - 1) : end + 1;
    ptrdiff_t column = info->cursor - start, most = line_end(info, other) - other;
    el_cursor(editor->line, (int)(other + (column < most ? column : most) - info->cursor));
}

void editor_press(struct editor *editor, const struct key *key)
{
    static const char edits[] = {KEY_CTRL('B'), KEY_CTRL('F'), KEY_CTRL('H'), KEY_CTRL('K'),
                                 KEY_CTRL('R'), KEY_CTRL('T'), KEY_CTRL('U'), KEY_CTRL('W'),
                                 KEY_CTRL('Y'), '\0'};
    const LineInfoW *info = el_wline(editor->line);
    uint32_t code = key->type == KEY_CHARACTER ? key->code : 0;
    if (code == KEY_CTRL('R')) {
        keep_draft(editor);
        editor->depth = 1;
    }
    if (key->type == KEY_UP || code == KEY_CTRL('P'))
        move_by_line(editor, true);
    else if (key->type == KEY_DOWN || code == KEY_CTRL('N'))
        move_by_line(editor, false);
    else if (code == KEY_CTRL('A'))
        el_cursor(editor->line, (int)(line_start(info, info->cursor) - info->cursor));
    else if (code == KEY_CTRL('E'))
        el_cursor(editor->line, (int)(line_end(info, info->cursor) - info->cursor));
    else if ((key->type == KEY_DELETE || code == KEY_CTRL('D')) && info->cursor < info->lastchar)
        feed(editor, KEY_CTRL('D'), false);
    else if (key->type == KEY_META && key->code && strchr("bfdclu\b\x7f", (int)key->code))
        feed(editor, key->code, true);
    else if (code >= ' ' || (code && strchr(edits, (int)code)))
        feed(editor, code, false);
}

void editor_insert(struct editor *editor, const char *text)
{
    size_t len;
    AUTO_FREE uint32_t *wide = u8_to_u32((const uint8_t *)text, strlen(text) + 1, NULL, &len);
    if (wide && *wide)
        el_winsertstr(editor->line, (const wchar_t *)wide);
}

void editor_set(struct editor *editor, const char *text)
{
    editor->depth = 0;
    el_reset(editor->line);
    editor_insert(editor, text);
}

void editor_remember(struct editor *editor, const char *text)
{
    history(editor->history, &(HistEvent){0}, H_ENTER, text);
}

static void add_character(struct buf *text, wchar_t character)
{
    int len = u8_uctomb((uint8_t *)buf_reserve(text, 4), (ucs4_t)character, 4);
    buf_advance(text, len > 0 ? (size_t)len : 0);
}

char *editor_text(const struct editor *editor, bool whole)
{
    const LineInfoW *info = el_wline(editor->line);
    struct buf text = {0};
    for (const wchar_t *at = info->buffer; at < (whole ? info->lastchar : info->cursor); at++)
        add_character(&text, *at);
    return buf_take(&text);
}

void editor_draw(const struct editor *editor, const char *prompt, struct rows *out, size_t *row,
                 int *column)
{
    const LineInfoW *info = el_wline(editor->line);
    int indent = rows_measure(prompt), used = indent;
    AUTO_BUF line = {0};
    AUTO_BUF bytes = {0};
    AUTO_BUF shown = {0};
    buf_add_str(&line, prompt);
    for (const wchar_t *at = info->buffer; at <= info->lastchar; at++) {
        bool ends = at == info->lastchar || *at == '\n';
        buf_truncate(&bytes, 0);
        buf_truncate(&shown, 0);
        if (!ends)
            add_character(&bytes, *at);
        rows_add_safe(&shown, buf_str(&bytes), bytes.len);
        int columns = rows_measure(buf_str(&shown));
        if (used > indent && used + columns > out->width) {
            strv_add_owned(&out->lines, buf_take(&line));
            buf_printf(&line, "%*s", used = indent, "");
        }
        if (at == info->cursor) {
            *row = out->lines.len;
            *column = used;
        }
        buf_add_str(&line, buf_str(&shown));
        used += columns;
        if (ends) {
            strv_add_owned(&out->lines, buf_take(&line));
            buf_printf(&line, "%*s", used = indent, "");
        }
    }
}

bool editor_is_empty(const struct editor *editor)
{
    const LineInfoW *info = el_wline(editor->line);
    return info->lastchar == info->buffer;
}
