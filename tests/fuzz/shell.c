/* The shell text of checks, recipes and scripts. */
#include "agent/checks/shell_words.h"
#include "fuzz.h"

static void fuzz(const char *bytes, size_t len)
{
    AUTO_FREE char *text = xstrndup(bytes, len);
    AUTO_SHELL_COMMANDS commands = {0};
    shell_words_split(text, &commands);
    size_t total = 0;
    for (size_t i = 0; i < commands.count; i++) {
        const struct strv *words = &commands.items[i].words;
        assert(words->len && commands.items[i].depth >= 0);
        for (size_t j = 0; j < words->len; j++) {
            assert(*words->items[j]);
            total += strlen(words->items[j]);
        }
    }
    assert(total <= len);
}
