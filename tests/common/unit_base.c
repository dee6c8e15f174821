#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/units.h"

#include <setjmp.h>

#include <cmocka.h>

static void assert_text(char *made, const char *expected)
{
    assert_string_equal(made, expected);
    free(made);
}

static void json_refuses_what_cjson_would_misread(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\"a\\u0000b\"", "\\u0000"},  {"{\"a\":1,\"\\u0061\":2}", "given twice"},
        {"{}{}", "more text follows"}, {"\"\\ud800\"", "surrogate"},
        {"\"\xff\"", "not UTF-8"},     {"[1,\n]", "line 2, column 1"},
        {"{// no\n}", "comments"},     {"01", "more text follows"},
        {"\"\\uzzzz\"", "backslash"},  {"", "ends too early"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON *item = NULL;
        AUTO_ERROR err = {0};
        assert_int_equal(json_parse(cases[i][0], strlen(cases[i][0]), 0, &item, &err), -1);
        assert_non_null(strstr(err.message, cases[i][1]));
    }
}

static void lossy_json_keeps_the_rest_of_a_string(void **state)
{
    (void)state;
    const char text[] = "\"a\\u0000b\\udc00c\xff\n\\ud83d\\ude00\"";
    AUTO_JSON *item = NULL;
    assert_int_equal(json_parse(text, strlen(text), JSON_LOSSY, &item, NULL), 0);
    assert_string_equal(item->valuestring, "a\ufffdb\ufffdc\ufffd\n\U0001f600");
}

static void paths_survive_their_json_form(void **state)
{
    (void)state;
    const char *path = "caf\xe9 \u00e9\\x41\\n";
    AUTO_FREE char *escaped = text_escape_path(path);
    assert_string_equal(escaped, "caf\\xe9 \u00e9\\x5cx41\\n");
    assert_text(text_unescape_path(escaped), path);
}

static void names_cannot_drive_a_terminal(void **state)
{
    (void)state;
    assert_text(text_printable_name("a\033[2J\n\xc2\x9b\u00e9"), "a\\x1b[2J\\x0a\\xc2\\x9b\u00e9");
}

static void paths_are_folded_ordered_and_matched(void **state)
{
    (void)state;
    assert_text(path_absolute("/a/b", "../../../c/./d//"), "/c/d");
    assert_null(path_below("/ab", "/a"));
    assert_true(path_compare("a/b", "a.b") < 0);
    assert_false(path_is_plain("a/../b") || path_is_plain("/a") || path_is_plain(""));
    assert_true(path_is_plain("..a/..."));
    assert_true(path_matches("**/x/**/*.c", "x/a/x/.b.c", false));
    assert_false(path_matches("*.c", "a/b.c", false));
    assert_true(path_matches("**/.envrc", ".ENVRC", true));
    assert_true(path_matches("[a-c]x/**", "Bx", true));
    assert_false(path_matches("[a-c]x/**", "Bx", false));
    assert_false(path_matches("a/**/*", "a", false));
    assert_true(path_matches("**/a[", "/b/a[", false));
}

static void sizes_and_durations(void **state)
{
    (void)state;
    uint64_t bytes = 0;
    int64_t ms = 0;
    assert_int_equal(units_parse_size("1.5GiB", &bytes, NULL), 0);
    assert_int_equal(bytes, 1610612736);
    assert_int_equal(units_parse_duration("1h30m250ms", &ms, NULL), 0);
    assert_int_equal(ms, 5400250);
    static const char *const bad[] = {"",      "-1", "1e3", "1,5",
                                      "1.2.3", "5x", "1m5", "99999999999999999"};
    for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
        assert_int_equal(units_parse_size(bad[i], &bytes, NULL), -1);
        assert_int_equal(units_parse_duration(bad[i], &ms, NULL), -1);
    }
    assert_text(units_format_size(512 << 20), "512M");
}

static void a_time_that_is_whole_by_chance_is_exact(void **state)
{
    (void)state;
    const struct stat whole = {.st_ctim = {5}}, fine = {.st_ctim = {5}, .st_atim = {4, 1}};
    assert_true(clock_changed_since(&whole, &whole, 5900000000));
    assert_false(clock_changed_since(&whole, &whole, 6000000000));
    assert_false(clock_changed_since(&whole, &fine, 5000000001));
    assert_false(clock_changed_since(&fine, &whole, 5000000001));
    assert_true(clock_changed_since(&whole, &fine, 5000000000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_refuses_what_cjson_would_misread),
        cmocka_unit_test(lossy_json_keeps_the_rest_of_a_string),
        cmocka_unit_test(paths_survive_their_json_form),
        cmocka_unit_test(names_cannot_drive_a_terminal),
        cmocka_unit_test(paths_are_folded_ordered_and_matched),
        cmocka_unit_test(sizes_and_durations),
        cmocka_unit_test(a_time_that_is_whole_by_chance_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
