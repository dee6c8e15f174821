#include "image/fetch/registry.h"

#include "common/base/text.h"
#include "common/digest/digest.h"
#include "host/policy/image_key.h"
#include "image/fetch/http.h"
#include "image/fetch/login.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>

static const char MANIFEST_TYPES[] = "application/vnd.oci.image.index.v1+json, "
                                     "application/vnd.oci.image.manifest.v1+json, "
                                     "application/vnd.docker.distribution.manifest.list.v2+json, "
                                     "application/vnd.docker.distribution.manifest.v2+json";

struct registry {
    char *host;
    char *repository;
    struct url url;
    struct http *http;
    struct login login; /* looked up when the registry first asks for one */
    char *authorization;
};

int registry_open(const char *name, struct registry **out, struct error *err)
{
    struct registry *registry = *out = xcalloc(1, sizeof(*registry));
    registry->host = xstrndup(name, strcspn(name, "/"));
    registry->repository = xstrdup(name + strlen(registry->host) + 1);
    bool is_default = streq(registry->host, IMAGE_DEFAULT_REGISTRY);
    AUTO_FREE char *address =
        xasprintf("https://%s%s", is_default ? "registry-1." : "", registry->host);
    if (!url_parse(address, &registry->url))
        return error_usage(err, "%s is no HOST[:PORT]", registry->host);
    return http_open(&registry->http, err);
}

void registry_close(struct registry *registry)
{
    if (!registry)
        return;
    free(registry->host);
    free(registry->repository);
    url_free(&registry->url);
    http_close(registry->http);
    login_free(&registry->login);
    free(registry->authorization);
    free(registry);
}

char *registry_challenge_parameter(const char *challenge, const char *name)
{
    for (const char *at = challenge + strcspn(challenge, " "); *(at += strspn(at, " \t,"));) {
        size_t len = strcspn(at, "=, ");
        bool is_wanted = len == strlen(name) && strncasecmp(at, name, len) == 0;
        AUTO_BUF value = {0};
        at += len;
        if (*at != '=')
            continue;
        bool is_quoted = *++at == '"';
        for (at += is_quoted; *at && *at != (is_quoted ? '"' : ','); at++)
            buf_add_char(&value, is_quoted && *at == '\\' && at[1] ? *++at : *at);
        at += *at == '"';
        if (is_wanted)
            return buf_take(&value);
    }
    return NULL;
}

static int take_document(void *context, const char *bytes, size_t len, struct error *err)
{
    struct buf *document = context;
    if (document->len + len > MANIFEST_MAX_BYTES)
        return error_set(err, "the registry's reply is past the limit of %d MiB",
                         MANIFEST_MAX_BYTES >> 20);
    buf_add(document, bytes, len);
    return 0;
}

static int explain(const struct registry *registry, const struct http_reply *reply,
                   struct error *err)
{
    AUTO_JSON *body = NULL;
    json_parse(buf_str(&reply->said), reply->said.len, JSON_LOSSY, &body, NULL);
    const char *said =
        json_get_string(json_first(body, "errors"), "message") ?: json_get_string(body, "details");
    AUTO_FREE char *detail = said ? text_printable_name(said) : NULL;
    bool refuses = reply->status == 401 || reply->status == 403;
    error_set(err, "%s %s (status %ld%s%.200s)", registry->host,
              reply->status == 404 ? "does not have it"
              : refuses            ? "refuses it"
                                   : "fails",
              reply->status, detail ? ": " : "", detail ?: "");
    if (refuses && registry->login.origin)
        return error_hint(err, "check the name, and the login that is in %s",
                          registry->login.origin);
    if (refuses)
        return error_hint(err,
                          "check the name, or log in with 'docker login %s', or with podman or "
                          "skopeo",
                          registry->host);
    return -1;
}

static void add_field(struct buf *form, const char *name, const char *value)
{
    if (!value)
        return;
    buf_printf(form, "%s%s=", form->len ? "&" : "", name);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        buf_printf(form, isalnum(*at) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
}

static int take_token(struct registry *registry, const struct buf *body, struct error *err)
{
    AUTO_JSON *answer = NULL;
    json_parse(buf_str(body), body->len, 0, &answer, NULL);
    const char *token = json_get_string(answer, "token") ?: json_get_string(answer, "access_token");
    if (!token || !*token || strpbrk(token, "\r\n"))
        return error_set(err, "the login server of %s gave no token", registry->host);
    registry->authorization = xasprintf("Bearer %s", token);
    return 0;
}

static int fetch_token(struct registry *registry, const char *challenge, const char *basic,
                       struct error *err)
{
    AUTO_FREE char *realm = registry_challenge_parameter(challenge, "realm");
    AUTO_FREE char *service = registry_challenge_parameter(challenge, "service");
    AUTO_FREE char *scope = registry_challenge_parameter(challenge, "scope")
                                ?: xasprintf("repository:%s:pull", registry->repository);
    AUTO_URL server = {0};
    if (!realm || !url_parse(realm, &server) || !http_may_lead(&registry->url, &server))
        return error_set(err, "%s wants a login at '%.200s', which is not a remote HTTPS server",
                         registry->host, realm ?: "");
    const char *refresh = registry->login.refresh_token;
    AUTO_BUF form = {0};
    AUTO_BUF body = {0};
    add_field(&form, "service", service);
    add_field(&form, "scope", scope);
    add_field(&form, "client_id", PACKAGE_NAME);
    add_field(&form, "grant_type", refresh ? "refresh_token" : NULL);
    add_field(&form, "refresh_token", refresh);
    AUTO_FREE char *query = xasprintf("%s%c%s", realm, strchr(realm, '?') ? '&' : '?', form.data);
    const struct http_request request = {.url = refresh ? realm : query,
                                         .authorization = basic,
                                         .form = refresh ? form.data : NULL,
                                         .take = take_document,
                                         .context = &body};
    AUTO_HTTP_REPLY reply = {0};
    if (http_fetch(registry->http, &request, &reply, err) < 0)
        return -1;
    return reply.status == 200 ? take_token(registry, &body, err) : explain(registry, &reply, err);
}

static int log_in(struct registry *registry, const struct http_reply *reply, struct error *err)
{
    if (login_find(registry->host, registry->repository, &registry->login, err) < 0)
        return -1;
    const char *pair = registry->login.basic;
    AUTO_FREE char *basic = pair ? xasprintf("Basic %s", pair) : NULL;
    free(TAKE(registry->authorization));
    if (strncasecmp(reply->challenge, "Bearer ", strlen("Bearer ")) == 0)
        return fetch_token(registry, reply->challenge, basic, err);
    registry->authorization = TAKE(basic);
    return registry->authorization ? 0 : explain(registry, reply, err);
}

static int send_request(struct registry *registry, const char *path, struct http_request request,
                        struct http_reply *reply, struct error *err)
{
    AUTO_FREE char *address = xasprintf(
        "%s://%s/v2/%s/%s", registry->url.scheme,
        streq(registry->host, IMAGE_DEFAULT_REGISTRY) ? registry->url.host : registry->host,
        registry->repository, path);
    AUTO_ERROR cause = {0};
    request.url = address;
    request.authorization = registry->authorization;
    if (http_fetch(registry->http, &request, reply, &cause) == 0)
        return 0;
    /* As with Docker, a registry on this machine needs no TLS. */
    if (cause.code != EPROTO || !http_is_loopback(&registry->url) ||
        !streq(registry->url.scheme, "https"))
        return error_move(err, &cause);
    free(registry->url.scheme);
    registry->url.scheme = xstrdup("http");
    return send_request(registry, path, request, reply, err);
}

/* A token may run out at any request, even between the parts of a blob. */
static int get(struct registry *registry, const char *path, const struct http_request *request,
               struct http_reply *reply, struct error *err)
{
    if (send_request(registry, path, *request, reply, err) < 0)
        return -1;
    if (reply->status == 401 && reply->challenge &&
        (log_in(registry, reply, err) < 0 ||
         send_request(registry, path, *request, reply, err) < 0))
        return -1;
    return reply->status == 200 || reply->status == 206 ? 0 : explain(registry, reply, err);
}

int registry_get_manifest(struct registry *registry, const char *version, struct buf *out,
                          struct error *err)
{
    AUTO_FREE char *path = xasprintf("manifests/%s", version);
    AUTO_HTTP_REPLY reply = {0};
    const struct http_request request = {
        .accept = MANIFEST_TYPES, .take = take_document, .context = out};
    if (get(registry, path, &request, &reply, err) < 0)
        return -1;
    const char *expected = policy_is_digest(version) ? version : reply.digest;
    /* The signed manifests of schema 1 have another digest, and are refused by name later. */
    if (!expected || !policy_is_digest(expected) ||
        (expected != version && strstr(buf_str(out), "\"fsLayers\"")))
        return 0;
    AUTO_DIGEST digest = digest_begin(expected);
    digest_add(&digest, buf_str(out), out->len);
    return digest_check(&digest, expected, err) < 0 ? error_wrap(err, "its manifest") : 0;
}

struct download {
    const struct descriptor *blob;
    const struct registry_sink *sink;
    struct digest digest;
    uint64_t size;
};

static int take_blob(void *context, const char *bytes, size_t len, struct error *err)
{
    struct download *download = context;
    if ((download->size += len) > download->blob->size)
        return error_set(err,
                         "it is damaged: it has more than the %" PRIu64 " bytes that it should",
                         download->blob->size);
    digest_add(&download->digest, bytes, len);
    return download->sink->take(download->sink->context, bytes, len, err);
}

int registry_get_blob(struct registry *registry, const struct descriptor *blob,
                      const struct registry_sink *sink, struct error *err)
{
    AUTO_FREE char *path = xasprintf("blobs/%s", blob->digest);
    AUTO_HTTP_REPLY reply = {0};
    struct download download = {blob, sink, digest_begin(blob->digest)};
    const struct http_request request = {.take = take_blob, .context = &download};
    int result = get(registry, path, &request, &reply, err)
                     ?: digest_check(&download.digest, blob->digest, err);
    digest_free(&download.digest);
    return result;
}
