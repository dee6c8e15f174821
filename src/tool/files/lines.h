/* Text as lines that point into it. */
#pragma once

#include "common/base/buf.h"

#include <stdint.h>

struct files_line {
    const char *text;
    uint32_t len;   /* without the ending */
    uint8_t ending; /* its length: 2 for CRLF, 1 for LF, 0 at the end of the text */
};

struct files_lines {
    struct files_line *items;
    size_t count;
};

#define AUTO_LINES CLEANUP(files_lines_free) struct files_lines

/* The first line of text that is not empty. */
struct files_line files_line_at(const char *text, size_t len);
void files_lines_split(const char *text, size_t len, struct files_lines *out);
void files_lines_free(struct files_lines *lines);

/* Whether they are the same, endings apart. */
bool files_line_equal(struct files_line a, struct files_line b);
/* Without spaces and tabs at the end. */
struct files_line files_line_trim_end(struct files_line line);
/* Without them at either end. */
struct files_line files_line_trim(struct files_line line);

/* The index of the line that holds this byte of the text; the last one for the end of the text. */
size_t files_lines_index(const struct files_lines *lines, const char *byte);
/* The ending for new lines at this index: "\r\n" or "\n". */
const char *files_lines_ending(const struct files_lines *lines, size_t index);

size_t files_count_newlines(const char *text, size_t len);
bool files_is_ascii(const char *text, size_t len);

/* Adds a line as view_file shows it. */
void files_add_numbered(struct buf *out, size_t number, struct files_line line, size_t max);
