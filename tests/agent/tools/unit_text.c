/* The agent's pure parts: cutting output, splitting shell text and noticing loops. */
#include "agent/checks/shell_words.h"
#include "agent/loop/progress.h"
#include "agent/tools/summary.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { LIMIT = 1500 };

static int load_rules(void **state)
{
    AUTO_JSON *data = NULL;
    if (json_read_file(AT_FDCWD, ".source/data/failures.json", 1 << 20, &data, NULL) < 0)
        return -1;
    return failures_compile(data, (struct failure_rules **)state, NULL);
}

static int free_rules(void **state)
{
    failures_free(*state);
    return 0;
}

static char *summary_in_pieces(struct failure_rules *rules, const struct buf *input, size_t piece)
{
    struct summary *summary = summary_new(rules, "/project", LIMIT);
    for (size_t at = 0; at < input->len; at += piece)
        summary_add(summary, input->data + at, input->len - at < piece ? input->len - at : piece);
    AUTO_BUF out = {0};
    struct summary_findings findings;
    summary_finish(summary, &out, &findings);
    summary_findings_free(&findings);
    return buf_take(&out);
}

static void any_output_is_cut_to_size_however_it_is_split(void **state)
{
    static const char *const parts[] = {
        "\n", "\n",   "\r",   "\r\n",   "\033[1;31m", "\033]0;title\a",        "\033", "\033(B",
        "é",  "\xff", "\x01", "same\n", "words ",     "a.c:1:2: error: bad\n", "\t",
    };
    uint32_t seed = 1;
    for (int round = 0; round < 200; round++) {
        AUTO_BUF input = {0};
        for (int i = 0; i < round * 10; i++) {
            seed = seed * 1664525 + 1013904223;
            const char *part = parts[(seed >> 8) % ARRAY_LEN(parts)];
            for (int copies = seed >> 24 ? 1 : 700; copies > 0; copies--)
                buf_add_str(&input, part);
        }
        AUTO_FREE char *whole = summary_in_pieces(*state, &input, input.len + 1);
        AUTO_FREE char *bytewise = summary_in_pieces(*state, &input, 1);
        assert_string_equal(whole, bytewise);
        assert_true(text_is_utf8(whole, strlen(whole)));
        assert_null(strpbrk(whole, "\033\r\a\x01"));
        assert_in_range(strlen(whole), 0, LIMIT + LIMIT / 5);
    }
}

static void two_runs_of_one_failure_have_one_signature(void **state)
{
    static const char *const texts[] = {
        "a.py:10: got 3 at 0x7f0012345678 in 0.12s",
        "a.py:12: got 3 at 0x7f0087654321 in 1.5s",
        "a.py:10: got 4 at 0x7f0012345678 in 0.12s",
    };
    uint64_t signatures[ARRAY_LEN(texts)];
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        signatures[i] = failures_signature(*state, texts[i], strlen(texts[i]));
    assert_true(signatures[0] == signatures[1]);
    assert_true(signatures[0] != signatures[2]);
}

static void shell_text_is_split_into_commands(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a 'b c' d\\ e && f|g; h\ni", "a,b c,d e f g h i "},
        {"a >out 2>&1 b # c\nd", "a,b d "},
        {"test \"$(a \"b\")\" = `c`", "!a,b !c test,$,=,$ "},
        {"(cd a; b) && c \\\n d", "cd,a b c,d "},
        {"a 'open", "a,open "},
        {") $( ` \" \\", "! \\ !$ $ "},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_SHELL_COMMANDS commands = {0};
        AUTO_BUF text = {0};
        shell_words_split(cases[i][0], &commands);
        for (size_t j = 0; j < commands.count; j++) {
            AUTO_FREE char *words = strv_join(&commands.items[j].words, ",");
            buf_printf(&text, "%s%s ", commands.items[j].captured ? "!" : "", words);
        }
        assert_string_equal(buf_str(&text), cases[i][1]);
    }
}

static void deep_nesting_is_survived(void **state)
{
    (void)state;
    AUTO_BUF text = {0};
    for (int i = 0; i < 100000; i++)
        buf_add_str(&text, "$((");
    buf_add_str(&text, " last");
    AUTO_SHELL_COMMANDS commands = {0};
    shell_words_split(text.data, &commands);
    bool found = false;
    for (size_t i = 0; i < commands.count; i++)
        found |= strv_contains(&commands.items[i].words, "last");
    assert_true(found);
}

static void scores_are_ordered(void **state)
{
    (void)state;
    static const struct score rising[] = {
        {.errors = 9},
        {.errors = 1},
        {.counts = {true, 0, 1}},
        {.counts = {true, 5, 5}, .errors = 30},
        {.counts = {true, 5, 1}},
        {.checks_passed = 1, .errors = 99},
        {.passed = true},
    };
    for (size_t i = 1; i < ARRAY_LEN(rising); i++) {
        assert_true(progress_compare(&rising[i], &rising[i - 1]) > 0);
        assert_true(progress_compare(&rising[i - 1], &rising[i]) < 0);
    }
}

static void progress_forgives_a_warning(void **state)
{
    (void)state;
    struct progress progress = {0};
    progress_note_score(&progress, &(struct score){.errors = 3}, 1);
    assert_false(progress_stall(&progress, 5));
    progress_note_score(&progress, &(struct score){.errors = 2}, 2);
    assert_false(progress_stall(&progress, 10));
    assert_true(progress_stall(&progress, 15));
    assert_false(progress_stall(&progress, 99));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_output_is_cut_to_size_however_it_is_split),
        cmocka_unit_test(two_runs_of_one_failure_have_one_signature),
        cmocka_unit_test(shell_text_is_split_into_commands),
        cmocka_unit_test(deep_nesting_is_survived),
        cmocka_unit_test(scores_are_ordered),
        cmocka_unit_test(progress_forgives_a_warning),
    };
    return cmocka_run_group_tests(tests, load_rules, free_rules);
}
