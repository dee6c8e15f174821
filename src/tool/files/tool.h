/* What the model's file tools have in common: their arguments, and an answer of bounded size. */
#pragma once

#include "common/base/json.h"

enum {
    FILES_ARGUMENTS_MAX = 64 << 20,
    FILES_ANSWER_MIN = 512,
    FILES_ANSWER_DEFAULT = 16000,
    /* Kept free at the end of an answer, for the line that says what was left out. */
    FILES_FOOTER_ROOM = 200,
};

struct files_context {
    const char *root; /* absolute: the top for ignore rules */
    const char *cwd;  /* absolute: paths in and out are relative to it */
    size_t max_bytes;
    /* Adds a line to `warnings` if a change breaks the file's syntax. May be NULL. */
    void (*check_syntax)(const struct files_context *context, const char *path,
                         const struct buf *before, const struct buf *after, struct buf *warnings);
    void *data; /* belongs to whoever set `check_syntax` */
};

enum files_type { FILES_STRING, FILES_NUMBER, FILES_BOOLEAN };

struct files_parameter {
    const char *name;
    enum files_type type;
    bool required;
};

struct files_tool {
    const char *name;
    struct files_parameter parameters[6]; /* ends with a NULL name */
    /* The arguments have their declared types. An error may come with details in `answer`. */
    int (*run)(const struct files_context *context, const cJSON *args, struct buf *answer,
               struct error *err);
};

extern const struct files_tool files_view_tool, files_write_tool, files_edit_tool, files_patch_tool,
    files_grep_tool, files_list_tool;

/* Runs a tool on arguments as a model wrote them. Whether it returns 0 or -1, `answer` is what the
 * model should read: printable UTF-8 of at most `max_bytes`. */
int files_call(const struct files_tool *tool, const struct files_context *context,
               const struct buf *arguments, struct buf *answer);

/* Adds up to about `max` bytes of one line in printable form, and says how many were left out. */
void files_add_clipped(struct buf *out, const char *text, size_t len, size_t max);

/* If the answer has outgrown its room, cuts it back to `mark` and returns false. */
bool files_keep_if_fits(const struct files_context *context, struct buf *answer, size_t mark);

/* An absolute path as the model should write it. The caller frees the result. */
char *files_shown_path(const struct files_context *context, const char *absolute);
