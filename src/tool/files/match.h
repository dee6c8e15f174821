/* Finding the lines that a model quoted, and showing it why they were not found. */
#pragma once

#include "tool/files/lines.h"

/* What may differ besides line endings. Each level includes those before it. */
enum files_tolerance { FILES_SAME_TEXT, FILES_TRAILING_SPACE, FILES_INDENTATION };

/* The one rule that turns the indentation of every quoted line into the file's. */
struct files_shift {
    struct files_line add;
    struct files_line remove;
    unsigned spaces_to_tab; /* this many spaces stand for a tab, or 0 */
    unsigned tab_to_spaces;
};

struct files_match {
    size_t line;
    struct files_shift shift;
};

struct files_matches {
    struct files_match *items;
    size_t count;
};

#define AUTO_MATCHES CLEANUP(files_matches_free) struct files_matches

/* Adds every place where `quote`, which is not empty, stands as whole lines. Where nearly all
 * lines are alike, it gives up rather than take quadratic time, and adds none. */
void files_match_lines(const struct files_lines *file, const struct files_lines *quote,
                       enum files_tolerance tolerance, struct files_matches *out);
void files_matches_free(struct files_matches *matches);

/* Adds a new line's text, shifted. False if it has less indentation than the shift removes. */
bool files_add_shifted(struct buf *out, struct files_line line, const struct files_shift *shift);

/* Adds the part of the file that is most like the quote, and their first difference. */
void files_show_nearest(const struct files_lines *file, const struct files_lines *quote,
                        struct buf *out);
/* Adds the first few matches, each `height` lines high, with the lines around them. */
void files_show_matches(const struct files_lines *file, const struct files_matches *matches,
                        size_t height, struct buf *out);
