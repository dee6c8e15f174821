#include "agent/llm/transport/endpoint.h"

#include "common/base/text.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <strings.h>

static void free_url(CURLU **url)
{
    curl_url_cleanup(*url);
}

static char *part(CURLU *url, CURLUPart which, unsigned flags)
{
    char *text = NULL;
    if (curl_url_get(url, which, &text, flags) != CURLUE_OK)
        return NULL;
    char *copy = xstrdup(text);
    curl_free(text);
    return copy;
}

static char *without_slash(char *text)
{
    if (!text)
        alloc_exhausted();
    for (size_t len = strlen(text); len && text[len - 1] == '/';)
        text[--len] = '\0';
    return text;
}

static bool is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> 24 == 127 || address.s_addr == 0;
    return strcasecmp(host, "localhost") == 0 || streq(host, "[::1]") || streq(host, "[::]");
}

int llm_endpoint_parse(const char *text, long bare_port, struct llm_endpoint *out,
                       struct error *err)
{
    bool bare = bare_port && !strstr(text, "://");
    AUTO_FREE char *whole =
        xasprintf("%s%s%s", bare ? "http://" : "", bare && *text == ':' ? "127.0.0.1" : "", text);
    CLEANUP(free_url) CURLU *url = curl_url();
    if (!url)
        alloc_exhausted();
    bool tls = strncasecmp(whole, "https://", strlen("https://")) == 0;
    if ((!tls && strncasecmp(whole, "http://", strlen("http://")) != 0) ||
        curl_url_set(url, CURLUPART_URL, whole, 0) != CURLUE_OK) {
        /* What cannot be parsed cannot be cleared of a password either. */
        error_record(err, 0, true, "%s is not an http or https URL",
                     strpbrk(text, "@?") ? "the base URL" : text);
        return error_hint(err, "write it like http://localhost:8080/v1");
    }
    AUTO_FREE char *given_port = part(url, CURLUPART_PORT, 0);
    AUTO_FREE char *usual_port = xasprintf("%ld", bare_port);
    if (bare && !given_port)
        curl_url_set(url, CURLUPART_PORT, usual_port, 0);
    AUTO_FREE char *port = part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);

    *out = (struct llm_endpoint){
        .query = part(url, CURLUPART_QUERY, 0),
        .password = part(url, CURLUPART_PASSWORD, 0),
        .host = without_slash(part(url, CURLUPART_HOST, 0)),
        .path = without_slash(part(url, CURLUPART_PATH, 0)),
        .port = port ? strtol(port, NULL, 10) : 0,
        .tls = tls,
    };
    out->loopback = is_loopback(out->host);
    curl_url_set(url, CURLUPART_QUERY, NULL, 0);
    curl_url_set(url, CURLUPART_FRAGMENT, NULL, 0);
    out->base = without_slash(part(url, CURLUPART_URL, 0));
    curl_url_set(url, CURLUPART_USER, NULL, 0);
    curl_url_set(url, CURLUPART_PASSWORD, NULL, 0);
    out->shown = without_slash(part(url, CURLUPART_URL, 0));
    return 0;
}

char *llm_endpoint_url(const struct llm_endpoint *endpoint, const char *path, const char *query)
{
    /* "/../x" is beside the last component of the base, where a server keeps its own pages. */
    size_t len = strlen(endpoint->base);
    if (text_after(path, "/../")) {
        len -= strlen(*endpoint->path ? strrchr(endpoint->path, '/') : "");
        path += strlen("/..");
    }
    struct buf url = {0};
    buf_add(&url, endpoint->base, len);
    buf_add_str(&url, path);
    if (query)
        buf_printf(&url, "?%s", query);
    if (endpoint->query)
        buf_printf(&url, "%c%s", query ? '&' : '?', endpoint->query);
    return buf_take(&url);
}

char *llm_endpoint_fill(const char *form, const char *name)
{
    const char *gap = strchr(form, '*');
    if (!gap)
        return xstrdup(form);
    char *escaped = curl_easy_escape(NULL, name, 0);
    if (!escaped)
        alloc_exhausted();
    char *filled = xasprintf("%.*s%s%s", (int)(gap - form), form, escaped, gap + 1);
    curl_free(escaped);
    return filled;
}

void llm_endpoint_free(struct llm_endpoint *endpoint)
{
    free(endpoint->base);
    free(endpoint->query);
    free(endpoint->shown);
    free(endpoint->password);
    free(endpoint->host);
    free(endpoint->path);
    *endpoint = (struct llm_endpoint){0};
}
