#include "tool/files/change.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "tool/files/diff.h"
#include "tool/files/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { DIFF_BYTES_MAX = 2400, CHANGES_MAX = 10000 };

/* One file on its way to the disk. */
struct step {
    const struct files_change *change;
    char *staged; /* the new content, beside the file */
    char *backup; /* the old file, moved aside */
    bool placed;
};

int files_change_open(const struct files_context *context, struct files_changes *changes,
                      const char *name, struct files_change **out, struct error *err)
{
    AUTO_DOCUMENT document = {0};
    if (files_document_load(context, name, &document, err) < 0)
        return -1;
    for (size_t i = 0; i < changes->count; i++) {
        *out = changes->items[i];
        if (streq((*out)->before.path, document.path))
            return 0;
    }
    if (changes->count == CHANGES_MAX)
        return error_set(err, "one call can change at most %d files", CHANGES_MAX);
    *out = *PUSH(changes->items, changes->count) = xmalloc(sizeof(**out));
    **out = (struct files_change){document, document.exists, document.mode, document.encoding};
    buf_add(&(*out)->text, buf_str(&document.text), document.text.len);
    document = (struct files_document){0};
    return 0;
}

int files_change_require_text(const struct files_context *context,
                              const struct files_change *change, struct error *err)
{
    errno = ENOENT;
    if (!change->exists)
        return files_fail_on_path(context, change->before.name, err);
    if (files_is_binary(change->text.data, change->text.len))
        return error_set(err, "%s is a binary file", change->before.name);
    return 0;
}

void files_change_set(struct files_change *change, struct buf *text)
{
    buf_free(&change->text);
    change->text = *text;
    change->exists = true;
    *text = (struct buf){0};
}

static bool differs(const struct files_change *change)
{
    const struct files_document *before = &change->before;
    return change->exists != before->exists ||
           (change->exists &&
            (change->mode != before->mode || change->encoding != before->encoding ||
             !buf_equal(&change->text, &before->text)));
}

static char *name_beside(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *unique = fs_random_name(12);
    return xasprintf("%s/.cordon-%s", parent, unique);
}

/* Notes each folder that it makes, so that a failure can take them away again. */
static int make_parents(const char *path, struct strv *made)
{
    AUTO_FREE char *parent = path_parent(path);
    if (access(parent, F_OK) == 0)
        return 0;
    if (errno != ENOENT || make_parents(parent, made) < 0 || mkdir(parent, 0777) < 0)
        return -1;
    strv_add(made, parent);
    return 0;
}

/* The length of the run of bytes beyond ASCII at or after *at, which moves to its start. */
static size_t next_run(const struct buf *text, size_t *at)
{
    while (*at < text->len && (unsigned char)text->data[*at] < 0x80)
        ++*at;
    size_t end = *at;
    while (end < text->len && (unsigned char)text->data[end] >= 0x80)
        end++;
    return end - *at;
}

/* Bytes of another encoding may be UTF-8 by chance, so only those that are new count. */
static bool adds_utf8(const struct buf *before, const struct buf *after)
{
    AUTO_TABLE known = {0};
    for (size_t at = 0, len; (len = next_run(before, &at)); at += len)
        table_slot(&known, before->data + at, len);
    for (size_t at = 0, len; (len = next_run(after, &at)); at += len) {
        if (table_find(&known, after->data + at, len))
            continue;
        for (size_t i = 0; i < len; i++)
            if (text_utf8_char(after->data + at + i, len - i, NULL))
                return true;
    }
    return false;
}

static int check_encoding(const struct files_change *change, struct error *err)
{
    const struct buf *before = &(change->origin ?: change)->before.text, *after = &change->text;
    const char *name = change->before.name;
    if (!before->len || files_is_binary(before->data, before->len))
        return 0;
    if (text_is_utf8(before->data, before->len))
        return text_is_utf8(after->data, after->len)
                   ? 0
                   : error_set(err, "%s is unchanged: it is UTF-8, and the new text is not", name);
    if (!adds_utf8(before, after))
        return 0;
    error_set(err, "%s is unchanged: it is not UTF-8, so new text must be ASCII", name);
    return error_hint(err, "for other characters, use a command that knows the file's encoding, "
                           "such as iconv");
}

static int stage(struct step *step, struct strv *made, struct error *err)
{
    const struct files_change *change = step->change;
    const struct files_document *before = &change->before;
    if (!change->exists)
        return 0;
    if (check_encoding(change, err) < 0)
        return -1;
    /* A rename would get round the file's own mode. */
    if (before->exists && access(before->path, W_OK) < 0) {
        error_sys(err, "cannot write %s", before->name);
        return errno == EACCES ? error_hint(err, "if it is meant to change, chmod u+w it") : -1;
    }
    AUTO_BUF bytes = {0};
    if (!files_encode(&change->text, change->encoding, &bytes))
        return error_set(err, "%s is in UTF-16, which cannot hold the new text", before->name);
    if (bytes.len > FILES_DOCUMENT_MAX)
        return error_set(err, "%s would grow past %d MiB", before->name, FILES_DOCUMENT_MAX >> 20);
    if (make_parents(before->path, made) < 0)
        return error_sys(err, "cannot make the folder for %s", before->name);
    step->staged = name_beside(before->path);
    AUTO_FD fd = open(step->staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || fd_write_all(fd, bytes.data, bytes.len) < 0 || fchmod(fd, change->mode) < 0)
        return error_sys(err, "cannot write %s", before->name);
    return 0;
}

/* The last step needs no way back, so a single file is replaced in one rename. */
static int place(struct step *step, bool last, struct error *err)
{
    const struct files_document *before = &step->change->before;
    if (before->exists && (!last || !step->staged)) {
        AUTO_FREE char *backup = name_beside(before->path);
        if (rename(before->path, backup) < 0)
            return error_sys(err, "cannot change %s", before->name);
        step->backup = TAKE(backup);
    }
    if (step->staged && rename(step->staged, before->path) < 0)
        return error_sys(err, "cannot write %s", before->name);
    step->placed = true;
    return 0;
}

static void settle(struct step *step, bool undo)
{
    const char *path = step->change->before.path;
    if (step->backup && undo)
        rename(step->backup, path);
    else if (step->backup)
        unlink(step->backup);
    else if (step->placed && undo)
        unlink(path);
    if (step->staged && !step->placed)
        unlink(step->staged);
    free(step->staged);
    free(step->backup);
}

static int write_all(struct step *steps, size_t count, struct error *err)
{
    AUTO_STRV made = {0};
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = stage(&steps[i], &made, err);
    for (size_t i = 0; i < count && result == 0; i++)
        result = place(&steps[i], i + 1 == count, err);
    for (size_t i = 0; i < count; i++)
        settle(&steps[i], result < 0);
    for (size_t i = made.len; result < 0 && i--;)
        rmdir(made.items[i]);
    return result;
}

static void describe(const struct files_context *context, const struct files_change *change,
                     size_t diff_bytes, struct buf *out, struct buf *warnings)
{
    const char *name = change->before.name;
    if (!change->exists) {
        buf_printf(out, "Deleted %s\n", name);
        return;
    }
    const struct files_document *before =
        change->origin ? &change->origin->before : &change->before;
    struct files_diff diff = {0};
    files_diff(&before->text, &change->text, diff_bytes, &diff);
    if (before->exists) {
        buf_printf(out, "%s %s%s%s (%s+%zu -%zu", change->origin ? "Created" : "Edited", name,
                   change->origin ? " from " : "", change->origin ? before->name : "",
                   diff.rough ? "at most " : "", diff.added, diff.removed);
        if (change->mode != before->mode)
            buf_printf(out, ", mode %o", (unsigned)change->mode);
        buf_add_str(out, ")\n");
        if (diff_bytes && !files_is_binary(before->text.data, before->text.len))
            buf_add_str(out, buf_str(&diff.hunks));
    } else {
        buf_printf(out, "Created %s (%zu line%s)\n", name, diff.added, text_plural(diff.added));
    }
    buf_free(&diff.hunks);
    if (context->check_syntax)
        context->check_syntax(context, name, &before->text, &change->text, warnings);
}

int files_changes_commit(const struct files_context *context, const struct files_changes *changes,
                         struct buf *answer, struct error *err)
{
    AUTO_FREE struct step *steps = NULL;
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++)
        if (differs(changes->items[i]))
            PUSH(steps, count)->change = changes->items[i];
    if (!count) {
        buf_add_str(answer, "Nothing changed: that is the present content.\n");
        return 0;
    }
    if (write_all(steps, count, err) < 0)
        return -1;

    size_t room = context->max_bytes / 2 < DIFF_BYTES_MAX ? context->max_bytes / 2 : DIFF_BYTES_MAX;
    AUTO_BUF warnings = {0};
    for (size_t i = 0; i < count; i++)
        describe(context, steps[i].change, count <= 8 ? room / count : 0, answer, &warnings);
    /* The end of a long answer is cut, and the warnings must not be. */
    if (answer->len + warnings.len > context->max_bytes) {
        buf_add_str(&warnings, answer->data);
        buf_truncate(answer, 0);
    }
    buf_add_str(answer, buf_str(&warnings));
    return 0;
}

void files_changes_free(struct files_changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        files_document_free(&changes->items[i]->before);
        buf_free(&changes->items[i]->text);
        free(changes->items[i]);
    }
    free(changes->items);
    *changes = (struct files_changes){0};
}
