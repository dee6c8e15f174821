#include "tool/index/clues.h"

#include "common/base/text.h"

#include <ctype.h>

enum { PATHS_MAX = 2000 };

static void add_clue(struct index_clue_set *set, uint32_t hash, bool in_title, bool as_code)
{
    uint32_t *number = index_tally_at(&set->numbers, hash);
    if (!*number) {
        (void)PUSH(set->items, set->count);
        *number = (uint32_t)set->count;
    }
    struct index_clue *clue = &set->items[*number - 1];
    clue->count++;
    clue->in_title |= in_title;
    clue->as_code |= as_code;
}

uint32_t index_next_phrase(uint32_t earlier[2], struct index_word word)
{
    uint32_t hash = index_name_hash(word.text, word.len);
    uint32_t phrase = index_combine_hashes(earlier[0], hash);
    earlier[0] = index_combine_hashes(earlier[1], hash);
    earlier[1] = hash;
    return phrase;
}

static bool is_code(const char *start, struct index_word word)
{
    const char *after = word.text + word.len;
    if (*after == '(' || *after == '`' || (*after == '.' && isalpha((unsigned char)after[1])) ||
        (word.text > start && (word.text[-1] == '.' || word.text[-1] == '`')))
        return true;
    for (size_t i = 0; i < word.len; i++)
        if (word.text[i] == '_' || (i && isupper((unsigned char)word.text[i])))
            return true;
    return false;
}

static void add_words(const char *start, const char *end, const struct index_tally *stop,
                      struct index_clues *out)
{
    const char *title_end = strchrnul(start + strspn(start, " \t\r\n"), '\n');
    uint32_t terms[INDEX_TERMS_MAX], earlier[2] = {0};
    struct index_word word;
    for (const char *at = start; index_next_word(&at, end, &word);) {
        bool in_title = word.text < title_end, as_code = is_code(start, word), telling = false;
        for (size_t i = index_terms(word, terms); i--;) {
            if (index_tally_get(stop, terms[i]))
                continue;
            add_clue(&out->terms, terms[i], in_title, as_code);
            telling = true;
        }
        if (telling || (as_code && word.len > 1))
            add_clue(&out->names, index_name_hash(word.text, word.len), in_title, as_code);
        add_clue(&out->phrases, index_next_phrase(earlier, word), in_title, as_code);
    }
}

static bool is_part_byte(char byte)
{
    return index_is_word_byte(byte) || byte == '-';
}

void index_split_path(const char *text, size_t len, struct index_path_clue *out)
{
    for (const char *end = text + len; text < end; text++) {
        const char *start = text;
        while (text < end && is_part_byte(*text))
            text++;
        if (text == start)
            continue;
        if (out->count == INDEX_PATH_PARTS_MAX)
            memmove(out->parts, out->parts + 1, --out->count * sizeof(*out->parts));
        out->parts[out->count++] = index_name_hash(start, (size_t)(text - start));
    }
}

/* As Python, IPython, and the compilers and runtimes of the other languages print them. */
static bool starts_line_number(const char *at)
{
    return text_after(at, "\", line ") || text_after(at, " in ") ||
           ((*at == ':' || *at == '(') && isdigit((unsigned char)at[1]));
}

static void add_paths(const char *at, const char *end, struct index_clues *out)
{
    for (; at < end && out->path_count < PATHS_MAX; at++) {
        const char *start = at;
        while (at < end && (is_part_byte(*at) || *at == '/' || *at == '\\' || *at == '.' ||
                            text_after(at, "::")))
            at += *at == ':' ? 2 : 1;
        struct index_path_clue path = {.is_frame = starts_line_number(at)};
        index_split_path(start, (size_t)(at - start), &path);
        if (path.count > 1)
            *PUSH(out->paths, out->path_count) = path;
    }
}

void index_clues_parse(const struct buf *query, const struct buf *stop_words,
                       struct index_clues *out)
{
    AUTO_TALLY stop = {0};
    uint32_t terms[INDEX_TERMS_MAX];
    struct index_word word;
    for (const char *at = buf_str(stop_words), *end = at + stop_words->len;
         index_next_word(&at, end, &word);)
        if (index_terms(word, terms))
            *index_tally_at(&stop, terms[0]) = 1;
    const char *start = buf_str(query);
    const char *end = start + (query->len < INDEX_QUERY_MAX ? query->len : INDEX_QUERY_MAX);
    add_words(start, end, &stop, out);
    add_paths(start, end, out);
}

void index_clues_free(struct index_clues *clues)
{
    struct index_clue_set *sets[] = {&clues->terms, &clues->names, &clues->phrases};
    for (size_t i = 0; i < ARRAY_LEN(sets); i++) {
        index_tally_free(&sets[i]->numbers);
        free(sets[i]->items);
    }
    free(clues->paths);
    *clues = (struct index_clues){0};
}
