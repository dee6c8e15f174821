/* The filter between a jail's output and the user's terminal. Text, colours, cursor control and
 * modes pass. A control string (OSC, DCS, APC, PM or SOS) passes only if it is of a kind that is
 * listed, so none reaches the clipboard, whether by itself or wrapped for a multiplexer.
 *
 * No byte that starts a string is written before the string's kind is known. So it does not matter
 * in which state the terminal's own parser is. */
#pragma once

#include "common/base/buf.h"

/* Starts as {0}. */
struct escapes {
    enum {
        ESCAPES_TEXT,
        ESCAPES_ESCAPE,
        ESCAPES_CSI,
        ESCAPES_STRING,  /* its kind is not yet known */
        ESCAPES_DROPPED, /* inside one that is not listed */
    } state;
    struct buf held;    /* what has followed the ESC so far */
    bool after_dropped; /* that ESC ended a dropped string */
    bool stray;         /* the sequence began with a byte that is not UTF-8 */
    unsigned char lead; /* of the UTF-8 character under way */
    int continued;      /* how many of its bytes have followed */
    enum { ESCAPES_NO_OSC, ESCAPES_OSC_BYTE, ESCAPES_OSC_NUMBER } eight_bit;
    unsigned modes; /* those that a program has switched on */
};

/* Replaces the next piece of output with what may be written for it. */
void escapes_filter(struct escapes *escapes, struct buf *bytes);
/* Adds what switches off the modes that a full-screen program has left on. */
void escapes_reset_modes(const struct escapes *escapes, struct buf *out);
void escapes_free(struct escapes *escapes);
