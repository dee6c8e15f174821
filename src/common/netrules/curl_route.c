#include "common/netrules/curl_route.h"

#include "common/base/text.h"
#include "common/netrules/rule.h"

void net_curl_route(CURL *easy, const struct url *proxy)
{
    AUTO_FREE char *address = proxy ? policy_join_host(proxy->host, proxy->port) : NULL;
    AUTO_FREE char *via = proxy ? xasprintf("%s://%s", proxy->scheme, address) : xstrdup("");
    curl_easy_setopt(easy, CURLOPT_PROXY, via);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    if (proxy && proxy->login) {
        AUTO_FREE char *user = xstrndup(proxy->login, strcspn(proxy->login, ":"));
        curl_easy_setopt(easy, CURLOPT_PROXYUSERNAME, user);
        curl_easy_setopt(easy, CURLOPT_PROXYPASSWORD, proxy->login + strlen(user) + 1);
    }
    if (text_env("SSL_CERT_FILE")) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, text_env("SSL_CERT_FILE"));
        curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, text_env("SSL_CERT_FILE"));
    }
    if (text_env("SSL_CERT_DIR")) {
        curl_easy_setopt(easy, CURLOPT_CAPATH, text_env("SSL_CERT_DIR"));
        curl_easy_setopt(easy, CURLOPT_PROXY_CAPATH, text_env("SSL_CERT_DIR"));
    }
}
