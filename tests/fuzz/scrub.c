/* The search for credentials and the scrubber, in every format. */
#include "host/secrets/scrub.h"
#include "fuzz.h"
#include "host/secrets/find.h"

static void fuzz(const char *bytes, size_t len)
{
    static const char *const names[] = {"rc", "a.yml", "a.xml", "a.json", "gitconfig"};
    static const struct policy policy;
    static struct secret_rules rules;
    if (!rules.data)
        assert(secret_rules_read(&policy, ".source/data/secrets.json", &rules, NULL) == 0);
    AUTO_BUF text = {0};
    buf_add(&text, bytes, len);
    for (enum secret_syntax syntax = SECRET_OUTPUT; syntax <= SECRET_SETTINGS; syntax++) {
        size_t end = 0;
        for (struct secret_match match = {0}; secret_find(&rules, syntax, &text, &match);
             end = match.end)
            assert(end <= match.start && match.start < match.end && match.end <= len);
    }
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        AUTO_BUF copy = {0};
        buf_add(&copy, bytes, len);
        /* Whatever else a file holds, a token does not survive in it. The space keeps a continued
         * line from making it the end of another word. */
        buf_add_str(&copy, i == 3 ? ""
                                  : "\n ghp_"
                                    "0123456789planted0123456789\n");
        scrub_settings(&rules, names[i], NULL, &copy, NULL);
        assert(memmem(bytes, len, "planted", 7) || !memmem(buf_str(&copy), copy.len, "planted", 7));
    }
}
