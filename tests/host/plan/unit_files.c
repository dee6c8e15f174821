/* The readers of files that a project or a user supplies: git's index and settings, and others. */
#include "common/git/index.h"
#include "host/secrets/scrub.h"

#include <setjmp.h>

#include <cmocka.h>
#include <string.h>

static const struct {
    const char *name;
    const char *text;
    const char *scrubbed;
} files[] = {
    {"rc", "a = https://u:p@h/x@y b=//u:p@h", "a = https://h/x@y b=//u:p@h"},
    {"rc", "a=https://u:p@ss@h:1\r\nb=git+ssh://git:p@h\n", "a=https://h:1\r\nb=git+ssh://git@h\n"},
    {"rc", "url=https://token:p@tokens.example:80/\n", "url=https://tokens.example:80/\n"},
    {"rc", "# old_TOKEN = x\nkept=1\n//h/:_authToken=x", "kept=1\n"},
    {"rc", "a = { \"token\" = \"x\" }\n[token]\nb: 1\ntoken: x\n", "[token]\nb: 1\n"},
    {"rc", "token = [\n \"x\",\n]\na=1\ntoken = '''\nx\n'''\nb=2\n", "a=1\nb=2\n"},
    {"rc", "token=a\\\r\n  b\r\nc=1\r\n", "c=1\r\n"},
    {"a.xml", "<a><token x='1'><b>x</b></token ><token/><c/></a>", "<a><c/></a>"},
    {"a.xml", "<!-- <token>x</token> <token> --><a/>", "<!--  --><a/>"},
    {"a.xml", "<a><token>x", "<a>"},
    {"gitconfig", "[A]b\r\n c=\"d\"  ", "[A]b\r\n c=\"d\"  "},
    {"gitconfig", "\xef\xbb\xbf[A \"B\\\"\"] Token=x\r\nk = a\\\r\n b\\t\"#\" ;c\r\nbare\r\n",
     "[a \"B\\\"\"]\n\tk = \"a b\\t#\"\n\tbare\n"},
    {"gitconfig", "[url \"https://u:p@h/\"]\nx=1\n[a.B]\ny=\n#",
     "[url \"https://h/\"]\n\tx = 1\n[a \"b\"]\n\ty = \n"},
    {"gitconfig", "[a]\nb=1\nc=\"open\ntoken=x\n", "[a]\n\tb = 1\n"},
};

static char *scrubbed(const char *name, const char *bytes, size_t len)
{
    char *rules[] = {(char[]){"*token"}};
    struct policy policy = {.host.secret_names = {rules, 1}, .git.drop = {rules, 1}};
    AUTO_BUF text = {0};
    struct buf out = {0};
    buf_add(&text, bytes, len);
    scrub_file(&policy, name, &text, &out);
    return buf_take(&out);
}

static void test_credentials_go_and_the_rest_stays(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        AUTO_FREE char *once = scrubbed(files[i].name, files[i].text, strlen(files[i].text));
        assert_string_equal(once, files[i].scrubbed);
    }
}

static void test_a_second_scrub_finds_nothing_in_any_prefix(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        for (size_t len = 0; len <= strlen(files[i].text); len++) {
            AUTO_FREE char *once = scrubbed(files[i].name, files[i].text, len);
            AUTO_FREE char *twice = scrubbed(files[i].name, once, strlen(once));
            assert_string_equal(once, twice);
        }
    }
}

/* An entry of version 4, which drops `dropped` bytes of the name before it. */
static void add_entry(struct buf *index, char dropped, const char *rest)
{
    buf_add(index, (char[62]){0}, 62);
    buf_add_char(index, dropped);
    buf_add(index, rest, strlen(rest) + 1);
}

static void test_an_index_tracks_what_precedes_its_end(void **state)
{
    (void)state;
    AUTO_BUF whole = {0};
    buf_add(&whole, "DIRC\0\0\0\4\0\0\0\4", 12);
    add_entry(&whole, 0, "a-b");
    add_entry(&whole, 2, "/c");
    size_t folder_end = whole.len;
    add_entry(&whole, 3, "sparse/");
    add_entry(&whole, 8, "too far back");
    for (size_t len = 1; len <= whole.len; len++) {
        AUTO_FREE unsigned char *bytes = memcpy(xmalloc(len), whole.data, len);
        struct git_index index = {bytes, len, 20};
        assert_int_equal(git_index_tracks(&index, NULL, "a"), len >= folder_end);
        assert_false(git_index_tracks(&index, NULL, "a-"));
        assert_false(git_index_tracks(&index, NULL, "sparse"));
        assert_false(git_index_tracks(&index, &index, "too far back"));
        assert_null(git_index_shared_name(&index));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_credentials_go_and_the_rest_stays),
        cmocka_unit_test(test_a_second_scrub_finds_nothing_in_any_prefix),
        cmocka_unit_test(test_an_index_tracks_what_precedes_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
