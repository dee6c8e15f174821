/* edit_file. */
#include "common/base/text.h"
#include "tool/files/change.h"
#include "tool/files/splice.h"

/* The model sees a byte that is not printable UTF-8 as \xNN, and quotes it that way. This undoes
 * those escapes in `text` that `quote` has too; any other is the model's own source code. */
static char *unescape(const char *text, const char *quote)
{
    struct buf out = {0};
    while (*text) {
        AUTO_FREE char *escape = *text == '\\' ? xstrndup(text, 4) : NULL;
        AUTO_FREE char *byte = escape && strstr(quote, escape) ? text_unescape_path(escape) : NULL;
        bool hidden = byte && strlen(escape) == 4 && strlen(byte) == 1 &&
                      ((unsigned char)*byte < ' ' || (unsigned char)*byte > '~');
        buf_add_char(&out, hidden ? *byte : *text);
        text += hidden ? 4 : 1;
    }
    return buf_take(&out);
}

static int splice_as_seen(const struct buf *text, const struct files_splice *splice,
                          struct buf *out, struct buf *details, struct error *err)
{
    if (files_splice(text, splice, out, details, err) == 0)
        return 0;
    AUTO_FREE char *old = unescape(splice->old_text, splice->old_text);
    if (streq(old, splice->old_text) || strstr(buf_str(text), splice->old_text))
        return -1;
    AUTO_FREE char *new = unescape(splice->new_text, splice->old_text);
    buf_truncate(out, 0);
    buf_truncate(details, 0);
    error_clear(err);
    return files_splice(text, &(struct files_splice){old, new, splice->all}, out, details, err);
}

static int edit_file(const struct files_context *context, const cJSON *args, struct buf *answer,
                     struct error *err)
{
    const char *name = json_get_string(args, "path");
    struct files_splice splice = {json_get_string(args, "old_str"),
                                  json_get_string(args, "new_str"),
                                  json_get_bool(args, "replace_all", false)};
    if (streq(splice.old_text, splice.new_text))
        return error_set(err, "old_str and new_str are the same, so there is nothing to change");
    AUTO_CHANGES changes = {0};
    struct files_change *change;
    if (files_change_open(context, &changes, name, &change, err) < 0)
        return -1;

    AUTO_BUF text = {0};
    AUTO_BUF details = {0};
    if (!*splice.old_text && change->text.len) {
        error_set(err, "old_str is empty, but %s is not", name);
        return error_hint(err, "to insert, quote a neighbouring line and repeat it in new_str; to "
                               "replace everything, use write_file");
    }
    if (!*splice.old_text) {
        buf_add_str(&text, splice.new_text);
    } else if (files_change_require_text(context, change, err) < 0) {
        return -1;
    } else if (splice_as_seen(&change->text, &splice, &text, &details, err) < 0) {
        buf_add_str(answer, buf_str(&details));
        return error_wrap(err, "%s is unchanged", name);
    }
    files_change_set(change, &text);
    if (files_changes_commit(context, &changes, answer, err) < 0)
        return -1;
    buf_add_str(answer, buf_str(&details));
    return 0;
}

const struct files_tool files_edit_tool = {
    "edit_file",
    {{"path", FILES_STRING, true},
     {"old_str", FILES_STRING, true},
     {"new_str", FILES_STRING, true},
     {"replace_all", FILES_BOOLEAN}},
    edit_file,
};
