#define PCRE2_CODE_UNIT_WIDTH 8

#include "tool/files/pattern.h"

#include "common/base/clock.h"
#include "common/base/parallel.h"
#include "common/base/text.h"
#include "tool/files/literal.h"

#include <ctype.h>
#include <pcre2.h>

enum { MATCH_LIMIT = 2000000, JIT_STACK_MIN = 32 << 10, JIT_STACK_MAX = 4 << 20 };

struct code {
    pcre2_code *code;
    bool jit;
};

struct worker {
    pcre2_match_data *data;
    pcre2_match_context *limits;
    pcre2_jit_stack *stack;
};

struct files_pattern {
    struct code bytes;   /* for ASCII, and for lines that are not UTF-8 */
    struct code unicode; /* for the other lines; one of the two may be missing */
    struct code sieve;   /* finds the lines worth trying; may be missing */
    bool wide;           /* it has characters that only `unicode` reads as one */
    struct worker *workers;
    size_t worker_count;
};

static int compile(const char *text, uint32_t options, struct code *out, struct error *err)
{
    int code;
    PCRE2_SIZE offset;
    out->code =
        pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, options, &code, &offset, NULL);
    if (!out->code) {
        PCRE2_UCHAR message[256];
        pcre2_get_error_message(code, message, sizeof(message));
        return error_set(err, "%s at offset %zu", (const char *)message, (size_t)offset);
    }
    out->jit = pcre2_jit_compile(out->code, PCRE2_JIT_COMPLETE) == 0;
    return 0;
}

static void add_quoted(struct buf *out, const char *text)
{
    for (; *text; text++) {
        if (ispunct((unsigned char)*text))
            buf_add_char(out, '\\');
        buf_add_char(out, *text);
    }
}

static void compile_sieve(const char *text, uint32_t options, struct code *out)
{
    AUTO_STRV literals = {0};
    AUTO_BUF sieve = {0};
    files_required_literals(text, &literals);
    for (size_t i = 0; i < literals.len; i++) {
        buf_add_str(&sieve, i ? "|" : text_after(text, "(?i)") ? "(?i)" : "");
        add_quoted(&sieve, literals.items[i]);
    }
    if (sieve.len)
        compile(sieve.data, options, out, NULL);
}

int files_pattern_compile(const char *text, int flags, struct files_pattern **out,
                          struct error *err)
{
    AUTO_BUF quoted = {0};
    if (flags & FILES_LITERAL) {
        add_quoted(&quoted, text);
        text = buf_str(&quoted);
    }
    uint32_t options = flags & FILES_ANY_CASE ? PCRE2_CASELESS : 0;
    AUTO_PATTERN *pattern = xcalloc(1, sizeof(*pattern));
    compile(text, options | PCRE2_NEVER_UTF, &pattern->bytes, NULL);
    if (compile(text, options | PCRE2_UTF | PCRE2_UCP, &pattern->unicode, err) < 0)
        return -1;
    compile_sieve(text, options, &pattern->sieve);
    pattern->wide = !pattern->bytes.code || !files_is_ascii(text, strlen(text));

    pattern->worker_count = parallel_worker_count();
    pattern->workers = xcalloc(pattern->worker_count, sizeof(*pattern->workers));
    for (size_t i = 0; i < pattern->worker_count; i++) {
        struct worker *worker = &pattern->workers[i];
        worker->data = pcre2_match_data_create(1, NULL);
        worker->limits = pcre2_match_context_create(NULL);
        if (!worker->data || !worker->limits)
            alloc_exhausted();
        worker->stack = pcre2_jit_stack_create(JIT_STACK_MIN, JIT_STACK_MAX, NULL);
        pcre2_jit_stack_assign(worker->limits, NULL, worker->stack);
        pcre2_set_match_limit(worker->limits, MATCH_LIMIT);
    }
    *out = TAKE(pattern);
    return 0;
}

void files_pattern_free(struct files_pattern **pattern)
{
    AUTO_FREE struct files_pattern *gone = TAKE(*pattern);
    if (!gone)
        return;
    for (size_t i = 0; i < gone->worker_count; i++) {
        pcre2_match_data_free(gone->workers[i].data);
        pcre2_match_context_free(gone->workers[i].limits);
        pcre2_jit_stack_free(gone->workers[i].stack);
    }
    free(gone->workers);
    pcre2_code_free(gone->bytes.code);
    pcre2_code_free(gone->unicode.code);
    pcre2_code_free(gone->sieve.code);
}

static int run(const struct code *code, const struct worker *worker, const char *text, size_t len,
               bool limited)
{
    return (code->jit ? pcre2_jit_match : pcre2_match)(
        code->code, (PCRE2_SPTR)text, len, 0, 0, worker->data, limited ? worker->limits : NULL);
}

static int match_line(const struct files_pattern *pattern, const struct worker *worker,
                      struct files_line line)
{
    if ((pattern->wide || !files_is_ascii(line.text, line.len)) &&
        text_is_utf8(line.text, line.len))
        return run(&pattern->unicode, worker, line.text, line.len, true);
    return pattern->bytes.code ? run(&pattern->bytes, worker, line.text, line.len, true)
                               : PCRE2_ERROR_NOMATCH;
}

bool files_pattern_next(const struct files_pattern *pattern, size_t number, struct files_scan *scan)
{
    const struct worker *worker = &pattern->workers[number];
    const PCRE2_SIZE *offsets = pcre2_get_ovector_pointer(worker->data);
    while (scan->at < scan->end) {
        if (pattern->sieve.code) {
            int found =
                run(&pattern->sieve, worker, scan->at, (size_t)(scan->end - scan->at), false);
            if (found == PCRE2_ERROR_NOMATCH)
                break;
            const char *newline = found < 0 ? NULL : memrchr(scan->at, '\n', offsets[0]);
            scan->at = newline ? newline + 1 : scan->at;
        }
        scan->line = files_line_at(scan->at, (size_t)(scan->end - scan->at));
        scan->at += scan->line.len + scan->line.ending;
        int found = match_line(pattern, worker, scan->line);
        if (found >= 0) {
            scan->column = offsets[0];
            return true;
        }
        if (found != PCRE2_ERROR_NOMATCH && ++scan->given_up && !clock_left(scan->deadline))
            break;
    }
    return false;
}
