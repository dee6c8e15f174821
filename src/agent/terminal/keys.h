/* From the bytes that a terminal sends to keys. */
#pragma once

#include "common/base/buf.h"

#include <stdint.h>

#define KEY_CTRL(letter) ((letter)&0x1f)

struct key {
    enum {
        KEY_UNKNOWN,
        KEY_CHARACTER, /* keys that only edit are given as their Emacs equivalents */
        KEY_META,      /* a character with Alt */
        KEY_ENTER,
        KEY_NEWLINE,
        KEY_ESCAPE,
        KEY_BACK_TAB,
        KEY_UP,
        KEY_DOWN,
        KEY_DELETE,
        KEY_PASTE,
    } type;
    uint32_t code;
};

/* Takes the first key from `input`, and returns false if it has no whole one. With `paused`, no
 * more has come for a moment, so an Esc stands alone. A paste replaces `paste`, as plain UTF-8. */
bool keys_take(struct buf *input, bool paused, struct key *key, struct buf *paste);
