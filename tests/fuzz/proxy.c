/* What a jail can send to cordon-net: an HTTP request, a TLS hello or a DNS question. */
#include "fuzz.h"
#include "proxy/dns.h"
#include "proxy/http.h"
#include "proxy/tls_hello.h"

/* A head is written anew from these, so a line break in one would smuggle a request. */
static void check_head(const struct net_head *head)
{
    assert(!strpbrk(head->method, " \r\n") && !strpbrk(head->target, " \r\n"));
    for (size_t i = 0; i < head->count; i++)
        assert(!strpbrk(head->fields[i].name, ": \r\n") && !strpbrk(head->fields[i].value, "\r\n"));
    net_head_lists(head, "connection", "close");
}

static void read_request(const char *bytes, size_t len)
{
    CLEANUP(net_stream_close) struct net_stream stream = {.fd = -1};
    buf_add(&stream.pending, bytes, len);
    AUTO_HEAD head = {0};
    AUTO_ERROR err = {0};
    struct net_body body;
    if (net_head_read(&stream, NET_REQUEST, 0, &head, &err) < 0)
        return;
    check_head(&head);
    char piece[37];
    size_t total = 0;
    if (net_body_open(&head, &stream, &body, &err) == 0)
        for (ssize_t got; (got = net_body_read(&body, piece, sizeof(piece))) > 0;)
            total += (size_t)got;
    assert(total < len);
}

static void fuzz(const char *bytes, size_t len)
{
    read_request(bytes, len);
    for (int expected = 0; expected < 2; expected++) {
        AUTO_FREE char *name = NULL;
        net_hello_parse(bytes, len, expected, &name);
        assert(!name || !strpbrk(name, " /\r\n"));
    }
    struct net_question question = {0};
    if (len <= NET_DNS_MAX && net_dns_parse(bytes, len, &question)) {
        AUTO_BUF answer = {0};
        assert(question.len <= len);
        net_dns_answer(bytes, &question, NET_DNS_OK, &in6addr_loopback, &answer);
    }
    free(question.name);
}
