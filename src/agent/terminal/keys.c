#include "agent/terminal/keys.h"

#include "common/base/text.h"

#define PASTE_START "\033[200~"
#define PASTE_END "\033[201~"

/* What follows "Esc [" or "Esc O". */
static const struct {
    const char *sequence;
    struct key key;
} sequences[] = {
    {"A", {KEY_UP}},
    {"B", {KEY_DOWN}},
    {"C", {KEY_CHARACTER, KEY_CTRL('F')}},
    {"D", {KEY_CHARACTER, KEY_CTRL('B')}},
    {"H", {KEY_CHARACTER, KEY_CTRL('A')}},
    {"1~", {KEY_CHARACTER, KEY_CTRL('A')}},
    {"7~", {KEY_CHARACTER, KEY_CTRL('A')}},
    {"F", {KEY_CHARACTER, KEY_CTRL('E')}},
    {"4~", {KEY_CHARACTER, KEY_CTRL('E')}},
    {"8~", {KEY_CHARACTER, KEY_CTRL('E')}},
    {"1;5C", {KEY_META, 'f'}},
    {"1;3C", {KEY_META, 'f'}},
    {"1;5D", {KEY_META, 'b'}},
    {"1;3D", {KEY_META, 'b'}},
    {"3~", {KEY_DELETE}},
    {"Z", {KEY_BACK_TAB}},
    {"M", {KEY_ENTER}},
    {"13;2u", {KEY_NEWLINE}},
    {"27;2;13~", {KEY_NEWLINE}},
};

static size_t read_paste(const struct buf *input, struct key *key, struct buf *paste)
{
    const char *at = input->data + strlen(PASTE_START);
    const char *end = memmem(at, input->len - strlen(PASTE_START), PASTE_END, strlen(PASTE_END));
    /* A paste whose end was lost must not swallow every key after it. */
    if (!end)
        return input->data[input->len - 1] == KEY_CTRL('C') ? input->len : 0;
    AUTO_BUF plain = {0};
    for (; at < end; at++)
        if (*at == '\r' && at[1] != '\n')
            buf_add_char(&plain, '\n');
        else if ((unsigned char)*at >= ' ' || *at == '\n' || *at == '\t')
            buf_add_char(&plain, *at);
    buf_truncate(paste, 0);
    text_add_utf8(paste, buf_str(&plain), plain.len);
    key->type = KEY_PASTE;
    return end + strlen(PASTE_END) - input->data;
}

static size_t read_sequence(const struct buf *input, bool paused, struct key *key)
{
    size_t len = 2;
    while (len < input->len && input->data[len] >= ' ' && input->data[len] < '@')
        len++;
    if (len++ == input->len)
        return paused ? input->len : 0;
    for (size_t i = 0; i < ARRAY_LEN(sequences); i++)
        if (text_after(input->data + 2, sequences[i].sequence) == input->data + len)
            *key = sequences[i].key;
    return len;
}

static size_t read_escape(const struct buf *input, bool paused, struct key *key)
{
    char next = input->data[1];
    if (input->len == 1 || next == '\033' || next & 0x80) {
        key->type = KEY_ESCAPE;
        return input->len > 1 || paused;
    }
    if (next == '[' || next == 'O')
        return read_sequence(input, paused, key);
    *key = (struct key){next == '\r' || next == '\n' ? KEY_NEWLINE : KEY_META, (uint32_t)next};
    return 2;
}

bool keys_take(struct buf *input, bool paused, struct key *key, struct buf *paste)
{
    *key = (struct key){KEY_UNKNOWN};
    size_t len = 0;
    if (!input->len)
        return false;
    if (text_after(input->data, PASTE_START))
        len = read_paste(input, key, paste);
    else if (*input->data == '\033')
        len = read_escape(input, paused, key);
    else if ((len = text_utf8_char(input->data, input->len, &key->code)))
        key->type = key->code == '\r' ? KEY_ENTER : key->code == '\n' ? KEY_NEWLINE : KEY_CHARACTER;
    else
        len = paused || input->len >= 4; /* it may be the start of a character */
    buf_consume(input, len);
    return len > 0;
}
