#include "common/netrules/url.h"

#include "common/base/text.h"
#include "common/netrules/rule.h"

#include <ctype.h>

static const char BASE64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static int own_port(const char *scheme)
{
    if (streq(scheme, "https"))
        return 443;
    if (streq(scheme, "ssh"))
        return 22;
    return text_after(scheme, "socks") ? 1080 : 80;
}

char *url_decode(const char *text, size_t len)
{
    struct buf out = {0};
    for (size_t at = 0; at < len; at++) {
        char byte = 0;
        if (text[at] == '%' && at + 2 < len && isxdigit((unsigned char)text[at + 1]) &&
            isxdigit((unsigned char)text[at + 2]))
            byte = (char)strtol((char[]){text[at + 1], text[at + 2], 0}, NULL, 16);
        buf_add_char(&out, byte ? byte : text[at]);
        at += byte ? 2 : 0;
    }
    return buf_take(&out);
}

bool url_parse(const char *text, struct url *out)
{
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at <= ' ' || *at == 0x7f)
            return false;
    size_t scheme_len = 0;
    while (isalnum((unsigned char)text[scheme_len]))
        scheme_len++;
    const char *host = text_after(text + scheme_len, "://");
    if (!scheme_len || !host)
        return false;
    AUTO_URL url = {.scheme = xstrndup(text, scheme_len)};
    for (char *at = url.scheme; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    const char *end = host + strcspn(host, "/?#");
    const char *sign = memrchr(host, '@', (size_t)(end - host));
    if (sign) {
        AUTO_FREE char *login = url_decode(host, (size_t)(sign - host));
        url.login = strchr(login, ':') ? TAKE(login) : xasprintf("%s:", login);
        host = sign + 1;
    }
    url.port = own_port(url.scheme);
    url.host = policy_split_host(host, (size_t)(end - host), &url.port);
    if (!url.host)
        return false;
    url.path = xasprintf("%s%.*s", *end == '?' ? "/" : "", (int)strcspn(end, "#"), end);
    *out = url;
    url = (struct url){0};
    return true;
}

void url_free(struct url *url)
{
    free(url->scheme);
    free(url->login);
    free(url->host);
    free(url->path);
    *url = (struct url){0};
}

bool url_is_http(const struct url *url)
{
    return streq(url->scheme, "http") || streq(url->scheme, "https");
}

char *url_authority(const struct url *url)
{
    return policy_join_host(url->host, url->port == own_port(url->scheme) ? 0 : url->port);
}

char *url_origin(const struct url *url)
{
    AUTO_FREE char *authority = url_authority(url);
    return xasprintf("%s://%s", url->scheme, authority);
}

char *url_encode_login(const char *login)
{
    return url_encode_base64(login, strlen(login));
}

char *url_encode_base64(const char *bytes, size_t len)
{
    struct buf out = {0};
    for (size_t at = 0; at < len; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < len ? (unsigned char)bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            buf_add_char(&out, at + i <= len ? BASE64[group >> (18 - 6 * i) & 63] : '=');
    }
    return buf_take(&out);
}

char *url_decode_login(const char *encoded)
{
    struct buf out = {0};
    uint32_t group = 0;
    int bits = 0;
    for (const char *at = encoded; *at; at++) {
        const char *digit = strchr(BASE64, *at);
        if (!digit)
            continue;
        group = group << 6 | (uint32_t)(digit - BASE64);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            buf_add_char(&out, (char)(group >> bits));
        }
    }
    return buf_take(&out);
}
