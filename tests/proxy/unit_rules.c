/* Host spellings, the allowlist, the address guard and NO_PROXY. Nothing here opens a socket. */
#include "common/base/text.h"
#include "host/egress/mirrors/mirror.h"
#include "proxy/address.h"
#include "proxy/allowlist.h"
#include "proxy/upstream.h"

#include <setjmp.h>

#include <cmocka.h>

static struct in6_addr address_of(const char *text)
{
    struct in6_addr address;
    assert_true(policy_parse_address(text, &address));
    return address;
}

static void expect_scope(enum net_scope scope, const char *addresses)
{
    AUTO_STRV list = {0};
    strv_split(&list, addresses, strlen(addresses), ' ');
    for (size_t i = 0; i < list.len; i++) {
        struct in6_addr address = address_of(list.items[i]);
        if (net_scope_of(&address) != scope)
            fail_msg("%s is %s", list.items[i], net_scope_name(net_scope_of(&address)));
    }
}

static void addresses_are_classified(void **state)
{
    (void)state;
    expect_scope(NET_LOOPBACK, "127.0.0.1 127.255.255.255 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 "
                               "2002:7f00:1::");
    expect_scope(NET_PRIVATE, "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.1 "
                              "100.64.0.0 100.127.255.255 fc00::1 fdff::1 fec0::1 ::ffff:10.0.0.1 "
                              "64:ff9b::a00:1 2002:c0a8:1::1");
    expect_scope(NET_LINK_LOCAL,
                 "169.254.0.1 169.254.169.254 100.100.100.200 168.63.129.16 fe80::1 "
                 "febf::1 fd00:ec2::254 ::ffff:a9fe:a9fe 64:ff9b::a9fe:a9fe");
    expect_scope(NET_RESERVED, "0.0.0.0 0.1.2.3 192.0.0.192 224.0.0.1 255.255.255.255 :: ::7f00:1 "
                               "ff02::1 64:ff9b:1::a00:1 2001::1 ::ffff:0:7f00:1");
    expect_scope(NET_PUBLIC, "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 "
                             "100.128.0.0 169.253.0.1 198.18.0.1 203.0.113.1 2001:db8::1 "
                             "64:ff9b::cb00:7101 2002:cb00:7101::");
}

static void hosts_have_one_spelling(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"Example.ORG.", "example.org"},
        {"a_b.1a", "a_b.1a"},
        {"::FFFF:7F00:1", "127.0.0.1"},
        {"0:0::1", "::1"},
        {"127.1"},
        {"2130706433"},
        {"0x7f000001"},
        {"0177.0.0.1"},
        {"127.0.0.1."},
        {"fe80::1%lo"},
        {"a..b"},
        {".a"},
        {"."},
        {"a b"},
        {"a/b"},
        {"-a"},
        {"a%2eb"},
        {"*.a"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *host = policy_host(cases[i][0], strlen(cases[i][0]));
        assert_string_equal(host ? host : "none", cases[i][1] ? cases[i][1] : "none");
    }
    assert_null(policy_host("a\0b", 3));
}

static void bad_rules_are_refused(void **state)
{
    (void)state;
    static const char *const rules[] = {"",       "*a.b", "a.*",        "*.",   "*.1.2.3.4",
                                        "a:",     ":1",   "1.2.3.4/33", "[::1", "[a]",
                                        "[::1]x", "a:+1", "@",          "a/8",  "::1/129"};
    for (size_t i = 0; i < ARRAY_LEN(rules); i++) {
        AUTO_POLICY_RULE rule = {0};
        if (policy_parse_rule(rules[i], &rule, NULL) == 0)
            fail_msg("'%s' was taken", rules[i]);
    }
}

static void addresses_need_a_rule_of_their_own(void **state)
{
    (void)state;
    static const struct {
        const char *rule;
        const char *address;
        bool mirror;
        bool allowed;
    } cases[] = {
        {"a.test", "203.0.113.1", false, true},
        {"a.test", "169.254.169.254", false, false},
        {"*:*", "10.0.0.1", false, false},
        {"10.0.0.1", "10.0.0.1", false, true},
        {"10.0.0.1:443", "10.0.0.1", false, true},
        {"10.0.0.1:444", "10.0.0.1", false, false},
        {"10.0.0.0/31", "10.0.0.1", false, true},
        {"10.0.0.0/31", "10.0.0.2", false, false},
        {"10.0.0.0/8", "64:ff9b::a00:1", false, false},
        {"[fd00::/8]:443", "fd12::1", false, true},
        {"localhost", "::1", false, true},
        {"localhost", "127.0.0.2", false, false},
        {"a.test:443", "10.0.0.1", true, true},
        {"b.test:443", "10.0.0.1", true, false},
        {"a.test:443", "169.254.169.254", true, false},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct net_allowlist list = {0};
        struct in6_addr address = address_of(cases[i].address);
        assert_int_equal(net_allowlist_add(&list, cases[i].rule, cases[i].mirror, NULL), 0);
        if (net_allows_address(&list, "a.test", 443, &address, false) != cases[i].allowed)
            fail_msg("%s with %s", cases[i].address, cases[i].rule);
        policy_rule_free(&list.entries->rule);
        free(list.entries);
    }
}

static void no_proxy_is_read_as_curl_and_go_do(void **state)
{
    (void)state;
    static const char list[] = "a.test, .b.test *.c.test,,d.test:8443,10.0.0.0/8,::2,<local>";
    static const char *const covered[] = {"a.test",   "x.a.test", "b.test",
                                          "x.c.test", "10.1.1.1", "::2"};
    static const char *const others[] = {"xa.test", "d.test", "11.1.1.1", "test"};
    for (size_t i = 0; i < ARRAY_LEN(covered); i++)
        assert_true(net_no_proxy_covers(list, covered[i], 443));
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(net_no_proxy_covers(list, others[i], 443));
    assert_true(net_no_proxy_covers(list, "d.test", 8443));
    assert_true(net_no_proxy_covers("*", "e.test", 443));
}

static void urls_and_logins_are_taken_apart(void **state)
{
    (void)state;
    AUTO_URL url = {0};
    assert_true(url_parse("HTTPS://a%40b:c@d@[::1]:443?q#f", &url));
    AUTO_FREE char *origin = url_origin(&url);
    assert_string_equal(origin, "https://[::1]");
    assert_string_equal(url.login, "a@b:c@d");
    assert_string_equal(url.path, "/?q");

    static const char *const logins[][2] = {{"a:", "YTo="}, {"a:b", "YTpi"}, {"a:bc", "YTpiYw=="}};
    for (size_t i = 0; i < ARRAY_LEN(logins); i++) {
        AUTO_FREE char *encoded = url_encode_login(logins[i][0]);
        AUTO_FREE char *decoded = url_decode_login(logins[i][1]);
        assert_string_equal(encoded, logins[i][1]);
        assert_string_equal(decoded, logins[i][0]);
    }

    static const char netrc[] =
        "# machine b login x password y\nmachine a login b password \"c \\\"\"\n"
        "default login d password e\n";
    AUTO_FREE char *login = mirror_netrc_login(netrc, "a");
    assert_string_equal(login, "b:c \"");
    assert_null(mirror_netrc_login(netrc, "b"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_are_classified),
        cmocka_unit_test(hosts_have_one_spelling),
        cmocka_unit_test(bad_rules_are_refused),
        cmocka_unit_test(addresses_need_a_rule_of_their_own),
        cmocka_unit_test(no_proxy_is_read_as_curl_and_go_do),
        cmocka_unit_test(urls_and_logins_are_taken_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
