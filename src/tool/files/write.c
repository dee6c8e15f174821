/* write_file. An overwritten file keeps its mode, BOM, encoding and line endings, none of which the
 * model can see. */
#include "common/base/text.h"
#include "tool/files/change.h"
#include "tool/files/lines.h"

static bool is_mostly_crlf(const struct buf *text)
{
    size_t crlf = 0, all = 0;
    for (size_t at = 0; at < text->len;) {
        struct files_line line = files_line_at(text->data + at, text->len - at);
        crlf += line.ending == 2;
        all += line.ending > 0;
        at += line.len + line.ending;
    }
    return 2 * crlf > all && !files_is_binary(text->data, text->len);
}

/* The escapes that a model was shown for a file that is not UTF-8, and may write back. */
static char *shown_escapes(const struct buf *text)
{
    struct buf out = {0};
    bool foreign = !text_is_utf8(text->data, text->len) && !files_is_binary(text->data, text->len);
    for (int byte = 0x80; foreign && byte <= 0xff; byte++) {
        AUTO_FREE char *escape = xasprintf("\\x%02x", byte);
        if (memchr(text->data, byte, text->len) && !strstr(text->data, escape))
            buf_add_str(&out, escape);
    }
    return buf_take(&out);
}

static int write_file(const struct files_context *context, const cJSON *args, struct buf *answer,
                      struct error *err)
{
    AUTO_CHANGES changes = {0};
    struct files_change *change;
    if (files_change_open(context, &changes, json_get_string(args, "path"), &change, err) < 0)
        return -1;
    AUTO_FREE char *escapes = shown_escapes(&change->text);
    AUTO_FREE char *meant = files_unescape(json_get_string(args, "content"), escapes);
    const char *content = meant;
    if (change->encoding != FILES_PLAIN && text_after(content, FILES_UTF8_BOM))
        content += strlen(FILES_UTF8_BOM);
    bool crlf = !strchr(content, '\r') && is_mostly_crlf(&change->text);
    struct buf text = {0};
    for (; *content; content++) {
        if (crlf && *content == '\n')
            buf_add_char(&text, '\r');
        buf_add_char(&text, *content);
    }
    files_change_set(change, &text);
    return files_changes_commit(context, &changes, answer, err);
}

const struct files_tool files_write_tool = {
    "write_file",
    {{"path", FILES_STRING, true}, {"content", FILES_STRING, true}},
    write_file,
};
