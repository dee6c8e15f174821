/* Token counts: estimates for text that no server has counted yet, and sums. */
#include "agent/llm/llm.h"

#include <ctype.h>

enum kind { LETTER, DIGIT, SPACE, SIGN, WIDE };

static enum kind kind_of(char byte)
{
    unsigned char code = (unsigned char)byte;
    if (code >= 0x80)
        return WIDE;
    return isalpha(code) ? LETTER : isdigit(code) ? DIGIT : isspace(code) ? SPACE : SIGN;
}

/* Tokenisers first cut text where the kind of character changes, so runs predict them better than
 * bytes do, above all in indented code. A capital after a small letter starts a run as well. */
int64_t llm_estimate_tokens(const char *text, size_t len)
{
    static const size_t bytes_per_token[] = {
        [LETTER] = 8, [DIGIT] = 2, [SPACE] = 16, [SIGN] = 3, [WIDE] = 3};
    size_t tokens = 0;
    for (size_t at = 0, end = 0; at < len; at = end) {
        enum kind kind = kind_of(text[at]);
        bool repeats = true;
        for (end = at + 1; end < len && kind_of(text[end]) == kind; end++) {
            if (isupper((unsigned char)text[end]) && islower((unsigned char)text[end - 1]))
                break;
            repeats &= text[end] == text[at];
        }
        size_t per_token = bytes_per_token[kind == SIGN && repeats ? SPACE : kind];
        /* One space is part of the word that follows it. */
        if (end - at > 1 || text[at] != ' ')
            tokens += (end - at + per_token - 1) / per_token;
    }
    return (int64_t)tokens;
}

static int64_t sum_of(int64_t sum, int64_t more)
{
    return more < 0 ? sum : sum < 0 ? more : sum + more;
}

void llm_usage_add(struct llm_usage *sum, const struct llm_usage *more)
{
    sum->input_tokens = sum_of(sum->input_tokens, more->input_tokens);
    sum->cached_tokens = sum_of(sum->cached_tokens, more->cached_tokens);
    sum->output_tokens = sum_of(sum->output_tokens, more->output_tokens);
    if (more->cost_usd >= 0)
        sum->cost_usd = (sum->cost_usd > 0 ? sum->cost_usd : 0) + more->cost_usd;
}
