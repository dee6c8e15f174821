/* apply_patch. */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "tool/files/change.h"
#include "tool/files/hunks.h"
#include "tool/files/names.h"

#include <unistd.h>

/* Changes follow links, so deleting or moving one would hit the file that it points at. */
static int refuse_link(const struct files_context *context, const char *name, struct error *err)
{
    AUTO_FREE char *path = path_absolute(context->cwd, name);
    struct stat st;
    if (lstat(path, &st) == 0 && S_ISLNK(st.st_mode))
        return error_set(err, "%s is a symbolic link; delete or move it with a command", name);
    return 0;
}

/* "--- x.orig" and "+++ x" change x; only if x is missing do different names mean a move. */
static const char *source_name(const struct files_context *context,
                               const struct files_section *section)
{
    if (!section->old_name || !section->new_name || section->moves || section->copies)
        return section->old_name ? section->old_name : section->new_name;
    AUTO_FREE char *path = path_absolute(context->cwd, section->new_name);
    return access(path, F_OK) == 0 ? section->new_name : section->old_name;
}

/* Models also write a new file as a change to one that is not there. */
static bool only_adds(const struct files_section *section)
{
    for (size_t i = 0; i < section->count; i++)
        for (size_t j = 0; j < section->hunks[i].count; j++)
            if (section->hunks[i].lines[j].sign != '+')
                return false;
    return section->count == 1 && section->new_name && !section->moves && !section->copies;
}

/* git's diffs show a BOM as part of the first line, but a change holds the text without it. */
static void drop_marks(struct files_hunk *hunk)
{
    for (size_t i = 0; i < hunk->count; i++) {
        struct files_line *line = &hunk->lines[i].line;
        uint32_t len = text_after(line->text, FILES_UTF8_BOM) ? strlen(FILES_UTF8_BOM) : 0;
        *line = (struct files_line){line->text + len, line->len - len, line->ending};
    }
}

static int fail_on_existing(const char *name, struct error *err)
{
    error_set(err, "%s exists already", name);
    return error_hint(err, "patch its present text, or replace it with write_file");
}

static int apply_section(const struct files_context *context, const struct files_section *section,
                         struct files_changes *changes, struct buf *details, struct error *err)
{
    const char *name = source_name(context, section);
    struct files_change *source, *target = NULL;
    if (files_change_open(context, changes, name, &source, err) < 0 ||
        (section->new_name &&
         files_change_open(context, changes, section->new_name, &target, err) < 0))
        return -1;
    if (!section->old_name && source->exists && source->text.len)
        return fail_on_existing(name, err);
    if (section->old_name && (source->exists ? section->count > 0 : !only_adds(section)) &&
        files_change_require_text(context, source, err) < 0)
        return -1;
    if (target != source && !section->copies && refuse_link(context, name, err) < 0)
        return -1;
    if (target && target != source && target->exists)
        return fail_on_existing(section->new_name, err);

    if (source->encoding == FILES_UTF8_MARKED && section->count)
        drop_marks(&section->hunks[0]);
    AUTO_BUF text = {0};
    if (files_apply_hunks(&source->text, section, &text, details, err) < 0)
        return error_wrap(err, "%s", name);
    if (!target && section->count && text.len)
        return error_set(err, "the patch deletes %s, which has lines that it does not show", name);
    if (target) {
        files_change_set(target, &text);
        target->mode = section->mode ? section->mode : source->mode;
        target->encoding = source->encoding;
    }
    if (target && target != source)
        target->origin = source;
    if (target != source && !section->copies) {
        source->exists = false;
        buf_truncate(&source->text, 0);
    }
    return 0;
}

/* A move keeps its target as it is written, since that may be the way to mend a name. */
static int use_true_names(const struct files_context *context, struct files_section *section,
                          struct buf *notes, struct error *err)
{
    char **name = section->old_name ? &section->old_name : &section->new_name, *found = NULL;
    if (files_true_name(context, *name, &found, notes, err) < 0)
        return -1;
    if (section->old_name && section->new_name && streq(section->old_name, section->new_name)) {
        free(section->new_name);
        section->new_name = xstrdup(found);
    }
    free(*name);
    *name = found;
    return 0;
}

static int apply_patch(const struct files_context *context, const cJSON *args, struct buf *answer,
                       struct error *err)
{
    const char *text = json_get_string(args, "patch");
    AUTO_PATCH patch = {0};
    AUTO_CHANGES changes = {0};
    int result = files_patch_parse(text, strlen(text), &patch, err);
    for (size_t i = 0; i < patch.count && result == 0; i++)
        result = use_true_names(context, &patch.sections[i], answer, err);
    for (size_t i = 0; i < patch.count && result == 0; i++)
        result = apply_section(context, &patch.sections[i], &changes, answer, err);
    if (result < 0 || files_changes_commit(context, &changes, answer, err) < 0)
        return error_wrap(err, "no file was changed");
    return 0;
}

const struct files_tool files_patch_tool = {
    "apply_patch",
    {{"patch", FILES_STRING, true}},
    apply_patch,
};
