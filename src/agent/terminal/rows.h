/* Text as rows of a terminal. Styled text is printable UTF-8 with the escapes below, which only
 * cordon adds. Each row ends with no style in force, so that it can be drawn alone. */
#pragma once

#include "common/base/buf.h"
#include "common/base/strv.h"

#define ROWS_BOLD "\033[1m"
#define ROWS_DIM "\033[2m"
#define ROWS_ITALIC "\033[3m"
#define ROWS_UNDERLINE "\033[4m"
#define ROWS_STRUCK "\033[9m"
#define ROWS_RED "\033[31m"
#define ROWS_GREEN "\033[32m"
#define ROWS_YELLOW "\033[33m"
#define ROWS_CYAN "\033[36m"
#define ROWS_PLAIN "\033[0m"

struct rows {
    struct strv lines;
    int width;
};

#define AUTO_ROWS CLEANUP(rows_free) struct rows

/* Adds a stranger's bytes as styled text, on one line. */
void rows_add_safe(struct buf *styled, const char *bytes, size_t len);
/* In columns. */
int rows_measure(const char *styled);

/* Adds a line of styled text, broken between words. The first row starts with `lead`, and the rest
 * are indented as far. */
void rows_wrap(struct rows *rows, const char *lead, const char *styled);
/* The same for each line of a stranger's text. */
void rows_wrap_safe(struct rows *rows, const char *lead, const char *style, const char *text);
/* Adds a stranger's text as one row, cut to fit. */
void rows_clip(struct rows *rows, const char *lead, const char *style, const char *text);
/* Adds an empty row. */
void rows_skip(struct rows *rows);

/* Adds a row to what will be written, with or without its styles. */
void rows_print(struct buf *out, const char *row, bool colour);
void rows_free(struct rows *rows);
