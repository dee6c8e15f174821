/* A command's output. Its summary is bounded text, and how it was split makes no difference. */
#include "agent/tools/summary.h"
#include "fuzz.h"

#include <fcntl.h>

enum { LIMIT = 600, NOTES = 400 };

static char *summarise(struct failure_rules *rules, const char *bytes, size_t len, size_t piece)
{
    struct summary *summary = summary_new(rules, "/work", LIMIT);
    for (size_t at = 0; at < len; at += piece)
        summary_add(summary, bytes + at, len - at < piece ? len - at : piece);
    struct buf out = {0};
    struct summary_findings findings;
    summary_finish(summary, &out, &findings);
    /* A byte that is not UTF-8 takes three. */
    assert(out.len <= 3 * LIMIT + NOTES && text_is_utf8(buf_str(&out), out.len));
    assert(strlen(buf_str(&out)) == out.len && !strchr(buf_str(&out), '\033'));
    buf_printf(&out, "%s %zu", findings.headline, findings.place_count);
    summary_findings_free(&findings);
    return buf_take(&out);
}

static void fuzz(const char *bytes, size_t len)
{
    static struct failure_rules *rules;
    if (!rules) {
        AUTO_JSON *data = NULL;
        assert(json_read_file(AT_FDCWD, ".source/data/failures.json", 1 << 20, &data, NULL) == 0);
        assert(failures_compile(data, &rules, NULL) == 0);
    }
    AUTO_FREE char *whole = summarise(rules, bytes, len, len);
    AUTO_FREE char *split = summarise(rules, bytes, len, 1 + len % 7);
    assert(streq(whole, split));
}
