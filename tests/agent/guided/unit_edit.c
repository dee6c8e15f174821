/* Reading a model's lines and functions without a grammar. */
#include "agent/guided/edit.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void only_the_first_difference_is_taken(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"  if a <= b and ok(c):", "  if a < 0:", "  if a < b and ok(c):"},
        {"f(a, n, x)", "f(a, n - 1, y)", "f(a, n - 1, x)"},
        {"return n - 1 + m", "return n + k", "return n + 1 + m"},
        {"go(é, left, z)", "go(é, right, 0)", "go(é, right, z)"},
        {"x = y", "x = y + 1", "x = y + 1"},
        {"x = f(a,b)", "x = f( a, b )", NULL},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        size_t at;
        AUTO_FREE char *line = edit_first_difference(cases[i][0], cases[i][1], &at);
        assert_string_equal(line ?: "none", cases[i][2] ?: "none");
    }
}

static void a_function_is_cut_out_of_a_reply_and_indented(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"Call f(1):\n```\ndef g(): f()\ndef f(\n  a,\n):\n  x\n\n  y\n\n# Use:\nf(2)\n```",
         "    def f(a):", "#", "    def f(\n      a,\n    ):\n      x\n\n      y"},
        {"class A {\r\n  int f() {\r\n    if (x) {\r\n    }\r\n  }\r\n}\r\n", "int f()", "//",
         "int f() {\n  if (x) {\n  }\n}"},
        {"int f(void)\n{\n#if A\n\tputs(\"}\");\n#endif\n}\nint g;", "int f(void)", "//",
         "int f(void)\n{\n#if A\n\tputs(\"}\");\n#endif\n}"},
        {"static int\nf(void)\n{\n    g();\n}\n", "f(void)", "//", "f(void)\n{\n    g();\n}"},
        {"def ff():\n    pass\nf()", "def f():", "#", ""},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_STRV lines = {0};
        edit_extract_function(cases[i][0], "f", cases[i][1], cases[i][2], &lines);
        AUTO_FREE char *text = strv_join(&lines, "\n");
        assert_string_equal(text, cases[i][3]);
    }
}

static void comments_and_brackets_in_strings_do_not_count(void **state)
{
    (void)state;
    char line[] = "f('#(', \"\\\"[\", {  # )";
    assert_int_equal(edit_code_len(line, "#"), 16);
    assert_int_equal(edit_open_brackets((char *[]){line}, 1, "#"), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_first_difference_is_taken),
        cmocka_unit_test(a_function_is_cut_out_of_a_reply_and_indented),
        cmocka_unit_test(comments_and_brackets_in_strings_do_not_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
