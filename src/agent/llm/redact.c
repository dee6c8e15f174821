/* Keeping keys out of prompts, transcripts and messages. */
#include "agent/llm/client.h"
#include "common/base/text.h"

#include <ctype.h>

enum {
    /* Anything shorter is a stand-in such as "none", and blanking it would damage ordinary text. */
    SECRET_MIN = 12,
    QUOTED_SECRET_MIN = 7,
    QUOTE_MAX = 600,
};

static void redact(const struct llm *llm, size_t min, struct buf *out, const char *text, size_t len)
{
    AUTO_BUF done = {0};
    for (size_t i = 0; i < llm->secrets.len; i++) {
        const char *secret = llm->secrets.items[i];
        size_t secret_len = strlen(secret);
        if (secret_len < min || !len || !memmem(text, len, secret, secret_len))
            continue;
        struct buf next = {0};
        const char *end = text + len;
        for (const char *at; (at = memmem(text, (size_t)(end - text), secret, secret_len));) {
            buf_add(&next, text, (size_t)(at - text));
            buf_add_str(&next, "[key]");
            text = at + secret_len;
        }
        buf_add(&next, text, (size_t)(end - text));
        buf_free(&done);
        done = next;
        text = done.data;
        len = done.len;
    }
    buf_add(out, text, len);
}

void llm_redact(const struct llm *llm, struct buf *out, const char *text, size_t len)
{
    redact(llm, SECRET_MIN, out, text, len);
}

char *llm_quote(const struct llm *llm, const char *words)
{
    AUTO_BUF blanked = {0};
    redact(llm, QUOTED_SECRET_MIN, &blanked, words, strlen(words));
    AUTO_BUF line = {0};
    for (size_t i = 0; i < blanked.len; i++) {
        if (!isspace((unsigned char)blanked.data[i]))
            buf_add_char(&line, blanked.data[i]);
        else if (line.len && i + 1 < blanked.len && !isspace((unsigned char)blanked.data[i + 1]))
            buf_add_char(&line, ' ');
    }
    struct buf quote = {0};
    text_add_utf8(&quote, buf_str(&line), text_utf8_cut(buf_str(&line), line.len, QUOTE_MAX));
    if (line.len > QUOTE_MAX)
        buf_add_str(&quote, "...");
    return buf_take(&quote);
}
