/* A model's patch, and the file that it is applied to, with a form feed between them. */
#include "fuzz.h"
#include "tool/files/hunks.h"

static void fuzz(const char *bytes, size_t len)
{
    const char *split = memchr(bytes, '\f', len);
    AUTO_BUF text = {0};
    AUTO_BUF file = {0};
    text_add_utf8(&text, bytes, split ? (size_t)(split - bytes) : len);
    if (split)
        buf_add(&file, split + 1, len - (size_t)(split + 1 - bytes));
    AUTO_PATCH patch = {0};
    AUTO_ERROR err = {0};
    if (files_patch_parse(buf_str(&text), text.len, &patch, &err) < 0) {
        assert(err.message);
        return;
    }
    for (size_t i = 0; i < patch.count; i++) {
        AUTO_BUF changed = {0};
        AUTO_BUF details = {0};
        assert(patch.sections[i].old_name || patch.sections[i].new_name);
        files_apply_hunks(&file, &patch.sections[i], &changed, &details, &err);
    }
}
