/* What passes from a jail to the terminal. */
#include "common/base/text.h"
#include "host/jail/io/escapes.h"

#include <setjmp.h>

#include <cmocka.h>

static char *filter_in_pieces(const char *text, size_t piece)
{
    struct escapes escapes = {0};
    struct buf out = {0};
    for (size_t at = 0, len = strlen(text); at < len; at += piece) {
        AUTO_BUF bytes = {0};
        buf_add(&bytes, text + at, len - at < piece ? len - at : piece);
        escapes_filter(&escapes, &bytes);
        buf_add(&out, bytes.data, bytes.len);
    }
    escapes_free(&escapes);
    return buf_take(&out);
}

static void check(const char *text, const char *expected)
{
    for (size_t piece = 1; piece <= strlen(text); piece++) {
        AUTO_FREE char *got = filter_in_pieces(text, piece);
        assert_string_equal(got, expected);
    }
}

static void the_clipboard_is_out_of_reach(void **state)
{
    (void)state;
    static const char *const sequences[] = {
        "\033]52;c;aGk=\a",
        "\033]52;c;?\033\\",
        "\033]52;c;aGk=\naGk=\a",
        "\033]0052;;aGk=\a",
        "\033]4294967348;c;aGk=\a",
        "\033]5\r2;c;aGk=\a",
        "\033]5\1772;c;aGk=\a",
        "\033\033]52;c;aGk=\a",
        "\033[1\033]52;c;aGk=\a",
        "\23552;c;aGk=\234",
        "\302\23552;c;aGk=\302\234",
        "\033Ptmux;\033\033]52;c;aGk=\a",
        "\033P\033]52;c;aGk=\a",
        "\033P@kitty-cmd{}\033\\",
        "\033]5522;type=read;Lg==\033\\",
        "\033]1337;Copy=:aGk=\a",
        "\033]1337;CopyToClipboard=\a",
        "\033]50;CopyToClipboard=\a",
        "\033]83;readreg\a",
        "\033[5i",
        "\033%@",
    };
    for (size_t i = 0; i < ARRAY_LEN(sequences); i++) {
        AUTO_FREE char *text = xasprintf("a%sb", sequences[i]);
        check(text, "ab");
    }
    check("\033\r]52;c;aGk=\a", "\r");
    check("\033]0;title\033]52;c;aGk=\a", "\033]0;title");
    check("\033P+q\033\033\\]52;", "\033P+q\033\\]52;");
    check("\340\202\23552;c;aGk=\a", "\340\202");
    check("”52;c;aGk=\a", "”52\033\\;c;aGk=\a");
}

static void the_rest_passes_unchanged(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "“quoted”; ©§ 日本語 \360\235\220\200 ❝\r\n\t\b\a",
        "caf\351 \223latin\224",
        "\033[38;2;1;2;3m\033[4:3m\033[?1049h\033[>1u\033[2 q\033[6n\033(B\0337\033M\033c\033%G",
        "\033]0;títle\a\033]2;t\033\\\033]8;;https://example.org\033\\link\033]8;;\033\\",
        "\033]11;?\a\033]4;1;rgb:1/2/3\033\\\033]104\a\033]112\033\\\033]133;A\a\033]9;4;1;50\a",
        "\033]9;été\a\033]R\033]P1aabbcc",
        "\033P+q544e\033\\\033P$qm\033\\\033P0;1;0q#0~~\033\\\033_Ga=q;AAAA\033\\",
    };
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        check(texts[i], texts[i]);
    check("\236ivot\nnext", "\nnext");
}

static void no_mixture_joins_into_a_request(void **state)
{
    (void)state;
    static const char *const parts[] = {
        "\033", "]",    "52;",  "5",    "2",    ";", "P", "\\", "\a",
        "\030", "\302", "\235", "\234", "\342", "[", "i", "\n", "0;",
    };
    unsigned seed = 1;
    for (int round = 0; round < 100000; round++) {
        AUTO_BUF text = {0};
        for (int i = 0; i < 9; i++)
            buf_add_str(&text, parts[(size_t)rand_r(&seed) % ARRAY_LEN(parts)]);
        AUTO_FREE char *got = filter_in_pieces(text.data, text.len);
        assert_null(strstr(got, "\033]52"));
        assert_null(strstr(got, "\23552;"));
        assert_null(strstr(got, "\302\235"));
        for (const char *at = got; (at = strchr(at, '\033')); at++)
            assert_in_range((unsigned char)at[1], ' ', '~');
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_clipboard_is_out_of_reach),
        cmocka_unit_test(the_rest_passes_unchanged),
        cmocka_unit_test(no_mixture_joins_into_a_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
