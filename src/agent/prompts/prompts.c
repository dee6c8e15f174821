#include "agent/prompts/prompts.h"

#include "common/base/install.h"
#include "common/base/text.h"

#include <assert.h>

static const char *const files[] = {"data/prompts/agent.txt", "data/prompts/guided.txt",
                                    "data/prompts/verdicts.txt", "data/prompts/conversation.txt"};

static void add_sections(struct prompts *prompts, const char *text)
{
    for (const char *heading = strstr(text, "\n== "), *name_end;
         heading && (name_end = strstr(heading, " ==\n"));) {
        const char *name = heading + strlen("\n== "), *start = name_end + strlen(" ==\n");
        heading = strstr(start - 1, "\n== ");
        const char *end = heading ?: start + strlen(start);
        while (end > start && end[-1] == '\n')
            end--;
        struct table_slot *slot = table_slot(&prompts->sections, name, name_end - name);
        free(slot->value);
        slot->value = xstrndup(start, end > start ? (size_t)(end - start) : 0);
    }
}

int prompts_load(struct prompts *out, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        AUTO_BUF file = {0};
        if (install_read_data(files[i], &file, err) < 0)
            return -1;
        add_sections(out, buf_str(&file));
    }
    return 0;
}

void prompts_free(struct prompts *prompts)
{
    for (size_t i = 0; i < prompts->sections.cap; i++)
        free(prompts->sections.slots[i].value);
    table_free(&prompts->sections);
}

/* Returns the length of the placeholder that it filled, or 0. */
static size_t fill(struct buf *out, const char *text, va_list pairs)
{
    for (const char *name; (name = va_arg(pairs, const char *));) {
        const char *value = va_arg(pairs, const char *);
        const char *rest = text_after(text + 1, name);
        if (rest && *rest == '}') {
            buf_add_str(out, value);
            return rest + 1 - text;
        }
    }
    return 0;
}

static void add_filled(struct buf *out, const char *text, va_list pairs)
{
    while (*text) {
        va_list copy;
        va_copy(copy, pairs);
        size_t filled = *text == '{' ? fill(out, text, copy) : 0;
        va_end(copy);
        if (!filled)
            buf_add_char(out, *text);
        text += filled ?: 1;
    }
}

void prompts_add(const struct prompts *prompts, struct buf *out, const char *name, ...)
{
    const char *text = table_get(&prompts->sections, name);
    assert(text);
    while (out->len && !text_ends_with(out->data, "\n\n"))
        buf_add_char(out, '\n');
    va_list pairs;
    va_start(pairs, name);
    add_filled(out, text, pairs);
    va_end(pairs);
}

void prompts_fill(struct buf *out, const char *text, ...)
{
    va_list pairs;
    va_start(pairs, text);
    add_filled(out, text, pairs);
    va_end(pairs);
}

void prompts_add_within(struct buf *out, const char *text, size_t max)
{
    size_t len = strlen(text);
    if (len <= max) {
        buf_add(out, text, len);
        return;
    }
    buf_add(out, text, text_utf8_cut(text, len, max / 2));
    buf_add_str(out, "\n[...]\n");
    buf_add_str(out, text + text_utf8_cut(text, len, len - max / 2));
}
