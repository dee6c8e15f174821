#include "tool/index/words.h"

#include "common/base/table.h"

#include <string.h>

enum { WORD_MAX = 80, STEM_MIN = 3 };

/* Each group is tried once, in order, so that "printers", "printing" and "print" meet. */
static const char *const suffixes[][6] = {
    {"ies", "s"},
    {"ication", "ation", "ing", "ied", "ed", "er"},
    {"ion", "at", "ate", "e", "y"},
};

static bool is_lower(char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte & 0x80);
}

static bool is_upper(char byte)
{
    return byte >= 'A' && byte <= 'Z';
}

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

bool index_is_word_byte(char byte)
{
    return is_lower(byte) || is_upper(byte) || is_digit(byte) || byte == '_';
}

bool index_has_small_letter(struct index_word word)
{
    for (size_t i = 0; i < word.len; i++)
        if (is_lower(word.text[i]))
            return true;
    return false;
}

bool index_next_word(const char **at, const char *end, struct index_word *out)
{
    for (const char *next = *at; next < end;) {
        const char *start = next;
        while (next < end && index_is_word_byte(*next))
            next++;
        if (next == start) {
            next++;
        } else if (!is_digit(*start) && next - start <= WORD_MAX) {
            *out = (struct index_word){start, (size_t)(next - start)};
            *at = next;
            return true;
        }
    }
    *at = end;
    return false;
}

static uint32_t fold(uint64_t hash)
{
    uint32_t folded = (uint32_t)(hash ^ hash >> 32);
    return folded ? folded : 1;
}

uint32_t index_name_hash(const char *text, size_t len)
{
    return fold(hash_bytes(text, len));
}

uint32_t index_combine_hashes(uint32_t first, uint32_t second)
{
    return fold(((uint64_t)first << 32 | second) * 0x9e3779b97f4a7c15U + first);
}

static uint32_t stem_hash(const char *text, size_t len)
{
    char stem[WORD_MAX];
    len = len < sizeof(stem) ? len : sizeof(stem);
    for (size_t i = 0; i < len; i++)
        stem[i] = (char)(is_upper(text[i]) ? text[i] - 'A' + 'a' : text[i]);
    for (size_t group = 0; group < ARRAY_LEN(suffixes) && len > STEM_MIN; group++) {
        if (!strchr("sngdrtey", stem[len - 1]) || (stem[len - 1] == 's' && stem[len - 2] == 's'))
            break;
        for (size_t i = 0; i < ARRAY_LEN(suffixes[group]) && suffixes[group][i]; i++) {
            size_t cut = strlen(suffixes[group][i]);
            if (len >= STEM_MIN + cut && stem[len - cut] == *suffixes[group][i] &&
                memcmp(stem + len - cut, suffixes[group][i], cut) == 0) {
                len -= cut;
                break;
            }
        }
    }
    return index_name_hash(stem, len);
}

static size_t part_length(const char *text, size_t len)
{
    size_t end = 0;
    while (end < len && is_upper(text[end]))
        end++;
    /* In "HTTPDate" the last capital starts the next part. */
    if (end > 1 && end + 1 < len && is_lower(text[end]) && is_lower(text[end + 1]))
        return end - 1;
    while (end < len && (is_lower(text[end]) || is_digit(text[end])))
        end++;
    return end;
}

size_t index_terms(struct index_word word, uint32_t terms[INDEX_TERMS_MAX])
{
    size_t count = 0, parts = 0;
    uint32_t whole = 0;
    for (size_t at = 0; at < word.len;) {
        size_t len = part_length(word.text + at, word.len - at);
        if (len) {
            uint32_t hash = stem_hash(word.text + at, len);
            whole = index_combine_hashes(whole, hash);
            parts++;
            if (len > 1 && count < INDEX_TERMS_MAX - 1)
                terms[count++] = hash;
        }
        at += len ? len : 1;
    }
    if (parts > 1)
        terms[count++] = whole;
    return count;
}
