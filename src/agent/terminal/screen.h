/* The terminal itself. Finished rows go to its own scrollback, and only the few below them are ever
 * drawn again. */
#pragma once

#include "agent/terminal/rows.h"
#include "common/base/error.h"
#include "host/jail/io/guard.h"

/* It starts as {0}. */
struct screen {
    struct termios found;
    struct guard guard;
    bool is_taken;
    bool colour;
    int columns, height;
    int drawn_columns; /* at the last frame */
    struct strv live;  /* as they were last drawn */
    size_t cursor_row;
    int cursor_column;
};

int screen_take(struct screen *screen, struct error *err);
/* Erases the live rows, and leaves the terminal as it was found. */
void screen_leave(struct screen *screen);
/* Reads the size again. */
void screen_measure(struct screen *screen);
void screen_clear(struct screen *screen);

/* In one write, appends `finished` and puts `live` below it, with the cursor there. It takes the
 * lines of both over. */
void screen_draw(struct screen *screen, struct rows *finished, struct rows *live, size_t row,
                 int column);

/* Stops the process group until it is continued. */
void screen_suspend(struct screen *screen);
/* Lets the person change `text` in $VISUAL or $EDITOR. */
int screen_edit(struct screen *screen, struct buf *text, struct error *err);
