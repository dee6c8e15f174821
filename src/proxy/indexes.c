#include "proxy/indexes.h"

#include "common/base/text.h"

#include <pthread.h>

enum { PAGE_MAX = 1 << 20, ASK_MS = 10 * 1000 };

struct net_indexes {
    const cJSON *config;
    const struct net_upstream *upstream;
    pthread_mutex_t lock;
    bool asked;
    struct net_allowlist hosts;
};

/* The first link of a project's page. */
static char *first_link(const struct buf *page)
{
    const char *anchor = strstr(buf_str(page), "<a ");
    const char *link = anchor ? strstr(anchor, "href=") : NULL;
    if (!link || !link[strlen("href=")])
        return NULL;
    link += strlen("href=\"");
    return xstrndup(link, strcspn(link, "\"'"));
}

static char *download_setting(const struct buf *page)
{
    AUTO_JSON *config = NULL;
    json_parse(buf_str(page), page->len, 0, &config, NULL);
    const char *url = json_get_string(config, "dl");
    return url ? xstrdup(url) : NULL;
}

static const struct kind {
    const char *name;
    const char *page; /* below the index */
    char *(*find_file)(const struct buf *page);
} KINDS[] = {
    {"pip", "pip/", first_link},
    {"cargo", "config.json", download_setting},
};

static size_t add_to_page(char *bytes, size_t size, size_t count, void *context)
{
    struct buf *page = context;
    buf_add(page, bytes, size * count);
    return page->len > PAGE_MAX ? 0 : size * count;
}

/* Returns the URL of a file, or of the page itself where the index sends its clients elsewhere. */
static char *ask(const struct net_upstream *upstream, const struct kind *kind, const cJSON *entry)
{
    AUTO_URL index = {0};
    if (!url_parse(json_get_string(entry, "url"), &index))
        return NULL;
    AUTO_FREE char *path =
        xasprintf("%s%s%s", index.path, text_ends_with(index.path, "/") ? "" : "/", kind->page);
    const char *header = json_get_string(entry, "header");
    struct curl_slist *headers = curl_slist_append(NULL, "User-Agent: cordon/" PACKAGE_VERSION);
    headers = header ? curl_slist_append(headers, header) : headers;
    AUTO_BUF page = {0};
    AUTO_CURL *curl = net_curl_new();
    net_upstream_aim(upstream, curl, &index, path);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)ASK_MS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, add_to_page);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &page);
    curl_easy_perform(curl);
    curl_slist_free_all(headers);
    const char *elsewhere = NULL;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &elsewhere);
    return elsewhere ? xstrdup(elsewhere) : kind->find_file(&page);
}

static void learn(struct net_indexes *indexes, const cJSON *entry)
{
    for (size_t i = 0; i < ARRAY_LEN(KINDS); i++) {
        if (!streq(KINDS[i].name, json_get_string(entry, "kind")))
            continue;
        AUTO_FREE char *file = ask(indexes->upstream, &KINDS[i], entry);
        AUTO_URL url = {0};
        if (file && url_parse(file, &url) && url_is_http(&url)) {
            AUTO_FREE char *rule = policy_join_host(url.host, url.port);
            net_allowlist_add(&indexes->hosts, rule, false, NULL);
        }
    }
}

struct net_indexes *net_indexes_new(const cJSON *config, const struct net_upstream *upstream)
{
    struct net_indexes *indexes = xmalloc(sizeof(*indexes));
    *indexes = (struct net_indexes){config, upstream, PTHREAD_MUTEX_INITIALIZER};
    return indexes;
}

const struct net_allowlist *net_indexes_file_hosts(struct net_indexes *indexes)
{
    pthread_mutex_lock(&indexes->lock);
    for (const cJSON *entry = indexes->config ? indexes->config->child : NULL;
         entry && !indexes->asked; entry = entry->next)
        learn(indexes, entry);
    indexes->asked = true;
    pthread_mutex_unlock(&indexes->lock);
    return &indexes->hosts;
}
