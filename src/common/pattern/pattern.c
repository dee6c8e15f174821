#include "common/pattern/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    bool jitted;
};

static int join_alternatives(const cJSON *source, struct buf *out, struct error *err)
{
    if (cJSON_IsString(source)) {
        buf_add_str(out, source->valuestring);
        return 0;
    }
    const cJSON *item;
    cJSON_ArrayForEach(item, source) {
        if (!cJSON_IsString(item))
            return error_set(err, "a pattern is not a string");
        buf_printf(out, "%s(?:%s)", out->len ? "|" : "", item->valuestring);
    }
    return out->len ? 0 : error_set(err, "a pattern is missing");
}

int pattern_compile(const cJSON *source, bool anchored, struct pattern **out, struct error *err)
{
    AUTO_BUF text = {0};
    if (join_alternatives(source, &text, err) < 0)
        return -1;
    int code;
    PCRE2_SIZE offset;
    uint32_t flags = PCRE2_MULTILINE | PCRE2_DUPNAMES | (anchored ? PCRE2_ANCHORED : 0);
    pcre2_code *compiled =
        pcre2_compile((PCRE2_SPTR)buf_str(&text), text.len, flags, &code, &offset, NULL);
    if (!compiled) {
        PCRE2_UCHAR why[128];
        pcre2_get_error_message(code, why, sizeof(why));
        return error_set(err, "bad pattern at '%.40s': %s",
                         buf_str(&text) + (offset > 20 ? offset - 20 : 0), (char *)why);
    }
    /* Where this fails, matching is only slower. */
    bool jitted = pcre2_jit_compile(compiled, PCRE2_JIT_COMPLETE) == 0;
    *out = xmalloc(sizeof(**out));
    **out =
        (struct pattern){compiled, pcre2_match_data_create_from_pattern(compiled, NULL), jitted};
    if (!(*out)->match)
        alloc_exhausted();
    return 0;
}

void pattern_free(struct pattern **pattern)
{
    if (!*pattern)
        return;
    pcre2_match_data_free((*pattern)->match);
    pcre2_code_free((*pattern)->code);
    free(TAKE(*pattern));
}

static bool find_from(struct pattern *pattern, const char *text, size_t len, size_t start)
{
    return (pattern->jitted ? pcre2_jit_match : pcre2_match)(pattern->code, (PCRE2_SPTR)text, len,
                                                             start, PCRE2_NOTEMPTY, pattern->match,
                                                             NULL) > 0;
}

bool pattern_find(struct pattern *pattern, const char *text, size_t len)
{
    return find_from(pattern, text, len, 0);
}

void pattern_span(const struct pattern *pattern, size_t *start, size_t *end)
{
    const PCRE2_SIZE *offsets = pcre2_get_ovector_pointer(pattern->match);
    *start = offsets[0];
    *end = offsets[1];
}

char *pattern_group(const struct pattern *pattern, const char *name)
{
    PCRE2_UCHAR *bytes;
    PCRE2_SIZE len;
    if (pcre2_substring_get_byname(pattern->match, (PCRE2_SPTR)name, &bytes, &len) != 0)
        return NULL;
    char *copy = xstrndup((const char *)bytes, len);
    pcre2_substring_free(bytes);
    return copy;
}

void pattern_split(struct pattern *pattern, const char *text, size_t len, struct strv *matches,
                   struct buf *rest)
{
    size_t done = 0;
    while (find_from(pattern, text, len, done)) {
        size_t start, end;
        pattern_span(pattern, &start, &end);
        buf_add(rest, text + done, start - done);
        if (matches) {
            strv_add_owned(matches, xstrndup(text + start, end - start));
            buf_add_char(rest, '\0');
        }
        done = end;
    }
    buf_add(rest, text + done, len - done);
}

void pattern_strip(struct pattern *pattern, const char *text, size_t len, struct buf *out)
{
    pattern_split(pattern, text, len, NULL, out);
}
