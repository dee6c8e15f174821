/* edit_file. */
#include "common/base/text.h"
#include "tool/files/change.h"
#include "tool/files/splice.h"

/* In Shift-JIS, GBK and Big5, a letter after a byte beyond ASCII may be half of a character. */
static bool may_split_character(const struct buf *text, const char *old)
{
    if (*old < '@' || *old > '~' || text_is_utf8(text->data, text->len))
        return false;
    for (const char *at = buf_str(text); (at = strstr(at, old)); at++)
        if (at > text->data && (unsigned char)at[-1] >= 0x80)
            return true;
    return false;
}

static int splice_as_seen(const struct buf *text, const struct files_splice *splice,
                          struct buf *out, struct buf *details, struct error *err)
{
    if (files_splice(text, splice, out, details, err) == 0)
        return 0;
    AUTO_FREE char *old = files_unescape(splice->old_text, splice->old_text);
    if (streq(old, splice->old_text) || strstr(buf_str(text), splice->old_text))
        return -1;
    AUTO_FREE char *new = files_unescape(splice->new_text, splice->old_text);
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
    } else if (may_split_character(&change->text, splice.old_text)) {
        error_set(err, "%s is not UTF-8, and old_str may start in the middle of a character", name);
        return error_hint(err, "quote from the start of the word or line, as view_file shows it");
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
