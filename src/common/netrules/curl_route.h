/* For the programs that load libcurl. */
#pragma once

#include "common/netrules/url.h"

#include <curl/curl.h>

/* Sets the proxy, which may be NULL, and the authorities that the user trusts. libcurl would read
 * the environment by rules of its own, which other clients do not share. */
void net_curl_route(CURL *easy, const struct url *proxy);
