/* Keeping keys out of prompts, transcripts and messages. */
#include "agent/llm/client.h"
#include "common/base/text.h"

#include <ctype.h>

enum { QUOTED_SECRET_MIN = 7, QUOTE_MAX = 600 };

void llm_redact(const struct llm *llm, struct buf *out, const char *text, size_t len)
{
    text_add_blanked(out, text, len, &llm->secrets, TEXT_SECRET_MIN);
}

const struct strv *llm_unstored(const struct llm *llm)
{
    return &llm->unstored;
}

char *llm_quote(const struct llm *llm, const char *words)
{
    AUTO_BUF blanked = {0};
    text_add_blanked(&blanked, words, strlen(words), &llm->secrets, QUOTED_SECRET_MIN);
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
