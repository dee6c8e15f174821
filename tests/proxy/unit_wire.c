/* The parsers that read what a jail sends. */
#include "common/base/text.h"
#include "proxy/dns.h"
#include "proxy/http.h"
#include "proxy/rewrite.h"
#include "proxy/tls_hello.h"

#include <setjmp.h>

#include <cmocka.h>

/* Puts a length of `width` bytes, and before that `start`, in front of the content. */
static void wrap(struct buf *content, const char *start, size_t start_len, int width)
{
    struct buf out = {0};
    buf_add(&out, start, start_len);
    while (width--)
        buf_add_char(&out, (char)(content->len >> (8 * width)));
    buf_add(&out, buf_str(content), content->len);
    buf_free(content);
    *content = out;
}

static struct buf hello_with(const char *name, int times)
{
    /* Version, random, no session, one cipher suite, one compression method. */
    static const char fixed[34 + 7] = {[36] = 2, [39] = 1};
    AUTO_BUF extension = {0};
    struct buf hello = {0};
    buf_add_str(&extension, name);
    wrap(&extension, "\0", 1, 2);
    wrap(&extension, "", 0, 2);
    wrap(&extension, "\0\0", 2, 2);
    while (times--)
        buf_add(&hello, extension.data, extension.len);
    wrap(&hello, fixed, sizeof(fixed), 2);
    wrap(&hello, "\1", 1, 3);
    wrap(&hello, "\26\3\1", 3, 2);
    return hello;
}

static enum net_hello verdict(const char *bytes, size_t len, bool expected)
{
    AUTO_FREE char *name = NULL;
    return net_hello_parse(bytes, len, expected, &name);
}

static void a_hello_gives_its_one_name(void **state)
{
    (void)state;
    AUTO_BUF hello = hello_with("A.test", 1);
    AUTO_BUF nameless = hello_with("", 0);
    AUTO_FREE char *name = NULL;
    assert_int_equal(net_hello_parse(nameless.data, nameless.len, true, &name), NET_HELLO_WHOLE);
    assert_null(name);
    assert_int_equal(net_hello_parse(hello.data, hello.len, true, &name), NET_HELLO_WHOLE);
    assert_string_equal(name, "a.test");
    for (size_t len = 0; len < hello.len; len++)
        assert_int_equal(verdict(hello.data, len, true), NET_HELLO_SHORT);
}

static void a_hello_that_servers_could_read_otherwise_is_malformed(void **state)
{
    (void)state;
    AUTO_BUF twice = hello_with("a.test", 2);
    AUTO_BUF odd = hello_with("a.test/b", 1);
    assert_int_equal(verdict(twice.data, twice.len, false), NET_HELLO_MALFORMED);
    assert_int_equal(verdict(odd.data, odd.len, false), NET_HELLO_MALFORMED);
    assert_int_equal(verdict("\25\3\1\0\2\1\0", 7, false), NET_HELLO_MALFORMED);
    assert_int_equal(verdict("\26\3\1\0\0", 5, false), NET_HELLO_MALFORMED);
    assert_int_equal(verdict("\26\1\0\0", 4, true), NET_HELLO_MALFORMED);
    assert_int_equal(verdict("\26\1\0\0", 4, false), NET_HELLO_NOT_TLS);
    assert_int_equal(verdict("SSH-2.0", 7, true), NET_HELLO_NOT_TLS);

    AUTO_BUF endless = {0};
    buf_add(&endless, "\26\3\1\0\4\1\377\377\377", 9);
    while (endless.len <= NET_HELLO_MAX)
        buf_add(&endless, "\26\3\1\0\1x", 6);
    assert_int_equal(verdict(endless.data, endless.len, true), NET_HELLO_MALFORMED);
}

/* The body and then "|" and what follows it, or "bad". */
static char *read_chunked(const char *chunks)
{
    CLEANUP(net_stream_close) struct net_stream stream = {.fd = -1};
    AUTO_HEAD head = {0};
    AUTO_BUF out = {0};
    struct net_body body;
    buf_printf(&stream.pending, "PUT / HTTP/1.1\ntransfer-encoding:Chunked \n\n%s", chunks);
    assert_int_equal(net_head_read(&stream, NET_REQUEST, 0, &head, NULL), 0);
    assert_int_equal(net_body_open(&head, &stream, &body, NULL), 0);
    for (ssize_t got; (got = net_body_read(&body, buf_reserve(&out, 3), 3));) {
        if (got < 0)
            return xstrdup("bad");
        buf_advance(&out, (size_t)got);
    }
    return xasprintf("%s|%s", buf_str(&out), buf_str(&stream.pending));
}

static void a_chunked_body_ends_where_it_says(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"2;a=b\r\nhe\r\nA\r\n0123456789\r\n0\r\nA: b\r\n\r\nGET", "he0123456789|GET"},
        {"2\r\nhello\r\n0\r\n\r\n", "bad"},
        {"2\nhe\n0\n\n", "bad"},
        {"0x2\r\nhe\r\n0\r\n\r\n", "bad"},
        {"10000000000000002\r\nhe\r\n0\r\n\r\n", "bad"},
        {"2\r\nhe\r\n0\r\n", "bad"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *result = read_chunked(cases[i][0]);
        assert_string_equal(result, cases[i][1]);
    }
}

static void a_question_must_be_whole_and_plain(void **state)
{
    (void)state;
    char packet[] = "id\1\0\0\1\0\0\0\0\0\0\1A\4test\0\0\1\0\1";
    struct net_question question;
    for (size_t len = 0; len < sizeof(packet) - 1; len++)
        assert_false(net_dns_parse(packet, len, &question));
    assert_true(net_dns_parse(packet, sizeof(packet), &question));
    assert_string_equal(question.name, "a.test");
    assert_int_equal(question.len, sizeof(packet) - 1);
    free(question.name);
    packet[2] = (char)0x81;
    assert_false(net_dns_parse(packet, sizeof(packet), &question));
}

static void a_rewrite_does_not_depend_on_the_pieces(void **state)
{
    (void)state;
    static const struct net_swap swaps[] = {{"aab", "1"}, {"xyz", "aab"}};
    static const char text[] = "aaab xyzaab xy\naa";
    for (size_t piece = 1; piece <= strlen(text); piece++) {
        struct net_rewrite rewrite = {swaps, ARRAY_LEN(swaps)};
        AUTO_BUF out = {0};
        for (size_t at = 0; at < strlen(text); at += piece)
            net_rewrite_add(&rewrite, text + at, strnlen(text + at, piece), false, &out);
        assert_string_equal(buf_str(&out), "a1 aab1 xy\n");
        net_rewrite_add(&rewrite, "", 0, true, &out);
        assert_string_equal(buf_str(&out), "a1 aab1 xy\naa");
        buf_free(&rewrite.held);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hello_gives_its_one_name),
        cmocka_unit_test(a_hello_that_servers_could_read_otherwise_is_malformed),
        cmocka_unit_test(a_chunked_body_ends_where_it_says),
        cmocka_unit_test(a_question_must_be_whole_and_plain),
        cmocka_unit_test(a_rewrite_does_not_depend_on_the_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
