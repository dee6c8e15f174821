/* The message that is being written. libedit holds it, and gives it Emacs's keys, the history and
 * its search. It cannot share a screen with streaming output, so it never sees the real terminal:
 * it is fed keys, and its line is drawn here. */
#pragma once

#include "agent/terminal/keys.h"
#include "agent/terminal/rows.h"
#include "common/base/error.h"

struct editor;

/* A search reads further keys through this. It returns false to end the search. */
typedef bool editor_reader(void *context, struct key *key);

int editor_new(editor_reader *reader, void *context, struct editor **out, struct error *err);
void editor_free(struct editor **editor);

void editor_press(struct editor *editor, const struct key *key);
void editor_insert(struct editor *editor, const char *text);
/* Replaces all of it. */
void editor_set(struct editor *editor, const char *text);
void editor_remember(struct editor *editor, const char *text);

bool editor_is_empty(const struct editor *editor);
/* All of it, or what is before the cursor. The caller frees it. */
char *editor_text(const struct editor *editor, bool whole);
/* Adds its rows, and says where in `out` the cursor is. */
void editor_draw(const struct editor *editor, const char *prompt, struct rows *out, size_t *row,
                 int *column);
