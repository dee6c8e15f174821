#include "host/jail/io/escapes.h"

#include "common/base/text.h"

#include <ctype.h>
#include <fnmatch.h>

enum {
    BEL = 0x07,
    CAN = 0x18,
    SUB = 0x1a,
    ESC = 0x1b,
    DEL = 0x7f,
    C1_FIRST = 0x80,
    C1_OSC = 0x9d,
    C1_LAST = 0x9f,
    C1_LEAD = 0xc2, /* in UTF-8 */
    C1_OFFSET = 0x40,
    LONGEST_KIND = 32,
    LONGEST_SEQUENCE = 4096,
};

/* How the strings that pass begin, after their ESC. */
static const char *const kinds[] = {
    /* titles and the current folder */
    "][0127];",
    /* colours; the last two are the Linux console's */
    "][45];",
    "]1[0-9];",
    "]21;",
    "]10[45];",
    "]11[0-9];",
    "]P",
    "]R",
    /* links, text size, and the shapes of pointer and cursor */
    "]8;",
    "]66;",
    "]22;",
    "]50;CursorShape=",
    "]1337;CursorShape=",
    /* progress and notifications */
    "]9;4;",
    "]9;[!0-9]",
    "]99;",
    "]777;notify;",
    /* marks around prompts */
    "]133;",
    "]633;",
    /* images */
    "_G",
    "]1337;File=",
    "]1337;MultipartFile=",
    "]1337;FilePart=",
    "]1337;FileEnd",
    /* questions about settings and capabilities, and synchronised output */
    "P[$+]q",
    "P=[12]s",
};

/* What a full-screen program switches on, and cannot switch off if it is killed. */
static const struct {
    const char *on;
    const char *off;
} modes[] = {
    {"[?1049h", "[?1049l"}, /* the alternate screen */
    {"[?25l", "[?25h"},     /* a hidden cursor */
    {"[?2004h", "[?2004l"}, /* bracketed paste */
    {"[?1004h", "[?1004l"}, /* reports of focus */
    {"[?1000h", "[?1000l"}, /* and of the mouse */
    {"[?1002h", "[?1002l"}, {"[?1003h", "[?1003l"}, {"[?1006h", "[?1006l"},
};

static bool is_listed(const char *start)
{
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (fnmatch(kinds[i], start, 0) == 0)
            return true;
    bool is_sixel = *start == 'P' && streq(start + 1 + strspn(start + 1, "0123456789;"), "q");
    return is_sixel;
}

static void begin(struct escapes *escapes, bool stray)
{
    escapes->after_dropped = escapes->state == ESCAPES_DROPPED;
    escapes->stray = stray;
    escapes->state = ESCAPES_ESCAPE;
    buf_truncate(&escapes->held, 0);
}

static void pass_held(struct escapes *escapes, struct buf *out)
{
    buf_add_char(out, ESC);
    buf_add(out, escapes->held.data, escapes->held.len);
    escapes->eight_bit = ESCAPES_NO_OSC;
    escapes->state = ESCAPES_TEXT;
}

static void end_sequence(struct escapes *escapes, struct buf *out)
{
    const char *held = escapes->held.data;
    for (size_t i = 0; i < ARRAY_LEN(modes) && held[1] == '?'; i++) {
        if (streq(held, modes[i].on))
            escapes->modes |= 1U << i;
        else if (streq(held, modes[i].off))
            escapes->modes &= ~(1U << i);
    }
    /* Some terminals print to the clipboard. Outside UTF-8, text could hold C1 controls. */
    bool prints = *held == '[' && text_ends_with(held, "i");
    bool leaves_utf8 = *held == '%' && !streq(held, "%G");
    escapes->state = ESCAPES_TEXT;
    if (!prints && !leaves_utf8 && !(escapes->after_dropped && *held == '\\'))
        pass_held(escapes, out);
}

static void add_to_sequence(struct escapes *escapes, unsigned char byte, struct buf *out)
{
    buf_add_char(&escapes->held, (char)byte);
    bool is_first = escapes->held.len == 1;
    if (is_first && byte == '[')
        escapes->state = ESCAPES_CSI;
    else if (is_first && strchr("]P_^X", byte))
        escapes->state = ESCAPES_STRING;
    else if (byte >= (escapes->state == ESCAPES_CSI ? '@' : '0'))
        end_sequence(escapes, out);
    else if (escapes->held.len > LONGEST_SEQUENCE)
        escapes->state = ESCAPES_TEXT;
}

/* An OSC without arguments, such as 104, has no semicolon. */
static void cut_string_short(struct escapes *escapes, unsigned char control, struct buf *out)
{
    AUTO_FREE char *whole = xasprintf("%s;", escapes->held.data);
    if ((control == BEL || control == ESC) && is_listed(whole)) {
        /* Ended at once, or later digits could change its number. */
        pass_held(escapes, out);
        buf_add_str(out, control == BEL ? "\a" : "\033\\");
    }
    escapes->state = ESCAPES_DROPPED;
}

/* A terminal that is not in UTF-8 takes the last byte of some characters for an OSC. If a number
 * follows, an ST ends it before its argument. Other terminals ignore that. */
static void add_text(struct escapes *escapes, unsigned char byte, struct buf *out)
{
    if (escapes->eight_bit == ESCAPES_OSC_NUMBER && byte == ';')
        buf_add_str(out, "\033\\");
    if (byte == C1_OSC)
        escapes->eight_bit = ESCAPES_OSC_BYTE;
    else if (escapes->eight_bit && isdigit(byte))
        escapes->eight_bit = ESCAPES_OSC_NUMBER;
    else if (byte >= ' ' && byte < DEL)
        escapes->eight_bit = ESCAPES_NO_OSC;
    buf_add_char(out, (char)byte);
}

/* Takes any byte but that of a C1 control. */
static void take_byte(struct escapes *escapes, unsigned char byte, struct buf *out)
{
    if (escapes->state == ESCAPES_STRING && byte < ' ')
        cut_string_short(escapes, byte, out);
    if (byte == ESC) {
        begin(escapes, false);
    } else if (escapes->state == ESCAPES_DROPPED) {
        /* A stray byte may be text in another encoding, and must not cost more than its line. */
        if (byte == '\n' && escapes->stray)
            add_text(escapes, byte, out);
        if (byte == BEL || byte == CAN || byte == SUB || (byte == '\n' && escapes->stray))
            escapes->state = ESCAPES_TEXT;
    } else if (escapes->state == ESCAPES_STRING) {
        buf_add_char(&escapes->held, (char)byte);
        if (is_listed(escapes->held.data))
            pass_held(escapes, out);
        else if (escapes->held.len > LONGEST_KIND)
            escapes->state = ESCAPES_DROPPED;
    } else if (escapes->state != ESCAPES_TEXT && byte >= ' ' && byte < DEL) {
        add_to_sequence(escapes, byte, out);
    } else {
        /* As in a terminal, other controls take effect in the middle of a sequence. */
        if (byte == CAN || byte == SUB || byte > DEL)
            escapes->state = ESCAPES_TEXT;
        add_text(escapes, byte, out);
    }
}

/* Those that can start or end a string are taken in their seven-bit form. */
static bool take_c1(struct escapes *escapes, unsigned char byte, bool stray, struct buf *out)
{
    if (byte < C1_FIRST || byte > C1_LAST || !strchr("[\\]P_^X", byte - C1_OFFSET))
        return false;
    take_byte(escapes, ESC, out);
    escapes->stray = stray;
    take_byte(escapes, byte - C1_OFFSET, out);
    return true;
}

/* Overlong forms and surrogates are no characters. */
static bool continues_character(const struct escapes *escapes, unsigned char byte)
{
    unsigned char lead = escapes->lead;
    int length = lead < C1_LEAD || lead > 0xf4 ? 0 : lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    bool is_second = escapes->continued == 0;
    int least = is_second && lead == 0xe0 ? 0xa0 : is_second && lead == 0xf0 ? 0x90 : 0x80;
    int most = is_second && lead == 0xed ? 0x9f : is_second && lead == 0xf4 ? 0x8f : 0xbf;
    return escapes->continued < length && byte >= least && byte <= most;
}

static void decode(struct escapes *escapes, unsigned char byte, struct buf *out)
{
    bool continues = continues_character(escapes, byte);
    /* This one lead byte waits for the next, which may make a C1 control of it. */
    bool lead_waits = escapes->lead == C1_LEAD && escapes->continued == 0;
    escapes->lead = continues ? escapes->lead : byte;
    escapes->continued = continues ? escapes->continued + 1 : 0;
    if ((lead_waits || !continues) && take_c1(escapes, byte, !continues, out))
        return;
    if (lead_waits)
        take_byte(escapes, C1_LEAD, out);
    if (byte != C1_LEAD)
        take_byte(escapes, byte, out);
}

void escapes_filter(struct escapes *escapes, struct buf *bytes)
{
    struct buf out = {0};
    buf_reserve(&out, bytes->len);
    for (size_t i = 0; i < bytes->len; i++)
        decode(escapes, (unsigned char)bytes->data[i], &out);
    buf_free(bytes);
    *bytes = out;
}

void escapes_reset_modes(const struct escapes *escapes, struct buf *out)
{
    for (size_t i = 0; i < ARRAY_LEN(modes); i++)
        if (escapes->modes & 1U << i)
            buf_printf(out, "\033%s", modes[i].off);
}

void escapes_free(struct escapes *escapes)
{
    buf_free(&escapes->held);
}
